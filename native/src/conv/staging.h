// Copies a box of the source into scratch, channels-last and in the product's own element type. A source that already
// has that form is read where it lies.
#pragma once

#include "gemm/dot.h"
#include "geometry/convolution.h"

namespace tunery::TUNERY_ISA {

class Stager {
 public:
  // Zero points are subtracted, except for u8s8, which only shifts s8 up by 128 and leaves the rest to its caller.
  Stager(const View& src, Dot dot, const std::optional<Coefficients>& zero_points)
      : src_(src), dot_(dot), zero_points_(dot == Dot::u8s8 ? std::nullopt : zero_points) {}

  // `pitches` count bytes. Each position's channels are zero-padded to a whole word.
  void stage(Addresses tensors, char* base, const Box& box, Range channels, char* to, const Extents& pitches) const;

 private:
  View src_;
  Dot dot_;
  std::optional<Coefficients> zero_points_;
};

}  // namespace tunery::TUNERY_ISA
