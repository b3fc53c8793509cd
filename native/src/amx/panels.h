// The weights as steps of B, in panels of 32 columns and in the order of a lattice's steps. Under a zero point, each
// panel ends with its sums over the in channels, as s32 [tap][column].
#pragma once

#include "amx/microkernel.h"
#include "conv/weights.h"

namespace tunery::TUNERY_ISA::amx {

class PanelPacker {
 public:
  // `window` is the taps along the width that count as channels of one position.
  PanelPacker(const Convolution& conv, const AttributesParams& attributes, Product product, Index window);

  Index count() const { return ceil_div(conv_.out_channels, kWidth); }
  Range columns(Range panels) const {
    return {panels.begin * kWidth, std::min(panels.end * kWidth, conv_.out_channels)};
  }
  Index panel_bytes() const { return sums_at_ + (summed_ ? conv_.taps() * kSumsPitch : 0); }
  const char* tap_sums(const char* panel, Index tap) const { return panel + sums_at_ + tap * kSumsPitch; }

  Index scratch_bytes() const { return slabs_ * reader_.scratch_bytes(); }
  // `offset` is the batch entry's, in elements.
  void pack(Addresses tensors, Index offset, Index group, Index panel, char* to, char* scratch) const;

 private:
  const Convolution& conv_;
  WeightsReader reader_;
  Product product_;
  bool summed_;
  Index window_, taps_, blocks_, slabs_, sums_at_;
};

}  // namespace tunery::TUNERY_ISA::amx
