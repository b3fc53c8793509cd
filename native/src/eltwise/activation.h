// Activations over f32 values in scratch, as the epilogue of a fused kernel applies them.
#pragma once

#include "core/dtype.h"
#include "params/steps.h"

namespace tunery::TUNERY_ISA {

// values[i] = scale * algorithm(values[i]), for whole vectors: `count` is a multiple of kLanes.
void apply_activation(const ActivationParams& activation, float* values, Index count);

}  // namespace tunery::TUNERY_ISA
