// Written by native/tools/generate_params.py from tunery/native/params/depthwise_gradient.py. Do not edit.
// clang-format off
#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "params/convolution.h"
#include "params/gradient.h"

namespace tunery {

struct DepthwiseGradientParams {
  std::int64_t threads;
  ConvolutionParams convolution;
  std::optional<BiasGradientParams> bias;
  std::int64_t column_parts;  // of the channels; the threads that remain split the rows
  std::int64_t run;  // most positions of diff_dst held in registers
  std::int64_t band_rows;
  bool prefetch;

  template <class Visit>
  void for_each_field(Visit&& visit) {
    visit("threads", threads);
    visit("convolution", convolution);
    visit("bias", bias);
    visit("column_parts", column_parts);
    visit("run", run);
    visit("band_rows", band_rows);
    visit("prefetch", prefetch);
  }
};

#ifdef TUNERY_ISA
class Kernel;
namespace TUNERY_ISA {
std::unique_ptr<Kernel> make_kernel(const DepthwiseGradientParams& params);
}
#endif

}  // namespace tunery
