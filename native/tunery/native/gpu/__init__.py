"""GPU solvers, in Triton. Neither Triton nor PyTorch is imported until a GPU is named."""
