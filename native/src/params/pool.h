// Written by native/tools/generate_params.py from tunery/native/params/pool.py. Do not edit.
// clang-format off
#pragma once

#include <array>
#include <cstdint>
#include <memory>

#include "params/channels.h"
#include "params/dtype.h"

namespace tunery {

// The window along one spatial axis. Every output's window holds at least one input.
struct PoolAxisParams {
  std::int64_t input;
  std::int64_t output;
  std::int64_t kernel;
  std::int64_t stride;
  std::int64_t dilation;
  std::int64_t padding;

  template <class Visit>
  void for_each_field(Visit&& visit) {
    visit("input", input);
    visit("output", output);
    visit("kernel", kernel);
    visit("stride", stride);
    visit("dilation", dilation);
    visit("padding", padding);
  }
};

struct PoolParams {
  std::int64_t threads;
  ChannelViewParams view;  // of src
  std::array<PoolAxisParams, 3> axes;  // depth, height and width
  DType src_type;
  DType dst_type;
  bool maximum;  // or else the average
  float divisor;  // of an average; 0 to count the taps
  std::int64_t tile_channels;
  std::int64_t tile_rows;
  std::int64_t tile_columns;

  template <class Visit>
  void for_each_field(Visit&& visit) {
    visit("threads", threads);
    visit("view", view);
    visit("axes", axes);
    visit("src_type", src_type);
    visit("dst_type", dst_type);
    visit("maximum", maximum);
    visit("divisor", divisor);
    visit("tile_channels", tile_channels);
    visit("tile_rows", tile_rows);
    visit("tile_columns", tile_columns);
  }
};

#ifdef TUNERY_ISA
class Kernel;
namespace TUNERY_ISA {
std::unique_ptr<Kernel> make_kernel(const PoolParams& params);
}
#endif

}  // namespace tunery
