// Compressed weights in the order that the kernels read them. It is the same for every product and number of rows.
//
//   panel:  kPanelColumns out channels, as | scales | zero points | block | block | ... for each group
//   block:  kBlockDepth in channels, as pairs of vectors. A lane is one 32-bit word of one out channel.
//   word:   two bf16, four bytes, or eight nibbles: in channels 0 to 3 low in their bytes, and 4 to 7 high
//
// A block of f16 or f32 is plain rows instead. Integers are stored unsigned, as the byte instructions want them.
// A group is padded to whole blocks.
#pragma once

#include "geometry/convolution.h"
#include "isa/convert.h"
#include "params/compressed.h"

namespace tunery::TUNERY_ISA::compressed {

constexpr int kPanelVectors = 2, kPanelColumns = kPanelVectors * kLanes, kBlockDepth = 32;

enum class Format { u4, u8, bf16, f16, f32 };

constexpr int bits_of(Format format) {
  return format == Format::u4 ? 4 : format == Format::u8 ? 8 : format == Format::f32 ? 32 : 16;
}
constexpr bool is_quantized(Format format) { return bits_of(format) <= 8; }
constexpr int block_bytes(Format format) { return kBlockDepth * kPanelColumns * bits_of(format) / 8; }
// The middle of the unsigned range, which is added to signed weights.
constexpr int center_of(Format format) { return is_quantized(format) ? 1 << (bits_of(format) - 1) : 0; }

// A group's scales or zero points. They take 2 bytes each where f16 holds them exactly, and none if there are none.
struct Coefficient {
  int offset = 0, bytes = 0;

  TUNERY_INLINE Vec read(const char* group, int vector, float otherwise) const {
    if (bytes == 2) return load<DType::f16>(group + offset + vector * kLanes * 2);
    return bytes == 4 ? load<DType::f32>(group + offset + vector * kVecBytes) : broadcast(otherwise);
  }
};

struct PanelLayout {
  Format format;
  Coefficient scales, zero_points;
  float shift = 0;  // What was added to the weights, and so must be to their zero points.
  Index header_bytes = 0, group_blocks = 1;

  Index group_bytes() const { return header_bytes + group_blocks * block_bytes(format); }
};

// Walks the blocks of a panel.
struct Cursor {
  const char *group, *block;
  Index blocks_left;  // In this group.

  static Cursor at(const PanelLayout& layout, const char* panel, Index block) {
    const char* const group = panel + (block ? block / layout.group_blocks * layout.group_bytes() : 0);
    const Index inside = block ? block % layout.group_blocks : 0;
    return {group, group + layout.header_bytes + inside * block_bytes(layout.format), layout.group_blocks - inside};
  }

  template <Format F>
  TUNERY_INLINE void advance(const PanelLayout& layout) {
    block += block_bytes(F);
    if (--blocks_left) return;
    group = block;
    block += layout.header_bytes;
    blocks_left = layout.group_blocks;
  }
};

class Panels {
 public:
  Panels(const Convolution& conv, const CompressedParams& params);

  const PanelLayout& layout() const { return layout_; }
  Index count() const { return ceil_div(conv_.out_channels, kPanelColumns); }
  Index blocks() const { return conv_.in_channels / group_ * layout_.group_blocks; }
  Index panel_bytes() const { return conv_.in_channels / group_ * layout_.group_bytes(); }
  void pack(Addresses tensors, Index panel, char* to) const;

 private:
  void pack_block(Addresses tensors, Range depth, Range columns, char* to) const;

  const Convolution& conv_;
  Index group_;
  std::optional<Coefficients> scales_, zero_points_;
  PanelLayout layout_;
};

}  // namespace tunery::TUNERY_ISA::compressed
