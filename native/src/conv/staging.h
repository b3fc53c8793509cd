// Copies a box of the source into scratch, channels-last and in the product's own element type. A source that already
// has that form is read where it lies.
#pragma once

#include "gemm/dot.h"
#include "geometry/convolution.h"
#include "params/direct.h"

namespace tunery::TUNERY_ISA {

class Stager {
 public:
  // Zero points are subtracted, except for u8s8, which only shifts s8 up by 128 and leaves the rest to its caller.
  // With `spread`, `channels` are out channels, and a position holds [in channel][out channel].
  Stager(const View& src, Dot dot, const std::optional<Coefficients>& zero_points, const StagingParams& params);

  // `pitches` count bytes. Each position's channels are zero-padded to a whole word.
  void stage(Addresses tensors, char* base, const Box& box, Range channels, char* to, const Extents& pitches) const;

 private:
  // What is added to each byte, which is also the byte that stands for zero.
  int shift() const { return dot_ == Dot::u8s8 && src_.type == DType::s8 ? 128 : 0; }
  void copy(Addresses tensors, char* base, const Box& box, Range channels, char* to, const Extents& pitches) const;

  void spread(Addresses tensors, char* base, const Box& box, Range columns, char* to, const Extents& pitches) const;

  View src_;
  Dot dot_;
  std::optional<Coefficients> zero_points_;
  Index leading_padding_ = 0, row_length_ = 0;  // Of an unfolded source, in elements.
  Index group_in_ = 0, group_out_ = 0;          // Channels per group of a spread source.
};

}  // namespace tunery::TUNERY_ISA
