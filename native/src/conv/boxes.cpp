#include "conv/boxes.h"

#include "isa/convert.h"

namespace tunery::TUNERY_ISA {

void load_box(const View& view, char* base, const Box& box, Range channels, float* to, const Extents& pitches) {
  for_each_block(view, base, box, channels, pitches,
                 [&](const Block& block, Index rows, Index columns, Index offset, Index pitch, Index column) {
                   load_block(block, rows, columns, to + offset + column, pitch);
                 });
}

void store_box(const float* from, const Extents& pitches, const View& view, char* base, const Box& box,
               Range channels) {
  for_each_block(view, base, box, channels, pitches,
                 [&](const Block& block, Index rows, Index columns, Index offset, Index pitch, Index column) {
                   store_block(from + offset + column, pitch, rows, columns, block);
                 });
}

Interior clear_around(const Extents& size, const Box& box, Index channels, float* to, const Extents& pitches) {
  const Box inside = clipped(box, size);
  const Index width = round_up(channels, kLanes);
  Extents skipped;
  for (int axis = 0; axis < kAxes; ++axis) skipped[axis] = inside.begin[axis] - box.begin[axis];
  if (inside.count != box.count || width != channels) {
    for_each_position(box.count, [&](const Extents& at) {
      bool is_inside = true;
      for (int axis = 0; axis < kAxes; ++axis)
        is_inside &= std::uint64_t(at[axis] - skipped[axis]) < std::uint64_t(inside.count[axis]);
      float* const position = to + inner(at, pitches);
      for (Index c = is_inside ? channels / kLanes * kLanes : 0; c < width; c += kLanes) store(position + c, Vec{});
    });
  }
  return {inside, volume(inside.count) ? to + inner(skipped, pitches) : to};
}

void load_padded_box(const View& view, char* base, const Extents& size, const Box& box, Range channels, float* to,
                     const Extents& pitches) {
  const Interior interior = clear_around(size, box, channels.size(), to, pitches);
  load_box(view, base, interior.box, channels, interior.data, pitches);
}

void clear_block_padding(const View& view, char* base, const Box& box, Index channels) {
  if (!view.block) return;
  const float zeros[16] = {};
  store_box(zeros, {}, view, base, box, {channels, round_up(channels, view.block)});
}

}  // namespace tunery::TUNERY_ISA
