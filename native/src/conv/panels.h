// The weights as the microkernel reads them, in panels of columns: packed once ahead, packed into a thread's scratch on
// each run, or read where they lie.
#pragma once

#include "conv/weights.h"
#include "gemm/microkernel.h"
#include "params/direct.h"

namespace tunery::TUNERY_ISA {

class Panels {
 public:
  Panels(const Convolution& conv, const AttributesParams& attributes, const PanelsParams& params, Dot dot, Index width);

  Index count() const { return count_; }
  Index per_block() const { return per_block_; }
  Index panel_bytes() const { return panel_bytes_; }
  Range columns(Range panels) const {
    return {panels.begin * width_, std::min(panels.end * width_, conv_.out_channels)};
  }

  Index packed_bytes() const { return packing_ == Packing::ahead ? matrices_ * count_ * panel_bytes_ : 0; }
  void pack_ahead(Addresses tensors, char* packed) const;

  // What one thread needs to fetch blocks, and which one its scratch holds.
  struct Cache {
    const char* packed;
    char* scratch;
    Index first_panel = -1;
  };
  Index scratch_bytes() const { return own_panels() ? own_panels() * panel_bytes_ + reader_.scratch_bytes() : 0; }

  struct Fetched {
    const char *packed, *in_place;  // The block's first panel; `in_place` may be null.
  };
  Fetched fetch(Addresses tensors, Index entry, Index group, Range block, Cache& cache) const;
  // Points the strip at a block's panel, which has that many columns.
  void select(const Fetched& block, Index index, Index columns, Strip& strip) const {
    const bool in_place = block.in_place && columns % kLanes == 0;
    strip.b =
        in_place ? block.in_place + 4 * index * width_ : block.packed + (block.in_place ? 0 : index * panel_bytes_);
    strip.b_step = 4 * (in_place ? conv_.weights.in_stride : round_up(columns, kLanes));
  }

 private:
  // Without packing, a last panel that ends inside a vector is packed all the same.
  Index own_panels() const { return packing_ == Packing::each_run ? per_block_ : packing_ == Packing::none; }
  void pack(Addresses tensors, Index entry, Index group, Range panels, char* to, char* scratch) const;

  const Convolution& conv_;
  Dot dot_;
  WeightsReader reader_;
  Packing packing_;
  Index width_, count_, per_block_, panel_bytes_, matrices_;
  std::vector<Index> matrix_strides_;  // Distinct matrices of weights per step of each batch axis.
};

}  // namespace tunery::TUNERY_ISA
