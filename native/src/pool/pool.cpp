// Max and average pooling. A tile is some rows and columns of the output, at one depth, for a chunk of channels.
// Channels-last and blocked tensors are read where they lie. In the plain layout, the images' channels are one run of
// planes, and a tile's inputs are first transposed to channels-last.
#include <utility>

#include "core/kernel.h"
#include "core/memory.h"
#include "isa/block.h"
#include "movement/channels.h"
#include "params/pool.h"
#include "pool/window.h"

namespace tunery::TUNERY_ISA {
namespace {

class Pool : public Kernel {
 public:
  explicit Pool(const PoolParams& params)
      : view_(params.view),
        depth_{params.axes[0]},
        height_{params.axes[1]},
        width_{params.axes[2]},
        src_type_(params.src_type),
        dst_type_(params.dst_type),
        divisor_(params.divisor),
        chunk_(params.tile_channels),
        rows_(params.tile_rows),
        columns_(params.tile_columns),
        threads_(int(params.threads)),
        plain_(view_.block == 1),
        stores_directly_(!plain_ && (dst_type_ == src_type_ || dst_type_ == DType::f32)),
        loop_(pool_loop(params.maximum, plain_ ? DType::f32 : src_type_, stores_directly_ ? dst_type_ : DType::f32)) {
    const auto most_inputs = [](const PoolAxis& axis, Index outputs) {
      return std::min(axis.input, (outputs - 1) * axis.stride + axis.span());
    };
    const Index inputs = most_inputs(depth_, 1) * most_inputs(height_, rows_) * most_inputs(width_, columns_);
    part_.add(stores_directly_ ? 0 : rows_ * columns_ * chunk_ * 4);
    staged_offset_ = part_.add(plain_ ? inputs * chunk_ * 4 : 0);
  }

  Index scratch_bytes() const override { return threads_ * part_.size(); }

  Workload workload() const override { return Workload().add_shared(threads_, tile_count()); }

  void run(Addresses tensors, const char*, char* scratch) const override {
    const Index channels = group_channels(), chunks = ceil_div(channels, chunk_);
    const Index row_tiles = ceil_div(height_.output, rows_), column_tiles = ceil_div(width_.output, columns_);
    parallel(threads_, [&](int part) {
      const Range mine = share(tile_count(), threads_, part);
      for (Index index = mine.begin; index < mine.end; ++index) {
        Index rest = index;
        const auto next = [&](Index count) { return count == 1 ? 0 : std::exchange(rest, rest / count) % count; };
        const auto run_of = [](Index tile, Index size, Index end) {
          return Range{tile * size, std::min((tile + 1) * size, end)};
        };
        Tile tile;
        tile.columns = run_of(next(column_tiles), columns_, width_.output);
        tile.rows = run_of(next(row_tiles), rows_, height_.output);
        tile.depth = next(depth_.output);
        tile.channels = run_of(next(chunks), chunk_, channels);
        tile.group = rest;
        run_tile(tensors, tile, scratch + part * part_.size());
      }
    });
  }

 private:
  struct Tile {
    Index group, depth;
    Range channels, rows, columns;
  };

  Index group_channels() const { return plain_ ? view_.batch * view_.channels : view_.block; }

  Index tile_count() const {
    const Index groups = plain_ ? 1 : view_.batch * view_.blocks;
    const Index plane_tiles = ceil_div(height_.output, rows_) * ceil_div(width_.output, columns_);
    return groups * ceil_div(group_channels(), chunk_) * depth_.output * plane_tiles;
  }

  // Channels-last inputs. `data` is at the position `origin`, and steps are bytes; both list depth, height, width.
  struct Source {
    const char* data;
    Index origin[3], steps[3];
  };

  // A tile's channels from one position on, as a block whose rows are positions.
  Block block_at(DType type, char* data, const Tile& tile, Index positions, Index position) const {
    if (plain_) return {type, data + (tile.channels.begin * positions + position) * size_of(type), 1, positions};
    const Index offset = (tile.group * positions + position) * view_.block + tile.channels.begin;
    return {type, data + offset * size_of(type), view_.block, 1};
  }

