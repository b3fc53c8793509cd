#include "eltwise/functions.h"
#include "eltwise/lines.h"
#include "isa/streaming.h"

namespace tunery::TUNERY_ISA {
namespace {

template <Algorithm A, Pass P, DType T>
void evaluate(const Lines given) {
  const Lines lines = given;  // a copy that the stores cannot alias
  for (Index at = 0; at < lines.bytes; at += kLanes * size_of(T)) {
    prefetch_inputs<P>(lines, at);
    const Vec x = load<T>(lines.src + at);
    Vec result;
    if constexpr (P == Pass::forward) {
      result = activate<A>(x, lines.alpha, lines.beta);
    } else {
      const Vec slope = P == Pass::backward ? derivative<A>(x, lines.alpha, lines.beta)
                                            : derivative_from_dst<A>(x, lines.alpha, lines.beta);
      result = x == x ? slope * load<T>(lines.diff + at) : x;
    }
    kLanes > 4 && lines.streaming ? store_streaming<T>(lines.dst + at, result) : store<T>(lines.dst + at, result);
  }
}

}  // namespace

LineLoop formula_loop(Algorithm algorithm, Pass pass, DType type) {
  LineLoop loop = nullptr;
  with_algorithm(algorithm, [&](auto algorithm_tag) {
    with_float_dtype(type, [&](auto type_tag) {
      constexpr Algorithm A = decltype(algorithm_tag)::value;
      constexpr DType T = decltype(type_tag)::value;
      if (pass == Pass::forward) loop = evaluate < A == Algorithm::clip_v2 ? Algorithm::clip : A, Pass::forward, T > ;
      if (pass == Pass::backward) loop = evaluate<A, Pass::backward, T>;
      if constexpr (has_derivative_from_dst(A))
        if (pass == Pass::backward_from_dst) loop = evaluate<A, Pass::backward_from_dst, T>;
    });
  });
  return loop;
}

}  // namespace tunery::TUNERY_ISA
