#include "geometry/convolution.h"

namespace tunery {
namespace {

Index floor_div(Index value, Index divisor) { return value / divisor - (value % divisor < 0); }

std::array<Axis, kAxes> to_axes(const Params& list) {
  std::array<Axis, kAxes> axes;
  for (int i = 0; i < kAxes; ++i) {
    const auto field = [&](const char* name) { return list.items().at(i)[name].integer(); };
    axes[i] = {field("input"),   field("output"),   field("kernel"), field("stride"),
               field("divisor"), field("dilation"), field("padding")};
  }
  return axes;
}

}  // namespace

Extents to_extents(const Params& list) {
  const auto values = list.integers();
  return {values.at(0), values.at(1), values.at(2), values.at(3)};
}

BoxGrid::BoxGrid(const Extents& size, const Extents& extent) : size_(size), extent_(extent) {
  for (int axis = 0; axis < kAxes; ++axis) boxes_[axis] = ceil_div(size[axis], extent[axis]);
}

Extents BoxGrid::coordinates(Index index) const {
  Extents at{};
  for (int axis = kAxes - 1; axis > 0; --axis)
    if (boxes_[axis] > 1) at[axis] = index % boxes_[axis], index /= boxes_[axis];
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

Range Axis::reach(Index first, Index count) const {
  const Index least = origin(first), most = origin(first + count - 1) + (kernel - 1) * dilation;
  if (divisor == 1) return {least, most + 1};
  return {-floor_div(-least, divisor), floor_div(most, divisor) + 1};
}

View::View(const Params& params)
    : slot(int(params["slot"].integer())),
      type(params["type"].dtype()),
      batch_strides(params["batch_strides"].integers()),
      strides(to_extents(params["strides"])),
      channel_stride(params["channel_stride"].integer()),
      block(params["block"].integer()) {}

Coefficients::Coefficients(const Params& params)
    : slot(int(params["slot"].integer())),
      type(params["type"].dtype()),
      in_stride(params["in_stride"].integer()),
      out_stride(params["out_stride"].integer()),
      in_group(params["in_group"].integer()),
      out_group(params["out_group"].integer()) {}

std::optional<Coefficients> Coefficients::optional(const Params& parent, const char* name) {
  return parent.has(name) ? std::optional(Coefficients(parent[name])) : std::nullopt;
}

WeightsView::WeightsView(const Params& params, const std::array<Axis, kAxes>& axes)
    : slot(int(params["slot"].integer())),
      type(params["type"].dtype()),
      batch_strides(params["batch_strides"].integers()),
      group_stride(params["group_stride"].integer()),
      in_stride(params["in_stride"].integer()),
      out_stride(params["out_stride"].integer()) {
  const Extents strides = to_extents(params["strides"]);
  const Index first = params["first_tap"].integer();
  for_each_position({axes[0].kernel, axes[1].kernel, axes[2].kernel, axes[3].kernel},
                    [&](const Extents& tap) { tap_offsets.push_back(first + inner(tap, strides)); });
  const Index taps = Index(tap_offsets.size());
  taps_inner = taps > 1 && in_stride == taps && *std::max_element(tap_offsets.begin(), tap_offsets.end()) == taps - 1;
}

Convolution::Convolution(const Params& params)
    : axes(to_axes(params["axes"])),
      batch(params["batch"].integers()),
      groups(params["groups"].integer()),
      in_channels(params["in_channels"].integer()),
      out_channels(params["out_channels"].integer()),
      depthwise(params["depthwise"].flag()),
      src(params["src"]),
      dst(params["dst"]),
      weights(params["weights"], axes) {}

Index Convolution::batch_count() const {
  Index count = 1;
  for (const Index size : batch) count *= size;
  return count;
}

Index Convolution::batch_offset(Index entry, const std::vector<Index>& strides) const {
  Index offset = 0;
  for (std::size_t axis = batch.size(); axis-- > 0; entry /= batch[axis]) offset += entry % batch[axis] * strides[axis];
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
