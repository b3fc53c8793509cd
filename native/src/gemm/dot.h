// The multiply-add instructions. Each takes 32-bit words that hold one, two or four neighbours along the reduction,
// and adds their products into a 32-bit lane, so one microkernel serves them all.
#pragma once

#include "isa/vec.h"

namespace tunery::TUNERY_ISA {

enum class Dot {
  f32,
  split,  // Pairs of bf16, split into f32 in registers. Slower than f32, but its weights take half the memory.
  bf16,   // Pairs; needs AVX-512 BF16.
  s16,    // Pairs. 8-bit operands are widened to these where there is no VNNI, since nothing then saturates.
  u8s8,   // Quads, unsigned times signed; needs AVX-512 VNNI.
};

constexpr int elements_per_word(Dot dot) { return dot == Dot::f32 ? 1 : dot == Dot::u8s8 ? 4 : 2; }
constexpr bool holds_bf16(Dot dot) { return dot == Dot::bf16 || dot == Dot::split; }
constexpr bool is_integer(Dot dot) { return dot == Dot::s16 || dot == Dot::u8s8; }

inline Dot parse_dot(const std::string& name) {
  if (name == "f32") return Dot::f32;
  if (name == "split") return Dot::split;
  if (name == "s16") return Dot::s16;
  if (kLanes == 16 && name == "bf16") return Dot::bf16;
  if (kLanes == 16 && name == "u8s8") return Dot::u8s8;
  throw std::invalid_argument("this instruction set has no " + name + " dot product");
}

// Calls body(tag), where decltype(tag)::value is `dot`.
template <class Body>
inline decltype(auto) with_dot(Dot dot, Body&& body) {
#ifdef __AVX512F__
  if (dot == Dot::bf16) return body(std::integral_constant<Dot, Dot::bf16>{});
  if (dot == Dot::u8s8) return body(std::integral_constant<Dot, Dot::u8s8>{});
#endif
  if (dot == Dot::split) return body(std::integral_constant<Dot, Dot::split>{});
  if (dot == Dot::s16) return body(std::integral_constant<Dot, Dot::s16>{});
  return body(std::integral_constant<Dot, Dot::f32>{});
}

// Lanes travel as Vec whatever they hold.
template <Dot D>
TUNERY_INLINE Vec dot(Vec a, Vec b, Vec sum) {
  if constexpr (D == Dot::f32) {
    return fma(a, b, sum);
  } else if constexpr (D == Dot::split) {
    const auto low = [](Vec v) { return Vec(UVec(v) << 16); };
    const auto high = [](Vec v) { return Vec(UVec(v) & 0xffff0000u); };
    return fma(high(a), high(b), fma(low(a), low(b), sum));
  } else if constexpr (D == Dot::s16) {
#if defined(__AVX512F__)
    return Vec(UVec(sum) + UVec(_mm512_madd_epi16(__m512i(a), __m512i(b))));
#elif defined(__AVX2__)
    return Vec(UVec(sum) + UVec(_mm256_madd_epi16(__m256i(a), __m256i(b))));
#else
    const auto low = [](Vec v) { return IVec(UVec(v) << 16) >> 16; };
    return Vec(UVec(sum) + UVec(low(a) * low(b)) + UVec((IVec(a) >> 16) * (IVec(b) >> 16)));
#endif
  } else {
#ifdef __AVX512F__
    if constexpr (D == Dot::bf16) asm("vdpbf16ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
    if constexpr (D == Dot::u8s8) asm("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
#endif
    return sum;
  }
}

}  // namespace tunery::TUNERY_ISA
