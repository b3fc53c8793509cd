// Takes the products at the points back to tiles of outputs, and through the epilogue to dst.
#pragma once

#include "conv/epilogue.h"
#include "core/memory.h"
#include "winograd/transforms.h"

namespace tunery::TUNERY_ISA {

class TileScatter {
 public:
  TileScatter(const Convolution& conv, const TileAlgorithm& algorithm, const Epilogue& epilogue, Index most_columns);

  Index scratch_bytes() const { return layout_.size(); }

  // Reads [point][tile][columns], from the first of these tiles on. Pitches count floats.
  void run(Addresses tensors, const float* products, Index point_pitch, Index tile_pitch, Range tiles, Range columns,
           char* scratch) const;

 private:
  const Convolution& conv_;
  const TileAlgorithm& algorithm_;
  const Epilogue& epilogue_;
  Index run_;  // The most tiles that go back together.
  ScratchLayout layout_;
  Index half_at_, values_at_, spare_at_, columns_at_;
};

}  // namespace tunery::TUNERY_ISA
