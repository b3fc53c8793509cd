// Stores that bypass the caches, which spares reading a line only to overwrite it. The portable build has none.
#pragma once

#include "isa/convert.h"

namespace tunery::TUNERY_ISA {

// `to` is aligned to the size of what is stored.
template <DType T>
TUNERY_INLINE void store_streaming(void* to, Vec value) {
#ifdef __AVX2__
  constexpr int kBytes = kLanes * size_of(T);
  char bytes[kBytes];
  store<T>(bytes, value);
  if constexpr (kBytes == 16) _mm_stream_si128(static_cast<__m128i*>(to), read<__m128i>(bytes));
  if constexpr (kBytes == 32) _mm256_stream_si256(static_cast<__m256i*>(to), read<__m256i>(bytes));
#ifdef __AVX512F__
  if constexpr (kBytes == 64) _mm512_stream_si512(static_cast<__m512i*>(to), read<__m512i>(bytes));
#endif
#else
  store<T>(to, value);
#endif
}

// A thread calls this after its streaming stores, before another may read them.
TUNERY_INLINE void finish_streaming() {
#ifdef __AVX2__
  _mm_sfence();
#endif
}

}  // namespace tunery::TUNERY_ISA
