// Reads weights of any type and layout into panels for the microkernel, and writes their gradient back.
#pragma once

#include "gemm/dot.h"
#include "geometry/convolution.h"

namespace tunery::TUNERY_ISA {

// Some in channels of a panel as f32: one row of whole vectors for each channel and tap.
struct Slab {
  float* data;
  Index width, channel_pitch, tap_pitch;
  const Index* tap_rows;  // Null where the taps are in order.

  float* row(Index channel, Index tap) const {
    return data + channel * channel_pitch + (tap_rows ? tap_rows[tap] : tap) * tap_pitch;
  }
};

class WeightsReader {
 public:
  // `attributes` may have `weights_zero_points` and `dequantize_scales`, which are applied as the weights are read.
  WeightsReader(const Convolution& conv, const AttributesParams& attributes, Index max_width);

  // In channels per slab, a multiple of every word's size.
  Index slab_channels() const { return slab_channels_; }
  Index scratch_bytes() const { return 4 * (slab_channels_ * taps_ + 2) * max_width_; }

  // `offset` is the batch entry's, in elements.
  Slab read_slab(Addresses tensors, Index offset, Index group, Range channels, Range columns, float* scratch) const;
  // Writes [tap][word of in channels][columns, padded to vectors].
  void pack(Addresses tensors, Index offset, Index group, Range columns, Dot dot, char* panel, float* scratch) const;

 private:
  void dequantize(Addresses tensors, Range channels, Range columns, const Slab& slab, float* scratch) const;

  WeightsView view_;
  Index taps_, in_channels_, out_channels_, max_width_, slab_channels_;
  std::optional<Coefficients> scales_, zero_points_;
};

// A slab whose rows follow the order of the tensor's memory, as store_weights needs.
Slab slab_like(const WeightsView& view, float* data, Index channels, Index width);
void store_weights(const Slab& slab, const WeightsView& view, Addresses tensors, Index group, Range channels,
                   Range columns);

}  // namespace tunery::TUNERY_ISA
