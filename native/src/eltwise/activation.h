// Activations over f32 values in scratch, as the epilogue of a fused kernel applies them.
#pragma once

#include "core/params.h"

namespace tunery::TUNERY_ISA {

struct Activation {
  enum class Algorithm { relu, logistic, gelu_erf, gelu_tanh, tanh, swish, elu, hardswish, clip, clip_v2, linear, exp };

  // Reads the fields `algorithm`, `alpha`, `beta` and `scale`.
  explicit Activation(const Params& params);

  // values[i] = scale * algorithm(values[i]), for whole vectors: `count` is a multiple of kLanes.
  void apply(float* values, Index count) const;

  Algorithm algorithm;
  float alpha, beta, scale;
};

}  // namespace tunery::TUNERY_ISA
