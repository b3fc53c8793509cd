// Smooth activations on bf16, as piecewise polynomials whose coefficients one permute finds in two registers.
// A result is within one unit in the last place, or 1e-6, for every input.
#include "eltwise/functions.h"
#include "eltwise/lines.h"

namespace tunery::TUNERY_ISA {

#ifdef __AVX512F__
namespace {

// Half 0 of a line is its even elements and half 1 its odd ones, widened where they lie so that no shuffle is needed.
TUNERY_INLINE Vec load_half(const char* lines, int half) {
  const UVec pairs = read<UVec>(lines + half / 2 * kCacheLine);
  return Vec(half % 2 ? pairs & 0xFFFF0000u : pairs << 16);
}

// Rounds to nearest. A NaN here has a bf16's empty lower half, so the addition cannot carry out of it.
TUNERY_INLINE __m512i interleave(Vec even, Vec odd) {
  const UVec upper_halves = UVec{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15} * 0x20002 + 0x210001;
  return _mm512_permutex2var_epi16(__m512i(UVec(even) + 0x8000), __m512i(upper_halves), __m512i(UVec(odd) + 0x8000));
}

// A table that starts at zero holds an even function. A gate is multiplied by its argument.
template <const auto& Table, Pass P, bool Gate, int Count>
TUNERY_INLINE void evaluate_lines(const Lines& lines, Index at) {
  Vec raised[2 * Count], values[2 * Count];
#pragma GCC unroll 8
  for (int half = 0; half < 2 * Count; ++half) {
    const Vec x = load_half(lines.src + at, half);
    raised[half] = Table.zero ? at_least(x, -Table.zero * Table.width) : abs(x);  // no -infinity meets a closed gate
    values[half] = at_most(raised[half], (kPieces - 1 - Table.zero) * Table.width);
  }
  piecewise(Table, values);
#pragma GCC unroll 8
  for (int half = 0; half < 2 * Count; ++half) {
    if constexpr (Gate) values[half] *= raised[half];
    if constexpr (P == Pass::backward) values[half] *= load_half(lines.diff + at, half);
  }
#pragma GCC unroll 4
  for (int line = 0; line < Count; ++line) {
    prefetch_inputs<P>(lines, at + line * kCacheLine);
    __m512i* const to = reinterpret_cast<__m512i*>(lines.dst + at) + line;
    const __m512i result = interleave(values[2 * line], values[2 * line + 1]);
    lines.streaming ? _mm512_stream_si512(to, result) : _mm512_store_si512(to, result);
  }
}

template <const auto& Table, Pass P, bool Gate = false>
void evaluate(const Lines given) {
  constexpr int kCount = Gate ? 2 : 3;  // as many lines as the registers hold
  const Lines lines = given;            // a copy that the stores cannot alias
  Index at = 0;
  for (; at + kCount * kCacheLine <= lines.bytes; at += kCount * kCacheLine)
    evaluate_lines<Table, P, Gate, kCount>(lines, at);
  for (; at < lines.bytes; at += kCacheLine) evaluate_lines<Table, P, Gate, 1>(lines, at);
}

template <const auto& Values, const auto& Slopes, bool Gate>
LineLoop loop_for(Pass pass) {
  if (pass == Pass::forward) return evaluate<Values, Pass::forward, Gate>;
  return pass == Pass::backward ? evaluate<Slopes, Pass::backward> : nullptr;
}

}  // namespace

LineLoop table_loop(Algorithm algorithm, Pass pass) {
  if (algorithm == Algorithm::logistic) return loop_for<kBf16Logistic, kBf16LogisticSlope, false>(pass);
  if (algorithm == Algorithm::tanh) return loop_for<kBf16Tanh, kBf16TanhSlope, false>(pass);
  if (algorithm == Algorithm::gelu_erf) return loop_for<kBf16GeluErfGate, kBf16GeluErfSlope, true>(pass);
  if (algorithm == Algorithm::gelu_tanh) return loop_for<kBf16GeluTanhGate, kBf16GeluTanhSlope, true>(pass);
  if (algorithm == Algorithm::swish) return loop_for<kBf16SwishGate, kBf16SwishSlope, true>(pass);  // for alpha = 1
  return nullptr;
}
#else
LineLoop table_loop(Algorithm, Pass) { return nullptr; }
#endif

}  // namespace tunery::TUNERY_ISA
