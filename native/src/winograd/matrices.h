// Winograd's minimal filtering along one axis, derived at compile time by the Cook-Toom construction.
//
// Three matrices take a tile's inputs, the taps and the tile's outputs to a common set of points, such that
//   outputs = output^T ((input inputs) * (filter taps))    and    taps' = filter^T ((input inputs) * (output
//   outputs')).
// A stride splits the axis into phases, and each phase gets points of its own.
#pragma once

namespace tunery::winograd {

constexpr int kMaxSize = 16;

struct Matrix {
  int rows = 0, columns = 0;
  double at[kMaxSize][kMaxSize] = {};

  constexpr Matrix transposed() const {
    Matrix result{columns, rows};
    for (int i = 0; i < rows; ++i)
      for (int j = 0; j < columns; ++j) result.at[j][i] = at[i][j];
    return result;
  }
};

// `outputs` per tile, for the Axis of geometry/convolution.h. `parity` is that of the padding, under a divisor.
struct Shape {
  int outputs, taps, stride = 1, divisor = 1, parity = 0;
};

struct Matrices {
  Matrix input, filter, output;
};

// Evenly spaced indexes into a tile's inputs, taps or outputs.
struct Slice {
  int first, step;
  constexpr int operator[](int i) const { return first + i * step; }
};

// The finite points for each total, which infinity completes. They come in opposite pairs, which share arithmetic,
// and are the short binary fractions that least amplify rounding errors: for six, about half as much as 1 and 2 do.
constexpr double point(int total, int index) {
  const double points[][7] = {{0, 1},
                              {0, 1, -1},
                              {0.375, -0.375, 1.25, -1.25},
                              {0, 0.625, -0.625, 1.5, -1.5},
                              {0.25, -0.25, 0.875, -0.875, 1.75, -1.75},
                              {0, 0.5, -0.5, 1, -1, 2, -2}};
  return points[total - 3][index];
}

// Adds the points of one dense filter of `taps` taps and `outputs` outputs.
constexpr void add_phase(Matrices& m, int outputs, int taps, Slice in, Slice tap, Slice out) {
  const int total = outputs + taps - 1, finite = total - 1;
  for (int p = 0; p < total; ++p) {
    const int row = m.input.rows;
    m.input.rows = m.filter.rows = m.output.rows = row + 1;
    if (taps == 1) {
      m.input.at[row][in[p]] = m.filter.at[row][tap[0]] = m.output.at[row][out[p]] = 1;
      continue;
    }
    // The polynomial that is zero at all the other finite points, and its value at this one.
    double polynomial[kMaxSize] = {1}, value = 1;
    for (int q = 0; q < finite; ++q) {
      if (q == p) continue;
      for (int i = total - 1; i >= 0; --i)
        polynomial[i] = (i ? polynomial[i - 1] : 0) - point(total, q) * polynomial[i];
      if (p < finite) value *= point(total, p) - point(total, q);
    }
    for (int i = 0; i < total; ++i) m.input.at[row][in[i]] = polynomial[i];
    if (p == finite) {
      m.filter.at[row][tap[taps - 1]] = m.output.at[row][out[outputs - 1]] = 1;
      continue;
    }
    double power = 1;
    for (int i = 0; i < total; ++i, power *= point(total, p)) {
      if (i < taps) m.filter.at[row][tap[i]] = power / value;
      if (i < outputs) m.output.at[row][out[i]] = power;
    }
  }
}

constexpr Matrices matrices(Shape s) {
  Matrices m{};
  m.filter.columns = s.taps;
  m.output.columns = s.outputs;
  if (s.divisor == 1) {
    m.input.columns = (s.outputs - 1) * s.stride + s.taps;
    for (int phase = 0; phase < s.stride; ++phase)
      add_phase(m, s.outputs, (s.taps - phase + s.stride - 1) / s.stride, {phase, s.stride}, {phase, s.stride}, {0, 1});
    return m;
  }
  m.input.columns = (s.outputs + s.taps - 2 - s.parity) / 2 + 1;
  for (int phase = 0; phase < 2; ++phase) {
    const int tap = (phase + s.parity) % 2;
    add_phase(m, s.outputs / 2, (s.taps - tap + 1) / 2, {(phase + tap - s.parity) / 2, 1}, {tap, 2}, {phase, 2});
  }
  return m;
}

}  // namespace tunery::winograd
