"""The `torch.compile` backend.

A graph of ATen operators (capture.py) is lowered to fused layers (lowering.py, operators.py, fusion.py), which get
their answers in one batch (answers.py). Neighbouring layers become regions that run in one native call (regions.py),
inside a graph that leaves all else to PyTorch (assembly.py). compiled.py keeps one per input shape, and weights.py
notices when weights must be packed again.
"""
