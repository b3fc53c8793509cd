// The vector type that all loops are written over. Vec, IVec and UVec are compiler vector types, so operators,
// comparisons, `mask ? a : b` and subscripts work; the headers below add what needs a particular instruction:
//
//   fma(a, b, c)            a * b + c
//   max(a, b), min(a, b)    b where either is NaN, as on x86
//   sqrt(v), round_to_int(v) (nearest even; the value must fit)
//   load_lanes<E>(p, n)     the first n elements of integer type E, each widened to a 32-bit lane; the rest are zero
//   store_lanes<E>(p, v, n) the first n lanes, each cut to E
//   load_f16(p, n), store_f16(p, v, n)
//   transpose(Vec[kLanes])
//
// No load or store touches memory past its n elements.
#pragma once

#include <cstring>
#include <utility>

#include "core/dtype.h"

#define TUNERY_INLINE inline __attribute__((always_inline))
#define TUNERY_INLINE_LAMBDA __attribute__((always_inline))
#define TUNERY_UNROLL _Pragma("GCC unroll 64")

// Pins a vector in a register and hides its value from the optimizer.
#if defined(__x86_64__)
#define TUNERY_OPAQUE(vector) asm volatile("" : "+v"(vector))
#elif defined(__aarch64__)
#define TUNERY_OPAQUE(vector) asm volatile("" : "+w"(vector))
#else
#define TUNERY_OPAQUE(vector) asm volatile("" : "+m"(vector))
#endif

namespace tunery::TUNERY_ISA {

#if defined(__AVX512F__)
constexpr int kLanes = 16, kRegisters = 32;
#elif defined(__AVX2__)
constexpr int kLanes = 8, kRegisters = 16;
#elif defined(__aarch64__)
constexpr int kLanes = 4, kRegisters = 32;
#else
constexpr int kLanes = 4, kRegisters = 16;
#endif
constexpr int kVecBytes = 4 * kLanes;

using Vec = float __attribute__((vector_size(kVecBytes)));
using IVec = std::int32_t __attribute__((vector_size(kVecBytes)));
using UVec = std::uint32_t __attribute__((vector_size(kVecBytes)));

template <class T>
TUNERY_INLINE T read(const void* from) {
  T value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

template <class T>
TUNERY_INLINE void write(void* to, T value) {
  std::memcpy(to, &value, sizeof value);
}

TUNERY_INLINE Vec broadcast(float value) { return value - Vec{}; }
TUNERY_INLINE IVec broadcast_int(std::int32_t value) { return value + IVec{}; }
TUNERY_INLINE Vec to_float(IVec value) { return __builtin_convertvector(value, Vec); }

template <class Body, int... I>
TUNERY_INLINE void unroll_each(Body& body, std::integer_sequence<int, I...>) {
  (body(std::integral_constant<int, I>{}), ...);
}

// Calls body(i) for each i below N, with i a compile-time constant.
template <int N, class Body>
TUNERY_INLINE void unroll(Body&& body) {
  unroll_each(body, std::make_integer_sequence<int, N>{});
}

}  // namespace tunery::TUNERY_ISA

#if defined(__AVX512F__)
#include "isa/avx512.h"
#elif defined(__AVX2__)
#include "isa/avx2.h"
#elif defined(__aarch64__)
#include "isa/neon.h"
#else
#include "isa/portable.h"
#endif

namespace tunery::TUNERY_ISA {

TUNERY_INLINE float reduce_add(Vec value) {
  for (int width = kLanes / 2; width > 0; width /= 2)
    for (int lane = 0; lane < width; ++lane) value[lane] += value[lane + width];
  return value[0];
}

}  // namespace tunery::TUNERY_ISA
