// The AVX2 half of isa/vec.h.
#pragma once

#include "isa/intrinsics.h"
#include "isa/partial.h"

namespace tunery::TUNERY_ISA {

TUNERY_INLINE Vec fma(Vec a, Vec b, Vec c) { return _mm256_fmadd_ps(a, b, c); }
TUNERY_INLINE Vec max(Vec a, Vec b) { return _mm256_max_ps(a, b); }
TUNERY_INLINE Vec min(Vec a, Vec b) { return _mm256_min_ps(a, b); }
TUNERY_INLINE Vec sqrt(Vec value) { return _mm256_sqrt_ps(value); }
TUNERY_INLINE IVec round_to_int(Vec value) { return IVec(_mm256_cvtps_epi32(value)); }

TUNERY_INLINE __m256i first_lanes(int count) { return __m256i(IVec{0, 1, 2, 3, 4, 5, 6, 7} < count); }

template <class E>
TUNERY_INLINE IVec load_lanes(const void* from, int count = kLanes) {
  if constexpr (sizeof(E) == 4) {
    if (count == kLanes) return read<IVec>(from);
    return IVec(_mm256_maskload_epi32(static_cast<const int*>(from), first_lanes(count)));
  } else if constexpr (sizeof(E) == 2) {
    const __m128i halves = read_first<__m128i>(from, count);
    return IVec(std::is_signed_v<E> ? _mm256_cvtepi16_epi32(halves) : _mm256_cvtepu16_epi32(halves));
  } else {
    const __m128i bytes = _mm_cvtsi64_si128(read_first<std::int64_t>(from, count));
    return IVec(std::is_signed_v<E> ? _mm256_cvtepi8_epi32(bytes) : _mm256_cvtepu8_epi32(bytes));
  }
}

template <class E>
TUNERY_INLINE void store_lanes(void* to, IVec value, int count = kLanes) {
  if constexpr (sizeof(E) == 4) {
    write_first(to, value, count);
  } else {
    const __m256i low = __m256i(value & (sizeof(E) == 2 ? 0xFFFF : 0xFF));
    const __m128i halves = _mm_packus_epi32(_mm256_castsi256_si128(low), _mm256_extracti128_si256(low, 1));
    if constexpr (sizeof(E) == 2)
      write_first(to, halves, count);
    else
      write_first<std::int64_t>(to, _mm_cvtsi128_si64(_mm_packus_epi16(halves, halves)), count);
  }
}

TUNERY_INLINE Vec load_f16(const void* from, int count) { return _mm256_cvtph_ps(read_first<__m128i>(from, count)); }

TUNERY_INLINE void store_f16(void* to, Vec value, int count) {
  write_first(to, _mm256_cvtps_ph(value, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC), count);
}

TUNERY_INLINE void transpose(Vec (&rows)[kLanes]) {
  Vec pairs[kLanes], quads[kLanes];
#pragma GCC unroll 4
  for (int i = 0; i < 8; i += 2) {
    pairs[i] = _mm256_unpacklo_ps(rows[i], rows[i + 1]);
    pairs[i + 1] = _mm256_unpackhi_ps(rows[i], rows[i + 1]);
  }
#pragma GCC unroll 2
  for (int i = 0; i < 8; i += 4) {
    quads[i] = _mm256_shuffle_ps(pairs[i], pairs[i + 2], 0x44);
    quads[i + 1] = _mm256_shuffle_ps(pairs[i], pairs[i + 2], 0xEE);
    quads[i + 2] = _mm256_shuffle_ps(pairs[i + 1], pairs[i + 3], 0x44);
    quads[i + 3] = _mm256_shuffle_ps(pairs[i + 1], pairs[i + 3], 0xEE);
  }
#pragma GCC unroll 4
  for (int i = 0; i < 4; ++i) {
    rows[i] = _mm256_permute2f128_ps(quads[i], quads[i + 4], 0x20);
    rows[i + 4] = _mm256_permute2f128_ps(quads[i], quads[i + 4], 0x31);
  }
}

}  // namespace tunery::TUNERY_ISA
