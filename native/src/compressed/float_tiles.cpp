#include "compressed/tiles.h"

namespace tunery::TUNERY_ISA::compressed {
namespace {

constexpr int per_step(Format format) { return 32 / bits_of(format); }

// In channel k of a step, which is a word for each column. Integers come less their center.
template <Format F>
TUNERY_INLINE Vec unpack(const char* step, int k, int vector) {
  if constexpr (F == Format::f16) return load<DType::f16>(step + (k * kPanelVectors + vector) * kVecBytes / 2);
  const UVec words = read<UVec>(step + vector * kVecBytes);
  if constexpr (F == Format::f32) return Vec(words);
  if constexpr (F == Format::bf16) return Vec(k ? words & 0xFFFF0000 : words << 16);
  if constexpr (is_quantized(F)) {
    // Under the right exponent, the bits are an f32's units where they lie. Only the upper half needs a shift.
    const int place = F == Format::u4 ? k % 4 * 8 + k / 4 * 4 : k * 8, low = place % 16;
    const std::uint32_t mask = ((1u << bits_of(F)) - 1) << low, power = std::uint32_t(127 + 23 - low) << 23;
    return Vec((words >> (place - low) & mask) | power) - float((1 << (23 - low)) + center_of(F));
  }
}

template <Format F, int Rows>
TUNERY_INLINE void add_block(const char* block, const Record<float>* records, Vec (&sums)[Rows][kPanelVectors]) {
  constexpr int kTurn = std::max(per_step(F), 4);
#pragma GCC unroll 1
  for (int first = 0; first < kBlockDepth; first += kTurn, block += block_bytes(F) * kTurn / kBlockDepth) {
    TUNERY_UNROLL
    for (int k = 0; k < kTurn; ++k) {
      const char* const step = block + k / per_step(F) * kPanelVectors * kVecBytes;
      const Vec weights[] = {unpack<F>(step, k % per_step(F), 0), unpack<F>(step, k % per_step(F), 1)};
      TUNERY_UNROLL
      for (int r = 0; r < Rows; ++r) {
        const Vec value = broadcast(records[r].values[first + k]);
        sums[r][0] = fma(value, weights[0], sums[r][0]);
        sums[r][1] = fma(value, weights[1], sums[r][1]);
      }
    }
  }
}

template <Format F, int Rows>
void multiply_unpacked(const Tile& given) {
  const Tile tile = given;
  const PanelLayout layout = *tile.layout;
  Cursor cursor = tile.weights;
  const char* source = tile.records;
  for (Index left = tile.blocks; left > 0; --left, cursor.advance<F>(layout), source += tile.records_pitch) {
    const auto* const records = reinterpret_cast<const Record<float>*>(source);
    prefetch_block<F>(cursor.block, tile.prefetch_bytes);
    Vec sums[Rows][kPanelVectors] = {};
    add_block<F>(cursor.block, records, sums);
    add_scaled<Rows>(layout, cursor.group, center_of(F), records, tile.sums, tile.sums_pitch,
                     [&](int r, int v) TUNERY_INLINE_LAMBDA { return sums[r][v]; });
  }
}

// Both factors have their scales already.
template <int Rows>
void multiply_widened(const Tile& given) {
  const Tile tile = given;
  Vec sums[Rows][kPanelVectors] = {};
  for (Index block = 0; block < tile.blocks; ++block)
    add_block<Format::f32>(tile.weights.block + block * block_bytes(Format::f32),
                           reinterpret_cast<const Record<float>*>(tile.records + block * tile.records_pitch), sums);
  unroll<Rows * kPanelVectors>([&](auto at) TUNERY_INLINE_LAMBDA {
    const int r = at / kPanelVectors, v = at % kPanelVectors;
    float* const to = tile.sums + r * tile.sums_pitch + v * kLanes;
    write(to, read<Vec>(to) + sums[r][v]);
  });
}

template <Format F>
void widen_blocks(const Tile& tile, float* to) {
  const PanelLayout layout = *tile.layout;
  const Index ahead = tile.prefetch_bytes;
  Cursor cursor = tile.weights;
  for (Index left = tile.blocks; left > 0; --left, cursor.advance<F>(layout), to += kBlockDepth * kPanelColumns) {
    prefetch_block<F>(cursor.block, ahead);
    for (int v = 0; v < kPanelVectors; ++v) {
      const Vec scale = layout.scales.read(cursor.group, v, 1);
      const Vec offset = (center_of(F) - layout.shift) - layout.zero_points.read(cursor.group, v, 0);
      for (int step = 0; step < kBlockDepth / per_step(F); ++step) {
        Vec weights[per_step(F)];
        unroll<per_step(F)>([&](auto k) TUNERY_INLINE_LAMBDA {
          weights[k] = unpack<F>(cursor.block + step * kPanelVectors * kVecBytes, k, v);
        });
        unroll<per_step(F)>([&](auto k) TUNERY_INLINE_LAMBDA {
          float* const at = to + (step * per_step(F) + k) * kPanelColumns + v * kLanes;
          write(at, is_quantized(F) ? (weights[k] + offset) * scale : weights[k]);
        });
      }
    }
  }
}

template <class Body>
auto with_format(Format format, Body&& body) {
  if (format == Format::u4) return body(std::integral_constant<Format, Format::u4>{});
  if (format == Format::u8) return body(std::integral_constant<Format, Format::u8>{});
  if (format == Format::bf16) return body(std::integral_constant<Format, Format::bf16>{});
  return body(std::integral_constant<Format, Format::f16>{});
}

template <Format F>
TileFunction unpacked_tile(int rows) {
  return with_rows<tile_rows(Product::unpacked)>(
      rows, [](auto height) -> TileFunction { return multiply_unpacked<F, height>; });
}

}  // namespace

TileFunction float_tile(Product product, Format format, int rows) {
  if (product == Product::unpacked) return with_format(format, [&](auto tag) { return unpacked_tile<tag>(rows); });
  return with_rows<tile_rows(Product::widened)>(rows,
                                                [](auto height) -> TileFunction { return multiply_widened<height>; });
}

void widen(const Tile& tile, float* to) {
  with_format(tile.layout->format, [&](auto tag) { widen_blocks<tag>(tile, to); });
}

}  // namespace tunery::TUNERY_ISA::compressed
