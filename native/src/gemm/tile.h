// The microkernel's body, for every inner loop and tile shape. See gemm/microkernel.h.
//
// A Loop has kDot, most_rows(vectors), multiply(strip, rows of A, sums), and kFinishesInRegisters.
#pragma once

#include "gemm/finish.h"

namespace tunery::TUNERY_ISA {

template <class Loop, int R, int V>
void run_tiles(Strip& strip, const Row* rows, Index first, Index tiles) {
  constexpr Dot D = Loop::kDot;
  for (; tiles > 0; --tiles, first += R) {
    Vec sums[R][V];
    if (D == Dot::u8s8 && strip.initial) {
      TUNERY_EACH_SUM sums[r][v] = read<Vec>(strip.initial + v * kVecBytes);
    } else {
      TUNERY_EACH_SUM sums[r][v] = Vec{};
    }
    const char* a[R];
    TUNERY_UNROLL for (int r = 0; r < R; ++r) a[r] = strip.a + rows[first + r].a;
    Loop::multiply(strip, a, sums);
    if (strip.add_partial) {
      const char* const partial = strip.partial + first * V * kVecBytes;
      TUNERY_EACH_SUM {
        const Vec earlier = read<Vec>(partial + (r * V + v) * kVecBytes);
        sums[r][v] = is_integer(D) ? Vec(UVec(sums[r][v]) + UVec(earlier)) : sums[r][v] + earlier;
      }
    }
    const bool last = strip.output.data;
    if constexpr (Loop::kFinishesInRegisters) {
      if (last) {
        finish_tile<D>(strip.output, rows + first, strip.last_lanes, sums);
        continue;
      }
    }
    alignas(kVecBytes) char stored[Loop::kFinishesInRegisters ? 1 : sizeof sums];
    char* const to = last ? stored : strip.partial + first * V * kVecBytes;
    TUNERY_EACH_SUM write(to + (r * V + v) * kVecBytes, sums[r][v]);
    if constexpr (!Loop::kFinishesInRegisters)
      if (last)
        finish_stored_tile<is_integer(D) ? Dot::s16 : D, V>(strip.output, rows + first, strip.last_lanes, to, R);
  }
}

template <class Loop, int... I>
constexpr Tiles make_tiles(std::integer_sequence<int, I...>) {
  Tiles tiles{};
  ((tiles.by_shape[I / kMaxRows][I % kMaxRows] =
        run_tiles<Loop, std::min(I % kMaxRows + 1, Loop::most_rows(I / kMaxRows + 1)), I / kMaxRows + 1>),
   ...);
  for (int vectors = 1; vectors <= kMaxVectors; ++vectors) tiles.most_rows[vectors - 1] = Loop::most_rows(vectors);
  return tiles;
}

template <class Loop>
inline constexpr Tiles kTiles = make_tiles<Loop>(std::make_integer_sequence<int, kMaxVectors * kMaxRows>{});

}  // namespace tunery::TUNERY_ISA
