// The one form that matmul, inner product and every convolution take before they reach a kernel:
//
//   dst[matrix][position][out channel] = sum over taps and in channels of src[...][in channel] * weights[...]
//
// A position has four axes: images, depth, height and width. A matmul's rows are its images. A matrix is one group
// of one batch entry. The gradient of the data is the same sum with mirrored weights; see contraction/lowering.py.
#pragma once

#include <array>
#include <optional>
#include <utility>
#include <vector>

#include "core/kernel.h"
#include "core/parallel.h"
#include "params/convolution.h"

namespace tunery {

constexpr int kAxes = 4;
using Extents = std::array<Index, kAxes>;

inline Index volume(const Extents& counts) { return counts[0] * counts[1] * counts[2] * counts[3]; }
inline Index inner(const Extents& a, const Extents& b) { return a[0] * b[0] + a[1] * b[1] + a[2] * b[2] + a[3] * b[3]; }
// The strides of a dense array whose positions are `unit` apart.
inline Extents dense_strides(const Extents& counts, Index unit) {
  return {counts[1] * counts[2] * counts[3] * unit, counts[2] * counts[3] * unit, counts[3] * unit, unit};
}

// Calls body(at) for every position below `counts`, the last axis fastest.
template <class Body>
inline void for_each_position(const Extents& counts, Body&& body) {
  Extents at;
  for (at[0] = 0; at[0] < counts[0]; ++at[0])
    for (at[1] = 0; at[1] < counts[1]; ++at[1])
      for (at[2] = 0; at[2] < counts[2]; ++at[2])
        for (at[3] = 0; at[3] < counts[3]; ++at[3]) body(std::as_const(at));
}

struct Box {
  Extents begin, count;
};

// Cuts the positions below `size` into boxes of at most `extent`.
class BoxGrid {
 public:
  BoxGrid(const Extents& size, const Extents& extent);
  Index count() const { return volume(boxes_); }
  const Extents& boxes() const { return boxes_; }
  const Extents& extent() const { return extent_; }
  Extents coordinates(Index index) const;
  Box box(const Extents& coordinates) const;

 private:
  Extents size_, extent_, boxes_;
};

// Boxes of at most that many positions, which span the innermost axes first.
BoxGrid small_boxes(const Extents& size, Index positions);

struct Axis : AxisParams {
  Index origin(Index position) const { return position * stride - padding; }
  // The inputs that these outputs reach, padding included.
  Range reach(Index first, Index count) const;
};

struct View : ViewParams {
  explicit View(const ViewParams& params) : ViewParams(params) {}

  char* base(Addresses tensors, Index batch_offset) const { return tensors[slot] + batch_offset * size_of(type); }
  Extents byte_strides() const {
    const Index size = size_of(type);
    return {strides[0] * size, strides[1] * size, strides[2] * size, strides[3] * size};
  }
  bool channels_adjacent() const { return block == 0 && channel_stride == 1; }
  Index channel_offset(Index channel) const {
    return block ? channel / block * channel_stride + channel % block : channel * channel_stride;
  }
};

struct WeightsView : WeightsParams {
  WeightsView(const WeightsParams& params, const Extents& kernel);

  std::vector<Index> tap_offsets;
  // Whether each in channel's taps fill the gap to the next one, as in OIHW.
  bool taps_inner;
};

struct Convolution {
  explicit Convolution(const ConvolutionParams& params);

  Index taps() const { return Index(weights.tap_offsets.size()); }
  Extents inputs() const { return {axes[0].input, axes[1].input, axes[2].input, axes[3].input}; }
  Extents outputs() const { return {axes[0].output, axes[1].output, axes[2].output, axes[3].output}; }
  Extents kernel() const { return {axes[0].kernel, axes[1].kernel, axes[2].kernel, axes[3].kernel}; }
  Index batch_count() const;
  Index batch_offset(Index entry, const std::vector<Index>& strides) const;
  Box reach(const Box& outputs) const;

  std::array<Axis, kAxes> axes;
  std::vector<Index> batch;
  Index groups, in_channels, out_channels;  // Channels are per group.
  // Each out channel has src channels of its own: the one of its number, or those that staging spreads to it.
  // There is then one group.
  bool depthwise;
  View src, dst;
  WeightsView weights;
};

}  // namespace tunery
