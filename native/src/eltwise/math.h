// Transcendental functions on vectors, good to a few units in the last place of f32. NaN always stays NaN.
#pragma once

#include <cfloat>

#include "eltwise/coefficients.h"
#include "isa/vec.h"

namespace tunery::TUNERY_ISA {

constexpr float kLn2 = 0.693147181f, kLog2E = 1.44269504f;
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
    const Vec shifted = fma(x, broadcast(kLog2E), broadcast(kRoundingShift)), whole = shifted - kRoundingShift;
    // ln 2 in two parts, the first so short that its product is exact.
    const Vec r = fma(whole, broadcast(2.12194440e-4f), fma(whole, broadcast(-0.693359375f), x));
    exponent = UVec(shifted);
    fraction = fma(polynomial(kExpRemainder, r), r * r, r);
  }
};

TUNERY_INLINE Vec power_of_two(UVec exponent) { return Vec((exponent << 23) + (127u << 23)); }

#ifdef __AVX512F__
// `table` has kPieces entries, and the low bits of `index` choose among them. Inside a loop it stays in registers.
TUNERY_INLINE Vec look_up(const float* table, Vec index) {
  return _mm512_permutex2var_ps(read<Vec>(table), __m512i(index), read<Vec>(table + kLanes));
}
#endif

// For x up to 88. A result that would be subnormal, and so slow on many processors, is zero.
TUNERY_INLINE Vec exp_bounded(Vec x) {
#ifdef __AVX512F__
  // x = steps * ln 2 + r, where `steps` is a multiple of 1 / kPieces.
  constexpr float kShift = kRoundingShift / kPieces;
  const Vec shifted = fma(x, broadcast(kLog2E), broadcast(kShift)), steps = shifted - kShift;
  const Vec r = fma(steps, broadcast(-kLn2), x), step = look_up(kExpSteps, shifted);
  const __mmask16 normal = _mm512_cmp_ps_mask(x, broadcast(kLeastExponent), _CMP_NLT_UQ);
  return _mm512_maskz_scalef_ps(normal, fma(step * r, polynomial(kExpSlope, r), step), steps);
#else
  const SplitExp split(at_least(x, kLeastExponent));
  const Vec value = (1.f + split.fraction) * power_of_two(split.exponent);
  return x < kLeastExponent ? Vec{} : value;
#endif
}

TUNERY_INLINE Vec exp(Vec x) {
#ifdef __AVX512F__
  return exp_bounded(at_most(x, 89));  // its scaling overflows as it should
#else
  // The largest results have an exponent of 128 and a negative fraction, so a factor of two is held back.
  const SplitExp split(between(x, kLeastExponent, 89));
  const UVec large = UVec(x > 0.f);
  const Vec value = (1.f + split.fraction) * power_of_two(split.exponent + large) * power_of_two(-large);
  return x < kLeastExponent ? Vec{} : value;
#endif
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
  return x <= FLT_MAX ? fma(to_float(exponent), broadcast(kLn2), z * polynomial(kSeries, z * z)) : x;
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
// Replaces each x, which lies inside the table, by the function's value. Several vectors advance in step, which hides
// more latency than a processor's own reordering does.
template <int Terms, int Count>
TUNERY_INLINE void piecewise(const Pieces<Terms>& pieces, Vec (&x)[Count]) {
  Vec piece[Count], sum[Count];
#pragma GCC unroll 8
  for (int i = 0; i < Count; ++i)
    piece[i] = fma(x[i], broadcast(1 / pieces.width), broadcast(kRoundingShift + pieces.zero));
#pragma GCC unroll 8
  for (int term = Terms - 1; term >= 0; --term)
#pragma GCC unroll 8
    for (int i = 0; i < Count; ++i) {
      const Vec coefficient = look_up(pieces.terms[term], piece[i]);
      sum[i] = term == Terms - 1 ? coefficient : fma(sum[i], x[i], coefficient);
      if constexpr (Count > 1) TUNERY_OPAQUE(sum[i]);  // keeps the compiler to this order
    }
#pragma GCC unroll 8
  for (int i = 0; i < Count; ++i) x[i] = sum[i];
}
#endif

// P(X > a) for a standard normal X and `a` in [0, kNormalTailEnd], within 3e-7. It is zero at the end.
TUNERY_INLINE Vec normal_tail(Vec a) {
#ifdef __AVX512F__
  Vec values[] = {a};
  piecewise(kNormalTail, values);
  return values[0];
#else
  const SplitExp split(polynomial(kLogNormalTail, a));
  return a < kNormalTailEnd ? (1.f + split.fraction) * power_of_two(split.exponent) : Vec{};
#endif
}

}  // namespace tunery::TUNERY_ISA
