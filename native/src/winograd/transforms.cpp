#include "winograd/transforms.h"

#include "isa/convert.h"
#include "winograd/matrices.h"

namespace tunery::TUNERY_ISA {
namespace {

using winograd::Matrix;
using winograd::Shape;

constexpr Shape kShapes[] = {
    {1, 1},          {2, 3},          {3, 3},          {4, 3},          {5, 3},           {6, 3},
    {2, 5},          {4, 5},          {2, 7},          {2, 3, 2},       {4, 3, 2},        {7, 3, 2},
    {4, 3, 1, 2, 0}, {4, 3, 1, 2, 1}, {8, 3, 1, 2, 0}, {8, 3, 1, 2, 1}, {14, 3, 1, 2, 0}, {14, 3, 1, 2, 1},
};

template <int S>
struct Algorithm {
  static constexpr winograd::Matrices all = winograd::matrices(kShapes[S]);
  static constexpr Matrix input = all.input, filter = all.filter, output = all.output;
  static constexpr Matrix to_output = output.transposed(), to_filter = filter.transposed();
};

// The first column of a row, from `from` on in steps of `step`, whose entry is 1, else the first that is not 0.
constexpr int leading_column(const Matrix& m, int row, int from, int step) {
  int found = -1;
  for (int column = from; column < m.columns; column += step) {
    if (m.at[row][column] == 1) return column;
    if (m.at[row][column] != 0 && found < 0) found = column;
  }
  return found;
}

// One row of the matrix, or every other column of it, times `x`. Zeros and ones cost nothing.
template <const Matrix& M, int Row, int From, int Step>
TUNERY_INLINE Vec combine(const Vec (&x)[M.columns]) {
  constexpr int kLead = leading_column(M, Row, From, Step);
  Vec sum = M.at[Row][kLead] == 1 ? x[kLead] : x[kLead] * float(M.at[Row][kLead]);
  unroll<M.columns>([&](auto j) TUNERY_INLINE_LAMBDA {
    constexpr int kColumn = decltype(j)::value;
    constexpr float kFactor = float(M.at[Row][kColumn]);
    if constexpr (kColumn != kLead && kColumn % Step == From && kFactor != 0)
      sum = kFactor == 1    ? sum + x[kColumn]
            : kFactor == -1 ? sum - x[kColumn]
                            : fma(x[kColumn], broadcast(kFactor), sum);
  });
  return sum;
}

// The rows for a point and its negative differ only in the sign of every other column, so they share their work.
// Returns the parity of the columns that keep their sign, or -1.
constexpr int mirror_parity(const Matrix& m, int row) {
  if (row < 0 || row + 1 >= m.rows || leading_column(m, row, 0, 2) < 0 || leading_column(m, row, 1, 2) < 0) return -1;
  for (int parity = 0; parity < 2; ++parity) {
    bool mirrored = true;
    for (int j = 0; j < m.columns; ++j) mirrored &= m.at[row + 1][j] == (j % 2 == parity ? 1 : -1) * m.at[row][j];
    if (mirrored) return parity;
  }
  return -1;
}

template <const Matrix& M, DType T>
void transform(const Lines& given) {
  const Lines lines = given;
  const Index in_step = lines.in_step * size_of(T);
  const bool all_present = (~lines.present & ((1u << M.columns) - 1)) == 0;
  for (Index line = 0; line < lines.lines; ++line) {
    const char* in = static_cast<const char*>(lines.in) + line * lines.in_pitch * size_of(T);
    float* out = lines.out + line * lines.out_pitch;
    for (const float* const end = out + lines.channels; out != end; out += kLanes, in += kLanes * size_of(T)) {
      Vec x[M.columns];
      if (all_present)
        unroll<M.columns>([&](int j) TUNERY_INLINE_LAMBDA { x[j] = load<T>(in + j * in_step); });
      else
        unroll<M.columns>(
            [&](int j) TUNERY_INLINE_LAMBDA { x[j] = lines.present >> j & 1 ? load<T>(in + j * in_step) : Vec{}; });
      unroll<M.rows>([&](auto i) TUNERY_INLINE_LAMBDA {
        constexpr int kRow = decltype(i)::value, kParity = mirror_parity(M, kRow);
        if constexpr (kParity >= 0) {
          const Vec kept = combine<M, kRow, kParity, 2>(x), flipped = combine<M, kRow, 1 - kParity, 2>(x);
          store(out + kRow * lines.out_step, kept + flipped);
          store(out + (kRow + 1) * lines.out_step, kept - flipped);
        } else if constexpr (mirror_parity(M, kRow - 1) < 0) {
          store(out + kRow * lines.out_step, combine<M, kRow, 0, 1>(x));
        }
      });
    }
  }
}

template <int S>
AxisAlgorithm describe() {
  using A = Algorithm<S>;
  constexpr DType f32 = DType::f32, bf16 = DType::bf16;
  AxisAlgorithm result{};
  result.outputs = kShapes[S].outputs, result.taps = kShapes[S].taps, result.points = A::input.rows;
  result.input = {transform<A::input, f32>, transform<A::input, bf16>};
  result.filter = transform<A::filter, f32>;
  result.to_output = transform<A::to_output, f32>;
  if constexpr (kShapes[S].divisor == 1) {  // A gradient of the weights never has one.
    result.output = {transform<A::output, f32>, transform<A::output, bf16>};
    result.to_filter = transform<A::to_filter, f32>;
  }
  return result;
}

}  // namespace

AxisAlgorithm find_algorithm(const Axis& axis, Index outputs) {
  std::optional<AxisAlgorithm> found;
  unroll<std::size(kShapes)>([&](auto index) {
    constexpr Shape kShape = kShapes[decltype(index)::value];
    if (kShape.outputs == outputs && kShape.taps == axis.kernel && kShape.stride == axis.stride &&
        kShape.divisor == axis.divisor && kShape.parity == (axis.padding & (axis.divisor - 1)) && axis.dilation == 1)
      found = describe<decltype(index)::value>();
  });
  if (!found) throw std::invalid_argument("no such Winograd tile");
  return *found;
}

}  // namespace tunery::TUNERY_ISA
