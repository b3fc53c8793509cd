// The multiply-add instructions. Each takes 32-bit words that hold one, two or four neighbours along the reduction,
// and adds their products into a 32-bit lane, so one microkernel serves them all.
#pragma once

#include <stdexcept>
#include <string>

#include "isa/vec.h"

#if defined(__SSE2__) && !defined(__AVX2__)
#include <emmintrin.h>
#endif

namespace tunery::TUNERY_ISA {

// What the words hold.
enum class Dot {
  f32,
  split,  // Pairs of bf16, split into f32 in registers. Slower than f32, but its weights take half the memory.
  bf16,   // Pairs.
  s16,    // Pairs. Any 8-bit operands, less their zero points, can be widened to these.
  u8s8,   // Quads, unsigned times signed.
};

constexpr int elements_per_word(Dot dot) { return dot == Dot::f32 ? 1 : dot == Dot::u8s8 ? 4 : 2; }
constexpr bool holds_bf16(Dot dot) { return dot == Dot::bf16 || dot == Dot::split; }
constexpr bool is_integer(Dot dot) { return dot == Dot::s16 || dot == Dot::u8s8; }

// The words of an instruction, by the name that configs give it. machine.py says which processors have which.
inline Dot parse_dot(const std::string& name) {
  if (name == "f32") return Dot::f32;
  if (name == "split") return Dot::split;
  if (name == "s16") return Dot::s16;
  if (name == "bf16" || name == "bfmmla") return Dot::bf16;
  if (name == "u8s8" || name == "u8s7" || name == "sdot" || name == "usmmla") return Dot::u8s8;
  throw std::invalid_argument("there is no " + name + " dot product");
}

// Calls body(tag), where decltype(tag)::value is `dot`.
template <class Body>
inline decltype(auto) with_dot(Dot dot, Body&& body) {
#if defined(__AVX512F__) || defined(__aarch64__)
  if (dot == Dot::bf16) return body(std::integral_constant<Dot, Dot::bf16>{});
#endif
  if (dot == Dot::u8s8) return body(std::integral_constant<Dot, Dot::u8s8>{});
  if (dot == Dot::split) return body(std::integral_constant<Dot, Dot::split>{});
  if (dot == Dot::s16) return body(std::integral_constant<Dot, Dot::s16>{});
  return body(std::integral_constant<Dot, Dot::f32>{});
}

// Lanes travel as Vec whatever they hold. An extension's instructions are assembly, so that they need no build of
// their own: only a config that names them reaches them.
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
#elif defined(__SSE2__)
    return Vec(UVec(sum) + UVec(_mm_madd_epi16(__m128i(a), __m128i(b))));
#else
    const auto low = [](Vec v) { return IVec(UVec(v) << 16) >> 16; };
    return Vec(UVec(sum) + UVec(low(a) * low(b)) + UVec((IVec(a) >> 16) * (IVec(b) >> 16)));
#endif
  } else {
#if defined(__AVX512F__)
    if constexpr (D == Dot::bf16) asm("vdpbf16ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
    if constexpr (D == Dot::u8s8) asm("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
#elif defined(__AVX2__)
    static_assert(D == Dot::u8s8);
    asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum) : "x"(a), "x"(b));
#else
    static_assert(D == Dot::f32, "this build has no such instruction");
#endif
    return sum;
  }
}

#ifdef __AVX2__
// Quads without VNNI. The sum of each pair passes through 16 bits; see gemm/excess.h.
TUNERY_INLINE Vec dot_u8s7(Vec a, Vec b, Vec sum) {
  Vec products;
  asm("vpmaddubsw %3, %2, %1\n\tvpmaddwd %4, %1, %1\n\tvpaddd %1, %0, %0"
      : "+v"(sum), "=&v"(products)
      : "v"(a), "v"(b), "vm"(broadcast_int(0x00010001)));
  return sum;
}
#endif

#ifdef __aarch64__
#define TUNERY_ARM(extension) ".arch armv8.2-a+" extension "\n\t"

// Signed quads: one word of `a` against every lane of `b`.
template <int Word>
TUNERY_INLINE Vec sdot(Vec a, Vec b, Vec sum) {
  asm volatile(TUNERY_ARM("dotprod") "sdot %0.4s, %2.16b, %1.4b[%c3]" : "+w"(sum) : "w"(a), "w"(b), "n"(Word));
  return sum;
}

// Two words of each of two rows, against two words of each of two columns. The four sums are in the order of the rows.
template <Dot D>
TUNERY_INLINE Vec mmla(Vec a, Vec b, Vec sum) {
  if constexpr (D == Dot::bf16)
    asm volatile(TUNERY_ARM("bf16") "bfmmla %0.4s, %1.8h, %2.8h" : "+w"(sum) : "w"(a), "w"(b));
  else
    asm volatile(TUNERY_ARM("i8mm") "usmmla %0.4s, %1.16b, %2.16b" : "+w"(sum) : "w"(a), "w"(b));
  return sum;
}
#endif

}  // namespace tunery::TUNERY_ISA
