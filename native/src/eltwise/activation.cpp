#include "eltwise/activation.h"

#include "eltwise/functions.h"

namespace tunery::TUNERY_ISA {
namespace {

template <Algorithm A>
__attribute__((noinline)) void apply_to(float* values, Index count, float alpha, float beta) {
  for (Index at = 0; at < count; at += kLanes) write(values + at, activate<A>(read<Vec>(values + at), alpha, beta));
}

}  // namespace

void apply_activation(const ActivationParams& activation, float* values, Index count) {
  with_algorithm(activation.algorithm,
                 [&](auto tag) { apply_to<decltype(tag)::value>(values, count, activation.alpha, activation.beta); });
  if (const float factor = activation.scale; factor != 1)
    for (Index at = 0; at < count; at += kLanes) write(values + at, read<Vec>(values + at) * factor);
}

}  // namespace tunery::TUNERY_ISA
