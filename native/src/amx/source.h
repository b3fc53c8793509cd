// Copies a box of the source onto a lattice, as steps of A. That happens once for all taps and panels.
#pragma once

#include "amx/microkernel.h"
#include "geometry/lattice.h"

namespace tunery::TUNERY_ISA::amx {

class SourceStager {
 public:
  // `window` is the taps along the width that a position holds.
  SourceStager(const Convolution& conv, const Lattice& lattice, Product product, Index window);

  Index scratch_bytes() const;
  // `channels` start a block of the reduction, which lies at `to`. `padding` is the byte that stands for zero.
  void stage(char* base, Range channels, const Box& outputs, int padding, char* to, float* scratch) const;

 private:
  struct Job {
    Range channels;
    int padding;
    float* scratch;
  };

  void stage_line(const Job& job, char* base, Index first, char* to) const;
  void stage_windows(const Job& job, char* base, Index first, char* to) const;
  void copy(const Job& job, char* base, Index count, char* to) const;
  void pad(const Job& job, char* to, Index bytes) const;

  const Convolution& conv_;
  const Lattice& lattice_;
  Product product_;
  Index window_, unit_;
  int axis_ = kAxes - 1;  // Along which lines are copied.
  View strided_;          // The inputs of one phase of a line.
};

}  // namespace tunery::TUNERY_ISA::amx
