#include "conv/weight_gradient.h"

#include "core/work_queue.h"
#include "isa/convert.h"

namespace tunery::TUNERY_ISA {
namespace {

constexpr Index kVectorsPerSlice = 2048;

}  // namespace

WeightGradient::WeightGradient(const WeightGradientParams& params, int threads, Index rows_per_channel)
    : conv_(params.convolution),
      dot_(parse_dot(params.tile.dot)),
      microkernel_(params.tile, dot_, conv_.depthwise),
      width_(microkernel_.width()),
      panels_(ceil_div(conv_.out_channels, width_)),
      block_channels_(std::min(conv_.in_channels, params.block_channels)),
      block_panels_(std::min(panels_, params.block_panels)),
      threads_(threads),
      splits_(params.splits),
      rows_per_channel_(rows_per_channel),
      channel_blocks_(ceil_div(conv_.in_channels, block_channels_)),
      column_blocks_(ceil_div(panels_, block_panels_)),
      tasks_(conv_.groups * channel_blocks_ * column_blocks_) {
  if (params.bias) bias_.emplace(*params.bias, threads_);
}

// An unsplit task is finished at once, so its sums are only the thread's own.
Index WeightGradient::sums_bytes() const {
  return round_up(4 * (splits() > 1 ? splits() * tasks_ : threads_) * block_panels_ * panel_floats(), kCacheLine);
}

Index WeightGradient::scratch_bytes() const {
  const Index own = threads_ * thread_bytes() + sums_bytes() + WorkQueue::scratch_bytes(threads_);
  return std::max(own, bias_ ? bias_->scratch_bytes() : 0);
}

WeightGradient::Task WeightGradient::task(Index index) const {
  const Index first = index / column_blocks_ % channel_blocks_ * block_channels_;
  return {index / column_blocks_ / channel_blocks_,
          {first, std::min(first + block_channels_, conv_.in_channels)},
          share(panels_, column_blocks_, index % column_blocks_)};
}

// Counts the sums that a unit of the reduction adds to.
Workload WeightGradient::workload() const {
  return Workload().add_round(threads_, [&](int part) {
    double work = 0;
    const Range items = share(splits() * tasks_, threads_, part);
    for (Index item = items.begin; item < items.end; ++item) {
      const Task some = task(item % tasks_);
      const Index sums = some.channels.size() * ceil_div(columns_of(some.panels).size(), kLanes);
      work += double(sums) * share(units(), splits(), item / tasks_).size();
    }
    return work;
  });
}

void WeightGradient::run(Addresses tensors, const char*, char* scratch) const {
  const Index task_floats = block_panels_ * panel_floats(), split_count = splits();
  float* const all_sums = floats(scratch + threads_ * thread_bytes());
  const auto finish_panel = [&](const Task& some, Index panel, float* sums, int part) {
    const Index index = some.panels.begin + panel;
    finish(tensors, some, columns_of({index, index + 1}), sums, scratch + part * thread_bytes());
  };
  // An item is one split of one task.
  const auto items_of = [&](int part) { return share(split_count * tasks_, threads_, part); };
  const WorkQueue queue(scratch + threads_ * thread_bytes() + sums_bytes(), threads_, split_count * tasks_ > threads_,
                        [&](int part) { return items_of(part).size(); });
  parallel(threads_, [&](int part) {
    queue.drain(part, items_of(part).size(), [&](int owner, Index index) {
      const Index item = items_of(owner).begin + index;
      const Task some = task(item % tasks_);
      float* const sums = all_sums + (split_count > 1 ? item : part) * task_floats;
      accumulate(tensors, some, share(units(), split_count, item / tasks_), sums, scratch + part * thread_bytes());
      if (split_count > 1) return;
      for (Index panel = 0; panel < some.panels.size(); ++panel)
        finish_panel(some, panel, sums + panel * panel_floats(), part);
    });
  });
  // Calls body(task, panel, its sums, part, slice) for each of `slices` of each panel of the first split.
  const auto for_each_panel = [&](Index slices, const auto& body) {
    parallel(threads_, [&](int part) {
      const Range items = share(tasks_ * block_panels_ * slices, threads_, part);
      for (Index item = items.begin; item < items.end; ++item) {
        const Index index = item / slices, panel = index % block_panels_;
        const Task some = task(index / block_panels_);
        if (panel < some.panels.size()) body(some, panel, all_sums + index * panel_floats(), part, item % slices);
      }
    });
  };
  // Add the other splits to the first one's sums, and finish those. Few panels of many splits are added in slices.
  if (split_count > 1) {
    const Index worthwhile = split_count * panel_floats() / kLanes / kVectorsPerSlice;
    const Index slices = std::max<Index>(1, std::min(threads_ / (tasks_ * block_panels_), worthwhile));
    for_each_panel(slices, [&](const Task& some, Index panel, float* sums, int part, Index slice) {
      const Index index = some.panels.begin + panel;
      const Index row_vectors = ceil_div(columns_of({index, index + 1}).size(), kLanes);
      const Range own = share(rows_per_channel_ * some.channels.size() * row_vectors, slices, slice);
      for (Index split = 1; split < split_count; ++split) {
        const float* const other = sums + split * tasks_ * task_floats;
        for (Index at = own.begin * kLanes; at < own.end * kLanes; at += kLanes)
          store(sums + at, load(sums + at) + load(other + at));
      }
      if (slices == 1) finish_panel(some, panel, sums, part);
    });
    if (slices > 1)
      for_each_panel(1, [&](const Task& some, Index panel, float* sums, int part, Index) {
        finish_panel(some, panel, sums, part);
      });
  }
  if (bias_) bias_->run(tensors, scratch);
}

}  // namespace tunery::TUNERY_ISA
