#include "conv/staging.h"

#include "conv/boxes.h"
#include "conv/coefficients.h"

namespace tunery::TUNERY_ISA {
namespace {

constexpr Index kRows = 16, kColumns = 128;

template <class E>
void copy_rows(const Block& from, Index rows, Index columns, Index padded, int flip, char* to, Index pitch) {
  for (Index row = 0; row < rows; ++row, to += pitch) {
    const char* const line = from.data + row * from.row_stride * sizeof(E);
    for_each_vector(columns, [&](Index at, auto lanes) {
      const IVec values = load_lanes<E>(line + at * sizeof(E), lanes) ^ flip;
      store_lanes<E>(to + at * sizeof(E), values, lanes == kLanes ? kLanes : int(padded - at));
    });
  }
}

template <Dot D>
void narrow_rows(const float* from, const float* offsets, Index rows, Index columns, char* to, Index pitch) {
  for (Index row = 0; row < rows; ++row, from += kColumns, to += pitch)
    for_each_vector(columns, [&](Index at, auto lanes) {
      const Vec value = load(from + at) - load(offsets + at);
      char* const out = to + at * 4 / elements_per_word(D);
      if constexpr (D == Dot::f32) store<DType::f32>(out, value, lanes);
      if constexpr (D == Dot::bf16) store<DType::bf16>(out, value, lanes);
      if constexpr (D == Dot::s16) store_lanes<std::int16_t>(out, round_to_int(value), lanes);
      if constexpr (D == Dot::u8s8) store_lanes<std::uint8_t>(out, round_to_int(value), lanes);
    });
}

}  // namespace

void Stager::stage(Addresses tensors, char* base, const Box& box, Range channels, char* to,
                   const Extents& pitches) const {
  const Index per_word = elements_per_word(dot_), element = 4 / per_word;
  const Index padding = round_up(channels.size(), per_word) - channels.size();
  const int shift = dot_ == Dot::u8s8 && src_.type == DType::s8 ? 128 : 0;
  const auto stage_block = [&](const Block& block, Index rows, Index columns, Index offset, Index pitch, Index column) {
    char* const out = to + offset + column * element;
    const Index padded = columns + (column + columns == channels.size() ? padding : 0);
    if (dot_ == Dot::f32 && !zero_points_)
      return load_block(block, rows, columns, reinterpret_cast<float*>(out), pitch / 4);
    if (block.column_stride == 1 && column % per_word == 0) {
      if (dot_ == Dot::u8s8) return copy_rows<std::uint8_t>(block, rows, columns, padded, shift, out, pitch);
      if (dot_ == Dot::bf16 && block.type == DType::bf16)
        return copy_rows<std::uint16_t>(block, rows, columns, padded, 0, out, pitch);
    }
    alignas(64) float values[kRows * kColumns], offsets[kColumns];
    // Pieces leave room for the padding after the last one.
    for (Index first = 0, width; first < columns; first += width) {
      width = std::min(columns - first, kColumns - kLanes);
      const Index stored = first + width == columns ? padded - first : width, channel = channels.begin + column + first;
      fill(offsets, stored, float(-shift));
      if (zero_points_) load_coefficients(*zero_points_, tensors, 0, {channel, channel + width}, offsets);
      for (Index row = 0; row < rows; row += kRows) {
        const Index height = std::min(kRows, rows - row);
        for (Index r = 0; r < height; ++r)
          fill(values + r * kColumns + width / kLanes * kLanes, round_up(stored, kLanes) - width / kLanes * kLanes, 0);
        Block piece = block;
        piece.data += (row * block.row_stride + first * block.column_stride) * size_of(block.type);
        load_block(piece, height, width, values, kColumns);
        with_dot(dot_, [&](auto d) {
          narrow_rows<decltype(d)::value>(values, offsets, height, stored, out + row * pitch + first * element, pitch);
        });
      }
    }
  };
  for_each_block(src_, base, box, channels, pitches, stage_block);
}

}  // namespace tunery::TUNERY_ISA
