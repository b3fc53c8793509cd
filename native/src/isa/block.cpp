#include "isa/block.h"

#include <algorithm>

#include "isa/convert.h"
#include "isa/lanes.h"
#include "isa/permute.h"

namespace tunery::TUNERY_ISA {
namespace {

// Converts `lines` runs of `length` elements. Steps are in bytes.
template <DType From, DType To>
void convert_lines(const char* from, Index from_step, Index lines, Index length, char* to, Index to_step) {
  for (Index line = 0; line < lines; ++line, from += from_step, to += to_step)
    for_each_vector(length, [&](Index at, auto lanes) {
      store<To>(to + at * size_of(To), load<From>(from + at * size_of(From), lanes), lanes);
    });
}

// The same, but element j of line i lands at element i of line j.
template <DType From, DType To>
void transpose_lines(const char* from, Index from_step, Index lines, Index length, char* to, Index to_step) {
  for (Index line = 0; line < lines; line += kLanes) {
    const int height = int(std::min<Index>(kLanes, lines - line));
    for (Index at = 0; at < length; at += kLanes) {
      const int width = int(std::min<Index>(kLanes, length - at));
      const char* const in = from + line * from_step + at * size_of(From);
      char* const out = to + at * to_step + line * size_of(To);
      Vec square[kLanes];
      if (height == kLanes && width == kLanes) {
#pragma GCC unroll 16
        for (int i = 0; i < kLanes; ++i) square[i] = load<From>(in + i * from_step);
        transpose(square);
#pragma GCC unroll 16
        for (int i = 0; i < kLanes; ++i) store<To>(out + i * to_step, square[i]);
      } else {
        Vec edge[kLanes];
        for (int i = 0; i < kLanes; ++i) edge[i] = i < height ? load<From>(in + i * from_step, width) : Vec{};
        transpose(edge);
        for (int i = 0; i < width; ++i) store<To>(out + i * to_step, edge[i], height);
      }
    }
  }
}

// As transpose_lines into dense f32, for so few lines, such as an image's colours, that a square would be mostly empty.
template <DType From, int Lines>
void interleave_lines(const char* from, Index from_step, Index length, float* to) {
  const IVec lane = lane_numbers(std::make_integer_sequence<int, kLanes>{});
  const Index whole = length / kLanes * kLanes;
  for (Index at = 0; at < whole; at += kLanes, from += kLanes * size_of(From)) {
    Vec lines[Lines];
    TUNERY_UNROLL for (int line = 0; line < Lines; ++line) lines[line] = load<From>(from + line * from_step);
    TUNERY_UNROLL for (int part = 0; part < Lines; ++part, to += kLanes) {
      const IVec element = lane + part * kLanes;
      Vec mixed = permute(lines[0], element / Lines);
      TUNERY_UNROLL for (int line = 1; line < Lines; ++line) mixed =
          element % Lines == line ? permute(lines[line], element / Lines) : mixed;
      store(to, mixed);
    }
  }
  for (Index at = 0; at < length - whole; ++at, from += size_of(From))
    for (int line = 0; line < Lines; ++line) *to++ = load<From>(from + line * from_step, 1)[0];
}

template <DType T>
void load_typed(const Block& from, Index rows, Index columns, float* to, Index pitch) {
  const Index row_step = from.row_stride * size_of(T), column_step = from.column_stride * size_of(T);
  char* const out = reinterpret_cast<char*>(to);
  if (from.column_stride == 1 || columns == 1)
    return convert_lines<T, DType::f32>(from.data, row_step, rows, columns, out, 4 * pitch);
  if (from.row_stride == 1 && pitch == columns && columns <= 4 && columns > 1 && columns < kLanes) {
    const auto interleave = columns == 2   ? interleave_lines<T, 2>
                            : columns == 3 ? interleave_lines<T, 3>
                                           : interleave_lines<T, 4>;
    return interleave(from.data, column_step, rows, to);
  }
  if (from.row_stride == 1 && rows > 1 && from.column_stride != 0)
    return transpose_lines<T, DType::f32>(from.data, column_step, columns, rows, out, 4 * pitch);
  for (Index row = 0; row < rows; ++row, to += pitch) {
    const char* const line = from.data + row * row_step;
    if (from.column_stride == 0) {
      const Vec value = broadcast(load<T>(line, 1)[0]);
      for_each_vector(columns, [&](Index at, auto lanes) { store(to + at, value, lanes); });
    } else {
      for (Index column = 0; column < columns; ++column) to[column] = load<T>(line + column * column_step, 1)[0];
    }
  }
}

template <DType T>
void store_typed(const float* from, Index pitch, Index rows, Index columns, const Block& to) {
  const Index row_step = to.row_stride * size_of(T), column_step = to.column_stride * size_of(T);
  const char* const in = reinterpret_cast<const char*>(from);
  if (to.column_stride == 1 || columns == 1)
    return convert_lines<DType::f32, T>(in, 4 * pitch, rows, columns, to.data, row_step);
  if (to.row_stride == 1 && rows > 1)
    return transpose_lines<DType::f32, T>(in, 4 * pitch, rows, columns, to.data, column_step);
  for (Index row = 0; row < rows; ++row)
    for (Index column = 0; column < columns; ++column)
      store<T>(to.data + row * row_step + column * column_step, load(from + row * pitch + column, 1), 1);
}

}  // namespace

void load_block(const Block& from, Index rows, Index columns, float* to, Index pitch) {
  if (from.column_stride == 1 && from.row_stride == columns && pitch == columns) columns *= std::exchange(rows, 1);
  with_dtype(from.type, [&](auto tag) { load_typed<decltype(tag)::value>(from, rows, columns, to, pitch); });
}

void store_block(const float* from, Index pitch, Index rows, Index columns, const Block& to) {
  if (to.column_stride == 1 && to.row_stride == columns && pitch == columns) columns *= std::exchange(rows, 1);
  with_dtype(to.type, [&](auto tag) { store_typed<decltype(tag)::value>(from, pitch, rows, columns, to); });
}

}  // namespace tunery::TUNERY_ISA
