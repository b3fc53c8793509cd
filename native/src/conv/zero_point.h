// Quads of bytes hold the source as it is stored (s8 plus 128), so its zero point is taken out of the sums instead.
#pragma once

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

}  // namespace tunery::TUNERY_ISA
