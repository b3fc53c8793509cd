// Each activation and its derivative, on one vector. Infinities give the limits.
#pragma once

#include "eltwise/activation.h"
#include "eltwise/math.h"

namespace tunery::TUNERY_ISA {

using Algorithm = ActivationAlgorithm;

// gelu_tanh(x) = x * logistic(x * (kGeluLinear + kGeluCubic * x^2))
constexpr float kGeluLinear = 1.59576912f, kGeluCubic = kGeluLinear * 0.044715f;

TUNERY_INLINE Vec finite(Vec x) { return between(x, -FLT_MAX, FLT_MAX); }
// x * gate, where a closed gate stops an infinity too.
TUNERY_INLINE Vec gated(Vec x, Vec gate) { return gate == 0.f ? Vec{} : x * gate; }

template <Algorithm A>
TUNERY_INLINE Vec activate(Vec x, float alpha, float beta) {
  if constexpr (A == Algorithm::relu) return alpha == 0 ? at_least(x, 0) : x > 0.f ? x : x * alpha;
  if constexpr (A == Algorithm::logistic) return Logistic(x).value;
  if constexpr (A == Algorithm::gelu_erf) {
    const Vec a = at_most(abs(x), kNormalTailEnd);
    return fma(-a, normal_tail(a), at_least(x, 0));
  }
  if constexpr (A == Algorithm::gelu_tanh)
    return gated(x, Logistic(x * fma(x * x, broadcast(kGeluCubic), broadcast(kGeluLinear))).value);
  if constexpr (A == Algorithm::tanh) return tanh(x);
  if constexpr (A == Algorithm::swish) return gated(x, Logistic(finite(x) * alpha).value);
  if constexpr (A == Algorithm::elu) return x > 0.f ? x : alpha * expm1_negative(at_most(x, 0));
  if constexpr (A == Algorithm::hardswish)
    return gated(x, between(fma(finite(x), broadcast(alpha), broadcast(beta)), 0, 1));
  if constexpr (A == Algorithm::clip || A == Algorithm::clip_v2) return between(x, alpha, beta);
  if constexpr (A == Algorithm::linear) return fma(alpha == 0 ? finite(x) : x, broadcast(alpha), broadcast(beta));
  if constexpr (A == Algorithm::exp) return exp(x);
}

// What this gives for NaN is left open.
template <Algorithm A>
TUNERY_INLINE Vec derivative(Vec x, float alpha, float beta) {
  const Vec one = broadcast(1);
  if constexpr (A == Algorithm::relu) return x > 0.f ? one : broadcast(alpha);
  if constexpr (A == Algorithm::logistic) return Logistic(x).slope;
  if constexpr (A == Algorithm::gelu_erf) {
    const Vec a = at_most(abs(x), 20);
    const Vec lower = fma(a * -0.39894228f, exp_bounded(-0.5f * a * a), normal_tail(at_most(a, kNormalTailEnd)));
    return x < 0.f ? lower : one - lower;
  }
  if constexpr (A == Algorithm::gelu_tanh) {
    const Vec near = between(x, -20, 20), square = near * near;
    const Logistic gate(near * fma(square, broadcast(kGeluCubic), broadcast(kGeluLinear)));
    return fma(near * fma(square, broadcast(3 * kGeluCubic), broadcast(kGeluLinear)), gate.slope, gate.value);
  }
  if constexpr (A == Algorithm::tanh) return 4.f * Logistic(x + x).slope;
  if constexpr (A == Algorithm::swish) {
    const Vec scaled = between(finite(x) * alpha, -100, 100);
    const Logistic gate(scaled);
    return fma(scaled, gate.slope, gate.value);
  }
  if constexpr (A == Algorithm::elu) return x > 0.f ? one : alpha * exp_bounded(at_most(x, 0));
  if constexpr (A == Algorithm::hardswish) {
    const Vec gate = fma(finite(x), broadcast(alpha), broadcast(beta));
    return gate <= 0.f ? Vec{} : gate >= 1.f ? one : fma(finite(x), broadcast(alpha), gate);
  }
  if constexpr (A == Algorithm::clip) return x > alpha ? x <= beta ? one : Vec{} : Vec{};
  if constexpr (A == Algorithm::clip_v2) return x > alpha ? x < beta ? one : Vec{} : Vec{};
  if constexpr (A == Algorithm::linear) return broadcast(alpha);
  if constexpr (A == Algorithm::exp) return exp(x);
}

constexpr bool has_derivative_from_dst(Algorithm a) {
  return a == Algorithm::relu || a == Algorithm::clip_v2 || a == Algorithm::logistic || a == Algorithm::tanh ||
         a == Algorithm::elu || a == Algorithm::exp;
}

// The derivative where the activation gave `y`.
template <Algorithm A>
TUNERY_INLINE Vec derivative_from_dst(Vec y, float alpha, float beta) {
  if constexpr (A == Algorithm::relu || A == Algorithm::clip_v2) return derivative<A>(y, alpha, beta);
  if constexpr (A == Algorithm::logistic) return y * (1.f - y);
  if constexpr (A == Algorithm::tanh) return (1.f - y) * (1.f + y);
  if constexpr (A == Algorithm::elu) return y > 0.f ? broadcast(1) : y + alpha;
  return y;
}

constexpr int kAlgorithms = int(Algorithm::exp) + 1;

// Calls body(tag), where decltype(tag)::value is `algorithm`.
template <class Body>
TUNERY_INLINE void with_algorithm(Algorithm algorithm, Body&& body) {
  unroll<kAlgorithms>([&](auto index) {
    if (int(algorithm) == index) body(std::integral_constant<Algorithm, Algorithm(decltype(index)::value)>{});
  });
}

}  // namespace tunery::TUNERY_ISA
