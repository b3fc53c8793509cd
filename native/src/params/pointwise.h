// Written by native/tools/generate_params.py from tunery/native/params/pointwise.py. Do not edit.
// clang-format off
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "params/dtype.h"
#include "params/steps.h"

namespace tunery {

struct OperandParams {
  std::int64_t slot;
  DType type;
  std::int64_t offset;  // in elements, like the strides
  std::vector<std::int64_t> strides;  // one per loop

  template <class Visit>
  void for_each_field(Visit&& visit) {
    visit("slot", slot);
    visit("type", type);
    visit("offset", offset);
    visit("strides", strides);
  }
};

// Loops in which every operand has constant strides. A tile's columns are the innermost one.
struct LoopNestParams {
  std::vector<std::int64_t> counts;
  std::vector<std::int64_t> tile;  // its extent along each loop
  std::int64_t row_loop;  // the loop that makes a tile's rows
  std::vector<OperandParams> operands;  // dst, src, then those of the steps; with dst alone, it is zeroed
  std::vector<StepParams> steps;

  template <class Visit>
  void for_each_field(Visit&& visit) {
    visit("counts", counts);
    visit("tile", tile);
    visit("row_loop", row_loop);
    visit("operands", operands);
    visit("steps", steps);
  }
};

struct PointwiseParams {
  std::int64_t threads;
  std::vector<LoopNestParams> boxes;

  template <class Visit>
  void for_each_field(Visit&& visit) {
    visit("threads", threads);
    visit("boxes", boxes);
  }
};

#ifdef TUNERY_ISA
class Kernel;
namespace TUNERY_ISA {
std::unique_ptr<Kernel> make_kernel(const PointwiseParams& params);
}
#endif

}  // namespace tunery
