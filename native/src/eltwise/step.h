// One step of a chain of post-ops, over f32 values in scratch.
#pragma once

#include "eltwise/activation.h"

namespace tunery::TUNERY_ISA {

// Combines the running values with an operand's, for a step that is no activation. `count` is a multiple of kLanes.
void combine(const StepParams& step, float* values, const float* operand, Index count);

}  // namespace tunery::TUNERY_ISA
