// Winograd convolution, for the forward direction and the gradient of the data, in f32 whatever the tensors' type.
//
// A thread takes a block of tiles to their points, multiplies at each point by the transformed weights, and takes the
// products back and through the epilogue, one block of panels at a time. So nothing but the weights leaves the cache.
#include "conv/boxes.h"
#include "conv/epilogue.h"
#include "conv/weights.h"
#include "geometry/thread_grid.h"
#include "params/winograd.h"
#include "winograd/gather.h"

namespace tunery::TUNERY_ISA {
namespace {

class WinogradForward : public Kernel {
 public:
  explicit WinogradForward(const WinogradParams& params)
      : conv_(params.convolution),
        algorithm_(conv_, params.tiles),
        gather_(conv_, algorithm_, TileGather::Side::input),
        microkernel_(params.tile, Dot::f32, false),
        epilogue_(conv_, params.attributes),
        width_(microkernel_.width()),
        weights_(conv_, params.attributes, width_),
        ahead_(params.packing == Packing::ahead),
        prefetch_(params.prefetch),
        panels_(ceil_div(conv_.out_channels, width_)),
        block_panels_(std::min(panels_, params.block_panels)),
        block_tiles_(std::min(algorithm_.tiles.count(), params.tiles.per_block)),
        threads_(params.threads, params.grid, algorithm_.tiles.count(), block_tiles_, panels_, block_panels_),
        chunk_words_(params.chunk_words),
        run_(std::max<Index>(1, (conv_.dst.channels_adjacent() ? 8 : 32) / algorithm_.w.outputs)),
        tile_pitch_(round_up(conv_.in_channels, kLanes) + (conv_.in_channels % 256 ? 0 : 16)),
        input_pitch_(odd_lines(block_tiles_ * tile_pitch_)),
        product_pitch_(odd_lines(block_tiles_ * width_)),
        panel_floats_(algorithm_.points() * conv_.in_channels * width_) {
    for (Index tile = 0; tile < block_tiles_; ++tile) rows_.push_back({4 * tile * tile_pitch_, 0});
    const Index run_bytes = 4 * run_ * algorithm_.w.outputs * width_;
    inputs_at_ = layout_.add(std::max(4 * algorithm_.points() * input_pitch_, filter_scratch_bytes()));
    products_at_ = layout_.add(4 * block_panels_ * algorithm_.points() * product_pitch_);
    columns_at_ = layout_.add(Epilogue::columns_bytes(width_));
    // Gathering and scattering take turns with one buffer, which so stays in L1.
    values_at_ = algorithm_.h.points * run_bytes;
    spare_at_ = values_at_ + algorithm_.h.outputs * run_bytes;
    buffer_at_ = layout_.add(std::max(gather_.scratch_bytes(), spare_at_ + algorithm_.h.outputs * run_bytes));
  }

  Index packed_bytes() const override { return ahead_ ? 4 * panels_ * panel_floats_ : 0; }
  Index scratch_bytes() const override {
    return threads_.scratch_bytes(layout_.size()) + (ahead_ ? 0 : 4 * panels_ * panel_floats_);
  }

  void pack(Addresses tensors, char* packed) const override {
    if (!ahead_) return;
    const Buffer scratch(threads() * filter_scratch_bytes());
    transform_weights(tensors, packed, scratch.data(), filter_scratch_bytes());
  }

  void run(Addresses tensors, const char* packed, char* scratch) const override {
    char* const fresh = scratch + threads_.scratch_bytes(layout_.size());
    if (!ahead_) transform_weights(tensors, fresh, scratch + inputs_at_, layout_.size());
    const float* const weights = reinterpret_cast<const float*>(ahead_ ? packed : fresh);
    const auto start = [](char* own) { return Worker{own}; };
    threads_.run(scratch, layout_.size(), start, [=](Worker& worker, const ThreadGrid::Share& own, Index item) {
      const Range panels = own.panels.part(own.panel_blocks, item % own.panel_blocks);
      run_block(tensors, weights, own.rows.part(own.row_blocks, item / own.panel_blocks), panels,
                panels.end < own.panels.end ? panels.end : own.panels.begin, worker);
    });
  }

 private:
  struct Worker {
    char* scratch;
    Index gathered = -1;  // The first of the tiles that are at their points.
  };

  int threads() const { return threads_.threads(); }
  Range columns_of(Index panel) const { return {panel * width_, std::min((panel + 1) * width_, conv_.out_channels)}; }

  Index filter_scratch_bytes() const {
    return weights_.scratch_bytes() + 4 * (conv_.taps() + algorithm_.h.points * algorithm_.w.taps) * width_;
  }

