// Batch norm, forward and backward: two sums per channel, then one affine map per channel.
//
// Threads take either channel blocks, each finished while it is still in cache, or slices of the batch's positions,
// whose sums are then merged in a fixed order. Sums run in f32 for a few rows at a time, and beyond that in f64.
#include <numeric>

#include "core/kernel.h"
#include "core/memory.h"
#include "core/parallel.h"
#include "isa/convert.h"
#include "movement/channels.h"
#include "movement/slot.h"
#include "norm/batch_norm_loops.h"
#include "norm/moments.h"
#include "params/norm.h"

namespace tunery::TUNERY_ISA {
namespace {

constexpr Index kLeastWidth = 64;  // enough independent sums to hide their latency
constexpr Index kRowsInF32 = 128;
constexpr int kMostSlicesMergedByAll = 3;

// Of one channel over one slice: its mean and variance, or backward the sums of g and of g * (src - mean).
struct Sums {
  double first, second;
};

// Whole vectors where a few blocks make that so.
Index row_width(Index block) {
  return block < kLeastWidth ? round_up(kLeastWidth, std::lcm<Index>(block, kLanes)) : block;
}

class BatchNorm : public Kernel {
 public:
  explicit BatchNorm(const BatchNormParams& params)
      : view_(params.view),
        type_(params.type),
        backward_(params.diff_dst.has_value()),
        global_stats_(params.global_stats),
        epsilon_(params.epsilon),
        dst_(params.dst),
        diff_dst_(params.diff_dst),
        workspace_(params.workspace),
        mean_(params.slots.mean),
        variance_(params.slots.variance),
        scale_(params.slots.scale),
        shift_(params.slots.shift),
        diff_scale_(params.diff_scale),
        diff_shift_(params.diff_shift),
        loops_(type_, backward_, params.relu, global_stats_),
        threads_(int(params.threads)),
        slices_(params.split_positions ? threads_ : 1),
        needs_sums_(!global_stats_ || diff_scale_ || diff_shift_),
        count_(view_.batch * view_.positions),
        width_(row_width(view_.block)),
        pitch_(round_up(width_, 16)),
        slice_sums_(round_up(view_.channels, kCacheLine / sizeof(Sums))) {}

  Index scratch_bytes() const override { return rows_offset(threads_); }

  Workload workload() const override { return Workload().add_shared(threads_, slices_ == 1 ? view_.blocks : count_); }

  void run(Addresses tensors, const char*, char* scratch) const override {
    Sums* const sums = reinterpret_cast<Sums*>(scratch);
    const auto row_of = [&](int part) {
      float* const base = reinterpret_cast<float*>(scratch + rows_offset(part));
      std::fill_n(base, 6 * pitch_, 0.f);
      return NormRow{base, base + pitch_, base + 2 * pitch_, base + 3 * pitch_, base + 4 * pitch_, base + 5 * pitch_};
    };
    if (slices_ == 1)
      return parallel(threads_, [&](int part) {
        const NormRow row = row_of(part);
        const Range mine = share(view_.blocks, threads_, part);
        for (Index block = mine.begin; block < mine.end; ++block) {
          if (needs_sums_) measure(tensors, block, 0, row, sums);
          apply(tensors, block, 0, row, sums);
        }
      });
    if (needs_sums_)
      parallel(threads_, [&](int part) {
        const NormRow row = row_of(part);
        for (Index block = 0; block < view_.blocks; ++block) measure(tensors, block, part, row, sums);
      });
    if (needs_sums_ && merges_apart())
      parallel(threads_, [&](int part) {
        const Range mine = share(view_.channels, threads_, part);
        for (Index channel = mine.begin; channel < mine.end; ++channel) sums[channel] = merge_slices(sums, channel);
      });
    parallel(threads_, [&](int part) {
      const NormRow row = row_of(part);
      for (Index block = 0; block < view_.blocks; ++block) apply(tensors, block, part, row, sums);
    });
  }

 private:
  Index rows_offset(int part) const { return slices_ * slice_sums_ * sizeof(Sums) + part * 6 * pitch_ * 4; }
  Range slice_range(int slice) const { return share(count_, slices_, slice); }

  // Calls body(run) over a block's part of a slice, in runs of at most `most` positions.
  template <class Body>
  void for_each_run(Addresses tensors, Index block, int slice, Index most, Body body) const {
    const Range range = slice_range(slice);
    // A lone block's images follow one another.
    const Index positions = view_.blocks == 1 ? count_ : view_.positions;
    Index image = range.begin / positions, position = range.begin % positions;
    for (Index left = range.size(); left > 0;) {
      const Index length = std::min({most, left, positions - position}), at = view_.offset(image, block, position);
      const auto in = [&](const Slot& slot, Index size) { return slot ? slot.in(tensors) + at * size : nullptr; };
      body(NormRun{tensors[0] + at * size_of(type_), in(diff_dst_, size_of(type_)), in(workspace_, 1),
                   in(dst_, size_of(type_)), length * view_.block, width_});
      left -= length;
      if ((position += length) == positions) position = 0, ++image;
    }
  }

  // Repeats the first block's worth of `values` along the row.
  void spread(float* values) const {
    if (view_.block == 1) {
      const Vec value = broadcast(values[0]);
      for (Index at = 0; at < width_; at += kLanes) write(values + at, value);
    } else {
      for (Index at = view_.block; at < width_; at += view_.block) std::copy_n(values, view_.block, values + at);
    }
  }

