// Kernels that multiply by weights.
TUNERY_KERNEL(peak)

// Kernels that stream memory.
