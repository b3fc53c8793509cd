// The half of isa/vec.h that needs only compiler vector types, which on x86 are SSE2.
#pragma once

#include "isa/partial.h"

namespace tunery::TUNERY_ISA {

TUNERY_INLINE Vec fma(Vec a, Vec b, Vec c) { return a * b + c; }
TUNERY_INLINE Vec max(Vec a, Vec b) { return a > b ? a : b; }
TUNERY_INLINE Vec min(Vec a, Vec b) { return a < b ? a : b; }

TUNERY_INLINE Vec sqrt(Vec v) {
  return Vec{__builtin_sqrtf(v[0]), __builtin_sqrtf(v[1]), __builtin_sqrtf(v[2]), __builtin_sqrtf(v[3])};
}

TUNERY_INLINE IVec round_to_int(Vec value) {
  // Adding 2^23 drops the fraction, to even. Anything larger has none.
  const UVec sign = UVec(value) & 0x80000000u;
  const Vec magnitude = Vec(UVec(value) ^ sign), shift = broadcast(8388608.f);
  const Vec rounded = magnitude < shift ? (magnitude + shift) - shift : magnitude;
  return __builtin_convertvector(Vec(UVec(rounded) | sign), IVec);
}

template <class E>
TUNERY_INLINE IVec load_lanes(const void* from, int count = kLanes) {
  typedef E Packed __attribute__((vector_size(kLanes * sizeof(E))));
  return __builtin_convertvector(read_first<Packed>(from, count), IVec);
}

template <class E>
TUNERY_INLINE void store_lanes(void* to, IVec value, int count = kLanes) {
  typedef E Packed __attribute__((vector_size(kLanes * sizeof(E))));
  write_first(to, __builtin_convertvector(value, Packed), count);
}

TUNERY_INLINE Vec load_f16(const void* from, int count) {
  const UVec half = UVec(load_lanes<std::uint16_t>(from, count));
  const UVec shifted = (half & 0x7FFF) << 13;
  // Multiplying moves the exponent's bias and normalizes subnormals at once.
  const UVec magnitude = shifted >= (0x7C00u << 13) ? shifted | 0x7F800000u : UVec(Vec(shifted) * 0x1p112f);
  return Vec(magnitude | (half & 0x8000) << 16);
}

TUNERY_INLINE void store_f16(void* to, Vec value, int count) {
  const UVec magnitude = UVec(value) & 0x7FFFFFFFu;
  const UVec normal = (magnitude - (112u << 23) + 0xFFF + (magnitude >> 13 & 1)) >> 13;
  // Beside 0.5, the last bit of an f32 is worth one subnormal f16.
  const UVec subnormal = UVec(Vec(magnitude) + 0.5f) - UVec(broadcast(0.5f));
  UVec half = magnitude < (113u << 23) ? subnormal : normal;
  half = magnitude >= (143u << 23) ? UVec{} + 0x7C00 : half;
  half = magnitude > 0x7F800000u ? UVec{} + 0x7E00 : half;
  store_lanes<std::uint16_t>(to, IVec(half | (UVec(value) >> 16 & 0x8000)), count);
}

TUNERY_INLINE void transpose(Vec (&rows)[kLanes]) {
  const Vec a = rows[0], b = rows[1], c = rows[2], d = rows[3];
#pragma GCC unroll 4
  for (int i = 0; i < 4; ++i) rows[i] = Vec{a[i], b[i], c[i], d[i]};
}

}  // namespace tunery::TUNERY_ISA
