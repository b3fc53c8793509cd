// Applies the matrices of winograd/matrices.h along one axis, to vectors of channels. Two passes make a 2D transform,
// so any tile height goes with any tile width.
#pragma once

#include "geometry/convolution.h"
#include "params/winograd.h"

namespace tunery::TUNERY_ISA {

// `lines` lines of `channels` channels, a multiple of kLanes. Steps lead from one element of a line to the next, and
// pitches from one line to the next. Both count elements.
struct Lines {
  const void* in;
  Index in_step, in_pitch;
  float* out;
  Index out_step, out_pitch;
  Index lines, channels;
  std::uint32_t present = ~0u;  // The elements whose bit is clear are zero, and are not read.
};

using Transform = void (*)(const Lines&);

// Into the points, from f32 or from bf16.
struct ToPoints {
  Transform from_f32, from_bf16;
};

struct AxisAlgorithm {
  Index outputs, taps, points;
  ToPoints input, output;
  Transform filter, to_output, to_filter;
};

// contraction/winograd_tiles.py lists the same tiles.
AxisAlgorithm find_algorithm(const Axis& axis, Index outputs);

// The height's and the width's.
struct TileAlgorithm {
  TileAlgorithm(const Convolution& conv, const WinogradTilesParams& params)
      : h(find_algorithm(conv.axes[2], params.height)),
        w(find_algorithm(conv.axes[3], params.width)),
        tiles(conv.outputs(), {1, 1, h.outputs, w.outputs}) {}

  Index points() const { return h.points * w.points; }

  // Calls body(tile, box, count) for runs of at most `most` tiles that are neighbours along the width. The box has
  // their outputs, and may reach past the tensor's end.
  template <class Body>
  void for_each_run(Range range, Index most, Body&& body) const {
    for (Index tile = range.begin, count; tile < range.end; tile += count) {
      const Extents at = tiles.coordinates(tile);
      const Index left = std::min(range.end - tile, tiles.boxes()[3] - at[3]);
      count = ceil_div(left, ceil_div(left, most));
      body(tile, Box{tiles.box(at).begin, {1, 1, h.outputs, count * w.outputs}}, count);
    }
  }

  AxisAlgorithm h, w;
  BoxGrid tiles;
};

}  // namespace tunery::TUNERY_ISA
