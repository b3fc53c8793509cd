// Smooth activations on bf16, as piecewise polynomials whose coefficients one permute finds in two registers.
// A result is within one unit in the last place, or 1e-6, for every input.
#include "eltwise/functions.h"
#include "eltwise/lines.h"

namespace tunery::TUNERY_ISA {

#ifdef __AVX512F__
namespace {

// A table that starts at zero holds an even function. A gate is multiplied by its argument.
template <const auto& Table, bool Gate>
TUNERY_INLINE Vec look_up(Vec x) {
  // Raising x first also keeps -infinity from a closed gate.
  const Vec raised = Table.zero ? at_least(x, -Table.zero * Table.width) : abs(x);
  const Vec value = piecewise(Table, at_most(raised, (kPieces - 1 - Table.zero) * Table.width));
  return Gate ? raised * value : value;
}

// Even and odd elements are widened where they lie, so that no shuffle is needed on the way in.
TUNERY_INLINE Vec evens(UVec pairs) { return Vec(pairs << 16); }
TUNERY_INLINE Vec odds(UVec pairs) { return Vec(pairs & 0xFFFF0000u); }

// Rounds to nearest. A NaN here has a bf16's empty lower half, so the addition cannot carry out of it.
TUNERY_INLINE __m512i interleave(Vec even, Vec odd) {
  const UVec upper_halves = UVec{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15} * 0x20002 + 0x210001;
  return _mm512_permutex2var_epi16(__m512i(UVec(even) + 0x8000), __m512i(upper_halves), __m512i(UVec(odd) + 0x8000));
}

template <const auto& Table, Pass P, bool Gate = false>
void evaluate(const Lines given) {
  const Lines lines = given;  // a copy that the stores cannot alias
  for (Index at = 0; at < lines.bytes; at += kCacheLine) {
    prefetch_inputs<P>(lines, at);
    const UVec x = read<UVec>(lines.src + at);
    Vec even = look_up<Table, Gate>(evens(x)), odd = look_up<Table, Gate>(odds(x));
    if constexpr (P == Pass::backward) {
      const UVec diff = read<UVec>(lines.diff + at);
      even *= evens(diff);
      odd *= odds(diff);
    }
    __m512i* const to = reinterpret_cast<__m512i*>(lines.dst + at);
    lines.streaming ? _mm512_stream_si512(to, interleave(even, odd)) : _mm512_store_si512(to, interleave(even, odd));
  }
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
