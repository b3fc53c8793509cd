// The microkernel's largest tile, for operands whose steps are known at compile time. Its inner loop is unrolled and
// does not prefetch, so it issues an eighth fewer instructions, which counts when another thread shares the core.
#pragma once

#include "attention/lookahead.h"
#include "gemm/microkernel.h"

namespace tunery::TUNERY_ISA {

constexpr Index kFullPitch = kMaxVectors * kLanes;

// Left to itself, GCC puts a sum in the register of a factor that is dead, and later has to move it back or spill it.
TUNERY_INLINE void add_product(Vec a, Vec b, Vec& sum) {
#ifdef __AVX2__
  Vec own = sum;
  asm volatile("vfmadd231ps %2, %1, %0" : "+v"(own) : "v"(a), "v"(b));
  sum = own;
#else
  sum = fma(a, b, sum);
#endif
}

// c = a * b, or c += a * b, where b and c have kFullPitch columns. Either each row of `a` is contiguous and `pitch`
// bytes lie between them, or the same holds for its columns. Returns how many of the rows it has done.
template <bool ContiguousRows>
Index multiply_full_tiles(const char* a, Index pitch, Index rows, Index depth, const float* b, float* c, bool add,
                          Lookahead& ahead) {
  constexpr int V = kMaxVectors, R = max_rows(V);
  const Index row_step = ContiguousRows ? pitch : 4, depth_step = ContiguousRows ? 4 : pitch;
  Index done = 0;
  // A last tile of very few rows would leave the multipliers idle.
  for (; done + R == rows || done + R + R / 2 <= rows; done += R, a += R * row_step, c += R * kFullPitch) {
    ahead.pull_for(R * depth);
    Vec sums[R * V];
    TUNERY_UNROLL for (int i = 0; i < R * V; ++i) sums[i] = Vec{};
    const char* left = a;
    const float* right = b;
    const auto step = [&](int later) TUNERY_INLINE_LAMBDA {
      Vec columns[V];
      TUNERY_UNROLL for (int v = 0; v < V; ++v) columns[v] = load(right + later * kFullPitch + v * kLanes);
      TUNERY_UNROLL for (int r = 0; r < R; ++r) {
        const Vec word = broadcast(read<float>(left + r * row_step + later * depth_step));
        TUNERY_UNROLL for (int v = 0; v < V; ++v) add_product(word, columns[v], sums[r * V + v]);
      }
    };
    for (Index turns = depth / 4; turns > 0; --turns, left += 4 * depth_step, right += 4 * kFullPitch)
      TUNERY_UNROLL for (int later = 0; later < 4; ++later) step(later);
    for (Index turns = depth % 4; turns > 0; --turns, left += depth_step, right += kFullPitch) step(0);
    if (add) TUNERY_UNROLL for (int i = 0; i < R * V; ++i) sums[i] += load(c + i * kLanes);
    TUNERY_UNROLL for (int i = 0; i < R * V; ++i) store(c + i * kLanes, sums[i]);
  }
  return done;
}

}  // namespace tunery::TUNERY_ISA
