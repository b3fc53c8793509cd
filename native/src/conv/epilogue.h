// Everything between a finished sum and dst: scales, bias, post-ops, the output's scale and zero point, and one
// rounding. The common chains run on the tile's registers; the rest run on a block of f32 while it is still in cache.
#pragma once

#include "eltwise/step.h"
#include "gemm/microkernel.h"

namespace tunery::TUNERY_ISA {

class Epilogue {
 public:
  Epilogue(const Convolution& conv, const AttributesParams& attributes);

  // The per-column values of a range of dst's channels, gathered once for all rows.
  struct Columns {
    Index first = -1;
    const float *scale = nullptr, *bias = nullptr, *dst_scale = nullptr, *dst_zero_point = nullptr;
    float floor = -kInfinity, ceiling = kInfinity;
  };
  static Index columns_bytes(Index columns) { return 4 * 4 * round_up(columns, kLanes); }
  Columns prepare(Addresses tensors, Range channels, float* scratch) const;

  // Whether an Output can say all of it, which `to_dst` then does, and whether the microkernel can run that.
  bool is_short() const { return short_chain_ && !opening_.steps; }
  bool fits_in_registers(Dot dot) const;
  // Whether integer sums go to dst as they are. `values` then hold their bits.
  bool is_raw() const { return raw_; }
  Output to_dst(Addresses tensors, Index entry, const Box& box, const Columns& columns, Index channel) const;

  // Otherwise the sums go to f32 scratch, as `to_scratch` says or by other means, and `finish` takes them to dst.
  Output to_scratch(float* values) const;
  // `values` is a box of `extent` positions, each `width` floats. It is overwritten, and `spare` is as large.
  void finish(Addresses tensors, Index entry, const Box& box, Range channels, const Columns& columns, float* values,
              const Extents& extent, Index width, float* spare) const;

 private:
  struct PostOp : StepParams {
    std::optional<View> operand;
  };

  // The first post-ops of quantized layers, which take one pass together: a factor for each row with a term for each
  // column, and then a floor and a ceiling.
  struct Opening {
    Index steps = 0;
    const View *factor = nullptr, *term = nullptr, *floor = nullptr, *ceiling = nullptr;
  };

  void recognize_opening();
  void recognize_short_chain();
  void run_opening(Addresses tensors, const Box& box, Range channels, const Columns& columns, float* values,
                   const Extents& pitches) const;
  void finish_short_chain(const Output& output, const Box& box, Index columns, const float* values,
                          const Extents& pitches) const;

  const Convolution& conv_;
  View dst_;
  bool raw_;
  std::optional<Coefficients> src_scale_, weights_scales_, bias_, dst_scales_, dst_zero_points_;
  std::vector<PostOp> post_ops_;
  Opening opening_;
  // Whether the rest is at most one addend that is laid out like dst, then at most a relu or clip, into adjacent
  // channels.
  bool short_chain_ = false;
  float least_ = -kInfinity, most_ = kInfinity;
  const PostOp* addend_ = nullptr;
};

}  // namespace tunery::TUNERY_ISA
