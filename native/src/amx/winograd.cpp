// Winograd convolution with the products at the points on AMX, forward and for the gradient of the data. The transforms
// are those of winograd/forward.cpp, in f32, and what they give is split into pieces once for all panels.
#include "amx/operands.h"
#include "geometry/thread_grid.h"
#include "winograd/filter.h"
#include "winograd/gather.h"
#include "winograd/scatter.h"

namespace tunery::TUNERY_ISA {
namespace amx {
namespace {

// What is at the points in f32 at a time, before it is split.
constexpr Index kGatheredTiles = 8, kGatheredChannels = 64;
constexpr Index kGatheredPitch = odd_lines(kGatheredTiles * kGatheredChannels);
constexpr Index kStepChannels = terms_per_step(Product::bf16x6);

class Winograd : public Kernel {
 public:
  explicit Winograd(const AmxWinogradParams& params)
      : conv_(params.convolution),
        algorithm_(conv_, params.tiles),
        gather_(conv_, algorithm_, TileGather::Side::input),
        microkernel_(params.unit),
        product_(params.unit.product),
        epilogue_(conv_, params.attributes),
        filter_(conv_, params.attributes, algorithm_, kWidth),
        scatter_(conv_, algorithm_, epilogue_, kWidth),
        ahead_(params.packing == Packing::ahead),
        prefetch_(params.prefetch),
        points_(algorithm_.points()),
        panels_(ceil_div(conv_.out_channels, kWidth)),
        steps_(ceil_div(conv_.in_channels, kStepChannels)),
        chunk_steps_(params.chunk_steps),
        blocks_(ceil_div(algorithm_.tiles.count(), params.tiles.per_block)),
        slots_(round_up(tiles_of(0).size(), kTileRows)),
        threads_(params.threads, params.grid, blocks_, 1, panels_, 1),
        step_pitch_(4 * odd_lines(slots_ * a_step_bytes(product_) / 4)),
        product_pitch_(odd_lines(slots_ * kWidth)),
        rows_(dense_slots(tiles_of(0).size(), a_step_bytes(product_), 0)),
        shorter_rows_(dense_slots(tiles_of(blocks_ - 1).size(), a_step_bytes(product_), 0)) {
    for (Index step = 0; step < steps_; ++step) segments_.push_back({step * step_pitch_, step, 1});
    inputs_at_ = layout_.add(points_ * steps_ * step_pitch_);
    // Gathering is over before the products are made.
    products_at_ = layout_.add(4 * points_ * std::max(product_pitch_, kGatheredPitch));
    buffer_at_ = layout_.add(std::max(gather_.scratch_bytes(), scatter_.scratch_bytes()));
    // Transforming the weights comes before all of that, and may overwrite it.
    if (!ahead_) layout_.add(std::max<Index>(0, filter_bytes() - layout_.size()));
  }

  Index packed_bytes() const override { return ahead_ ? panels_ * points_ * point_bytes() : 0; }
  Index scratch_bytes() const override {
    return threads_.scratch_bytes(layout_.size()) + (ahead_ ? 0 : panels_ * points_ * point_bytes());
  }

  void pack(Addresses tensors, char* packed) const override {
    if (!ahead_) return;
    const int parts = packing_parts(packed_bytes());
    const Buffer scratch(parts * filter_bytes());
    transform_weights(tensors, packed, parts, scratch.data(), filter_bytes());
  }

  void run(Addresses tensors, const char* packed, char* scratch) const override {
    char* const fresh = scratch + threads_.scratch_bytes(layout_.size());
    if (!ahead_) transform_weights(tensors, fresh, threads_.threads(), scratch, layout_.size());
    const char* const weights = ahead_ ? packed : fresh;
    const auto start = [this](char* own) { return Worker{Microkernel::Tiles(microkernel_), own}; };
    threads_.run(scratch, layout_.size(), start, [=](Worker& worker, const ThreadGrid::Share& own, Index item) {
      const Index block = own.rows.begin + item / own.panel_blocks, panel = own.panels.begin + item % own.panel_blocks;
      const Range tiles = tiles_of(block);
      if (std::exchange(worker.gathered, block) != block) gather(tensors, tiles, worker.scratch);
      multiply(weights, panel, panel + 1 < own.panels.end ? panel + 1 : own.panels.begin, tiles.size(), worker.scratch);
      scatter_.run(tensors, floats(worker.scratch + products_at_), product_pitch_, kWidth, tiles, columns_of(panel),
                   worker.scratch + buffer_at_);
    });
  }

  // Counts blocks of tiles against panels.
  Workload workload() const override {
    return threads_.workload([](const ThreadGrid::Share& own) { return own.items(); });
  }

 private:
  struct Worker {
    Microkernel::Tiles tiles;
    char* scratch;
    Index gathered = -1;  // The block that is at its points.
  };

