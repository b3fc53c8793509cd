"""Decides which config to measure next. Nothing here runs a kernel or reads a clock."""
