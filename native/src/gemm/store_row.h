// Stores one row of a tile. On x86, narrow types are packed across vectors, so that a row takes one or two stores.
#pragma once

#include "isa/convert.h"

namespace tunery::TUNERY_ISA {

template <DType T, int V>
TUNERY_INLINE void store_row(char* to, const Vec (&row)[V], int last_lanes) {
#ifdef __AVX512F__
  if constexpr (size_of(T) == 1) {
    // Packing saturates, so only the conversion's own overflow needs a bound. NaN ends as the least value.
    __m512i whole[4];
    TUNERY_UNROLL for (int v = 0; v < V; ++v) whole[v] = __m512i(round_to_int(min(broadcast(255), row[v])));
    const __m512i low = _mm512_packs_epi32(whole[0], whole[V > 1]);
    const __m512i high = V > 2 ? _mm512_packs_epi32(whole[2], whole[V - 1]) : low;
    const __m512i bytes = T == DType::u8 ? _mm512_packus_epi16(low, high) : _mm512_packs_epi16(low, high);
    const IVec order{0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15};
    const __mmask64 mask = _bzhi_u64(~0ull, (V - 1) * kLanes + last_lanes);
    return _mm512_mask_storeu_epi8(to, mask, _mm512_permutexvar_epi32(__m512i(order), bytes));
  }
  if constexpr (T == DType::bf16) {  // Reached only after a BF16 product, so the instruction exists.
    TUNERY_UNROLL for (int v = 0; v < V; v += 2) {
      __m512i halves;
      asm("vcvtne2ps2bf16 %1, %2, %0" : "=v"(halves) : "v"(row[v]), "v"(row[v + 1 < V ? v + 1 : v]));
      const __mmask32 mask = v + 2 < V ? ~0u : _bzhi_u32(~0u, (V - 1 - v) * kLanes + last_lanes);
      _mm512_mask_storeu_epi16(to + v * kLanes * 2, mask, halves);
    }
    return;
  }
#elif defined(__AVX2__)
  if constexpr (size_of(T) == 1 && V <= 3) {
    if (last_lanes == kLanes) {
      __m256i whole[3];
      TUNERY_UNROLL for (int v = 0; v < V; ++v) whole[v] = __m256i(round_to_int(min(broadcast(255), row[v])));
      const __m256i low = _mm256_packs_epi32(whole[0], whole[V > 1]);
      const __m256i high = V > 2 ? _mm256_packs_epi32(whole[V - 1], whole[V - 1]) : low;
      const __m256i mixed = T == DType::u8 ? _mm256_packus_epi16(low, high) : _mm256_packs_epi16(low, high);
      const __m128i front = _mm256_castsi256_si128(mixed), back = _mm256_extracti128_si256(mixed, 1);
      const __m128i bytes[2] = {_mm_unpacklo_epi32(front, back), _mm_unpackhi_epi32(front, back)};
      std::memcpy(to, &bytes[0], std::min(V, 2) * kLanes);
      if (V > 2) std::memcpy(to + 2 * kLanes, &bytes[1], kLanes);
      return;
    }
  }
#endif
  TUNERY_UNROLL for (int v = 0; v < V - 1; ++v) store<T>(to + v * kLanes * size_of(T), row[v]);
  store<T>(to + (V - 1) * kLanes * size_of(T), row[V - 1], last_lanes);
}

}  // namespace tunery::TUNERY_ISA
