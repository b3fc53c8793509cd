"""The syntaxes that describe a call of a BLAS library's matrix product. `call.py` turns each into a matmul."""
