// Written by native/tools/generate_params.py from tunery/native/params/few_columns.py. Do not edit.
// clang-format off
#pragma once

#include <cstdint>
#include <memory>

#include "params/convolution.h"

namespace tunery {

struct FewColumnsParams {
  std::int64_t threads;
  ConvolutionParams convolution;
  AttributesParams attributes;
  ThreadGridParams grid;
  Packing packing;
  std::int64_t box_rows;
  std::int64_t chunk_vectors;  // of the reduction
  bool prefetch;

  template <class Visit>
  void for_each_field(Visit&& visit) {
    visit("threads", threads);
    visit("convolution", convolution);
    visit("attributes", attributes);
    visit("grid", grid);
    visit("packing", packing);
    visit("box_rows", box_rows);
    visit("chunk_vectors", chunk_vectors);
    visit("prefetch", prefetch);
  }
};

#ifdef TUNERY_ISA
class Kernel;
namespace TUNERY_ISA {
std::unique_ptr<Kernel> make_kernel(const FewColumnsParams& params);
}
#endif

}  // namespace tunery
