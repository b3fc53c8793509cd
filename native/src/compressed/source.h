// The source as the tiles read it: for each tile of rows, for each block, one record for each row.
// A row's records depend on that row alone.
#pragma once

#include "compressed/panels.h"

namespace tunery::TUNERY_ISA::compressed {

// A block's values are `values * scale`. As 16-bit integers, the even ones come first and then the odd.
// Under Product::widened they are multiplied out already.
template <class Element>
struct Record {
  Element values[kBlockDepth];
  float scale;
  float sum;  // Of `values`, by which the weights' zero points are multiplied.
};

constexpr bool is_float(Product product) { return product == Product::unpacked || product == Product::widened; }

template <Product P>
using RecordOf =
    Record<std::conditional_t<is_float(P), float, std::conditional_t<P == Product::s16, std::int16_t, std::int8_t>>>;

constexpr Index record_bytes(Product product) {
  return is_float(product)         ? sizeof(Record<float>)
         : product == Product::s16 ? sizeof(Record<std::int16_t>)
                                   : sizeof(Record<std::int8_t>);
}

struct SourceRow {
  const float* values;
  Index depth, group, src_group;  // As in CompressedParams.
};

// Writes one row's records, `pitch` bytes apart, and quantizes it on the way if it has a `src_group`.
void stage_row(const SourceRow& row, Product product, char* to, Index pitch);

// Quantizes a row as one group, into bytes that stand for zero at kUnsignedZero. Returns its scale.
constexpr int kUnsignedZero = 128;
float quantize_row(const float* values, Index depth, char* to);

}  // namespace tunery::TUNERY_ISA::compressed
