#include "compressed/panels.h"

#include "conv/coefficients.h"

namespace tunery::TUNERY_ISA::compressed {
namespace {

Format format_of(DType type, Index bits) {
  return type == DType::bf16 ? Format::bf16 : type == DType::f16 ? Format::f16 : bits == 4 ? Format::u4 : Format::u8;
}

int stored_bytes(const std::optional<Coefficients>& values) {
  return !values ? 0 : values->type == DType::f16 || size_of(values->type) == 1 ? 2 : 4;
}

void pack_coefficient(const Coefficients& from, Addresses tensors, Index in_channel, Range columns,
                      const Coefficient& place, char* group) {
  alignas(kVecBytes) float values[kPanelColumns] = {};
  load_coefficients(from, tensors, in_channel, columns, values);
  store_block(values, kPanelColumns, 1, kPanelColumns,
              {place.bytes == 2 ? DType::f16 : DType::f32, group + place.offset, kPanelColumns, 1});
}

// The bits that stand for these weights, low in their lanes.
UVec encoded(const PanelLayout& layout, Vec weights) {
  if (layout.format == Format::bf16) return UVec(weights) >> 16;
  return UVec(round_to_int(weights + layout.shift)) & ((1u << bits_of(layout.format)) - 1);
}

}  // namespace

Panels::Panels(const Convolution& conv, const CompressedParams& params)
    : conv_(conv),
      group_(params.group),
      scales_(params.attributes.dequantize_scales),
      zero_points_(params.attributes.weights_zero_points) {
  layout_.format = format_of(conv.weights.type, params.bits);
  layout_.scales = {0, stored_bytes(scales_)};
  layout_.zero_points = {layout_.scales.bytes * kPanelColumns, stored_bytes(zero_points_)};
  layout_.shift = conv.weights.type == DType::s8 ? center_of(layout_.format) : 0;
  layout_.header_bytes = (layout_.scales.bytes + layout_.zero_points.bytes) * kPanelColumns;
  layout_.group_blocks = ceil_div(group_, kBlockDepth);
}

void Panels::pack(Addresses tensors, Index panel, char* to) const {
  const Range columns{panel * kPanelColumns, std::min((panel + 1) * kPanelColumns, conv_.out_channels)};
  for (Index first = 0; first < conv_.in_channels; first += group_) {
    if (scales_) pack_coefficient(*scales_, tensors, first, columns, layout_.scales, to);
    if (zero_points_) pack_coefficient(*zero_points_, tensors, first, columns, layout_.zero_points, to);
    to += layout_.header_bytes;
    for (Index at = first; at < first + group_; at += kBlockDepth, to += block_bytes(layout_.format))
      pack_block(tensors, {at, std::min(at + kBlockDepth, first + group_)}, columns, to);
  }
}

void Panels::pack_block(Addresses tensors, Range depth, Range columns, char* to) const {
  const WeightsView& weights = conv_.weights;
  const Index offset = depth.begin * weights.in_stride + columns.begin * weights.out_stride;
  const Block from{weights.type, tensors[weights.slot] + offset * size_of(weights.type), weights.in_stride,
                   weights.out_stride};
  alignas(kVecBytes) float values[kBlockDepth][kPanelColumns];
  if (depth.size() < kBlockDepth || columns.size() < kPanelColumns) std::memset(values, 0, sizeof values);
  load_block(from, depth.size(), columns.size(), values[0], kPanelColumns);
  if (layout_.format == Format::f16)
    return store_block(values[0], kPanelColumns, kBlockDepth, kPanelColumns, {DType::f16, to, kPanelColumns, 1});
  const int bits = bits_of(layout_.format), per_word = 32 / bits;
  for (int first = 0; first < kBlockDepth; first += per_word)
    for (int vector = 0; vector < kPanelVectors; ++vector, to += kVecBytes) {
      UVec words{};
      for (int k = 0; k < per_word; ++k)
        words |= encoded(layout_, load(values[first + k] + vector * kLanes))
                 << (bits == 4 ? k % 4 * 8 + k / 4 * 4 : k * bits);
      write(to, words);
    }
}

}  // namespace tunery::TUNERY_ISA::compressed
