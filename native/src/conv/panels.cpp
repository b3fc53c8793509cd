#include "conv/panels.h"

#include "core/memory.h"

namespace tunery::TUNERY_ISA {

Panels::Panels(const Convolution& conv, const AttributesParams& attributes, const PanelsParams& params, Dot dot,
               Index width)
    : conv_(conv),
      dot_(dot),
      reader_(conv, attributes, width),
      packing_(params.packing),
      width_(width),
      count_(ceil_div(conv.out_channels, width)),
      per_block_(std::min(count_, params.per_block)),
      panel_bytes_(conv.taps() * ceil_div(conv.in_channels, elements_per_word(dot)) * width * 4 +
                   params.padding_lines * kCacheLine),
      matrices_(conv.groups),
      matrix_strides_(conv.batch.size()) {
  for (std::size_t axis = conv.batch.size(); axis-- > 0;)
    if (conv.weights.batch_strides[axis])
      matrix_strides_[axis] = std::exchange(matrices_, matrices_ * conv.batch[axis]);
}

void Panels::pack(Addresses tensors, Index entry, Index group, Range panels, char* to, char* scratch) const {
  const Index offset = conv_.batch_offset(entry, conv_.weights.batch_strides);
  for (Index panel = panels.begin; panel < panels.end; ++panel, to += panel_bytes_)
    reader_.pack(tensors, offset, group, columns({panel, panel + 1}), dot_, to, floats(scratch));
}

void Panels::pack_ahead(Addresses tensors, char* packed) const {
  if (packing_ != Packing::ahead) return;
  // The first batch entry that has each distinct set of weights.
  std::vector<Index> entries;
  for (Index entry = 0; Index(entries.size()) * conv_.groups < matrices_; ++entry)
    if (conv_.batch_offset(entry, matrix_strides_) == Index(entries.size()) * conv_.groups) entries.push_back(entry);

  const int parts = int(std::min<Index>(packing_parts(packed_bytes()), matrices_ * count_));
  const Buffer scratch(parts * reader_.scratch_bytes());
  parallel(parts, [&](int part) {
    for_each_row_of(share(matrices_ * count_, parts, part), count_, [&](Index matrix, Range panels) {
      pack(tensors, entries[matrix / conv_.groups], matrix % conv_.groups, panels,
           packed + (matrix * count_ + panels.begin) * panel_bytes_, scratch.data() + part * reader_.scratch_bytes());
    });
  });
}

Panels::Fetched Panels::fetch(Addresses tensors, Index entry, Index group, Range block, Cache& cache) const {
  const Index first = (conv_.batch_offset(entry, matrix_strides_) + group) * count_ + block.begin;
  if (packing_ == Packing::ahead) return {cache.packed + first * panel_bytes_, nullptr};
  Fetched fetched{cache.scratch, nullptr};
  if (packing_ == Packing::none) {
    const WeightsView& view = conv_.weights;
    const Index offset = conv_.batch_offset(entry, view.batch_strides) + group * view.group_stride;
    fetched.in_place = tensors[view.slot] + 4 * (offset + columns(block).begin);
    // That leaves only a last panel that ends inside a vector to pack.
    const bool is_ragged = columns(block).size() % kLanes != 0;
    block.begin = is_ragged ? block.end - 1 : block.end;
  }
  if (std::exchange(cache.first_panel, first) != first)
    pack(tensors, entry, group, block, cache.scratch, cache.scratch + own_panels() * panel_bytes_);
  return fetched;
}

}  // namespace tunery::TUNERY_ISA
