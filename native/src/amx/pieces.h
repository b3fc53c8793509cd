// f32 as a sum of bf16 pieces, each in a plane of its own. Three pieces hold all 24 bits, and two hold 16.
//
// Tiles flush subnormals, so values are first scaled by 2^23: then every piece of every f32 is normal or zero, and only
// products far below the least f32 are lost. A value that the scale overflows, an infinity or a NaN is instead marked
// by a NaN as its first piece, and keeps its own bits in the others. Every sum that meets one, or that overflows, is
// then not finite, which tells the microkernel to redo it in f32 from the joined pieces.
#pragma once

#include "amx/unit.h"
#include "isa/convert.h"

namespace tunery::TUNERY_ISA::amx {

constexpr float kPieceScale = 0x1p23f;

constexpr bool is_integer(Product product) { return product == Product::u8s8 || product == Product::s8s8; }
constexpr int planes(Product product) { return product == Product::bf16x6 ? 3 : product == Product::bf16x3 ? 2 : 1; }
// Of the reduction, in a tile's row.
constexpr Index terms_per_step(Product product) { return is_integer(product) ? 64 : 32; }

// Calls body(tag), where decltype(tag)::value is the count of planes.
template <class Body>
inline void with_planes(Product product, Body&& body) {
  if (planes(product) == 3) return body(std::integral_constant<int, 3>{});
  if (planes(product) == 2) return body(std::integral_constant<int, 2>{});
  body(std::integral_constant<int, 1>{});
}

// The lanes that are infinite or NaN, as NaN, and the others as zero.
TUNERY_INLINE Vec nan_unless_finite(Vec value) { return value - value; }

TUNERY_INLINE bool any_nan(Vec value) {
#ifdef __AVX512F__
  return _mm512_cmp_ps_mask(value, value, _CMP_UNORD_Q);
#else
  return _mm256_movemask_ps(Vec(value != value));
#endif
}

// The upper halves of both, as words.
TUNERY_INLINE UVec pair(UVec first, UVec second) { return first >> 16 | (second & 0xFFFF0000u); }

// Returns what the first piece leaves, which is not finite if the value needs a mark.
template <int Planes>
TUNERY_INLINE Vec cut(Vec value, UVec (&pieces)[Planes]) {
  Vec rest = value * kPieceScale, after_first{};
  TUNERY_UNROLL for (int plane = 0; plane < Planes; ++plane) {
    pieces[plane] = plane == 2 ? UVec(rest) : (UVec(rest) + 0x8000) & 0xFFFF0000u;
    rest -= Vec(pieces[plane]);
    if (plane == 0) after_first = rest;
  }
  return after_first;
}

// The mark's payload has the six bits that two planes would lack of tf32's.
template <int Planes>
TUNERY_INLINE void mark(Vec value, Vec after_first, UVec (&pieces)[Planes]) {
  const auto irregular = nan_unless_finite(after_first) != 0;
  const UVec bits = value != value ? UVec(value) | 0x400000u : UVec(value);
  const UVec marked[] = {0x7FC00000u | (bits << 6 & 0x3F0000u), bits, bits << 16};
  TUNERY_UNROLL for (int plane = 0; plane < Planes; ++plane) pieces[plane] = irregular ? marked[plane] : pieces[plane];
}

// One word per lane and plane, of two terms of the reduction. One plane is plain bf16, with no scale or mark.
template <int Planes>
TUNERY_INLINE void split(Vec first, Vec second, UVec (&words)[Planes]) {
  if constexpr (Planes == 1) {
    words[0] = pair(round_to_bf16(first), round_to_bf16(second));
  } else {
    UVec low[Planes], high[Planes];
    const Vec first_rest = cut(first, low), second_rest = cut(second, high);
    if (__builtin_expect(any_nan(nan_unless_finite(first_rest + second_rest)), 0))
      mark(first, first_rest, low), mark(second, second_rest, high);
    TUNERY_UNROLL for (int plane = 0; plane < Planes; ++plane) words[plane] = pair(low[plane], high[plane]);
  }
}

// The same, stored.
template <int Planes>
TUNERY_INLINE void split(Vec first, Vec second, char* to, Index plane_pitch) {
  UVec words[Planes];
  split(first, second, words);
  TUNERY_UNROLL for (int plane = 0; plane < Planes; ++plane) write(to + plane * plane_pitch, words[plane]);
}

// The first or the second terms that `split` stored in two or three planes.
inline Vec join(const char* from, Index plane_pitch, int planes, bool second) {
  UVec pieces[3] = {};
  for (int plane = 0; plane < planes; ++plane) {
    const UVec words = read<UVec>(from + plane * plane_pitch);
    pieces[plane] = second ? words & 0xFFFF0000u : words << 16;
  }
  const Vec first = Vec(pieces[0]), own_bits = Vec(pieces[1] | (pieces[0] & 0x3F0000u) >> 6 | pieces[2] >> 16);
  return first != first ? own_bits : (first + (Vec(pieces[1]) + Vec(pieces[2]))) * (1 / kPieceScale);
}

}  // namespace tunery::TUNERY_ISA::amx
