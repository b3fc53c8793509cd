// Moves a two-dimensional block between a tensor, of any type and strides, and f32 rows in scratch.
// This is how one loop serves every type and layout. A tensor whose rows are adjacent is transposed in registers.
#pragma once

#include "core/dtype.h"

namespace tunery::TUNERY_ISA {

// Strides count elements, and are 0 along a broadcast axis.
struct Block {
  DType type;
  char* data;
  Index row_stride, column_stride;
};

// Both touch exactly rows x columns elements on each side. `pitch` is the floats between rows in scratch.
void load_block(const Block& from, Index rows, Index columns, float* to, Index pitch);
void store_block(const float* from, Index pitch, Index rows, Index columns, const Block& to);

}  // namespace tunery::TUNERY_ISA
