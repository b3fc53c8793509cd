// What the algorithms for the gradient of the weights share: cutting the result into tasks, splitting the reduction
// over positions, and adding the splits up in a fixed order, so that every run gives the same bits.
#pragma once

#include "conv/bias_gradient.h"
#include "gemm/microkernel.h"

namespace tunery::TUNERY_ISA {

class WeightGradient : public Kernel {
 public:
  Index scratch_bytes() const override;
  void run(Addresses tensors, const char* packed, char* scratch) const override;
  Workload workload() const override;

 protected:
  // Some in channels of one group against some panels of its out channels.
  struct Task {
    Index group;
    Range channels, panels;
  };

  // Each in channel has `rows_per_channel` rows of sums.
  WeightGradient(const WeightGradientParams& params, int threads, Index rows_per_channel);

  // Sums over these units of the reduction, of which there is at least one. Panels are panel_floats() apart in `sums`.
  virtual void accumulate(Addresses tensors, const Task& task, Range units, float* sums, char* scratch) const = 0;
  // Turns one panel's sums into the gradient.
  virtual void finish(Addresses tensors, const Task& task, Range columns, float* sums, char* scratch) const = 0;
  virtual Index units() const = 0;
  virtual Index thread_bytes() const = 0;

  Index panel_floats() const { return rows_per_channel_ * block_channels_ * width_; }
  Range columns_of(Range panels) const {
    return {panels.begin * width_, std::min(panels.end * width_, conv_.out_channels)};
  }

  Convolution conv_;
  Dot dot_;
  Microkernel microkernel_;
  Index width_, panels_, block_channels_, block_panels_;

 private:
  Task task(Index index) const;
  Index splits() const { return std::min(splits_, units()); }
  Index sums_bytes() const;

  int threads_;
  Index splits_, rows_per_channel_, channel_blocks_, column_blocks_, tasks_;
  std::optional<BiasGradient> bias_;
};

}  // namespace tunery::TUNERY_ISA