  void add_up(Addresses tensors, Index block, int slice, const NormRow& row, Sums* sums) const {
    const Index channels = view_.channels_in(block);
    std::fill_n(sums, channels, Sums{});
    Index rows = 0;
    const auto flush = [&] {
      for (Index channel = 0; channel < channels; ++channel) {
        Sums sum = sums[channel];
        for (Index at = channel; at < width_; at += view_.block)
          sum.first += row.first_sums[at], sum.second += row.second_sums[at];
        sums[channel] = sum;
      }
      std::fill_n(row.first_sums, 2 * pitch_, 0.f);
      rows = 0;
    };
    spread(row.centre);
    for_each_run(tensors, block, slice, kRowsInF32 * width_ / view_.block, [&](const NormRun& run) {
      loops_.add_up(run, row);
      if ((rows += ceil_div(run.count, width_)) >= kRowsInF32) flush();
    });
    if (rows) flush();
  }

  void measure(Addresses tensors, Index block, int slice, const NormRow& row, Sums* all_sums) const {
    const Index first = block * view_.block, channels = view_.channels_in(block), count = slice_range(slice).size();
    Sums* const sums = all_sums + slice * slice_sums_ + first;
    for (Index c = 0; c < channels; ++c) row.centre[c] = backward_ ? mean_.in<float>(tensors)[first + c] : 0;
    add_up(tensors, block, slice, row, sums);
    if (backward_ || count == 0) return;
    const double weight = 1.0 / count;
    const auto moments = [&](Index c) {
      return Moments<double>(row.centre[c], sums[c].first * weight, sums[c].second * weight);
    };
    bool accurate = true;
    for (Index c = 0; c < channels; ++c) accurate &= moments(c).is_accurate();
    if (!accurate) {
      for (Index c = 0; c < channels; ++c) row.centre[c] = float(moments(c).mean());
      add_up(tensors, block, slice, row, sums);
    }
    for (Index c = 0; c < channels; ++c) sums[c] = {moments(c).mean(), moments(c).clamped_variance()};
  }

  // Each thread needs every channel's total. With many slices, a round of its own leaves those in the first slice.
  bool merges_apart() const { return slices_ > kMostSlicesMergedByAll; }

  Sums merged(const Sums* sums, Index channel) const {
    return slices_ == 1 || merges_apart() ? sums[channel] : merge_slices(sums, channel);
  }

  Sums merge_slices(const Sums* sums, Index channel) const {
    Sums total{};
    const auto weight = [&](int slice) { return backward_ ? 1 : double(slice_range(slice).size()) / count_; };
    for (int slice = 0; slice < slices_; ++slice)
      total.first += weight(slice) * sums[slice * slice_sums_ + channel].first;
    for (int slice = 0; slice < slices_; ++slice) {
      const Sums& part = sums[slice * slice_sums_ + channel];
      const double distance = backward_ ? 0 : part.first - total.first;
      total.second += weight(slice) * (part.second + distance * distance);
    }
    return total;
  }

  // The first slice also writes the per-channel outputs.
  void apply(Addresses tensors, Index block, int slice, const NormRow& row, const Sums* sums) const {
    const Index first = block * view_.block, channels = view_.channels_in(block);
    const bool given = backward_ || global_stats_;
    const auto in = [&](const Slot& slot) { return slot ? slot.in<float>(tensors) + first : nullptr; };
    float *const mean = in(mean_), *const variance = in(variance_);
    const float *const scale = in(scale_), *const shift = in(shift_);

    // `factor` holds the variance for now, and `term` what `centre` lacks of the mean.
    for (Index c = 0; !given && c < channels; ++c) {
      const Sums total = merged(sums, first + c);
      row.centre[c] = float(total.first), row.factor[c] = float(total.second);
      row.term[c] = float(total.first - row.centre[c]);
      if (mean && slice == 0) mean[c] = row.centre[c], variance[c] = row.factor[c];
    }
    for_each_vector(channels, [&](Index c, int lanes) {
      if (given) write(row.centre + c, load(mean + c, lanes));
      const Vec deviation = sqrt((given ? load(variance + c, lanes) : read<Vec>(row.factor + c)) + epsilon_);
      const Vec factor = (scale ? load(scale + c, lanes) : broadcast(1)) / deviation;
      const Vec term = shift ? load(shift + c, lanes) : Vec{};
      write(row.term + c, given ? term : term - read<Vec>(row.term + c) * factor);
      write(row.factor + c, backward_ ? 1.f / deviation : factor);
      write(row.diff_factor + c, factor);
    });
    for (Index c = 0; backward_ && needs_sums_ && c < channels; ++c) {
      const Sums total = merged(sums, first + c);
      const double inverse_deviation = row.factor[c], weight = -row.diff_factor[c] / double(count_);
      if (diff_scale_ && slice == 0) in(diff_scale_)[c] = float(total.second * inverse_deviation);
      if (diff_shift_ && slice == 0) in(diff_shift_)[c] = float(total.first);
      row.factor[c] = float(weight * total.second * inverse_deviation * inverse_deviation);
      row.term[c] = float(weight * total.first);
    }
    for (float* values : {row.centre, row.factor, row.term}) spread(values);
    if (backward_) spread(row.diff_factor);
    for_each_run(tensors, block, slice, count_, [&](const NormRun& run) { loops_.apply(run, row); });
  }

  ChannelView view_;
  DType type_;
  bool backward_, global_stats_;
  float epsilon_;
  Slot dst_, diff_dst_, workspace_, mean_, variance_, scale_, shift_, diff_scale_, diff_shift_;
  BatchNormLoops loops_;
  int threads_, slices_;
  bool needs_sums_;
  Index count_, width_, pitch_, slice_sums_;
};

}  // namespace

std::unique_ptr<Kernel> make_kernel(const BatchNormParams& params) { return std::make_unique<BatchNorm>(params); }

}  // namespace tunery::TUNERY_ISA
