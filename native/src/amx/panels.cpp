#include "amx/panels.h"

#include "amx/operands.h"

namespace tunery::TUNERY_ISA::amx {
namespace {

constexpr Index kMostTerms = terms_per_step(Product::u8s8);

void add_row(const float* row, Index columns, char* sums) {
  for (Index at = 0; at < columns; at += kLanes)
    write(sums + 4 * at, read<UVec>(sums + 4 * at) + UVec(round_to_int(load(row + at))));
}

}  // namespace

PanelPacker::PanelPacker(const Convolution& conv, const AttributesParams& attributes, Product product, Index window)
    : conv_(conv),
      reader_(conv, attributes, kWidth),
      product_(product),
      summed_(attributes.src_zero_points),
      window_(window),
      taps_(conv.taps() / window),
      blocks_(ceil_div(window * conv.in_channels, terms_per_step(product))),
      slabs_(ceil_div(std::min(conv.in_channels, terms_per_step(product)), reader_.slab_channels())),
      sums_at_(blocks_ * taps_ * b_step_bytes(product)) {
  if (window > 1 && conv.in_channels > terms_per_step(product))
    throw std::invalid_argument("too many channels to fold");
}

void PanelPacker::pack(Addresses tensors, Index offset, Index group, Index panel, char* to, char* scratch) const {
  const Range some = columns({panel, panel + 1});
  const Index per_step = terms_per_step(product_), in = conv_.in_channels;
  if (summed_) std::memset(to + sums_at_, 0, conv_.taps() * kSumsPitch);
  // Channel c of those that are read is row `rows[c]` of `slabs[c]`.
  Slab slabs[kMostTerms];
  Index rows[kMostTerms];
  const auto read_channels = [&](Range channels) {
    char* own = scratch;
    for (Index first = channels.begin; first < channels.end; own += reader_.scratch_bytes()) {
      const Index end = std::min(first + reader_.slab_channels(), channels.end);
      const Slab slab = reader_.read_slab(tensors, offset, group, {first, end}, some, floats(own));
      for (Index row = 0; first < end; ++first, ++row)
        slabs[first - channels.begin] = slab, rows[first - channels.begin] = row;
    }
  };
  if (window_ > 1) read_channels({0, in});
  for (Index block = 0; block < blocks_; ++block) {
    const Index first = block * per_step, count = std::min(per_step, window_ * in - first);
    if (window_ == 1) read_channels({first, first + count});
    for (Index tap = 0; tap < taps_; ++tap) {
      const float* terms[kMostTerms] = {};
      for (Index term = 0; term < count; ++term) {
        const Index channel = window_ > 1 ? (first + term) % in : term;
        const Index own_tap = window_ > 1 ? tap * window_ + (first + term) / in : tap;
        terms[term] = slabs[channel].row(rows[channel], own_tap);
        if (summed_) add_row(terms[term], some.size(), to + sums_at_ + own_tap * kSumsPitch);
      }
      write_columns(product_, terms, some.size(), to + (block * taps_ + tap) * b_step_bytes(product_));
    }
  }
}

}  // namespace tunery::TUNERY_ISA::amx
