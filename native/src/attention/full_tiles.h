// The microkernel's largest tile, for operands whose steps are known at compile time. Unrolled and without prefetching,
// it issues an eighth fewer instructions, which counts when another hardware thread shares the core.
#pragma once

#include "gemm/microkernel.h"

namespace tunery::TUNERY_ISA {

constexpr Index kFullPitch = kMaxVectors * kLanes;

// c = a * b, or c += a * b, where b and c have kFullPitch columns. Either each row of `a` is contiguous and `pitch`
// bytes lie between them, or the same holds for its columns. Returns how many of the rows it has done.
template <bool ContiguousRows>
Index multiply_full_tiles(const char* a, Index pitch, Index rows, Index depth, const float* b, float* c, bool add) {
  constexpr int V = kMaxVectors, R = max_rows(V);
  const Index row_step = ContiguousRows ? pitch : 4, depth_step = ContiguousRows ? 4 : pitch;
  Index done = 0;
  // A last tile of very few rows would leave the multipliers idle.
  for (; done + R == rows || done + R + R / 2 <= rows; done += R, a += R * row_step, c += R * kFullPitch) {
    Vec sums[R * V];
    TUNERY_UNROLL for (int i = 0; i < R * V; ++i) sums[i] = Vec{};
    const char* left = a;
    const float* right = b;
    const auto step = [&](int ahead) TUNERY_INLINE_LAMBDA {
      Vec columns[V];
      TUNERY_UNROLL for (int v = 0; v < V; ++v) {
        columns[v] = load(right + ahead * kFullPitch + v * kLanes);
        TUNERY_OPAQUE(columns[v]);
      }
      TUNERY_UNROLL for (int r = 0; r < R; ++r) {
        Vec word = broadcast(read<float>(left + r * row_step + ahead * depth_step));
        TUNERY_UNROLL for (int v = 0; v < V; ++v) sums[r * V + v] = fma(word, columns[v], sums[r * V + v]);
        TUNERY_OPAQUE(word);
      }
      // GCC would put a sum in the register of a factor that is dead, and later have to move it back.
      TUNERY_UNROLL for (int v = 0; v < V; ++v) TUNERY_OPAQUE(columns[v]);
    };
    for (Index turns = depth / 4; turns > 0; --turns, left += 4 * depth_step, right += 4 * kFullPitch)
      TUNERY_UNROLL for (int ahead = 0; ahead < 4; ++ahead) step(ahead);
    for (Index turns = depth % 4; turns > 0; --turns, left += depth_step, right += kFullPitch) step(0);
    if (add) TUNERY_UNROLL for (int i = 0; i < R * V; ++i) sums[i] += load(c + i * kLanes);
    TUNERY_UNROLL for (int i = 0; i < R * V; ++i) store(c + i * kLanes, sums[i]);
  }
  return done;
}

}  // namespace tunery::TUNERY_ISA
