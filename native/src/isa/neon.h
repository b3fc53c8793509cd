// The half of isa/vec.h for Arm. Left to itself, GCC would widen and narrow a vector one lane at a time.
#pragma once

#include <arm_neon.h>

#include "isa/partial.h"

namespace tunery::TUNERY_ISA {

TUNERY_INLINE Vec fma(Vec a, Vec b, Vec c) { return a * b + c; }
TUNERY_INLINE Vec max(Vec a, Vec b) { return a > b ? a : b; }
TUNERY_INLINE Vec min(Vec a, Vec b) { return a < b ? a : b; }
TUNERY_INLINE Vec sqrt(Vec v) { return Vec(vsqrtq_f32(float32x4_t(v))); }
TUNERY_INLINE IVec round_to_int(Vec value) { return IVec(vcvtnq_s32_f32(float32x4_t(value))); }

template <class E>
TUNERY_INLINE IVec load_lanes(const void* from, int count = kLanes) {
  typedef E Packed __attribute__((vector_size(kLanes * sizeof(E))));
  const Packed packed = read_first<Packed>(from, count);
  if constexpr (sizeof(E) == 4) {
    return IVec(packed);
  } else if constexpr (sizeof(E) == 2) {
    return std::is_signed_v<E> ? IVec(vmovl_s16(int16x4_t(packed))) : IVec(vmovl_u16(uint16x4_t(packed)));
  } else {
    const uint32x2_t bytes = vdup_n_u32(std::uint32_t(packed));
    const int16x8_t halves = std::is_signed_v<E> ? vmovl_s8(int8x8_t(bytes)) : int16x8_t(vmovl_u8(uint8x8_t(bytes)));
    return IVec(vmovl_s16(vget_low_s16(halves)));
  }
}

template <class E>
TUNERY_INLINE void store_lanes(void* to, IVec value, int count = kLanes) {
  typedef E Packed __attribute__((vector_size(kLanes * sizeof(E))));
  const int16x4_t halves = vmovn_s32(int32x4_t(value));
  if constexpr (sizeof(E) == 4) write_first(to, Packed(value), count);
  if constexpr (sizeof(E) == 2) write_first(to, Packed(halves), count);
  if constexpr (sizeof(E) == 1) write_first(to, Packed(int32x2_t(vmovn_s16(vcombine_s16(halves, halves)))[0]), count);
}

TUNERY_INLINE Vec load_f16(const void* from, int count) {
  return Vec(vcvt_f32_f16(float16x4_t(read_first<uint16x4_t>(from, count))));
}

TUNERY_INLINE void store_f16(void* to, Vec value, int count) {
  write_first(to, uint16x4_t(vcvt_f16_f32(float32x4_t(value))), count);
}

TUNERY_INLINE void transpose(Vec (&rows)[kLanes]) {
  const float32x4x2_t even = vzipq_f32(float32x4_t(rows[0]), float32x4_t(rows[2]));
  const float32x4x2_t odd = vzipq_f32(float32x4_t(rows[1]), float32x4_t(rows[3]));
  TUNERY_UNROLL
  for (int half = 0; half < 2; ++half) {
    rows[2 * half] = Vec(vzip1q_f32(even.val[half], odd.val[half]));
    rows[2 * half + 1] = Vec(vzip2q_f32(even.val[half], odd.val[half]));
  }
}

}  // namespace tunery::TUNERY_ISA
