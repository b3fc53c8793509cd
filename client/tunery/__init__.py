"""Finds the fastest correct way to run a deep-learning primitive, and hands it over as a callable kernel."""
