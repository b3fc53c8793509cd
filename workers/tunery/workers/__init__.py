"""Searches, checks and times configs on one device."""
