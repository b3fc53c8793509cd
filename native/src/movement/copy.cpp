#include "movement/copy.h"

#include <algorithm>

#include "isa/convert.h"

namespace tunery::TUNERY_ISA {
namespace {

// Each of the functions below takes an unsigned element type, and steps in bytes.
template <class E>
void copy_rows(const char* from, Index from_step, Index rows, Index columns, char* to, Index to_step) {
  const Index bytes = columns * sizeof(E), whole = bytes / kVecBytes * kVecBytes;
  for (Index row = 0; row < rows; ++row, from += from_step, to += to_step) {
    for (Index at = 0; at < whole; at += kVecBytes) {
      IVec value = read<IVec>(from + at);
      TUNERY_OPAQUE(value);  // or this becomes a call to memcpy, which is slow for short rows
      write(to + at, value);
    }
    for_each_vector((bytes - whole) / sizeof(E), [&](Index at, auto lanes) {
      store_lanes<E>(to + whole + at * sizeof(E), load_lanes<E>(from + whole + at * sizeof(E), lanes), lanes);
    });
  }
}

template <class E, class Extent>
TUNERY_INLINE void transpose_square(const char* from, Index from_step, Extent rows, Extent columns, char* to,
                                    Index to_step) {
  Vec square[kLanes];
#pragma GCC unroll 16
  for (int i = 0; i < kLanes; ++i) square[i] = i < columns ? Vec(load_lanes<E>(from + i * from_step, rows)) : Vec{};
  transpose(square);
#pragma GCC unroll 16
  for (int i = 0; i < kLanes; ++i)
    if (i < rows) store_lanes<E>(to + i * to_step, IVec(square[i]), columns);
}

// Here `from` has its rows adjacent, and `from_step` leads from one column to the next.
template <class E>
void copy_transposed(const char* from, Index from_step, Index rows, Index columns, char* to, Index to_step) {
  constexpr std::integral_constant<int, kLanes> kAll;
  for (Index row = 0; row < rows; row += kLanes)
    for (Index column = 0; column < columns; column += kLanes) {
      const int height = int(std::min<Index>(kLanes, rows - row)),
                width = int(std::min<Index>(kLanes, columns - column));
      const char* const in = from + column * from_step + row * sizeof(E);
      char* const out = to + row * to_step + column * sizeof(E);
      if (height == kLanes && width == kLanes)
        transpose_square<E>(in, from_step, kAll, kAll, out, to_step);
      else
        transpose_square<E>(in, from_step, height, width, out, to_step);
    }
}

template <class E>
void copy_typed(const Block& from, Index rows, Index columns, const Block& to) {
  constexpr Index kSize = sizeof(E);
  if (to.column_stride == 1 && from.column_stride == 1)
    return copy_rows<E>(from.data, from.row_stride * kSize, rows, columns, to.data, to.row_stride * kSize);
  if (to.column_stride == 1 && from.row_stride == 1)
    return copy_transposed<E>(from.data, from.column_stride * kSize, rows, columns, to.data, to.row_stride * kSize);
  const Block in = from, out = to;  // copies, which the stores cannot alias
  for (Index row = 0; row < rows; ++row)
    for (Index column = 0; column < columns; ++column)
      write(out.data + (row * out.row_stride + column * out.column_stride) * kSize,
            read<E>(in.data + (row * in.row_stride + column * in.column_stride) * kSize));
}

}  // namespace

void copy_block(const Block& from, Index rows, Index columns, const Block& to) {
  if (size_of(to.type) == 4) return copy_typed<std::uint32_t>(from, rows, columns, to);
  if (size_of(to.type) == 2) return copy_typed<std::uint16_t>(from, rows, columns, to);
  copy_typed<std::uint8_t>(from, rows, columns, to);
}

void zero_block(Index rows, Index columns, const Block& to) {
  constexpr Index kRun = 256;
  static const std::uint32_t zeros[kRun] = {};
  const Block from{to.type, const_cast<char*>(reinterpret_cast<const char*>(zeros)), 0, 1};
  for (Index column = 0; column < columns; column += kRun) {
    char* const start = to.data + column * to.column_stride * size_of(to.type);
    copy_block(from, rows, std::min(kRun, columns - column), {to.type, start, to.row_stride, to.column_stride});
  }
}

}  // namespace tunery::TUNERY_ISA
