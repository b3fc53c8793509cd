// The short epilogue of gemm/output.h, on a tile of sums.
#pragma once

#include "gemm/microkernel.h"
#include "gemm/store_row.h"

// Fully unrolled, so that `sums` lives in registers.
#define TUNERY_EACH_SUM TUNERY_UNROLL for (int v = 0; v < V; ++v) TUNERY_UNROLL for (int r = 0; r < R; ++r)

namespace tunery::TUNERY_ISA {

template <Dot D, DType T, int R, int V>
TUNERY_INLINE void store_tile(const Output& out, const Row* rows, int last_lanes, Vec (&sums)[R][V]) {
  if (const char* const addend = out.addend) {
    const Vec factor = broadcast(out.addend_scale);
    TUNERY_EACH_SUM {
      const char* const at = addend + rows[r].c + v * kLanes * size_of(T);
      sums[r][v] = fma(v < V - 1 ? load<T>(at) : load<T>(at, last_lanes), factor, sums[r][v]);
    }
  }
  if (out.least > -kInfinity) TUNERY_EACH_SUM sums[r][v] = max(broadcast(out.least), sums[r][v]);
  if (out.most < kInfinity) TUNERY_EACH_SUM sums[r][v] = min(broadcast(out.most), sums[r][v]);
  if (is_integer(D) && out.dst_scale) {
    const float *const scale = out.dst_scale, *const zero_point = out.dst_zero_point;
    TUNERY_EACH_SUM sums[r][v] = fma(sums[r][v], load(scale + v * kLanes), load(zero_point + v * kLanes));
  }
  char* const data = out.data;
  TUNERY_UNROLL for (int r = 0; r < R; ++r) store_row<T>(data + rows[r].c, sums[r], last_lanes);
}

template <Dot D, int R, int V>
TUNERY_INLINE void finish_tile(const Output& out, const Row* rows, int last_lanes, Vec (&sums)[R][V]) {
  if (is_integer(D) && !out.raw) TUNERY_EACH_SUM sums[r][v] = to_float(IVec(sums[r][v]));
  if (const float* const scale = out.scale) {
    const float* const bias = out.bias;
    TUNERY_EACH_SUM sums[r][v] = fma(sums[r][v], load(scale + v * kLanes), load(bias + v * kLanes));
  } else if (const float* const bias = out.bias) {
    TUNERY_EACH_SUM sums[r][v] += load(bias + v * kLanes);
  }
  if constexpr (D == Dot::bf16)
    if (out.type == DType::bf16) return store_tile<D, DType::bf16>(out, rows, last_lanes, sums);
  if constexpr (is_integer(D)) {
    if (out.floor > -kInfinity) TUNERY_EACH_SUM sums[r][v] = max(broadcast(out.floor), sums[r][v]);
    if (out.ceiling < kInfinity) TUNERY_EACH_SUM sums[r][v] = min(broadcast(out.ceiling), sums[r][v]);
    if (out.type == DType::u8) return store_tile<D, DType::u8>(out, rows, last_lanes, sums);
    if (out.type == DType::s8) return store_tile<D, DType::s8>(out, rows, last_lanes, sums);
  }
  store_tile<D, DType::f32>(out, rows, last_lanes, sums);
}

// The same from memory, for a tile of any height. An epilogue for each height and instruction is most of what tiles
// cost to compile, so only the fastest loops have one.
template <Dot D, int V>
__attribute__((noinline)) void finish_stored_tile(const Output& out, const Row* rows, int last_lanes, const char* from,
                                                  int height) {
  const auto finish = [&](auto count) TUNERY_INLINE_LAMBDA {
    constexpr int R = decltype(count)::value;
    Vec sums[R][V];
    TUNERY_EACH_SUM sums[r][v] = read<Vec>(from + (r * V + v) * kVecBytes);
    finish_tile<D>(out, rows, last_lanes, sums);
    from += R * V * kVecBytes, rows += R, height -= R;
  };
  while (height > 1) finish(std::integral_constant<int, 2>{});
  if (height) finish(std::integral_constant<int, 1>{});
}

}  // namespace tunery::TUNERY_ISA
