// The exponentials of a softmax, several vectors at a time.
#pragma once

#include "eltwise/math.h"

namespace tunery::TUNERY_ISA {

// Replaces each x, which is at most 80, by exp(x). Below -87 that is zero. The vectors advance in step, since the chain
// of one is too long for a processor to overlap with the next.
template <int Count>
TUNERY_INLINE void exponentiate(Vec (&x)[Count]) {
#ifdef __AVX512F__
  TUNERY_UNROLL for (int i = 0; i < Count; ++i) x[i] = exp_bounded(x[i]);
#else
  // x / ln 2 = whole + r, and exp(x) = 2^(whole - 1) * 2^(r + 1). The first factor's bits are zero at the least x, and
  // the second is over one, so no result is subnormal.
  constexpr float kShift = kRoundingShift + 126, kLeast = -126 * kLn2;
  constexpr int kDegree = 6;
  constexpr auto taylor = [](int power) {
    double term = 2;
    for (int n = 1; n <= power; ++n) term *= 0.6931471805599453 / n;
    return float(term);
  };
  Vec shifted[Count], sum[Count];
  TUNERY_UNROLL for (int i = 0; i < Count; ++i) x[i] = at_least(x[i], kLeast);
  TUNERY_UNROLL for (int i = 0; i < Count; ++i) shifted[i] = fma(x[i], broadcast(kLog2E), broadcast(kShift));
  TUNERY_UNROLL for (int i = 0; i < Count; ++i) x[i] = fma(x[i], broadcast(kLog2E), kShift - shifted[i]);
  unroll<kDegree + 1>([&](auto step) TUNERY_INLINE_LAMBDA {
    constexpr float kTerm = taylor(kDegree - step);
    TUNERY_UNROLL for (int i = 0; i < Count; ++i) {
      sum[i] = step ? fma(sum[i], x[i], broadcast(kTerm)) : broadcast(kTerm);
      if (step) TUNERY_OPAQUE(sum[i]);  // keeps the compiler to this order
    }
  });
  TUNERY_UNROLL for (int i = 0; i < Count; ++i) x[i] = sum[i] * Vec(UVec(shifted[i]) << 23);
#endif
}

}  // namespace tunery::TUNERY_ISA
