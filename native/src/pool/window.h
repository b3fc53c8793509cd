// The inner loop of pooling, which runs its lanes over channels.
#pragma once

#include <algorithm>

#include "core/parallel.h"
#include "params/pool.h"

namespace tunery::TUNERY_ISA {

struct PoolAxis : PoolAxisParams {
  struct Taps {
    Index first, count;
  };

  // The inputs that an output reads, leaving out the padding.
  Taps taps(Index out) const {
    Index first = out * stride - padding, count = kernel;
    if (const Index over = first + span() - input; over > 0) count -= ceil_div(over, dilation);
    if (first < 0) {
      const Index skipped = ceil_div(-first, dilation);
      first += skipped * dilation, count -= skipped;
    }
    return {first, count};
  }

  // The inputs from the first to the last that a run of outputs may read.
  Range covered(Range outputs) const {
    return {std::max<Index>(outputs.begin * stride - padding, 0),
            std::min((outputs.end - 1) * stride - padding + span(), input)};
  }

  Index span() const { return (kernel - 1) * dilation + 1; }
};

// Some outputs of one row, for some channels.
struct PoolRow {
  const char* src;  // the first tap in depth and height, at the input column `src_column`
  Index src_column;
  Index depth_taps, height_taps;
  Index depth_step, height_step;  // bytes between taps
  Index column_step;              // bytes between input columns
  Range outputs;
  Index channels;
  float divisor;  // of an average; 0 to count the taps
  char* dst;
  Index dst_step;  // bytes between outputs
};

using PoolLoop = void (*)(const PoolAxis& width, PoolRow row);

// `dst` is f32 or the same as `src`.
PoolLoop pool_loop(bool maximum, DType src, DType dst);

}  // namespace tunery::TUNERY_ISA
