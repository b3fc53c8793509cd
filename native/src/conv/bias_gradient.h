// Sums a tensor over everything but its channels.
#pragma once

#include "geometry/convolution.h"
#include "params/gradient.h"

namespace tunery::TUNERY_ISA {

class BiasGradient {
 public:
  BiasGradient(const BiasGradientParams& params, int threads);

  Index scratch_bytes() const;
  void run(Addresses tensors, char* scratch) const;

 private:
  Index part_floats() const;

  int slot_, threads_;
  DType type_;
  View view_;
  Index channels_;
  BoxGrid grid_;
};

}  // namespace tunery::TUNERY_ISA
