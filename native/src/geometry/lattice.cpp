#include "geometry/lattice.h"

#include "core/memory.h"

namespace tunery {
namespace {

// So that every box starts at the first phase.
Extents whole_phases(const Convolution& conv, Extents box) {
  for (int axis = 0; axis < kAxes; ++axis)
    box[axis] = std::min(round_up(box[axis], conv.axes[axis].divisor), conv.axes[axis].output);
  return box;
}

}  // namespace

Lattice::Lattice(const Convolution& conv, const Extents& box, bool folded, Index blocks, Index unit)
    : axes_(conv.axes), grid_(conv.outputs(), whole_phases(conv, box)), blocks_(blocks) {
  if (folded) axes_[3].kernel = 1;
  Extents rows, last;
  for (int axis = 0; axis < kAxes; ++axis) {
    lines_[axis] = line(axes_[axis]);
    taps_ *= axes_[axis].kernel;
    input_phase_counts_[axis] = Index(lines_[axis].residues.size());
    rows[axis] = ceil_div(grid_.extent()[axis], axes_[axis].divisor);
    last[axis] = rows[axis] + lines_[axis].halo - 1;
    counts_[axis] = last[axis] + 1 - (grid_.boxes()[axis] == 1 ? shared_padding(axis, rows[axis]) : 0);
  }
  pitches_ = dense_strides(counts_, unit);
  int row_axis = kAxes - 1;
  while (row_axis > 0 && rows[row_axis] == 1) --row_axis;
  row_pitch_ = volume(rows) > 1 ? pitches_[row_axis] : unit;
  phase_pitch_ = inner(last, pitches_) + unit;
  block_pitch_ = (input_phases() * phase_pitch_ / kCacheLine | 1) * kCacheLine;
}

Lattice::Line Lattice::line(const Axis& axis) {
  Line result{INT64_MAX, {}, std::vector<std::vector<Tap>>(axis.divisor)};
  const auto for_each_meeting = [&](auto body) {
    for (Index phase = 0; phase < axis.divisor; ++phase)
      for (Index tap = 0, at = axis.origin(phase); tap < axis.kernel; ++tap, at += axis.dilation)
        if (at % axis.divisor == 0) body(phase, tap, at / axis.divisor);
  };
  for_each_meeting([&](Index, Index, Index input) { result.first = std::min(result.first, input); });
  for_each_meeting([&](Index phase, Index tap, Index input) {
    std::vector<Index>& residues = result.residues;
    const Index residue = (input - result.first) % axis.stride, shift = (input - result.first) / axis.stride;
    const Index input_phase = std::find(residues.begin(), residues.end(), residue) - residues.begin();
    if (input_phase == Index(residues.size())) residues.push_back(residue);
    result.taps[phase].push_back({tap, input_phase, shift});
    result.halo = std::max(result.halo, shift);
  });
  return result;
}

// How many positions are padding at both ends of the axis, in every phase.
Index Lattice::shared_padding(int axis, Index outputs) const {
  const Line& line = lines_[axis];
  const Index stride = axes_[axis].stride, count = outputs + line.halo;
  const Index leading = line.first + *std::max_element(line.residues.begin(), line.residues.end());
  Index shared = 0;
  while (shared < line.halo && leading + shared * stride < 0 &&
         line.first + (count - 1 - shared) * stride >= axes_[axis].input)
    ++shared;
  return shared;
}

void Lattice::read_in_place(Index pitch) {
  in_place_ = true;
  pitches_ = {pitch, 0, 0, 0};
  row_pitch_ = pitch;
  block_pitch_ = kCacheLine;
}

void Lattice::build(const std::optional<Extents>& c_strides, Index c_unit) {
  Extents phase_counts, cut_short;
  for (int axis = 0; axis < kAxes; ++axis) {
    phase_counts[axis] = axes_[axis].divisor;
    cut_short[axis] = 1 + (axes_[axis].output % grid_.extent()[axis] != 0);
  }
  for_each_position(phase_counts, [&](const Extents& phase) { phases_.push_back({phase, steps(phase)}); });
  for_each_position(cut_short, [&](const Extents& is_short) {
    Extents box = grid_.extent();
    for (int axis = 0; axis < kAxes; ++axis)
      if (is_short[axis]) box[axis] = axes_[axis].output % box[axis];
    auto& by_phase = slots_[inner(is_short, {1, 2, 4, 8})];
    for (const OutputPhase& phase : phases_) {
      by_phase.push_back(slots(box, phase.first, c_strides.value_or(dense_strides(box, c_unit))));
      most_slots_ = std::max(most_slots_, Index(by_phase.back().size()));
    }
  });
}

// The taps of one block follow one another, since they read much the same lines.
std::vector<Segment> Lattice::steps(const Extents& phase) const {
  Extents tap_counts;
  for (int axis = 0; axis < kAxes; ++axis) tap_counts[axis] = Index(lines_[axis].taps[phase[axis]].size());
  std::vector<Segment> result;
  for (Index block = 0; block < blocks_; ++block)
    for_each_position(tap_counts, [&](const Extents& at) {
      Index a = 0, input_phase = 0, b = 0;
      for (int axis = 0; axis < kAxes; ++axis) {
        const Tap& tap = lines_[axis].taps[phase[axis]][at[axis]];
        a += tap.shift * pitches_[axis];
        input_phase = input_phase * input_phase_counts_[axis] + tap.input_phase;
        b = b * axes_[axis].kernel + tap.tap;
      }
      result.push_back({block * block_pitch_ + input_phase * phase_pitch_ + a, block * taps_ + b, 1});
    });
  return result;
}

std::vector<Row> Lattice::slots(const Extents& box, const Extents& phase, const Extents& c_strides) const {
  Extents counts;
  for (int axis = 0; axis < kAxes; ++axis) counts[axis] = ceil_div(box[axis] - phase[axis], axes_[axis].divisor);
  std::vector<Row> result;
  Index start = 0;
  for_each_position(counts, [&](const Extents& at) {
    const Index a = inner(at, pitches_);
    if (result.empty() || a - start >= kRun * row_pitch_) {
      // Nothing past a tensor's last row may be read, so there the last run steps back.
      start = in_place_ ? std::min(a, (counts[0] - kRun) * row_pitch_) : a;
      for (Index slot = 0; slot < kRun; ++slot) result.push_back({start + slot * row_pitch_, -1});
    }
    Index c = 0;
    for (int axis = 0; axis < kAxes; ++axis) c += (at[axis] * axes_[axis].divisor + phase[axis]) * c_strides[axis];
    result[result.size() - kRun + (a - start) / row_pitch_].c = c;
  });
  return result;
}

const std::vector<Row>& Lattice::slots(const Box& outputs, Index phase) const {
  int shape = 0;
  for (int axis = 0; axis < kAxes; ++axis) shape |= (outputs.count[axis] != grid_.extent()[axis]) << axis;
  return slots_[shape][phase];
}

Extents Lattice::position(const Row& row, Index phase) const {
  Extents at;
  for (int axis = 0; axis < kAxes; ++axis)
    at[axis] = row.a / pitches_[axis] % counts_[axis] * axes_[axis].divisor + phases_[phase].first[axis];
  return at;
}

Extents Lattice::first_inputs(const Box& outputs, Index phase) const {
  Extents first;
  for (int axis = kAxes; axis-- > 0; phase /= input_phase_counts_[axis])
    first[axis] = outputs.begin[axis] / axes_[axis].divisor * axes_[axis].stride + lines_[axis].first +
                  lines_[axis].residues[phase % input_phase_counts_[axis]];
  return first;
}

}  // namespace tunery
