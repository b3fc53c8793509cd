// Written by native/tools/generate_params.py from tunery/native/params/gemm.py. Do not edit.
// clang-format off
#pragma once

#include <cstdint>
#include <memory>
#include <string>

namespace tunery {

// The sums that the microkernel holds in registers.
struct TileParams {
  std::string dot;  // the multiply-add instruction; gemm/dot.h says which each instruction set has
  std::int64_t rows;
  std::int64_t vectors;

  template <class Visit>
  void for_each_field(Visit&& visit) {
    visit("dot", dot);
    visit("rows", rows);
    visit("vectors", vectors);
  }
};

struct PeakParams {
  std::int64_t threads;
  std::string dot;
  std::int64_t instructions;  // on each thread

  template <class Visit>
  void for_each_field(Visit&& visit) {
    visit("threads", threads);
    visit("dot", dot);
    visit("instructions", instructions);
  }
};

#ifdef TUNERY_ISA
class Kernel;
namespace TUNERY_ISA {
std::unique_ptr<Kernel> make_kernel(const PeakParams& params);
}
#endif

}  // namespace tunery
