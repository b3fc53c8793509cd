// Takes the weights to the points.
#pragma once

#include "conv/weights.h"
#include "winograd/transforms.h"

namespace tunery::TUNERY_ISA {

class FilterTransform {
 public:
  FilterTransform(const Convolution& conv, const AttributesParams& attributes, const TileAlgorithm& algorithm,
                  Index most_columns);

  Index scratch_bytes() const;

  // Writes [point][channels][columns, padded with zeros to whole vectors]. The pitch counts floats.
  void run(Addresses tensors, Range channels, Range columns, float* to, Index point_pitch, float* scratch) const;

 private:
  const TileAlgorithm& algorithm_;
  WeightsReader reader_;
  Index taps_, most_columns_;
};

}  // namespace tunery::TUNERY_ISA
