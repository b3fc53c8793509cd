// The gradient of the weights by Winograd: src and diff_dst both go to the points, where their products are summed over
// all tiles. Only that sum is taken back to the taps.
#include "conv/weight_gradient.h"
#include "conv/weights.h"
#include "core/memory.h"
#include "params/winograd.h"
#include "winograd/gather.h"

namespace tunery::TUNERY_ISA {
namespace {

constexpr Index kSlabChannels = 16;

class WinogradGradient : public WeightGradient {
 public:
  explicit WinogradGradient(const WinogradGradientParams& params)
      : WeightGradient(params.gradient, int(params.threads),
                       TileAlgorithm(Convolution(params.gradient.convolution), params.tiles).points()),
        algorithm_(conv_, params.tiles),
        gather_src_(conv_, algorithm_, TileGather::Side::input),
        gather_dst_(conv_, algorithm_, TileGather::Side::output),
        prefetch_(params.prefetch),
        block_tiles_(std::min(algorithm_.tiles.count(), params.tiles.per_block)),
        tile_pitch_(odd_lines(block_channels_)),
        a_pitch_(odd_lines(block_tiles_ * tile_pitch_)),
        b_pitch_(odd_lines(block_tiles_ * width_)) {
    for (Index channel = 0; channel < block_channels_; ++channel) rows_.push_back({4 * channel, 0});
    a_at_ = layout_.add(4 * algorithm_.points() * a_pitch_);
    b_at_ = layout_.add(4 * algorithm_.points() * b_pitch_);
    const Index finish_rows = (kSlabChannels + 1) * conv_.taps() + algorithm_.h.points * algorithm_.w.taps;
    buffer_at_ =
        layout_.add(std::max({gather_src_.scratch_bytes(), gather_dst_.scratch_bytes(), 4 * finish_rows * width_}));
  }

 private:
  Index units() const override { return algorithm_.tiles.count(); }
  Index thread_bytes() const override { return layout_.size(); }

  // The sums are [point][in channel][columns].
  void accumulate(Addresses tensors, const Task& task, Range tiles, float* sums, char* scratch) const override {
    float *const a = floats(scratch + a_at_), *const b = floats(scratch + b_at_),
                 *const buffer = floats(scratch + buffer_at_);
    const Index blocks = ceil_div(tiles.size(), block_tiles_), channels = task.channels.size();
    Segment segment;
    Strip strip{nullptr, nullptr, 4 * tile_pitch_, 0, &segment, &segment + 1};
    for (Index block = 0; block < blocks; ++block) {
      const Range some = tiles.part(blocks, block);
      segment = {0, 0, some.size()};
      strip.add_partial = block > 0;
      gather_src_.run(tensors, some, task.channels, a, a_pitch_, tile_pitch_, buffer);
      for (Index panel = 0; panel < task.panels.size(); ++panel) {
        const Range columns = columns_of({task.panels.begin + panel, task.panels.begin + panel + 1});
        const Index width = round_up(columns.size(), kLanes), point_bytes = 4 * channels * width;
        gather_dst_.run(tensors, some, columns, b, b_pitch_, width, buffer);
        strip.b_step = 4 * width;
        for (Index point = 0; point < algorithm_.points(); ++point) {
          strip.a = reinterpret_cast<const char*>(a + point * a_pitch_);
          strip.b = reinterpret_cast<const char*>(b + point * b_pitch_);
          strip.partial = reinterpret_cast<char*>(sums + panel * panel_floats()) + point * point_bytes;
          strip.prefetch_over(strip.partial + point_bytes, prefetch_ ? point_bytes : 0,
                              microkernel_.tiles(channels) * some.size());
          microkernel_.run(strip, columns.size(), rows_.data(), 0, channels);
        }
      }
    }
  }

  void finish(Addresses tensors, const Task& task, Range columns, float* sums, char* scratch) const override {
    const AxisAlgorithm &h = algorithm_.h, &w = algorithm_.w;
    const Index width = round_up(columns.size(), kLanes), point_pitch = task.channels.size() * width;
    float *const taps = floats(scratch + buffer_at_), *const half = taps + conv_.taps() * width;
    for (Index first = task.channels.begin; first < task.channels.end; first += kSlabChannels) {
      const Range channels{first, std::min(first + kSlabChannels, task.channels.end)};
      const Slab slab = slab_like(conv_.weights, half + h.points * w.taps * width, channels.size(), width);
      for (Index channel = 0; channel < channels.size(); ++channel) {
        w.to_filter({sums + (first - task.channels.begin + channel) * width, point_pitch, w.points * point_pitch, half,
                     width, w.taps * width, h.points, width});
        h.to_filter({half, w.taps * width, 0, taps, w.taps * width, 0, 1, w.taps * width});
        for (Index tap = 0; tap < conv_.taps(); ++tap)
          std::memcpy(slab.row(channel, tap), taps + tap * width, 4 * width);
      }
      store_weights(slab, conv_.weights, tensors, task.group, channels, columns);
    }
  }

  TileAlgorithm algorithm_;
  TileGather gather_src_, gather_dst_;
  bool prefetch_;
  Index block_tiles_, tile_pitch_, a_pitch_, b_pitch_;
  std::vector<Row> rows_;
  ScratchLayout layout_;
  Index a_at_, b_at_, buffer_at_;
};

}  // namespace

std::unique_ptr<Kernel> make_kernel(const WinogradGradientParams& params) {
  return std::make_unique<WinogradGradient>(params);
}

}  // namespace tunery::TUNERY_ISA
