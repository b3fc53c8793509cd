// Takes tiles of an activation tensor to their points.
#pragma once

#include "winograd/transforms.h"

namespace tunery::TUNERY_ISA {

class TileGather {
 public:
  // Of src, or of dst for the gradient of the weights.
  enum class Side { input, output };
  TileGather(const Convolution& conv, const TileAlgorithm& algorithm, Side side);

  Index scratch_bytes() const { return 4 * (buffer_floats_ + staged_floats_); }

  // Writes [point][tile][channels, padded with zeros to whole vectors]. Pitches count floats.
  void run(Addresses tensors, Range tiles, Range channels, float* to, Index point_pitch, Index tile_pitch,
           float* scratch) const;

 private:
  Box reach(const Box& outputs) const { return side_ == Side::input ? conv_.reach(outputs) : outputs; }
  void transform_columns(char* base, const Box& box, Range channels, float* to, float* staged) const;

  const Convolution& conv_;
  const TileAlgorithm& algorithm_;
  Side side_;
  const View& view_;
  Extents size_;
  ToPoints vertical_, horizontal_;
  bool in_place_;
  Index tile_step_, chunk_, run_, buffer_floats_, staged_floats_;
};

}  // namespace tunery::TUNERY_ISA
