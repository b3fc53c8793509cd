"""Tunes users' own kernels. The process that calls one is its worker."""
