// The inner loops of Arm's dot products and matrix instructions. Where a row's words are neighbours, they take several
// steps at a time.
#pragma once

#include <arm_neon.h>

#include "gemm/microkernel.h"

namespace tunery::TUNERY_ISA {

// Calls body(count, offset, b) over the strip's reduction, where count is a constant: `Most` steps, or one.
template <int Most, class Body>
TUNERY_INLINE void for_each_run(Strip& strip, Body body) {
  const Index a_step = strip.a_step, b_step = strip.b_step, ahead = strip.prefetch_step;
  std::uintptr_t prefetch = strip.prefetch;
  for (const Segment* segment = strip.segments; segment != strip.segments_end; ++segment) {
    Index offset = segment->a, left = segment->words;
    const char* b = strip.b + segment->b * b_step;
    const auto take = [&](auto count) TUNERY_INLINE_LAMBDA {
      body(count, offset, b);
      TUNERY_UNROLL for (int i = 0; i < decltype(count)::value; ++i, prefetch += ahead)
          __builtin_prefetch(reinterpret_cast<const void*>(prefetch), 0, 2);
      offset += count * a_step, b += count * b_step, left -= count;
      asm("" : "+r"(offset));  // One index for all rows, not a pointer each.
    };
    if (a_step == 4)
      while (left >= Most) take(std::integral_constant<int, Most>{});
    while (left > 0) take(std::integral_constant<int, 1>{});
  }
  strip.prefetch = prefetch;
}

// Both of its operands are signed, so the source is multiplied as 128 less.
struct SdotLoop {
  static constexpr Dot kDot = Dot::u8s8;
  static constexpr bool kFinishesInRegisters = false;
  static constexpr int most_rows(int vectors) { return std::min(max_rows(vectors), 30 / (vectors + 1)); }

  template <int R, int V>
  static TUNERY_INLINE void multiply(Strip& strip, const char* const (&a)[R], Vec (&sums)[R][V]) {
    const Index b_step = strip.b_step;
    for_each_run<4>(strip, [&](auto count, Index offset, const char* b) TUNERY_INLINE_LAMBDA {
      Vec words[R];
      TUNERY_UNROLL for (int r = 0; r < R; ++r) {
        const UVec bytes = count > 1 ? read<UVec>(a[r] + offset) : UVec{read<std::uint32_t>(a[r] + offset)};
        words[r] = Vec(bytes ^ 0x80808080u);
      }
      unroll<decltype(count)::value>([&](auto step) TUNERY_INLINE_LAMBDA {
        TUNERY_UNROLL for (int v = 0; v < V; ++v) {
          const Vec column = read<Vec>(b + step * b_step + v * kVecBytes);
          TUNERY_UNROLL for (int r = 0; r < R; ++r) sums[r][v] =
              sdot<decltype(step)::value>(words[r], column, sums[r][v]);
        }
      });
    });
  }
};

// Each register holds the sums of two rows and two columns, and each instruction takes two steps.
template <Dot D>
struct MatrixLoop {
  static constexpr Dot kDot = D;
  static constexpr bool kFinishesInRegisters = false;
  static constexpr int most_rows(int vectors) { return max_rows(vectors); }

  // From two rows of four columns to two squares, or back.
  static TUNERY_INLINE void swap_corners(Vec& first, Vec& second) {
    const float64x2_t x = float64x2_t(first), y = float64x2_t(second);
    first = Vec(vzip1q_f64(x, y)), second = Vec(vzip2q_f64(x, y));
  }

  template <int R, int V>
  static TUNERY_INLINE void multiply(Strip& strip, const char* const (&a)[R], Vec (&sums)[R][V]) {
    constexpr int kPairs = (R + 1) / 2;
    const auto lower = [](int pair) { return std::min(2 * pair + 1, R - 1); };
    Vec left[kPairs][V], right[kPairs][V];
    TUNERY_UNROLL for (int p = 0; p < kPairs; ++p) TUNERY_UNROLL for (int v = 0; v < V; ++v)
        swap_corners(left[p][v] = sums[2 * p][v], right[p][v] = sums[lower(p)][v]);
    const Index b_step = strip.b_step;
    for_each_run<2>(strip, [&](auto count, Index offset, const char* b) TUNERY_INLINE_LAMBDA {
      Vec rows[kPairs];
      TUNERY_UNROLL for (int p = 0; p < kPairs; ++p) {
        const auto words = [&](int row) {
          return count > 1 ? read<float32x2_t>(a[row] + offset) : float32x2_t{read<float>(a[row] + offset), 0};
        };
        rows[p] = vcombine_f32(words(2 * p), words(lower(p)));
      }
      TUNERY_UNROLL for (int v = 0; v < V; ++v) {
        const Vec x = read<Vec>(b + v * kVecBytes), y = count > 1 ? read<Vec>(b + b_step + v * kVecBytes) : Vec{};
        TUNERY_UNROLL for (int p = 0; p < kPairs; ++p) left[p][v] = mmla<D>(rows[p], vzip1q_f32(x, y), left[p][v]);
        TUNERY_UNROLL for (int p = 0; p < kPairs; ++p) right[p][v] = mmla<D>(rows[p], vzip2q_f32(x, y), right[p][v]);
      }
    });
    TUNERY_UNROLL for (int p = 0; p < kPairs; ++p) TUNERY_UNROLL for (int v = 0; v < V; ++v) {
      swap_corners(left[p][v], right[p][v]);
      sums[lower(p)][v] = right[p][v], sums[2 * p][v] = left[p][v];
    }
  }
};

}  // namespace tunery::TUNERY_ISA
