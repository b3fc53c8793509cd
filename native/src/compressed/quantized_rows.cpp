// A source with one scale for each row is quantized in a pass of its own. Any kernel of integers then multiplies it,
// with the rows' scales as its first post-op, so the sums stay integers over the whole depth.
#include "params/quantized_rows.h"

#include "compressed/source.h"
#include "core/memory.h"
#include "core/parallel.h"

namespace tunery::TUNERY_ISA {
namespace compressed {
namespace {

class QuantizedRows : public Kernel {
 public:
  explicit QuantizedRows(const QuantizedRowsParams& params)
      : params_(params),
        integers_(params.direct       ? make_kernel(*params.direct)
                  : params.byte_pairs ? make_kernel(*params.byte_pairs)
                                      : make_kernel(params.amx.value())),
        weights_at_(round_up(params.weights_scales_bytes, kCacheLine)),
        addresses_at_(layout_.add(params.outer_slots.size() * sizeof(char*))),
        row_scales_at_(layout_.add(4 * params.rows)),
        bytes_at_(layout_.add(params.rows * params.depth)) {}

  Index packed_bytes() const override { return weights_at_ + integers_->packed_bytes(); }
  Index scratch_bytes() const override { return layout_.size() + integers_->scratch_bytes(); }
  Workload workload() const override { return integers_->workload(); }

  // The weights' scales are given only here, so they are kept ahead of the weights.
  void pack(Addresses tensors, char* packed) const override {
    std::vector<char*> inner(params_.outer_slots.size());
    translate(tensors, inner.data());
    if (const auto slot = params_.weights_scales_slot) std::memcpy(packed, inner[*slot], params_.weights_scales_bytes);
    integers_->pack(inner.data(), packed + weights_at_);
  }

  void run(Addresses tensors, const char* packed, char* scratch) const override {
    char** const inner = reinterpret_cast<char**>(scratch + addresses_at_);
    translate(tensors, inner);
    const char* const src = std::exchange(inner[params_.src_slot], scratch + bytes_at_);
    std::int32_t zero_point = kUnsignedZero;
    inner[params_.zero_point_slot] = reinterpret_cast<char*>(&zero_point);
    inner[params_.row_scales_slot] = scratch + row_scales_at_;
    if (const auto slot = params_.weights_scales_slot) inner[*slot] = const_cast<char*>(packed);

    const Index depth = params_.depth,
                parts = std::clamp<Index>(params_.rows * depth / kLeastShare, 1, params_.threads);
    parallel(int(parts), [&](int part) {
      const Range rows = share(params_.rows, parts, part);
      for (Index row = rows.begin; row < rows.end; ++row) {
        const float* const values = reinterpret_cast<const float*>(src) + row * depth;
        write(scratch + row_scales_at_ + 4 * row, quantize_row(values, depth, scratch + bytes_at_ + row * depth));
      }
    });
    integers_->run(inner, packed + weights_at_, scratch + layout_.size());
  }

 private:
  static constexpr Index kLeastShare = 2048;  // Elements that are worth a thread.

  void translate(Addresses tensors, char** inner) const {
    for (const Index slot : params_.outer_slots) *inner++ = slot < 0 ? nullptr : tensors[slot];
  }

  const QuantizedRowsParams params_;
  const std::unique_ptr<Kernel> integers_;
  ScratchLayout layout_;
  const Index weights_at_, addresses_at_, row_scales_at_, bytes_at_;
};

}  // namespace
}  // namespace compressed

std::unique_ptr<Kernel> make_kernel(const QuantizedRowsParams& params) {
  return std::make_unique<compressed::QuantizedRows>(params);
}

}  // namespace tunery::TUNERY_ISA
