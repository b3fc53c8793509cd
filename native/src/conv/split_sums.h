// Where few outputs have long sums, threads also share out the reduction. Each split writes its sums to scratch, and a
// second round adds them in a fixed order, so that every run gives the same bits, and takes them through the epilogue.
//
//   sums[split][batch entry and group][position][out channel, padded to whole cache lines]
#pragma once

#include "conv/epilogue.h"
#include "core/memory.h"

namespace tunery::TUNERY_ISA {

class SplitSums {
 public:
  SplitSums(const Convolution& conv, const Epilogue& epilogue, Index splits, int threads, bool integers);

  Index scratch_bytes() const { return splits_ * split_bytes_ + threads_ * layout_.size(); }
  // Bytes between the positions of a split's sums.
  const Extents& strides() const { return strides_; }
  // Where the microkernel leaves one split's sums for a box, from that out channel of the matrix on.
  Output output(char* scratch, Index split, Index matrix, const Box& box, Index column) const;

  void finish(Addresses tensors, char* scratch) const;
  // Adds `finish`, counting vectors.
  void add_to(Workload& workload) const;

 private:
  Index offset(Index matrix, const Box& box, Index column) const;
  Index items() const { return matrices_ * grid_.count() * column_blocks_; }
  void finish_item(Addresses tensors, Index item, const char* sums, char* own) const;
  Vec add_splits(const char* first, int lanes) const;

  const Convolution& conv_;
  const Epilogue& epilogue_;
  Index splits_;
  int threads_;
  bool integers_;
  Index matrices_;
  Extents strides_;
  Index matrix_bytes_, split_bytes_;
  // An item is a box of positions and a block of columns.
  Index block_columns_, column_blocks_;
  BoxGrid grid_;
  ScratchLayout layout_;
  Index values_at_, spare_at_, columns_at_;
};

}  // namespace tunery::TUNERY_ISA
