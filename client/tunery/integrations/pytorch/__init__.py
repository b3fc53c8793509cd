"""The `torch.compile` backend.

A graph of ATen operators (capture.py) is translated to tunery's graph (translation.py, operators.py). Its regions
become native calls (regions.py), inside an FX graph that leaves all else to PyTorch (assembly.py). compiled.py runs
that at any sizes, and weights.py notices when weights must be packed again.
"""