  Range tiles_of(Index block) const { return share(algorithm_.tiles.count(), blocks_, block); }
  Range columns_of(Index panel) const { return {panel * kWidth, std::min((panel + 1) * kWidth, conv_.out_channels)}; }
  Index point_bytes() const { return steps_ * b_step_bytes(product_); }
  Index filter_bytes() const { return 4 * points_ * odd_lines(kStepChannels * kWidth) + filter_.scratch_bytes(); }

  // Writes [panel][point][step].
  void transform_weights(Addresses tensors, char* to, int parts, char* scratch, Index part_bytes) const {
    constexpr Index kPitch = odd_lines(kStepChannels * kWidth);
    parallel(parts, [&](int part) {
      float* const at_points = floats(scratch + part * part_bytes);
      const Range items = share(panels_ * steps_, parts, part);
      for (Index item = items.begin; item < items.end; ++item) {
        const Index panel = item / steps_, step = item % steps_, first = step * kStepChannels;
        const Range channels{first, std::min(first + kStepChannels, conv_.in_channels)}, columns = columns_of(panel);
        filter_.run(tensors, channels, columns, at_points, kPitch, at_points + points_ * kPitch);
        for (Index point = 0; point < points_; ++point) {
          const float* terms[kStepChannels] = {};
          for (Index term = 0; term < channels.size(); ++term)
            terms[term] = at_points + point * kPitch + term * round_up(columns.size(), kLanes);
          write_columns(product_, terms, columns.size(),
                        to + (panel * points_ + point) * point_bytes() + step * b_step_bytes(product_));
        }
      }
    });
  }

  // Writes [point][step][tile].
  void gather(Addresses tensors, Range tiles, char* scratch) const {
    float* const at_points = floats(scratch + products_at_);
    for (Index tile = tiles.begin; tile < tiles.end; tile += kGatheredTiles)
      for (Index channel = 0; channel < conv_.in_channels; channel += kGatheredChannels) {
        const Range some{tile, std::min(tile + kGatheredTiles, tiles.end)};
        const Range channels{channel, std::min(channel + kGatheredChannels, conv_.in_channels)};
        gather_.run(tensors, some, channels, at_points, kGatheredPitch, kGatheredChannels,
                    floats(scratch + buffer_at_));
        char* const to = scratch + inputs_at_ + (tile - tiles.begin) * a_step_bytes(product_);
        for (Index point = 0; point < points_; ++point)
          write_rows(product_, at_points + point * kGatheredPitch, kGatheredChannels, some.size(), channels.size(),
                     to + (point * steps_ + channel / kStepChannels) * step_pitch_, step_pitch_);
      }
  }

  // Writes [point][tile][kWidth].
  void multiply(const char* weights, Index panel, Index next_panel, Index tiles, char* scratch) const {
    const std::vector<Row>& rows = tiles == tiles_of(0).size() ? rows_ : shorter_rows_;
    Strip strip{};
    strip.row_pitch = a_step_bytes(product_);
    for (Index point = 0; point < points_; ++point) {
      strip.a = scratch + inputs_at_ + point * steps_ * step_pitch_;
      strip.b = weights + (panel * points_ + point) * point_bytes();
      strip.partial = scratch + products_at_ + 4 * point * product_pitch_;
      const char* const next =
          point + 1 < points_ ? strip.b + point_bytes() : weights + next_panel * points_ * point_bytes();
      for (Index first = 0; first < steps_; first += chunk_steps_) {
        const Index count = std::min(chunk_steps_, steps_ - first), bytes = b_step_bytes(product_);
        strip.segments = segments_.data() + first, strip.segments_end = strip.segments + count;
        strip.add_partial = first > 0;
        Microkernel::prefetch(strip, Index(rows.size()), next + first * bytes, prefetch_ ? count * bytes : 0);
        microkernel_.run(strip, columns_of(panel).size(), rows.data(), Index(rows.size()));
      }
    }
  }

  Convolution conv_;
  TileAlgorithm algorithm_;
  TileGather gather_;
  Microkernel microkernel_;
  Product product_;
  Epilogue epilogue_;
  FilterTransform filter_;
  TileScatter scatter_;
  bool ahead_, prefetch_;
  Index points_, panels_, steps_, chunk_steps_, blocks_, slots_;
  ThreadGrid threads_;
  Index step_pitch_;     // Bytes.
  Index product_pitch_;  // Floats.
  std::vector<Row> rows_, shorter_rows_;
  std::vector<Segment> segments_;
  ScratchLayout layout_;
  Index inputs_at_, products_at_, buffer_at_;
};

}  // namespace
}  // namespace amx

std::unique_ptr<Kernel> make_kernel(const AmxWinogradParams& params) { return std::make_unique<amx::Winograd>(params); }

}  // namespace tunery::TUNERY_ISA
