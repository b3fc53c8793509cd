// A few rows of the source times some blocks of one panel. Vector instructions for one row, block and vector:
//
//   unpacked  36  f32, from weights that are unpacked in registers for every tile
//   widened   32  f32, from weights that `widen` has dequantized into L1 once for all tiles
//   s16       36  a quantized source, in pairs of 16 bits
//   u4s8      20  4-bit weights under a quantized source: pmaddubsw, whose 16-bit sums hold a whole block
//   u8s8      12  VNNI
//   sdot      12  the same on Arm, where both operands are signed
//
// Integer sums are exact. Each block's is then scaled and added in f32.
#pragma once

#include "compressed/source.h"
#include "core/memory.h"

namespace tunery::TUNERY_ISA::compressed {

struct Tile {
  const PanelLayout* layout;
  Cursor weights;
  Index blocks;
  Index prefetch_bytes;  // How far ahead of the weights.
  const char* records;
  Index records_pitch;  // Bytes from one block's to the next.
  float* sums;          // They are added to.
  Index sums_pitch;
};

using TileFunction = void (*)(const Tile&);

constexpr int tile_rows(Product product) { return (product == Product::widened ? 3 : 2) * (kLanes == 16 ? 4 : 2); }

// For `tile_rows`, and for the powers of two below it. Null where this instruction set lacks the product.
TileFunction float_tile(Product product, Format format, int rows);
TileFunction integer_tile(Product product, Format format, int rows);

// One row times all of two panels, the second `apart` panels after the first. It sets their sums. Memory gives a core
// two streams much faster than one. Null unless the product is in integers.
using PairFunction = void (*)(const Tile&, Index apart);
PairFunction pair_tile(Product product, Format format);

// Dequantizes the tile's weights into blocks of Format::f32. It reads no other operand.
void widen(const Tile& tile, float* to);

// Calls body(tag) for the tile's height, where decltype(tag)::value is `rows`.
template <int Tallest, class Body>
TileFunction with_rows(int rows, Body&& body) {
  if (rows == Tallest) return body(std::integral_constant<int, Tallest>{});
  if constexpr (Tallest > 1) return with_rows<(Tallest > 8 ? 8 : Tallest > 4 ? 4 : Tallest / 2)>(rows, body);
  return nullptr;
}

template <Format F>
TUNERY_INLINE void prefetch_block(const char* block, Index ahead) {
  // One line more covers a group's scales.
  unroll<block_bytes(F) / kCacheLine + is_quantized(F)>(
      [&](auto line) TUNERY_INLINE_LAMBDA { __builtin_prefetch(block + ahead + line * kCacheLine, 0, 2); });
}

// Adds one block's products to the sums. `products(row, vector)` were taken with the stored weights less `center`.
template <int Rows, class R, class Products>
TUNERY_INLINE void add_scaled(const PanelLayout& layout, const char* group, float center, const R* records, float* sums,
                              Index pitch, const Products& products) {
  Vec scales[kPanelVectors], zero_points[kPanelVectors];
  unroll<kPanelVectors>([&](auto v) TUNERY_INLINE_LAMBDA {
    scales[v] = layout.scales.read(group, v, 1);
    zero_points[v] = (center - layout.shift) - layout.zero_points.read(group, v, 0);
  });
  // Zero times an infinite source would be NaN.
  const bool centered = std::is_same_v<R, Record<float>> && center == layout.shift && !layout.zero_points.bytes;
  unroll<Rows>([&](auto r) TUNERY_INLINE_LAMBDA {
    const Vec scale = broadcast(records[r].scale), sum = broadcast(centered ? 0 : records[r].sum);
    unroll<kPanelVectors>([&](auto v) TUNERY_INLINE_LAMBDA {
      float* const to = sums + r * pitch + v * kLanes;
      write(to, fma(fma(zero_points[v], sum, products(r, v)) * scale, scales[v], read<Vec>(to)));
    });
  });
}

}  // namespace tunery::TUNERY_ISA::compressed
