// Written by native/tools/generate_params.py from tunery/native/params/depthwise.py. Do not edit.
// clang-format off
#pragma once

#include <cstdint>
#include <memory>

#include "params/convolution.h"

namespace tunery {

struct DepthwiseParams {
  std::int64_t threads;
  ConvolutionParams convolution;
  AttributesParams attributes;
  ThreadGridParams grid;
  Packing packing;
  std::int64_t run;  // outputs held in registers
  std::int64_t block_rows;
  std::int64_t block_vectors;
  std::int64_t band_rows;
  bool prefetch;

  template <class Visit>
  void for_each_field(Visit&& visit) {
    visit("threads", threads);
    visit("convolution", convolution);
    visit("attributes", attributes);
    visit("grid", grid);
    visit("packing", packing);
    visit("run", run);
    visit("block_rows", block_rows);
    visit("block_vectors", block_vectors);
    visit("band_rows", band_rows);
    visit("prefetch", prefetch);
  }
};

#ifdef TUNERY_ISA
class Kernel;
namespace TUNERY_ISA {
std::unique_ptr<Kernel> make_kernel(const DepthwiseParams& params);
}
#endif

}  // namespace tunery
