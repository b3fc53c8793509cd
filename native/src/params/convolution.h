// Written by native/tools/generate_params.py from tunery/native/params/convolution.py. Do not edit.
// clang-format off
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "params/dtype.h"
#include "params/steps.h"

namespace tunery {

// When the weights become panels: once, on every run, or never because they are read where they lie.
enum class Packing { ahead, each_run, none };
constexpr const char* member_names(Packing) { return "ahead each_run none"; }

// Output o and tap k meet at input (o * stride - padding + k * dilation) / divisor, if that is whole and inside.
struct AxisParams {
  std::int64_t input;
  std::int64_t output;
  std::int64_t kernel;
  std::int64_t stride;
  std::int64_t divisor;
  std::int64_t dilation;
  std::int64_t padding;

  template <class Visit>
  void for_each_field(Visit&& visit) {
    visit("input", input);
    visit("output", output);
    visit("kernel", kernel);
    visit("stride", stride);
    visit("divisor", divisor);
    visit("dilation", dilation);
    visit("padding", padding);
  }
};

// An activation tensor. Strides count elements, and are 0 along a broadcast axis.
struct ViewParams {
  std::int64_t slot;
  DType type;
  std::vector<std::int64_t> batch_strides;
  std::array<std::int64_t, 4> strides;
  std::int64_t channel_stride;  // between blocks, where there are any
  std::int64_t block;  // channels per block, or 0

  template <class Visit>
  void for_each_field(Visit&& visit) {
    visit("slot", slot);
    visit("type", type);
    visit("batch_strides", batch_strides);
    visit("strides", strides);
    visit("channel_stride", channel_stride);
    visit("block", block);
  }
};

// The weights, or their gradient. Strides count elements.
struct WeightsParams {
  std::int64_t slot;
  DType type;
  std::vector<std::int64_t> batch_strides;
  std::array<std::int64_t, 4> tap_strides;  // negative where the weights are mirrored
  std::int64_t first_tap;  // its offset, which is 0 unless they are
  std::int64_t group_stride;
  std::int64_t in_stride;
  std::int64_t out_stride;

  template <class Visit>
  void for_each_field(Visit&& visit) {
    visit("slot", slot);
    visit("type", type);
    visit("batch_strides", batch_strides);
    visit("tap_strides", tap_strides);
    visit("first_tap", first_tap);
    visit("group_stride", group_stride);
    visit("in_stride", in_stride);
    visit("out_stride", out_stride);
  }
};

struct ConvolutionParams {
  std::array<AxisParams, 4> axes;
  std::vector<std::int64_t> batch;
  std::int64_t groups;
  std::int64_t in_channels;  // per group
  std::int64_t out_channels;  // per group
  bool depthwise;
  ViewParams src;
  ViewParams dst;
  WeightsParams weights;

  template <class Visit>
  void for_each_field(Visit&& visit) {
    visit("axes", axes);
    visit("batch", batch);
    visit("groups", groups);
    visit("in_channels", in_channels);
    visit("out_channels", out_channels);
    visit("depthwise", depthwise);
    visit("src", src);
    visit("dst", dst);
    visit("weights", weights);
  }
};

// Scales, zero points or a bias: one value per (in channel, out channel) or fewer, shared by groups of those.
struct Coefficients {
  std::int64_t slot;
  DType type;
  std::int64_t in_stride;
  std::int64_t out_stride;
  std::int64_t in_group;
  std::int64_t out_group;

  template <class Visit>
  void for_each_field(Visit&& visit) {
    visit("slot", slot);
    visit("type", type);
    visit("in_stride", in_stride);
    visit("out_stride", out_stride);
    visit("in_group", in_group);
    visit("out_group", out_group);
  }
};

struct PostOpParams {
  StepParams step;
  std::optional<ViewParams> operand;  // unless the step is an activation

  template <class Visit>
  void for_each_field(Visit&& visit) {
    visit("step", step);
    visit("operand", operand);
  }
};

// What happens to the operands before the products, and to the sums after them.
struct AttributesParams {
  std::optional<Coefficients> src_scales;
  std::optional<Coefficients> src_zero_points;
  std::optional<Coefficients> weights_scales;  // applied to the sums
  std::optional<Coefficients> dequantize_scales;  // applied to integer weights as they are packed
  std::optional<Coefficients> weights_zero_points;
  std::optional<Coefficients> bias;
  std::vector<PostOpParams> post_ops;
  std::optional<Coefficients> dst_scales;
  std::optional<Coefficients> dst_zero_points;
  bool raw;  // integer sums go to dst as they are

  template <class Visit>
  void for_each_field(Visit&& visit) {
    visit("src_scales", src_scales);
    visit("src_zero_points", src_zero_points);
    visit("weights_scales", weights_scales);
    visit("dequantize_scales", dequantize_scales);
    visit("weights_zero_points", weights_zero_points);
    visit("bias", bias);
    visit("post_ops", post_ops);
    visit("dst_scales", dst_scales);
    visit("dst_zero_points", dst_zero_points);
    visit("raw", raw);
  }
};

// The threads form a grid; see geometry/thread_grid.h.
struct ThreadGridParams {
  std::int64_t column_parts;
  std::int64_t splits;  // of the reduction; the threads that remain share out the rows
  bool stealing;  // whether a thread that is done takes over a neighbour's work

  template <class Visit>
  void for_each_field(Visit&& visit) {
    visit("column_parts", column_parts);
    visit("splits", splits);
    visit("stealing", stealing);
  }
};

}  // namespace tunery
