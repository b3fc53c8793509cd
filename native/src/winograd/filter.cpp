#include "winograd/filter.h"

#include <cstring>

namespace tunery::TUNERY_ISA {

FilterTransform::FilterTransform(const Convolution& conv, const AttributesParams& attributes,
                                 const TileAlgorithm& algorithm, Index most_columns)
    : algorithm_(algorithm), reader_(conv, attributes, most_columns), taps_(conv.taps()), most_columns_(most_columns) {}

Index FilterTransform::scratch_bytes() const {
  return reader_.scratch_bytes() + 4 * (taps_ + algorithm_.h.points * algorithm_.w.taps) * most_columns_;
}

void FilterTransform::run(Addresses tensors, Range channels, Range columns, float* to, Index point_pitch,
                          float* scratch) const {
  const AxisAlgorithm &h = algorithm_.h, &w = algorithm_.w;
  const Index width = round_up(columns.size(), kLanes), tap_row = w.taps * width;
  float *const taps = scratch + reader_.scratch_bytes() / 4, *const half = taps + taps_ * most_columns_;
  for (Index first = channels.begin; first < channels.end; first += reader_.slab_channels()) {
    const Range some{first, std::min(first + reader_.slab_channels(), channels.end)};
    const Slab slab = reader_.read_slab(tensors, 0, 0, some, columns, scratch);
    for (Index channel = 0; channel < some.size(); ++channel, to += width) {
      // Put the taps in order, then take them to the points along the height, and then along the width.
      for (Index tap = 0; tap < taps_; ++tap) std::memcpy(taps + tap * width, slab.row(channel, tap), 4 * width);
      h.filter({taps, tap_row, 0, half, tap_row, 0, 1, tap_row});
      w.filter({half, width, tap_row, to, point_pitch, w.points * point_pitch, h.points, width});
    }
  }
}

}  // namespace tunery::TUNERY_ISA
