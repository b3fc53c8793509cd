// Moves a box of positions and a range of channels between a tensor and channels-last f32 scratch.
#pragma once

#include "geometry/convolution.h"
#include "isa/block.h"

namespace tunery::TUNERY_ISA {

// Cuts the box into as few two-dimensional blocks as the strides on both sides allow, and calls
// body(block, rows, columns, offset, pitch, column): the block's first position lies at `offset` in scratch, its rows
// `pitch` apart, and its first channel is `column` past `channels.begin`. Scratch is measured in the unit of `pitches`.
template <class Body>
inline void for_each_block(const View& view, char* base, const Box& box, Range channels, const Extents& pitches,
                           Body&& body) {
  // A block's rows run along the innermost axis that has more than one position.
  Extents outer = box.count;
  int axis = kAxes - 1;
  while (axis > 0 && outer[axis] == 1) --axis;
  const Index stride = view.strides[axis], pitch = pitches[axis];
  Index rows = std::exchange(outer[axis], 1);
  // They run on through the outer axes that continue them, both in the tensor and in scratch.
  for (--axis; axis >= 0; --axis) {
    const bool continues = view.strides[axis] == rows * stride && pitches[axis] == rows * pitch;
    if (outer[axis] != 1 && !continues) break;
    rows *= std::exchange(outer[axis], 1);
  }
  if (rows == 0) return;
  const Index start = inner(box.begin, view.strides);
  for (Index channel = channels.begin, end; channel < channels.end; channel = end) {
    end = view.block ? std::min(channels.end, round_up(channel + 1, view.block)) : channels.end;
    for_each_position(outer, [&](const Extents& at) {
      char* const data = base + (start + inner(at, view.strides) + view.channel_offset(channel)) * size_of(view.type);
      body(Block{view.type, data, stride, view.block ? 1 : view.channel_stride}, rows, end - channel,
           inner(at, pitches), pitch, channel - channels.begin);
    });
  }
}

// The part of `box` that lies below `size`.
inline Box clipped(const Box& box, const Extents& size) {
  Box inside;
  for (int axis = 0; axis < kAxes; ++axis) {
    inside.begin[axis] = std::clamp<Index>(box.begin[axis], 0, size[axis]);
    inside.count[axis] = std::clamp<Index>(box.begin[axis] + box.count[axis], 0, size[axis]) - inside.begin[axis];
  }
  return inside;
}

// `pitches` count floats.
void load_box(const View& view, char* base, const Box& box, Range channels, float* to, const Extents& pitches);
void store_box(const float* from, const Extents& pitches, const View& view, char* base, const Box& box, Range channels);

// For a box that may reach outside `size`: zeroes the positions that do, pads the channels of the others with zeros to
// whole vectors, and says where those others are.
struct Interior {
  Box box;
  float* data;
};
Interior clear_around(const Extents& size, const Box& box, Index channels, float* to, const Extents& pitches);
// That, and then load_box.
void load_padded_box(const View& view, char* base, const Extents& size, const Box& box, Range channels, float* to,
                     const Extents& pitches);

// Writes the zeros that follow `channels` in the last block of a blocked tensor.
void clear_block_padding(const View& view, char* base, const Box& box, Index channels);

}  // namespace tunery::TUNERY_ISA
