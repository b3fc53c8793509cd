#include "geometry/schedule.h"

#include <map>

namespace tunery {

Index Schedule::row_words(Range chunks) const {
  Index sum = 0;
  for (const RowGroup& group : groups)
    for (int index = group.chunk_starts[chunks.begin]; index < group.chunk_starts[chunks.end]; ++index)
      sum += group.rows * group.segments[index].words;
  return sum;
}

bool Scheduler::Phase::operator==(const Phase& other) const {
  return taps == other.taps && outputs == other.outputs && inputs == other.inputs;
}

// Finds each axis's distinct patterns, and which of them each box has.
Scheduler::Scheduler(const Convolution& conv, const BoxGrid& grid) : axes_(conv.axes), grid_(grid) {
  for (int axis = 0; axis < kAxes; ++axis) {
    const Axis& along = axes_[axis];
    const Index extent = grid.extent()[axis];
    std::vector<Pattern>& patterns = patterns_[axis];
    std::map<Index, int> interior;  // Away from the edges, only the phase of its first position tells boxes apart.
    for (Index first = 0; first < along.output; first += extent) {
      const Index count = std::min(extent, along.output - first);
      const Range inside = inputs(axis, first, count);
      input_extent_[axis] = std::max({input_extent_[axis], inside.size(), Index(1)});
      const bool is_interior = count == extent && inside.size() == along.reach(first, count).size();
      const auto known = is_interior ? interior.find(first % along.divisor) : interior.end();
      if (known != interior.end()) {
        pattern_of_box_[axis].push_back(known->second);
        continue;
      }
      Pattern found = pattern(axis, first, count);
      const int index = int(std::find(patterns.begin(), patterns.end(), found) - patterns.begin());
      if (index == int(patterns.size())) patterns.push_back(std::move(found));
      if (is_interior) interior[first % along.divisor] = index;
      pattern_of_box_[axis].push_back(index);
    }
    pattern_counts_[axis] = Index(patterns.size());
  }
}

Range Scheduler::inputs(int axis, Index first, Index count) const {
  const Range reach = axes_[axis].reach(first, count);
  const Index begin = std::clamp<Index>(reach.begin, 0, axes_[axis].input);
  return {begin, std::clamp(reach.end, begin, axes_[axis].input)};
}

Scheduler::Pattern Scheduler::pattern(int axis, Index first, Index count) const {
  const Axis& along = axes_[axis];
  const Index base = inputs(axis, first, count).begin;
  Pattern phases;
  std::vector<Index> taps;
  for (Index position = 0; position < count; ++position) {
    const Index origin = along.origin(first + position);
    // Keep the taps that land on an input: not in the padding, nor in a gap that the divisor leaves.
    taps.clear();
    for (Index tap = 0, at = origin; tap < along.kernel; ++tap, at += along.dilation)
      if (at >= 0 && at < along.input * along.divisor && at % along.divisor == 0) taps.push_back(tap);
    // Join the phase that has the same taps, or start one.
    auto phase = std::find_if(phases.begin(), phases.end(), [&](const Phase& p) { return p.taps == taps; });
    if (phase == phases.end()) phase = phases.insert(phase, {taps, {}, {}});
    phase->outputs.push_back(position);
    phase->inputs.push_back(taps.empty() ? 0 : (origin + taps[0] * along.dilation) / along.divisor - base);
  }
  return phases;
}

void Scheduler::build(const Addressing& addressing) {
  for_each_position(pattern_counts_, [&](const Extents& at) { schedules_.push_back(schedule(at, addressing)); });
}

// Every combination of one phase per axis is a group, and every combination of their positions one of its rows.
Schedule Scheduler::schedule(const Extents& patterns, const Addressing& addressing) const {
  Extents phase_counts, box{};
  for (int axis = 0; axis < kAxes; ++axis) {
    phase_counts[axis] = Index(patterns_[axis][patterns[axis]].size());
    for (const Phase& phase : patterns_[axis][patterns[axis]]) box[axis] += Index(phase.outputs.size());
  }
  const Extents c_strides = addressing.c_strides.value_or(dense_strides(box, addressing.c_unit));
  Schedule result;
  for_each_position(phase_counts, [&](const Extents& which) {
    std::array<const Phase*, kAxes> phases;
    Extents positions;
    for (int axis = 0; axis < kAxes; ++axis) {
      phases[axis] = &patterns_[axis][patterns[axis]][which[axis]];
      positions[axis] = Index(phases[axis]->outputs.size());
    }
    result.groups.push_back(group(phases, addressing));
    result.groups.back().first_row = Index(result.rows.size());
    result.groups.back().rows = volume(positions);
    for_each_position(positions, [&](const Extents& at) {
      Row row{};
      for (int axis = 0; axis < kAxes; ++axis) {
        row.a += phases[axis]->inputs[at[axis]] * addressing.a_strides[axis];
        row.c += phases[axis]->outputs[at[axis]] * c_strides[axis];
      }
      result.rows.push_back(row);
    });
  });
  return result;
}

// Lists the segments of the taps that a group meets, in the order of the packed weights.
RowGroup Scheduler::group(const std::array<const Phase*, kAxes>& phases, const Addressing& addressing) const {
  Extents tap_counts, kernel;
  for (int axis = 0; axis < kAxes; ++axis)
    tap_counts[axis] = Index(phases[axis]->taps.size()), kernel[axis] = axes_[axis].kernel;
  const Index chunk_words = addressing.words_per_chunk;
  RowGroup result{};
  std::vector<Segment>& segments = result.segments;
  const auto open_chunks = [&](Index count) {
    if (Index(result.chunk_starts.size()) < count) result.chunk_starts.resize(count, int(segments.size()));
  };
  for_each_position(tap_counts, [&](const Extents& at) {
    // Where this tap starts: `a` bytes past a row's first tap, and `b` words into the panel.
    Index a = 0, b = 0;
    for (int axis = 0; axis < kAxes; ++axis) {
      const std::vector<Index>& taps = phases[axis]->taps;
      a += (taps[at[axis]] - taps[0]) * axes_[axis].dilation / axes_[axis].divisor * addressing.a_strides[axis];
      b = b * kernel[axis] + taps[at[axis]];
    }
    b *= addressing.words_per_tap;
    // Cut it where a chunk ends, and join it to the segment before where both operands run straight on.
    for (const Index end = b + addressing.words_per_tap; b < end;) {
      const Index words = std::min(end - b, chunk_words - b % chunk_words);
      open_chunks(b / chunk_words + 1);
      Segment* const last = int(segments.size()) > result.chunk_starts.back() ? &segments.back() : nullptr;
      if (last && last->b + last->words == b && last->a + last->words * addressing.a_step == a)
        last->words += words;
      else
        segments.push_back({a, b, words});
      a += words * addressing.a_step, b += words;
    }
  });
  open_chunks(ceil_div(volume(kernel) * addressing.words_per_tap, chunk_words) + 1);
  return result;
}

Scheduler::Task Scheduler::task(Index box) const {
  const Extents at = grid_.coordinates(box);
  Task task{grid_.box(at), {}, nullptr};
  Index index = 0;
  for (int axis = 0; axis < kAxes; ++axis) {
    const Range range = inputs(axis, task.outputs.begin[axis], task.outputs.count[axis]);
    task.inputs.begin[axis] = range.begin, task.inputs.count[axis] = range.size();
    index = index * pattern_counts_[axis] + pattern_of_box_[axis][at[axis]];
  }
  task.schedule = &schedules_[index];
  return task;
}

}  // namespace tunery
