// Written by native/tools/generate_params.py from tunery/native/params/norm.py. Do not edit.
// clang-format off
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>

#include "params/channels.h"
#include "params/dtype.h"

namespace tunery {

struct NormSlots {
  std::optional<std::int64_t> mean;
  std::optional<std::int64_t> variance;
  std::optional<std::int64_t> scale;
  std::optional<std::int64_t> shift;

  template <class Visit>
  void for_each_field(Visit&& visit) {
    visit("mean", mean);
    visit("variance", variance);
    visit("scale", scale);
    visit("shift", shift);
  }
};

struct LayerNormParams {
  std::int64_t threads;
  std::optional<std::int64_t> dst;
  NormSlots slots;
  DType src_type;
  DType dst_type;
  bool global_stats;
  bool rms;
  float epsilon;
  std::int64_t rows;
  std::int64_t length;  // of a row
  std::int64_t block_rows;

  template <class Visit>
  void for_each_field(Visit&& visit) {
    visit("threads", threads);
    visit("dst", dst);
    visit("slots", slots);
    visit("src_type", src_type);
    visit("dst_type", dst_type);
    visit("global_stats", global_stats);
    visit("rms", rms);
    visit("epsilon", epsilon);
    visit("rows", rows);
    visit("length", length);
    visit("block_rows", block_rows);
  }
};

struct BatchNormParams {
  std::int64_t threads;
  std::optional<std::int64_t> dst;  // diff_src, backward
  NormSlots slots;
  std::optional<std::int64_t> diff_dst;
  std::optional<std::int64_t> diff_scale;
  std::optional<std::int64_t> diff_shift;
  std::optional<std::int64_t> workspace;
  ChannelViewParams view;
  DType type;
  bool global_stats;
  bool relu;
  float epsilon;
  bool split_positions;  // or else threads share out the blocks of channels

  template <class Visit>
  void for_each_field(Visit&& visit) {
    visit("threads", threads);
    visit("dst", dst);
    visit("slots", slots);
    visit("diff_dst", diff_dst);
    visit("diff_scale", diff_scale);
    visit("diff_shift", diff_shift);
    visit("workspace", workspace);
    visit("view", view);
    visit("type", type);
    visit("global_stats", global_stats);
    visit("relu", relu);
    visit("epsilon", epsilon);
    visit("split_positions", split_positions);
  }
};

struct LrnParams {
  std::int64_t threads;
  ChannelViewParams view;
  std::array<std::int64_t, 3> extents;  // depth, height and width
  DType type;
  bool backward;
  bool within;  // whether the window spans positions of one channel, or channels
  std::int64_t half;  // neighbours that the window reaches each way
  float weight;  // alpha over the window's size
  float beta;
  float k;
  std::int64_t width;  // of a tile: positions, or channels where the window is within one

  template <class Visit>
  void for_each_field(Visit&& visit) {
    visit("threads", threads);
    visit("view", view);
    visit("extents", extents);
    visit("type", type);
    visit("backward", backward);
    visit("within", within);
    visit("half", half);
    visit("weight", weight);
    visit("beta", beta);
    visit("k", k);
    visit("width", width);
  }
};

#ifdef TUNERY_ISA
class Kernel;
namespace TUNERY_ISA {
std::unique_ptr<Kernel> make_kernel(const LayerNormParams& params);
std::unique_ptr<Kernel> make_kernel(const BatchNormParams& params);
std::unique_ptr<Kernel> make_kernel(const LrnParams& params);
}
#endif

}  // namespace tunery
