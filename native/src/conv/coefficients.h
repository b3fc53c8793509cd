// Reads scales, zero points and biases as f32.
#pragma once

#include "geometry/convolution.h"
#include "isa/block.h"
#include "isa/convert.h"

namespace tunery::TUNERY_ISA {

// The values for one in channel and a range of out channels, zero-padded to whole vectors.
inline void load_coefficients(const Coefficients& from, Addresses tensors, Index in_channel, Range columns, float* to) {
  const Index size = size_of(from.type);
  char* const row = tensors[from.slot] + (from.in_stride ? in_channel / from.in_group * from.in_stride * size : 0);
  store(to + (columns.size() - 1) / kLanes * kLanes, Vec{});
  if (from.out_group == 1)
    return load_block({from.type, row + columns.begin * from.out_stride * size, 0, from.out_stride}, 1, columns.size(),
                      to, 0);
  for (Index column = columns.begin; column < columns.end; ++column)
    *to++ = load_scalar(from.type, row + column / from.out_group * from.out_stride * size);
}

inline void fill(float* to, Index count, float value) {
  for (Index at = 0; at < count; at += kLanes) store(to + at, broadcast(value));
}

}  // namespace tunery::TUNERY_ISA
