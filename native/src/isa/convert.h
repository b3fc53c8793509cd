// Loads any element type as f32 lanes, and stores f32 lanes as any type.
// Stores round to nearest even. Integers saturate, and NaN becomes their least value. bf16 flushes subnormals to zero.
#pragma once

#include "core/cpu.h"
#include "isa/vec.h"

namespace tunery::TUNERY_ISA {

// The nearest bf16, in the upper half of each lane. The lower half is garbage.
TUNERY_INLINE UVec round_to_bf16(Vec value) {
  const UVec bits = UVec(value);
  const UVec rounded = (bits & 0x7F800000u) == 0 ? bits & 0x80000000u : bits + 0x7FFF + (bits >> 16 & 1);
  return value != value ? bits | 0x400000u : rounded;
}

template <DType T>
TUNERY_INLINE Vec load(const void* from, int count = kLanes) {
  if constexpr (T == DType::f32) return Vec(load_lanes<std::int32_t>(from, count));
  if constexpr (T == DType::bf16) return Vec(UVec(load_lanes<std::uint16_t>(from, count)) << 16);
  if constexpr (T == DType::f16) return load_f16(from, count);
  if constexpr (T == DType::s32) return to_float(load_lanes<std::int32_t>(from, count));
  if constexpr (T == DType::s8) return to_float(load_lanes<std::int8_t>(from, count));
  if constexpr (T == DType::u8) return to_float(load_lanes<std::uint8_t>(from, count));
}

TUNERY_INLINE Vec clamp(Vec value, float least, float most) {
  return min(max(value, broadcast(least)), broadcast(most));
}

template <DType T>
TUNERY_INLINE void store(void* to, Vec value, int count = kLanes) {
  if constexpr (T == DType::f32) store_lanes<std::int32_t>(to, IVec(value), count);
  if constexpr (T == DType::f16) store_f16(to, value, count);
  if constexpr (T == DType::s8) store_lanes<std::int8_t>(to, round_to_int(clamp(value, -128, 127)), count);
  if constexpr (T == DType::u8) store_lanes<std::uint8_t>(to, round_to_int(clamp(value, 0, 255)), count);
  if constexpr (T == DType::s32) {
    const IVec fitted = round_to_int(clamp(value, -0x1p31f, 0x1.fffffep30f));
    store_lanes<std::int32_t>(to, value >= 0x1p31f ? broadcast_int(INT32_MAX) : fitted, count);
  }
  if constexpr (T == DType::bf16) {
#ifdef __AVX512F__
    if (__builtin_expect(kHasBf16Conversion, 1)) {
      __m256i halves;
      asm volatile("vcvtneps2bf16 %1, %0" : "=v"(halves) : "v"(value));  // volatile keeps it behind the test
      return store_halves(to, halves, count);
    }
#endif
    store_lanes<std::uint16_t>(to, IVec(round_to_bf16(value) >> 16), count);
  }
}

TUNERY_INLINE Vec load(const float* from, int count = kLanes) { return load<DType::f32>(from, count); }
TUNERY_INLINE void store(float* to, Vec value, int count = kLanes) { store<DType::f32>(to, value, count); }

inline float load_scalar(DType type, const void* from) {
  return with_dtype(type, [&](auto tag) { return load<decltype(tag)::value>(from, 1)[0]; });
}

// Calls body(offset, lanes) over `count` elements: whole vectors first, with `lanes` a constant, then the remainder.
template <class Body>
TUNERY_INLINE void for_each_vector(Index count, Body&& body) {
  Index offset = 0;
  for (; offset + kLanes <= count; offset += kLanes) body(offset, std::integral_constant<int, kLanes>{});
  if (offset < count) body(offset, int(count - offset));
}

}  // namespace tunery::TUNERY_ISA
