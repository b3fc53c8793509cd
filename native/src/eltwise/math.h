// Transcendental functions on vectors, good to a few units in the last place of f32. NaN always stays NaN.
#pragma once

#include <cfloat>

#include "eltwise/coefficients.h"
#include "isa/vec.h"

namespace tunery::TUNERY_ISA {

// Adding this rounds a small value to an integer, which then sits in the sum's low bits.
constexpr float kRoundingShift = 0x1.8p23f;
// Below this, exp() is no longer a normal f32.
constexpr float kLeastExponent = -87.33f;

TUNERY_INLINE Vec abs(Vec x) { return Vec(UVec(x) & 0x7FFFFFFFu); }
TUNERY_INLINE Vec at_least(Vec x, float least) { return max(broadcast(least), x); }
TUNERY_INLINE Vec at_most(Vec x, float most) { return min(broadcast(most), x); }
TUNERY_INLINE Vec between(Vec x, float least, float most) { return at_most(at_least(x, least), most); }

template <int Terms>
TUNERY_INLINE Vec polynomial(const float (&terms)[Terms], Vec x) {
  Vec sum = broadcast(terms[Terms - 1]);
#pragma GCC unroll 16
  for (int term = Terms - 2; term >= 0; --term) sum = fma(sum, x, broadcast(terms[term]));
  return sum;
}

// exp(x) = 2^exponent * (1 + fraction)
struct SplitExp {
  UVec exponent;  // only its low nine bits
  Vec fraction;

  TUNERY_INLINE explicit SplitExp(Vec x) {
    const Vec shifted = fma(x, broadcast(1.44269504f), broadcast(kRoundingShift)), whole = shifted - kRoundingShift;
    // ln 2 in two parts, the first so short that its product is exact.
    const Vec r = fma(whole, broadcast(2.12194440e-4f), fma(whole, broadcast(-0.693359375f), x));
    exponent = UVec(shifted);
    fraction = fma(polynomial(kExpRemainder, r), r * r, r);
  }
};

TUNERY_INLINE Vec power_of_two(UVec exponent) { return Vec((exponent << 23) + (127u << 23)); }

// For x up to 88. A result that would be subnormal, and so slow on many processors, is zero.
TUNERY_INLINE Vec exp_bounded(Vec x) {
  const SplitExp split(at_least(x, kLeastExponent));
  const Vec value = (1.f + split.fraction) * power_of_two(split.exponent);
  return x < kLeastExponent ? Vec{} : value;
}

TUNERY_INLINE Vec exp(Vec x) {
  // The largest results have an exponent of 128 and a negative fraction, so a factor of two is held back.
  const SplitExp split(between(x, kLeastExponent, 89));
  const UVec large = UVec(x > 0.f);
  const Vec value = (1.f + split.fraction) * power_of_two(split.exponent + large) * power_of_two(-large);
  return x < kLeastExponent ? Vec{} : value;
}

// exp(x) - 1 for x up to 0, without cancellation.
TUNERY_INLINE Vec expm1_negative(Vec x) {
  const SplitExp split(at_least(x, -20));
  const Vec power = power_of_two(split.exponent);
  return fma(power, split.fraction, power - 1.f);
}

// For positive normal x, or infinity.
TUNERY_INLINE Vec log(Vec x) {
  // x = 2^exponent * m, with m between sqrt(1/2) and sqrt(2), and ln m = 2 atanh(z).
  const IVec exponent = IVec(UVec(x) - 0x3F3504F3u) >> 23;
  const Vec m = Vec(UVec(x) - (UVec(exponent) << 23)), z = (m - 1.f) / (m + 1.f);
  constexpr float kSeries[] = {2.f, 2.f / 3, 2.f / 5, 2.f / 7, 2.f / 9};
  return x <= FLT_MAX ? fma(to_float(exponent), broadcast(0.693147181f), z * polynomial(kSeries, z * z)) : x;
}

// The logistic function and its derivative, both accurate far into either tail.
struct Logistic {
  Vec value, slope;

  TUNERY_INLINE explicit Logistic(Vec x) {
    const Vec decay = exp_bounded(-abs(x)), upper = 1.f / (1.f + decay), lower = decay * upper;
    value = x < 0.f ? lower : upper;
    slope = lower * upper;
  }
};

TUNERY_INLINE Vec tanh(Vec x) {
  const Vec less_one = expm1_negative(-2.f * abs(x));
  return Vec(UVec(abs(less_one / (less_one + 2.f))) | (UVec(x) & 0x80000000u));
}

#ifdef __AVX512F__
// For x inside the table. Inside a loop the table stays in registers.
template <int Terms>
TUNERY_INLINE Vec piecewise(const Pieces<Terms>& pieces, Vec x) {
  const __m512i piece = __m512i(fma(x, broadcast(1 / pieces.width), broadcast(kRoundingShift + pieces.zero)));
  const auto look_up = [&](int term) {
    return _mm512_permutex2var_ps(read<Vec>(pieces.terms[term]), piece, read<Vec>(pieces.terms[term] + kLanes));
  };
  Vec sum = look_up(Terms - 1);
#pragma GCC unroll 8
  for (int term = Terms - 2; term >= 0; --term) sum = fma(sum, x, look_up(term));
  return sum;
}
#endif

// P(X > a) for a standard normal X and `a` in [0, kNormalTailEnd], within 3e-7. It is zero at the end.
TUNERY_INLINE Vec normal_tail(Vec a) {
#ifdef __AVX512F__
  return piecewise(kNormalTail, a);
#else
  const SplitExp split(polynomial(kLogNormalTail, a));
  return a < kNormalTailEnd ? (1.f + split.fraction) * power_of_two(split.exponent) : Vec{};
#endif
}

}  // namespace tunery::TUNERY_ISA
