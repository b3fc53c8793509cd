"""The Triton code. Each kernel takes a tuple of pointers and one compile-time value from `gpu.programs`."""
