// Quads of bytes hold the source as it is stored (s8 plus 128), so its zero point is taken out of the sums instead.
#pragma once

#include "conv/panels.h"
#include "gemm/microkernel.h"
#include "isa/convert.h"

namespace tunery::TUNERY_ISA {

inline Index unsigned_zero_point(const View& src, const std::optional<Coefficients>& zero_point, Addresses tensors) {
  const Index given = zero_point ? Index(load_scalar(zero_point->type, tensors[zero_point->slot])) : 0;
  return given + (src.type == DType::s8 ? 128 : 0);
}

// Writes what each column's sum must start from: -zero_point times the weights that the strip's segments meet, which a
// row of ones adds up. So padding, which meets no weights, needs no case of its own.
inline void compensate(const Microkernel& microkernel, const Strip& strip, Index columns, Index zero_point, char* to) {
  const std::uint32_t ones = 0x01010101u * (1 + microkernel.source_offset());
  const Row row{};
  Segment segment;
  Strip sums{reinterpret_cast<const char*>(&ones), strip.b, 0, strip.b_step, &segment, &segment + 1};
  sums.partial = to;
  sums.add_partial = true;
  sums.prefetch_over(to, 0, 1);
  std::memset(to, 0, kMaxVectors * kVecBytes);
  for (const Segment* from = strip.segments; from != strip.segments_end; ++from) {
    segment = {0, from->b, from->words};
    microkernel.run(sums, columns, &row, 0, 1);
  }
  for (int v = 0; v < kMaxVectors; ++v)
    write(to + v * kVecBytes, read<UVec>(to + v * kVecBytes) * std::uint32_t(-zero_point));
}

// With a single tap, a row meets all of a column's weights or none. Their sums then follow the panels that are packed
// ahead, and spare each run a pass over the weights.
class ColumnSums {
 public:
  ColumnSums(const Convolution& conv, const Panels& panels, Dot dot, Index width)
      : panels_(panels),
        words_(ceil_div(conv.in_channels, elements_per_word(dot))),
        width_(width),
        count_(dot == Dot::u8s8 && conv.taps() == 1 ? panels.packed_bytes() / panels.panel_bytes() : 0) {}

  Index bytes() const { return 4 * count_ * width_; }

  void pack(char* packed) const {
    for (Index index = 0; index < count_; ++index) {
      const Index panel = index % panels_.count(),
                  columns = round_up(panels_.columns({panel, panel + 1}).size(), kLanes);
      const char* const weights = packed + index * panels_.panel_bytes();
      for (Index column = 0; column < columns; column += kLanes) {
        UVec sums{};
        for (Index word = 0; word < words_; ++word) {
          const UVec quads = read<UVec>(weights + 4 * (word * columns + column));
          for (int shift = 0; shift < 32; shift += 8) sums += UVec(IVec(quads << shift) >> 24);
        }
        write(packed + panels_.packed_bytes() + 4 * (index * width_ + column), sums);
      }
    }
  }

  // As `compensate`, for the whole depth of this panel.
  void compensate(const char* packed, const char* panel, Index zero_point, char* to) const {
    const char* const sums = packed + panels_.packed_bytes() + 4 * width_ * ((panel - packed) / panels_.panel_bytes());
    for (Index at = 0; at < 4 * width_; at += kVecBytes)
      write(to + at, read<UVec>(sums + at) * std::uint32_t(-zero_point));
  }

 private:
  const Panels& panels_;
  Index words_, width_, count_;
};

}  // namespace tunery::TUNERY_ISA
