"""Solvers, and callable kernels over the C++ module."""
