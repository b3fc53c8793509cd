#include "winograd/gather.h"

#include "conv/boxes.h"
#include "conv/coefficients.h"

namespace tunery::TUNERY_ISA {

TileGather::TileGather(const Convolution& conv, const TileAlgorithm& algorithm, Side side)
    : conv_(conv),
      algorithm_(algorithm),
      side_(side),
      view_(side == Side::input ? conv.src : conv.dst),
      size_(side == Side::input ? conv.inputs() : conv.outputs()),
      vertical_(side == Side::input ? algorithm.h.input : algorithm.h.output),
      horizontal_(side == Side::input ? algorithm.w.input : algorithm.w.output),
      in_place_(view_.channels_adjacent() && view_.type != DType::f16),
      tile_step_(algorithm.w.outputs * (side == Side::input ? conv.axes[3].stride : 1) / conv.axes[3].divisor),
      // A run's columns stay in L1 between the passes. Rows that must be transposed are better long.
      chunk_(view_.channels_adjacent() ? 64 : 16),
      run_(std::max<Index>(1, 1024 / chunk_ / tile_step_)) {
  const Box most = reach({{}, {1, 1, algorithm.h.outputs, run_ * algorithm.w.outputs}});
  buffer_floats_ = algorithm.h.points * most.count[3] * chunk_;
  staged_floats_ = volume(most.count) * chunk_;
}

// The vertical pass, into [point][column][chunk_].
void TileGather::transform_columns(char* base, const Box& box, Range channels, float* to, float* staged) const {
  const Index columns = box.count[3], width = round_up(channels.size(), kLanes), row = columns * chunk_;
  if (!in_place_ || width != channels.size()) {
    load_padded_box(view_, base, size_, box, channels, staged, dense_strides(box.count, chunk_));
    return vertical_.from_f32({staged, row, chunk_, to, row, chunk_, columns, width});
  }
  const Box inside = clipped(box, size_);
  const Index left = std::clamp<Index>(inside.begin[3] - box.begin[3], 0, columns);
  const Index top = std::clamp<Index>(inside.begin[2] - box.begin[2], 0, box.count[2]);
  for (Index point = 0; point < algorithm_.h.points && inside.count[3] < columns; ++point) {
    fill(to + point * row, left * chunk_, 0);
    fill(to + point * row + (left + inside.count[3]) * chunk_, (columns - left - inside.count[3]) * chunk_, 0);
  }
  const Index first =
      inner({box.begin[0], box.begin[1], box.begin[2], inside.begin[3]}, view_.strides) + channels.begin;
  (view_.type == DType::f32 ? vertical_.from_f32 : vertical_.from_bf16)(
      {base + first * size_of(view_.type), view_.strides[2], view_.strides[3], to + left * chunk_, row, chunk_,
       inside.count[3], width, ((1u << inside.count[2]) - 1) << top});
}

void TileGather::run(Addresses tensors, Range tiles, Range channels, float* to, Index point_pitch, Index tile_pitch,
                     float* scratch) const {
  algorithm_.for_each_run(tiles, run_, [&](Index first, const Box& outputs, Index count) {
    const Box box = reach(outputs);
    for (Index channel = channels.begin; channel < channels.end; channel += chunk_) {
      const Range some{channel, std::min(channel + chunk_, channels.end)};
      transform_columns(tensors[view_.slot], box, some, scratch, scratch + buffer_floats_);
      for (Index tile = 0; tile < count; ++tile)
        horizontal_.from_f32({scratch + tile * tile_step_ * chunk_, chunk_, box.count[3] * chunk_,
                              to + (first + tile - tiles.begin) * tile_pitch + (channel - channels.begin), point_pitch,
                              algorithm_.w.points * point_pitch, algorithm_.h.points, round_up(some.size(), kLanes)});
    }
  });
}

}  // namespace tunery::TUNERY_ISA