  // Writes [panel][point][in channel][columns].
  void transform_weights(Addresses tensors, char* to, char* scratch, Index part_bytes) const {
    const Index step = weights_.slab_channels(), slabs = ceil_div(conv_.in_channels, step);
    const AxisAlgorithm &h = algorithm_.h, &w = algorithm_.w;
    parallel(threads(), [&](int part) {
      float* const own = floats(scratch + part * part_bytes);
      float *const taps = own + weights_.scratch_bytes() / 4, *const half = taps + conv_.taps() * width_;
      const Range items = share(panels_ * slabs, threads(), part);
      for (Index item = items.begin; item < items.end; ++item) {
        const Range channels{item % slabs * step, std::min((item % slabs + 1) * step, conv_.in_channels)};
        const Slab slab = weights_.read_slab(tensors, 0, 0, channels, columns_of(item / slabs), own);
        const Index width = slab.width, point_pitch = conv_.in_channels * width;
        for (Index channel = 0; channel < channels.size(); ++channel) {
          for (Index tap = 0; tap < conv_.taps(); ++tap)
            std::memcpy(taps + tap * width, slab.row(channel, tap), 4 * width);
          h.filter({taps, w.taps * width, 0, half, w.taps * width, 0, 1, w.taps * width});
          w.filter({half, width, w.taps * width,
                    floats(to) + item / slabs * panel_floats_ + (channels.begin + channel) * width, point_pitch,
                    w.points * point_pitch, h.points, width});
        }
      }
    });
  }

  void run_block(Addresses tensors, const float* weights, Range tiles, Range panels, Index next_panel,
                 Worker& worker) const {
    char* const scratch = worker.scratch;
    float *const inputs = floats(scratch + inputs_at_), *const products = floats(scratch + products_at_);
    if (std::exchange(worker.gathered, tiles.begin) != tiles.begin)
      gather_.run(tensors, tiles, {0, conv_.in_channels}, inputs, input_pitch_, tile_pitch_,
                  floats(scratch + buffer_at_));
    multiply(inputs, weights, tiles.size(), panels, next_panel, products);
    for (Index panel = panels.begin; panel < panels.end; ++panel)
      scatter(tensors, products + (panel - panels.begin) * algorithm_.points() * product_pitch_, tiles,
              columns_of(panel), scratch);
  }

  void multiply(const float* inputs, const float* weights, Index tiles, Range panels, Index next_panel,
                float* products) const {
    const Index points = algorithm_.points(), depth = conv_.in_channels;
    const auto panel_at = [&](Index panel, Index point) {
      return weights + panel * panel_floats_ + point * depth * round_up(columns_of(panel).size(), kLanes);
    };
    Segment segment;
    Strip strip{nullptr, nullptr, 4, 0, &segment, &segment + 1};
    for (Index point = 0; point < points; ++point) {
      strip.a = reinterpret_cast<const char*>(inputs + point * input_pitch_);
      for (Index panel = panels.begin; panel < panels.end; ++panel) {
        const Index columns = columns_of(panel).size();
        strip.b = reinterpret_cast<const char*>(panel_at(panel, point));
        strip.b_step = 4 * round_up(columns, kLanes);
        strip.partial = reinterpret_cast<char*>(products + ((panel - panels.begin) * points + point) * product_pitch_);
        const float* const next = panel + 1 < panels.end ? panel_at(panel + 1, point)
                                  : point + 1 < points   ? panel_at(panels.begin, point + 1)
                                                         : panel_at(next_panel, 0);
        strip.prefetch_over(next, prefetch_ ? depth * strip.b_step : 0, microkernel_.tiles(tiles) * depth);
        for (Index first = 0; first < depth; first += chunk_words_) {
          segment = {4 * first, first, std::min(chunk_words_, depth - first)};
          strip.add_partial = first > 0;
          microkernel_.run(strip, columns, rows_.data(), 0, tiles);
        }
      }
    }
  }

  void scatter(Addresses tensors, const float* products, Range tiles, Range columns, char* scratch) const {
    const AxisAlgorithm &h = algorithm_.h, &w = algorithm_.w;
    const Index width = round_up(columns.size(), kLanes);
    char* const buffer = scratch + buffer_at_;
    float *const half = floats(buffer), *const values = floats(buffer + values_at_);
    const Epilogue::Columns per_column = epilogue_.prepare(tensors, columns, floats(scratch + columns_at_));
    algorithm_.for_each_run(tiles, run_, [&](Index first, const Box& box, Index count) {
      const Index row = box.count[3] * width;
      for (Index tile = 0; tile < count; ++tile)
        w.to_output({products + (first + tile - tiles.begin) * width, product_pitch_, w.points * product_pitch_,
                     half + tile * w.outputs * width, width, row, h.points, width});
      h.to_output({half, row, 0, values, row, 0, 1, row});
      epilogue_.finish(tensors, 0, clipped(box, conv_.outputs()), columns, per_column, values, box.count, width,
                       floats(buffer + spare_at_));
    });
  }

  Convolution conv_;
  TileAlgorithm algorithm_;
  TileGather gather_;
  Microkernel microkernel_;
  Epilogue epilogue_;
  Index width_;
  WeightsReader weights_;
  bool ahead_, prefetch_;
  Index panels_, block_panels_, block_tiles_;
  ThreadGrid threads_;
  Index chunk_words_, run_;
  Index tile_pitch_, input_pitch_, product_pitch_, panel_floats_;
  std::vector<Row> rows_;
  ScratchLayout layout_;
  Index inputs_at_, products_at_, columns_at_, buffer_at_, values_at_, spare_at_;
};

}  // namespace

std::unique_ptr<Kernel> make_kernel(const WinogradParams& params) { return std::make_unique<WinogradForward>(params); }

}  // namespace tunery::TUNERY_ISA
