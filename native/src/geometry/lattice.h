// Lays out a box of the source so that a matrix unit, which loads 16 rows at one pitch, can convolve it.
//
// The box is copied with its padding, and a stride deals its positions out to phases. Each tap is then one offset for
// all rows, and rows run on from line to line and from image to image; the few that fall on padding are dropped. Where
// a box spans an axis, the padding after one line is also the padding before the next. A divisor deals the outputs out
// to phases instead, and each of those meets only its own taps.
//
// The copy is [block of the reduction][phase of the input][position][`unit` bytes].
#pragma once

#include "geometry/schedule.h"

namespace tunery {

class Lattice {
 public:
  // Outputs `divisor` apart from `first` on. A step's `b` is block * taps() + tap.
  struct OutputPhase {
    Extents first;
    std::vector<Segment> steps;
  };

  // With `folded`, a position holds a whole window along the width, which so has one tap.
  Lattice(const Convolution& conv, const Extents& box, bool folded, Index blocks, Index unit);

  // Reads the rows of a matrix where they lie instead, `pitch` bytes apart. Boxes must have 16 rows, but for the last.
  void read_in_place(Index pitch);
  // Without `c_strides`, the output is a dense box of `c_unit` bytes a position.
  void build(const std::optional<Extents>& c_strides, Index c_unit);

  const BoxGrid& grid() const { return grid_; }
  Index taps() const { return taps_; }
  const std::vector<OutputPhase>& phases() const { return phases_; }
  // In runs of 16; see amx/microkernel.h.
  const std::vector<Row>& slots(const Box& outputs, Index phase) const;
  Index most_slots() const { return most_slots_; }
  Index row_pitch() const { return row_pitch_; }
  // Of the output that a row of the copy gives, within its box.
  Extents position(const Row& row, Index phase) const;

  // What is copied. Position p of input phase f holds input first_inputs(outputs, f) + p * stride, or else padding.
  // After the positions of each phase comes padding up to `phase_pitch`.
  Index input_phases() const { return volume(input_phase_counts_); }
  Extents first_inputs(const Box& outputs, Index phase) const;
  const Extents& counts() const { return counts_; }
  const Extents& pitches() const { return pitches_; }
  Index phase_pitch() const { return phase_pitch_; }
  Index block_pitch() const { return block_pitch_; }
  // With room for the last run of rows to read past the end.
  Index bytes() const { return blocks_ * block_pitch_ + kRun * row_pitch_; }

 private:
  static constexpr Index kRun = 16;

  struct Tap {
    Index tap, input_phase, shift;
  };
  // Along one axis.
  struct Line {
    Index first;                         // The input that output 0 meets first.
    std::vector<Index> residues;         // Of each input phase, from `first`.
    std::vector<std::vector<Tap>> taps;  // By output phase.
    Index halo = 0;
  };

  static Line line(const Axis& axis);
  Index shared_padding(int axis, Index outputs) const;
  std::vector<Segment> steps(const Extents& phase) const;
  std::vector<Row> slots(const Extents& box, const Extents& phase, const Extents& c_strides) const;

  std::array<Axis, kAxes> axes_;
  BoxGrid grid_;
  std::array<Line, kAxes> lines_;
  Extents input_phase_counts_, counts_, pitches_;
  Index blocks_, taps_ = 1, row_pitch_, phase_pitch_, block_pitch_, most_slots_ = 0;
  bool in_place_ = false;
  std::vector<OutputPhase> phases_;
  // By which axes of the box are cut short, then by phase.
  std::array<std::vector<std::vector<Row>>, 1 << kAxes> slots_;
};

}  // namespace tunery
