"""Solvers for the primitives that multiply by weights: matmul, inner product and convolution."""
