"""The CPU solvers. Each is registered in `tunery.native.registry`."""
