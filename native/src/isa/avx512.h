// The AVX-512 half of isa/vec.h.
#pragma once

#include "isa/intrinsics.h"

namespace tunery::TUNERY_ISA {

TUNERY_INLINE Vec fma(Vec a, Vec b, Vec c) { return _mm512_fmadd_ps(a, b, c); }
TUNERY_INLINE Vec max(Vec a, Vec b) { return _mm512_max_ps(a, b); }
TUNERY_INLINE Vec min(Vec a, Vec b) { return _mm512_min_ps(a, b); }
TUNERY_INLINE Vec sqrt(Vec value) { return _mm512_sqrt_ps(value); }
TUNERY_INLINE IVec round_to_int(Vec value) { return IVec(_mm512_cvtps_epi32(value)); }

TUNERY_INLINE __mmask16 first_lanes(int count) { return __mmask16(_bzhi_u32(0xFFFF, count)); }
// A constant count of all lanes needs no mask, and a variable one no branch.
#define TUNERY_ALL_LANES(count) (__builtin_constant_p(count) && (count) == kLanes)

template <class E>
TUNERY_INLINE IVec load_lanes(const void* from, int count = kLanes) {
  const bool all = TUNERY_ALL_LANES(count);
  if constexpr (sizeof(E) == 4) {
    return all ? read<IVec>(from) : IVec(_mm512_maskz_loadu_epi32(first_lanes(count), from));
  } else if constexpr (sizeof(E) == 2) {
    const __m256i halves = all ? read<__m256i>(from) : _mm256_maskz_loadu_epi16(first_lanes(count), from);
    return IVec(std::is_signed_v<E> ? _mm512_cvtepi16_epi32(halves) : _mm512_cvtepu16_epi32(halves));
  } else {
    const __m128i bytes = all ? read<__m128i>(from) : _mm_maskz_loadu_epi8(first_lanes(count), from);
    return IVec(std::is_signed_v<E> ? _mm512_cvtepi8_epi32(bytes) : _mm512_cvtepu8_epi32(bytes));
  }
}

TUNERY_INLINE void store_halves(void* to, __m256i halves, int count) {
  TUNERY_ALL_LANES(count) ? write(to, halves) : _mm256_mask_storeu_epi16(to, first_lanes(count), halves);
}

template <class E>
TUNERY_INLINE void store_lanes(void* to, IVec value, int count = kLanes) {
  if constexpr (sizeof(E) == 4) {
    TUNERY_ALL_LANES(count) ? write(to, value) : _mm512_mask_storeu_epi32(to, first_lanes(count), __m512i(value));
  } else if constexpr (sizeof(E) == 2) {
    store_halves(to, _mm512_cvtepi32_epi16(__m512i(value)), count);
  } else {
    const __m128i bytes = _mm512_cvtepi32_epi8(__m512i(value));
    TUNERY_ALL_LANES(count) ? write(to, bytes) : _mm_mask_storeu_epi8(to, first_lanes(count), bytes);
  }
}

TUNERY_INLINE Vec load_f16(const void* from, int count) {
  return _mm512_cvtph_ps(TUNERY_ALL_LANES(count) ? read<__m256i>(from)
                                                 : _mm256_maskz_loadu_epi16(first_lanes(count), from));
}

TUNERY_INLINE void store_f16(void* to, Vec value, int count) {
  store_halves(to, _mm512_cvtps_ph(value, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC), count);
}

TUNERY_INLINE void transpose(Vec (&rows)[kLanes]) {
  Vec t[kLanes];
#pragma GCC unroll 8
  for (int i = 0; i < 16; i += 2) {
    t[i] = _mm512_unpacklo_ps(rows[i], rows[i + 1]);
    t[i + 1] = _mm512_unpackhi_ps(rows[i], rows[i + 1]);
  }
#pragma GCC unroll 4
  for (int i = 0; i < 16; i += 4) {
    rows[i] = _mm512_shuffle_ps(t[i], t[i + 2], 0x44);
    rows[i + 1] = _mm512_shuffle_ps(t[i], t[i + 2], 0xEE);
    rows[i + 2] = _mm512_shuffle_ps(t[i + 1], t[i + 3], 0x44);
    rows[i + 3] = _mm512_shuffle_ps(t[i + 1], t[i + 3], 0xEE);
  }
#pragma GCC unroll 8
  for (int n = 0; n < 8; ++n) {
    const int i = n / 4 * 8 + n % 4;
    t[i] = _mm512_shuffle_f32x4(rows[i], rows[i + 4], 0x88);
    t[i + 4] = _mm512_shuffle_f32x4(rows[i], rows[i + 4], 0xDD);
  }
#pragma GCC unroll 8
  for (int i = 0; i < 8; ++i) {
    rows[i] = _mm512_shuffle_f32x4(t[i], t[i + 8], 0x88);
    rows[i + 8] = _mm512_shuffle_f32x4(t[i], t[i + 8], 0xDD);
  }
}

}  // namespace tunery::TUNERY_ISA
