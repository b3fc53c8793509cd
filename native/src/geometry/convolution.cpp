#include "geometry/convolution.h"

namespace tunery {
namespace {

Index floor_div(Index value, Index divisor) { return value / divisor - (value % divisor < 0); }

}  // namespace

BoxGrid::BoxGrid(const Extents& size, const Extents& extent) : size_(size), extent_(extent) {
  for (int axis = 0; axis < kAxes; ++axis) boxes_[axis] = ceil_div(size[axis], extent[axis]);
}

Extents BoxGrid::coordinates(Index index) const {
  Extents at{};
  for (int axis = kAxes - 1; axis > 0; --axis) {
    if (boxes_[axis] == 1) continue;  // Most axes are not cut, and dividing is slow.
    at[axis] = index % boxes_[axis];
    index /= boxes_[axis];
  }
  at[0] = index;
  return at;
}

Box BoxGrid::box(const Extents& coordinates) const {
  Box box;
  for (int axis = 0; axis < kAxes; ++axis) {
    box.begin[axis] = coordinates[axis] * extent_[axis];
    box.count[axis] = std::min(extent_[axis], size_[axis] - box.begin[axis]);
  }
  return box;
}

BoxGrid small_boxes(const Extents& size, Index positions) {
  Extents extent;
  for (int axis = kAxes - 1; axis >= 0; --axis) {
    extent[axis] = std::min(size[axis], positions);
    positions /= extent[axis];
  }
  return BoxGrid(size, extent);
}

Range Axis::reach(Index first, Index count) const {
  const Index least = origin(first), most = origin(first + count - 1) + (kernel - 1) * dilation;
  if (divisor == 1) return {least, most + 1};
  return {-floor_div(-least, divisor), floor_div(most, divisor) + 1};
}

WeightsView::WeightsView(const WeightsParams& params, const Extents& kernel) : WeightsParams(params) {
  for_each_position(kernel, [&](const Extents& tap) { tap_offsets.push_back(first_tap + inner(tap, tap_strides)); });
  const Index taps = Index(tap_offsets.size());
  taps_inner = taps > 1 && in_stride == taps && *std::max_element(tap_offsets.begin(), tap_offsets.end()) == taps - 1;
}

Convolution::Convolution(const ConvolutionParams& params)
    : axes{{{params.axes[0]}, {params.axes[1]}, {params.axes[2]}, {params.axes[3]}}},
      batch(params.batch),
      groups(params.groups),
      in_channels(params.in_channels),
      out_channels(params.out_channels),
      depthwise(params.depthwise),
      src(params.src),
      dst(params.dst),
      weights(params.weights, kernel()) {}

Index Convolution::batch_count() const {
  Index count = 1;
  for (const Index size : batch) count *= size;
  return count;
}

Index Convolution::batch_offset(Index entry, const std::vector<Index>& strides) const {
  Index offset = 0;
  for (int axis = int(batch.size()) - 1; axis >= 0; --axis) {
    offset += entry % batch[axis] * strides[axis];
    entry /= batch[axis];
  }
  return offset;
}

Box Convolution::reach(const Box& outputs) const {
  Box box;
  for (int axis = 0; axis < kAxes; ++axis) {
    const Range range = axes[axis].reach(outputs.begin[axis], outputs.count[axis]);
    box.begin[axis] = range.begin, box.count[axis] = range.size();
  }
  return box;
}

}  // namespace tunery
