// The inner loop of int8 without VNNI, on weights whose excess is set aside.
#pragma once

#include "gemm/excess.h"
#include "gemm/word_loop.h"

namespace tunery::TUNERY_ISA {

struct PairLoop {
  static constexpr Dot kDot = Dot::u8s8;
  static constexpr bool kFinishesInRegisters = kLanes == 8;
  static constexpr int most_rows(int vectors) { return std::min(max_rows(vectors), (kRegisters - 3) / vectors - 1); }

  template <int R, int V>
  static TUNERY_INLINE void multiply(Strip& strip, const char* const (&a)[R], Vec (&sums)[R][V]) {
    const auto row = [&](int r, Index offset, const Vec(&column)[V], Vec(&own)[V]) TUNERY_INLINE_LAMBDA {
      const Vec word = broadcast_word(a[r] + offset);
      TUNERY_UNROLL for (int v = 0; v < V; ++v) own[v] = dot_u8s7(word, column[v], own[v]);
    };
    for_each_word(strip, sums, row, [&](const Segment& segment) TUNERY_INLINE_LAMBDA {
      const Excess& excess = Excess::of(strip.b);
      if (excess.count == 0) return;
      const std::int32_t* const starts = excess.starts(strip.b) + segment.b * V;
      TUNERY_UNROLL for (int v = 0; v < V; ++v) for (Index entry = starts[v]; entry < starts[segment.words * V + v];
                                                     ++entry) {
        const Index offset = segment.a + (excess.steps(strip.b)[entry] - segment.b) * strip.a_step;
        const Vec column = excess.words(strip.b)[entry];
        TUNERY_UNROLL for (int r = 0; r < R; ++r) sums[r][v] =
            dot_u8s7(broadcast_word(a[r] + offset), column, sums[r][v]);
      }
    });
  }
};

}  // namespace tunery::TUNERY_ISA
