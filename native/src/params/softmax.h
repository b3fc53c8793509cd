// Written by native/tools/generate_params.py from tunery/native/params/softmax.py. Do not edit.
// clang-format off
#pragma once

#include <cstdint>
#include <memory>

#include "params/channels.h"
#include "params/dtype.h"

namespace tunery {

struct SoftmaxRowsParams {
  std::int64_t threads;
  DType src_type;
  DType dst_type;
  bool logarithm;
  std::int64_t rows;
  std::int64_t length;  // of a row
  std::int64_t block_rows;

  template <class Visit>
  void for_each_field(Visit&& visit) {
    visit("threads", threads);
    visit("src_type", src_type);
    visit("dst_type", dst_type);
    visit("logarithm", logarithm);
    visit("rows", rows);
    visit("length", length);
    visit("block_rows", block_rows);
  }
};

struct SoftmaxColumnsParams {
  std::int64_t threads;
  DType src_type;
  DType dst_type;
  bool logarithm;
  ChannelViewParams view;  // its channels are the softmax's axis
  std::int64_t width;  // softmaxes side by side, a multiple of the lanes

  template <class Visit>
  void for_each_field(Visit&& visit) {
    visit("threads", threads);
    visit("src_type", src_type);
    visit("dst_type", dst_type);
    visit("logarithm", logarithm);
    visit("view", view);
    visit("width", width);
  }
};

#ifdef TUNERY_ISA
class Kernel;
namespace TUNERY_ISA {
std::unique_ptr<Kernel> make_kernel(const SoftmaxRowsParams& params);
std::unique_ptr<Kernel> make_kernel(const SoftmaxColumnsParams& params);
}
#endif

}  // namespace tunery