  // Calls move(first position, rows before it, positions) for each contiguous run in some rows of a plane.
  template <class Move>
  static void for_each_run(Index first_row, Index rows, Range columns, Index width, Move move) {
    if (columns.size() == width) return move(first_row * width, 0, rows * width);
    for (Index row = 0; row < rows; ++row) move((first_row + row) * width + columns.begin, row, columns.size());
  }

  Source source_of(char* src, const Tile& tile, float* staged) const {
    if (!plain_) {
      const Index step = view_.block * size_of(src_type_);
      return {block_at(src_type_, src, tile, view_.positions, 0).data,
              {},
              {height_.input * width_.input * step, width_.input * step, step}};
    }
    const Range depths = depth_.covered({tile.depth, tile.depth + 1});
    const Range rows = height_.covered(tile.rows), columns = width_.covered(tile.columns);
    const Index row_floats = columns.size() * chunk_, plane_floats = rows.size() * row_floats;
    for (Index d = depths.begin; d < depths.end; ++d)
      for_each_run(d * height_.input + rows.begin, rows.size(), columns, width_.input,
                   [&](Index position, Index row, Index count) {
                     load_block(block_at(src_type_, src, tile, view_.positions, position), count, tile.channels.size(),
                                staged + (d - depths.begin) * plane_floats + row * row_floats, chunk_);
                   });
    return {reinterpret_cast<char*>(staged),
            {depths.begin, rows.begin, columns.begin},
            {plane_floats * 4, row_floats * 4, chunk_ * 4}};
  }

  void run_tile(Addresses tensors, const Tile& tile, char* scratch) const {
    float* const results = reinterpret_cast<float*>(scratch);
    const Source source = source_of(tensors[0], tile, reinterpret_cast<float*>(scratch + staged_offset_));
    const Index positions = depth_.output * height_.output * width_.output, row_floats = tile.columns.size() * chunk_;
    const auto dst_at = [&](Index position) { return block_at(dst_type_, tensors[1], tile, positions, position); };
    const PoolAxis::Taps depths = depth_.taps(tile.depth);

    PoolRow row{};
    row.src_column = source.origin[2];
    row.depth_taps = depths.count;
    row.depth_step = depth_.dilation * source.steps[0];
    row.height_step = height_.dilation * source.steps[1];
    row.column_step = source.steps[2];
    row.outputs = tile.columns;
    row.channels = tile.channels.size();
    row.divisor = divisor_;
    row.dst_step = stores_directly_ ? view_.block * size_of(dst_type_) : chunk_ * 4;
    for (Index out = tile.rows.begin; out < tile.rows.end; ++out) {
      const PoolAxis::Taps heights = height_.taps(out);
      row.height_taps = heights.count;
      row.src = source.data + (depths.first - source.origin[0]) * source.steps[0] +
                (heights.first - source.origin[1]) * source.steps[1];
      row.dst = stores_directly_ ? dst_at((tile.depth * height_.output + out) * width_.output + tile.columns.begin).data
                                 : reinterpret_cast<char*>(results + (out - tile.rows.begin) * row_floats);
      loop_(width_, row);
    }
    if (stores_directly_) return;
    for_each_run(tile.depth * height_.output + tile.rows.begin, tile.rows.size(), tile.columns, width_.output,
                 [&](Index position, Index rows_before, Index count) {
                   store_block(results + rows_before * row_floats, chunk_, count, row.channels, dst_at(position));
                 });
  }

  ChannelView view_;  // of src
  PoolAxis depth_, height_, width_;
  DType src_type_, dst_type_;
  float divisor_;
  Index chunk_, rows_, columns_;
  int threads_;
  bool plain_, stores_directly_;
  PoolLoop loop_;
  ScratchLayout part_;
  Index staged_offset_;
};

}  // namespace

std::unique_ptr<Kernel> make_kernel(const PoolParams& params) { return std::make_unique<Pool>(params); }

}  // namespace tunery::TUNERY_ISA
