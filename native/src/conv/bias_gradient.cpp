#include "conv/bias_gradient.h"

#include "conv/boxes.h"
#include "conv/coefficients.h"

namespace tunery::TUNERY_ISA {
namespace {

constexpr Index kPositions = 64, kChannels = 64;
constexpr Index kLineFloats = 16, kLinesPerAdder = 256;

}  // namespace

BiasGradient::BiasGradient(const BiasGradientParams& params, int threads)
    : slot_(int(params.slot)),
      threads_(threads),
      type_(params.type),
      view_(params.diff_dst),
      channels_(params.channels),
      grid_(small_boxes(params.positions, kPositions)) {}

Index BiasGradient::part_floats() const { return round_up(channels_, kChannels) + kPositions * kChannels; }

Index BiasGradient::scratch_bytes() const { return 4 * threads_ * part_floats(); }

void BiasGradient::run(Addresses tensors, char* scratch) const {
  float* const parts = reinterpret_cast<float*>(scratch);
  parallel(threads_, [&](int part) {
    float *const sums = parts + part * part_floats(), *const values = sums + round_up(channels_, kChannels);
    fill(sums, channels_, 0);
    const Range boxes = share(grid_.count(), threads_, part);
    for (Index index = boxes.begin; index < boxes.end; ++index) {
      const Box box = grid_.box(grid_.coordinates(index));
      for (Index first = 0; first < channels_; first += kChannels) {
        const Range channels{first, std::min(first + kChannels, channels_)};
        load_box(view_, tensors[view_.slot], box, channels, values, dense_strides(box.count, kChannels));
        for_each_vector(channels.size(), [&](Index at, auto lanes) {
          Vec sum{};
          for (Index position = volume(box.count); position-- > 0;)
            sum += load(values + position * kChannels + at, lanes);
          store(sums + first + at, load(sums + first + at) + sum);
        });
      }
    }
  });
  // Add the parts up in order. A large team has so many that this is worth sharing too.
  const Index lines = ceil_div(channels_, kLineFloats);
  const int adders = int(std::clamp<Index>(threads_ * lines / kLinesPerAdder, 1, threads_));
  parallel(adders, [&](int adder) {
    const Range own = share(lines, adders, adder);
    const Index first = own.begin * kLineFloats, end = std::min(own.end * kLineFloats, channels_);
    if (first >= end) return;
    for (int part = 1; part < threads_; ++part)
      for (Index at = first; at < end; at += kLanes)
        store(parts + at, load(parts + at) + load(parts + part * part_floats() + at));
    store_block(parts + first, 0, 1, end - first, {type_, tensors[slot_] + first * size_of(type_), 0, 1});
  });
}

}  // namespace tunery::TUNERY_ISA
