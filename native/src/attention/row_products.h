// The two products of attention for a few columns. Each streams keys or values once for several columns, in their own
// type, and meanwhile prefetches as much of what follows, so that memory never idles.
#pragma once

#include "attention/operands.h"
#include "core/memory.h"

namespace tunery::TUNERY_ISA {

struct Stream {
  DType type;
  Tokens tokens;
  Index count;
  Index width;  // Whole vectors.
};

// Walks runs of bytes that lie `pitch` apart. It goes in the order of memory, whatever that of the reading, since only
// then do the processor's own prefetchers join in.
struct Prefetcher {
  std::uintptr_t at, run_end;
  Index run_bytes, pitch;
  Index step = kCacheLine;

  Prefetcher() = default;
  Prefetcher(Tokens tokens, Index run)
      : at(reinterpret_cast<std::uintptr_t>(tokens.data)), run_end(at + run), run_bytes(run), pitch(tokens.pitch) {
    if (run == pitch) run_end = UINTPTR_MAX;
  }

  template <int Steps>
  TUNERY_INLINE void advance() {
    TUNERY_UNROLL for (int i = 0; i < Steps; ++i, at += step) prefetch(at);
    if (__builtin_expect(at >= run_end, 0)) at = (run_end += pitch) - run_bytes;
  }
};

// Rows of floats, one for each column.
struct FloatRows {
  float* data;
  Index pitch;

  float* operator[](Index row) const { return data + row * pitch; }
};

// scores[column][key] = queries[column] . keys[key]. It reads and writes at least kLanes keys.
void score_keys(Stream keys, Index columns, FloatRows queries, FloatRows scores, Prefetcher& ahead);
// sums[column] += weights[column][key] * values[key]
void add_values(Stream values, Index columns, FloatRows weights, FloatRows sums, Prefetcher& ahead);

}  // namespace tunery::TUNERY_ISA
