"""tunery inside other frameworks."""
