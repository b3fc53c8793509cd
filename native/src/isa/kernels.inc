// Kernels that multiply by weights.
TUNERY_KERNEL(peak)
TUNERY_KERNEL(direct)
TUNERY_KERNEL(depthwise)
TUNERY_KERNEL(direct_gradient)
TUNERY_KERNEL(winograd)
TUNERY_KERNEL(winograd_gradient)

// Kernels that stream memory.
TUNERY_KERNEL(batch_norm)
TUNERY_KERNEL(eltwise)
TUNERY_KERNEL(layer_norm)
TUNERY_KERNEL(lrn)
TUNERY_KERNEL(pointwise)
TUNERY_KERNEL(pool)
TUNERY_KERNEL(sequence)
TUNERY_KERNEL(softmax_columns)
TUNERY_KERNEL(softmax_rows)
