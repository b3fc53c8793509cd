// Written by native/tools/generate_params.py from tunery/native/params/reduction.py. Do not edit.
// clang-format off
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "params/pointwise.h"

namespace tunery {

// How a term joins a running result.
enum class Fold { add, add_magnitude, add_square, max, min, mul };
constexpr const char* member_names(Fold) { return "add add_magnitude add_square max min mul"; }

// A result is max(folded / divisor + addend, least), or its square root, and then goes through the steps.
struct ReductionParams {
  std::int64_t threads;
  Fold fold;
  float divisor;
  float addend;
  float least;
  bool root;
  std::vector<LoopNestParams> boxes;  // over the results; their operands are src, dst, then those of the steps
  std::vector<std::int64_t> term_counts;  // the loops over one result's terms, outermost first
  std::vector<std::int64_t> term_strides;
  bool split_terms;  // or else threads share out the tiles of results

  template <class Visit>
  void for_each_field(Visit&& visit) {
    visit("threads", threads);
    visit("fold", fold);
    visit("divisor", divisor);
    visit("addend", addend);
    visit("least", least);
    visit("root", root);
    visit("boxes", boxes);
    visit("term_counts", term_counts);
    visit("term_strides", term_strides);
    visit("split_terms", split_terms);
  }
};

#ifdef TUNERY_ISA
class Kernel;
namespace TUNERY_ISA {
std::unique_ptr<Kernel> make_kernel(const ReductionParams& params);
}
#endif

}  // namespace tunery
