// The inner loops of batch norm. In every layout, the positions of one channel block are a contiguous run whose
// channels repeat. So a run is cut into rows of a whole number of blocks, and per-channel values are spread over a row.
#pragma once

#include "core/dtype.h"

namespace tunery::TUNERY_ISA {

// `diff` is null in the forward pass, and `workspace` where relu is not recorded.
struct NormRun {
  const char *src, *diff;
  char *workspace, *dst;
  Index count;  // elements
  Index width;  // elements in a row; the arrays below have that many, rounded up to whole vectors
};

struct NormRow {
  float *centre, *factor, *term, *diff_factor;
  float *first_sums, *second_sums;
};

// With d = src - centre, and g = diff where the workspace is set and 0 elsewhere:
struct BatchNormLoops {
  BatchNormLoops(DType type, bool backward, bool relu, bool global_stats);

  // Adds d and d * d to the sums; backward, g and g * d.
  void (*add_up)(NormRun run, NormRow row);
  // dst = d * factor + term, then relu; backward, that plus g * diff_factor, or with global statistics the last alone.
  void (*apply)(NormRun run, NormRow row);
};

}  // namespace tunery::TUNERY_ISA
