// Written by native/tools/generate_params.py from tunery/native/params/steps.py. Do not edit.
// clang-format off
#pragma once

#include <optional>

namespace tunery {

enum class ActivationAlgorithm { relu, logistic, gelu_erf, gelu_tanh, tanh, swish, elu, hardswish, clip, clip_v2, linear, exp };
constexpr const char* member_names(ActivationAlgorithm) { return "relu logistic gelu_erf gelu_tanh tanh swish elu hardswish clip clip_v2 linear exp"; }

// How the running values meet an operand.
enum class Combine { add, sub, mul, div, min, max, sum };
constexpr const char* member_names(Combine) { return "add sub mul div min max sum"; }

// scale * algorithm(x; alpha, beta).
struct ActivationParams {
  ActivationAlgorithm algorithm;
  float alpha;
  float beta;
  float scale;

  template <class Visit>
  void for_each_field(Visit&& visit) {
    visit("algorithm", algorithm);
    visit("alpha", alpha);
    visit("beta", beta);
    visit("scale", scale);
  }
};

// An activation if there is one, and else a combination with an operand.
struct StepParams {
  std::optional<ActivationParams> activation;
  Combine combine;
  float scale;  // a sum adds scale * (operand - zero_point)
  float zero_point;

  template <class Visit>
  void for_each_field(Visit&& visit) {
    visit("activation", activation);
    visit("combine", combine);
    visit("scale", scale);
    visit("zero_point", zero_point);
  }
};

}  // namespace tunery
