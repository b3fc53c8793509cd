// The two products of attention for a few columns. Each streams keys or values once for several columns, in their own
// type, and prefetches one cache line of what follows for each that it reads, so that memory never idles.
#pragma once

#include "attention/operands.h"

namespace tunery::TUNERY_ISA {

struct Stream {
  DType type;
  Tokens tokens;
  Index count;
  Index width;  // Whole vectors.
  Index ahead;  // Bytes from what is read to what is prefetched.
};

// Rows of floats, one for each column.
struct FloatRows {
  float* data;
  Index pitch;

  float* operator[](Index row) const { return data + row * pitch; }
};

// scores[column][key] = queries[column] . keys[key]. It reads and writes at least kLanes keys.
void score_keys(Stream keys, Index columns, FloatRows queries, FloatRows scores);
// sums[column] += weights[column][key] * values[key]
void add_values(Stream values, Index columns, FloatRows weights, FloatRows sums);

}  // namespace tunery::TUNERY_ISA
