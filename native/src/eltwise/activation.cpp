#include "eltwise/activation.h"

#include "eltwise/functions.h"

namespace tunery::TUNERY_ISA {
namespace {

Algorithm parse_algorithm(const std::string& name) {
  const char* const names[kAlgorithms] = {"relu", "logistic",  "gelu_erf", "gelu_tanh", "tanh",   "swish",
                                          "elu",  "hardswish", "clip",     "clip_v2",   "linear", "exp"};
  for (int i = 0; i < kAlgorithms; ++i)
    if (name == names[i]) return Algorithm(i);
  throw std::invalid_argument("unknown activation " + name);
}

template <Algorithm A>
__attribute__((noinline)) void apply_to(float* values, Index count, float alpha, float beta) {
  for (Index at = 0; at < count; at += kLanes) write(values + at, activate<A>(read<Vec>(values + at), alpha, beta));
}

}  // namespace

Activation::Activation(const Params& params)
    : algorithm(parse_algorithm(params["algorithm"].text())),
      alpha(params["alpha"].real()),
      beta(params["beta"].real()),
      scale(params["scale"].real()) {}

void Activation::apply(float* values, Index count) const {
  with_algorithm(algorithm, [&](auto tag) { apply_to<decltype(tag)::value>(values, count, alpha, beta); });
  if (const float factor = scale; factor != 1)
    for (Index at = 0; at < count; at += kLanes) write(values + at, read<Vec>(values + at) * factor);
}

}  // namespace tunery::TUNERY_ISA
