// The short epilogue, which runs on sums that are still in registers:
//   clamp(sum * scale + bias + addend_scale * addend, least, most) * dst_scale + dst_zero_point, stored as `type`.
#pragma once

#include <limits>

#include "isa/convert.h"

namespace tunery::TUNERY_ISA {

constexpr float kInfinity = std::numeric_limits<float>::infinity();

// A null pointer or an infinite bound skips its step. Per-column arrays are padded to whole vectors.
struct Output {
  char* data = nullptr;
  DType type = DType::f32;
  bool raw = false;  // Store integer sums as they are.
  const float *scale = nullptr, *bias = nullptr;
  const char* addend = nullptr;  // Laid out like `data`.
  float addend_scale = 1;
  float least = -kInfinity, most = kInfinity;
  const float *dst_scale = nullptr, *dst_zero_point = nullptr;
  // Where a quantized product saturates before its addend. Only tiles of integers apply them.
  float floor = -kInfinity, ceiling = kInfinity;
};

// The same for one vector of columns, with its constants in registers.
class ColumnOutput {
 public:
  TUNERY_INLINE ColumnOutput(const Output& out, Index column)
      : data_(out.data + column * size_of(out.type)),
        addend_(out.addend ? out.addend + column * size_of(out.type) : nullptr),
        requantize_(out.dst_scale),
        scale_(out.scale ? load(out.scale + column) : broadcast(1)),
        bias_(out.bias ? load(out.bias + column) : Vec{}),
        addend_scale_(broadcast(out.addend_scale)),
        least_(broadcast(out.least)),
        most_(broadcast(out.most)),
        dst_scale_(requantize_ ? load(out.dst_scale + column) : Vec{}),
        dst_zero_point_(requantize_ ? load(out.dst_zero_point + column) : Vec{}) {}

  // `offset` is the row's, in bytes.
  template <DType T>
  TUNERY_INLINE void finish(Vec sum, Index offset, int lanes) const {
    Vec value = fma(sum, scale_, bias_);
    if (__builtin_expect(addend_ != nullptr, 0)) value = fma(load<T>(addend_ + offset, lanes), addend_scale_, value);
    value = min(most_, max(least_, value));
    if (__builtin_expect(requantize_, 0)) value = fma(value, dst_scale_, dst_zero_point_);
    store<T>(data_ + offset, value, lanes);
  }

 private:
  char* data_;
  const char* addend_;
  bool requantize_;
  Vec scale_, bias_, addend_scale_, least_, most_, dst_scale_, dst_zero_point_;
};

}  // namespace tunery::TUNERY_ISA
