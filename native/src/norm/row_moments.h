// The moments of a contiguous run of elements.
#pragma once

#include "isa/convert.h"
#include "isa/lanes.h"
#include "norm/moments.h"

namespace tunery::TUNERY_ISA {

template <DType T>
Moments<float> row_moments(const char* row, Index length, float centre) {
  constexpr int kChains = 4;
  constexpr Index kRun = 256 * kChains * kLanes;  // summed apart, so that the error does not grow with a long row
  Vec sum{}, squares{};
  for (Index at = 0; at < length;) {
    const Index end = std::min(length, at + kRun);
    Vec sums[kChains] = {}, square_sums[kChains] = {};
    for (; at + kChains * kLanes <= end; at += kChains * kLanes)
#pragma GCC unroll 4
      for (int chain = 0; chain < kChains; ++chain) {
        const Vec d = load<T>(row + (at + chain * kLanes) * size_of(T)) - centre;
        sums[chain] += d;
        square_sums[chain] = fma(d, d, square_sums[chain]);
      }
    sum += (sums[0] + sums[1]) + (sums[2] + sums[3]);
    squares += (square_sums[0] + square_sums[1]) + (square_sums[2] + square_sums[3]);
    for_each_vector(end - at, [&](Index next, auto lanes) {
      const Vec d = keep_first(load<T>(row + (at + next) * size_of(T), lanes) - centre, lanes);
      sum += d;
      squares = fma(d, d, squares);
    });
    at = end;
  }
  return {centre, sum_of_lanes(sum)[0] / length, sum_of_lanes(squares)[0] / length};
}

}  // namespace tunery::TUNERY_ISA
