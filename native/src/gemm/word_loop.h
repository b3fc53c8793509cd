// The inner loop of every instruction that works lane by lane: a word of each row meets the vectors of one step of B.
#pragma once

#include "gemm/microkernel.h"

namespace tunery::TUNERY_ISA {

// A tall tile's rows take all of x86's general registers. Left to itself, GCC would spill into vector ones, which is
// slow.
template <int R>
TUNERY_INLINE Index step_of(const Index& value) {
#ifdef __x86_64__
  if (R > 6) return static_cast<const volatile Index&>(value);
#endif
  return value;
}

// multiply(row, offset, columns, its sums) runs for each row of each step, and after(segment) after each segment.
//
// A narrow tile of AVX-512 waits for its loads, among which are the steps and the prefetch. `InPairs` spares it most of
// those where both operands are dense and little is prefetched.
template <bool InPairs = false, int R, int V, class Multiply, class After>
TUNERY_INLINE void for_each_word(Strip& strip, Vec (&sums)[R][V], Multiply multiply, After after) {
  const auto step = [&](Index offset, const char* b) TUNERY_INLINE_LAMBDA {
    Vec column[V];
    TUNERY_UNROLL for (int v = 0; v < V; ++v) {
      column[v] = read<Vec>(b + v * kVecBytes);
      if (R > 1) TUNERY_OPAQUE(column[v]);
    }
    TUNERY_UNROLL for (int r = 0; r < R; ++r) multiply(r, offset, column, sums[r]);
  };
  std::uintptr_t prefetch = strip.prefetch;
  for (const Segment* segment = strip.segments; segment != strip.segments_end; ++segment) {
    Index offset = segment->a;
    const char* b = strip.b + segment->b * strip.b_step;
    const char* const end = b + segment->words * strip.b_step;
    if (InPairs && strip.a_step == 4 && strip.b_step == V * kVecBytes && strip.prefetch_step <= 32) {
      if (segment->words % 2) step(offset, b), offset += 4, b += V * kVecBytes;
      for (const Index prefetch_step = 2 * strip.prefetch_step; b != end; b += 2 * V * kVecBytes) {
        asm("" : "+r"(offset));
        step(offset, b);
        step(offset + 4, b + V * kVecBytes);
        __builtin_prefetch(reinterpret_cast<const void*>(prefetch), 0, 2);
        prefetch += prefetch_step;
        offset += 8;
      }
    } else {
      do {
        step(offset, b);
        __builtin_prefetch(reinterpret_cast<const void*>(prefetch), 0, 2);
        prefetch += step_of<R>(strip.prefetch_step);
        offset += step_of<R>(strip.a_step);
        asm("" : "+r"(offset));  // One index for all rows, not a pointer each.
        b += step_of<R>(strip.b_step);
      } while (b != end);
    }
    after(*segment);
  }
  strip.prefetch = prefetch;
}

TUNERY_INLINE Vec broadcast_word(const char* from) { return Vec(broadcast_int(read<std::int32_t>(from))); }

template <Dot D>
struct WordLoop {
  static constexpr Dot kDot = D;
  static constexpr bool kFinishesInRegisters = D == Dot::f32 || D == Dot::bf16 || D == Dot::u8s8;

  static constexpr int most_rows(int vectors) {
    if (D == Dot::split) return kRegisters / 8;  // Splitting takes twice the registers for the operands.
#ifdef __aarch64__
    if (D == Dot::s16) return std::min(kMaxRows, 16 / vectors);  // And so does this, here.
#endif
    return max_rows(vectors);
  }

  template <int R, int V>
  static TUNERY_INLINE void multiply(Strip& strip, const char* const (&a)[R], Vec (&sums)[R][V]) {
    const auto row = [&](int r, Index offset, const Vec(&column)[V], Vec(&own)[V]) TUNERY_INLINE_LAMBDA {
      const Vec word = D == Dot::f32 ? broadcast(read<float>(a[r] + offset)) : broadcast_word(a[r] + offset);
      TUNERY_UNROLL for (int v = 0; v < V; ++v) own[v] = dot<D>(word, column[v], own[v]);
    };
    constexpr bool kInPairs = D == Dot::f32 && kLanes == 16 && V < kMaxVectors && R > 4;
    for_each_word<kInPairs>(strip, sums, row, [](const Segment&) {});
  }
};

// Depthwise: each lane of A meets the same lane of B, instead of one word of A meeting all of them.
struct DiagonalLoop : WordLoop<Dot::f32> {
  template <int R, int V>
  static TUNERY_INLINE void multiply(Strip& strip, const char* const (&a)[R], Vec (&sums)[R][V]) {
    const int last_lanes = strip.last_lanes;
    const auto row = [&](int r, Index offset, const Vec(&column)[V], Vec(&own)[V]) TUNERY_INLINE_LAMBDA {
      TUNERY_UNROLL for (int v = 0; v < V; ++v) {
        const char* const at = a[r] + offset + v * kVecBytes;
        own[v] = fma(v < V - 1 ? read<Vec>(at) : load<DType::f32>(at, last_lanes), column[v], own[v]);
      }
    };
    for_each_word(strip, sums, row, [](const Segment&) {});
  }
};

}  // namespace tunery::TUNERY_ISA
