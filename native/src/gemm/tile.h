// The microkernel's body, for every product and tile shape. See gemm/microkernel.h.
#pragma once

#include "gemm/microkernel.h"
#include "gemm/store_row.h"

// Fully unrolled, so that `sums` lives in registers.
#define TUNERY_EACH_SUM TUNERY_UNROLL for (int v = 0; v < V; ++v) TUNERY_UNROLL for (int r = 0; r < R; ++r)

namespace tunery::TUNERY_ISA {

template <Dot D, bool Diagonal, int R, int V>
struct Tile {
  using Sums = Vec[R][V];

  static void run(Strip& strip, const Row* rows, Index first, Index tiles) {
    for (; tiles > 0; --tiles, first += R) {
      Sums sums;
      if (is_integer(D) && strip.initial) {
        TUNERY_EACH_SUM sums[r][v] = read<Vec>(strip.initial + v * kVecBytes);
      } else {
        TUNERY_EACH_SUM sums[r][v] = Vec{};
      }
      multiply(strip, rows + first, sums);
      if (strip.add_partial) {
        const char* const partial = strip.partial + first * V * kVecBytes;
        TUNERY_EACH_SUM {
          const Vec earlier = read<Vec>(partial + (r * V + v) * kVecBytes);
          sums[r][v] = is_integer(D) ? Vec(UVec(sums[r][v]) + UVec(earlier)) : sums[r][v] + earlier;
        }
      }
      if (strip.output.data) {
        finish(strip.output, rows + first, strip.last_lanes, sums);
      } else {
        char* const partial = strip.partial + first * V * kVecBytes;
        TUNERY_EACH_SUM write(partial + (r * V + v) * kVecBytes, sums[r][v]);
      }
    }
  }

  // A tall tile's rows take all the general registers. Left to itself, GCC would spill into vector ones, which is slow.
  static TUNERY_INLINE Index step(const Index& value) {
    return R > 6 ? static_cast<const volatile Index&>(value) : value;
  }

  static TUNERY_INLINE void multiply(Strip& strip, const Row* rows, Sums& sums) {
    const char* a[R];
    TUNERY_UNROLL for (int r = 0; r < R; ++r) a[r] = strip.a + rows[r].a;
    std::uintptr_t prefetch = strip.prefetch;
    const int last_lanes = strip.last_lanes;
    for (const Segment* segment = strip.segments; segment != strip.segments_end; ++segment) {
      Index offset = segment->a;
      const char* b = strip.b + segment->b * strip.b_step;
      const char* const end = b + segment->words * strip.b_step;
      do {
        Vec column[V];
        TUNERY_UNROLL for (int v = 0; v < V; ++v) {
          column[v] = read<Vec>(b + v * kVecBytes);
          if (R > 1) TUNERY_OPAQUE(column[v]);
        }
        TUNERY_UNROLL for (int r = 0; r < R; ++r) {
          if constexpr (Diagonal) {
            TUNERY_UNROLL for (int v = 0; v < V; ++v) {
              const char* const at = a[r] + offset + v * kVecBytes;
              sums[r][v] = fma(v < V - 1 ? read<Vec>(at) : load<DType::f32>(at, last_lanes), column[v], sums[r][v]);
            }
          } else {
            const Vec word = Vec(broadcast_int(read<std::int32_t>(a[r] + offset)));
            TUNERY_UNROLL for (int v = 0; v < V; ++v) sums[r][v] = dot<D>(word, column[v], sums[r][v]);
          }
        }
        __builtin_prefetch(reinterpret_cast<const void*>(prefetch), 0, 2);
        prefetch += step(strip.prefetch_step);
        offset += step(strip.a_step);
        asm("" : "+r"(offset));  // One index for all rows, not a pointer each.
        b += step(strip.b_step);
      } while (b != end);
    }
    strip.prefetch = prefetch;
  }

  static TUNERY_INLINE void finish(const Output& out, const Row* rows, int last_lanes, Sums& sums) {
    if (is_integer(D) && !out.raw) TUNERY_EACH_SUM sums[r][v] = to_float(IVec(sums[r][v]));
    if (const float* const scale = out.scale) {
      const float* const bias = out.bias;
      TUNERY_EACH_SUM sums[r][v] = fma(sums[r][v], load(scale + v * kLanes), load(bias + v * kLanes));
    } else if (const float* const bias = out.bias) {
      TUNERY_EACH_SUM sums[r][v] += load(bias + v * kLanes);
    }
    if constexpr (D == Dot::bf16)
      if (out.type == DType::bf16) return store_as<DType::bf16>(out, rows, last_lanes, sums);
    if constexpr (is_integer(D)) {
      if (out.type == DType::u8) return store_as<DType::u8>(out, rows, last_lanes, sums);
      if (out.type == DType::s8) return store_as<DType::s8>(out, rows, last_lanes, sums);
    }
    store_as<DType::f32>(out, rows, last_lanes, sums);
  }

  template <DType T>
  static TUNERY_INLINE void store_as(const Output& out, const Row* rows, int last_lanes, Sums& sums) {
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
};

template <Dot D, bool Diagonal, int... I>
constexpr TileTable make_tile_table(std::integer_sequence<int, I...>) {
  TileTable table{};
  ((table[I / kMaxRows][I % kMaxRows] =
        Tile<D, Diagonal, std::min(I % kMaxRows + 1, max_rows(I / kMaxRows + 1, D)), I / kMaxRows + 1>::run),
   ...);
  return table;
}

template <Dot D, bool Diagonal>
inline constexpr TileTable kTiles =
    make_tile_table<D, Diagonal>(std::make_integer_sequence<int, kMaxVectors * kMaxRows>{});

template <Dot D>
const TileTable& dense_tiles() {
  return kTiles<D, false>;
}

}  // namespace tunery::TUNERY_ISA
