"""Asks a server to tune, and turns its answers into kernels."""
