#include "winograd/scatter.h"

#include "conv/boxes.h"

namespace tunery::TUNERY_ISA {

TileScatter::TileScatter(const Convolution& conv, const TileAlgorithm& algorithm, const Epilogue& epilogue,
                         Index most_columns)
    : conv_(conv),
      algorithm_(algorithm),
      epilogue_(epilogue),
      // A run stays in L1 between the passes. Rows that must be transposed are better long.
      run_(std::max<Index>(1, (conv.dst.channels_adjacent() ? 8 : 32) / algorithm.w.outputs)) {
  const Index row_bytes = 4 * run_ * algorithm.w.outputs * most_columns;
  half_at_ = layout_.add(algorithm.h.points * row_bytes);
  values_at_ = layout_.add(algorithm.h.outputs * row_bytes);
  spare_at_ = layout_.add(algorithm.h.outputs * row_bytes);
  columns_at_ = layout_.add(Epilogue::columns_bytes(most_columns));
}

void TileScatter::run(Addresses tensors, const float* products, Index point_pitch, Index tile_pitch, Range tiles,
                      Range columns, char* scratch) const {
  const AxisAlgorithm &h = algorithm_.h, &w = algorithm_.w;
  const Index width = round_up(columns.size(), kLanes);
  float *const half = floats(scratch + half_at_), *const values = floats(scratch + values_at_);
  const Epilogue::Columns per_column = epilogue_.prepare(tensors, columns, floats(scratch + columns_at_));
  algorithm_.for_each_run(tiles, run_, [&](Index first, const Box& box, Index count) {
    // Back along the width, tile by tile, and then along the height for the whole run at once.
    const Index row = box.count[3] * width;
    for (Index tile = 0; tile < count; ++tile)
      w.to_output({products + (first + tile - tiles.begin) * tile_pitch, point_pitch, w.points * point_pitch,
                   half + tile * w.outputs * width, width, row, h.points, width});
    h.to_output({half, row, 0, values, row, 0, 1, row});
    epilogue_.finish(tensors, 0, clipped(box, conv_.outputs()), columns, per_column, values, box.count, width,
                     floats(scratch + spare_at_));
  });
}

}  // namespace tunery::TUNERY_ISA
