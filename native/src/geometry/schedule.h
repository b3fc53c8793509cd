// Turns a box of output positions into rows for the microkernel, without a copy of the input and without ever
// multiplying padding. Positions that meet the same taps form a group; the edges, the corners and each phase of a
// strided gradient are groups of their own. Boxes that look alike share one schedule, so the tables stay small.
//
// For a 3x3 kernel with padding 1, a box in the top left corner has four groups:
//
//     A B B B      A meets 4 taps, B and C meet 6, and D meets all 9.
//     C D D D      Along each axis there are two phases, the edge and the rest,
//     C D D D      and a group is one phase of each axis.
#pragma once

#include "geometry/convolution.h"

namespace tunery {

// Bytes from the start of the box, in the input and in the output.
struct Row {
  Index a, c;
};

// A run of the reduction: `words` steps from byte `a` of a row and from step `b` of the weights.
struct Segment {
  Index a, b, words;
};

struct RowGroup {
  Index first_row, rows;
  std::vector<Segment> segments;
  std::vector<int> chunk_starts;  // Into `segments`, with an end marker.
};

struct Schedule {
  std::vector<Row> rows;
  std::vector<RowGroup> groups;

  // How many words the rows multiply in these chunks, all together.
  Index row_words(Range chunks) const;
};

struct Addressing {
  Extents a_strides;                 // Bytes.
  Index a_step;                      // Bytes between the words of a segment.
  std::optional<Extents> c_strides;  // Bytes; without them the output is a dense box of `c_unit` bytes a position.
  Index c_unit;
  Index words_per_tap, words_per_chunk;
};

class Scheduler {
 public:
  struct Task {
    Box outputs, inputs;  // The inputs leave out the padding.
    const Schedule* schedule;
  };

  Scheduler(const Convolution& conv, const BoxGrid& grid);

  // Of the inputs of any box.
  const Extents& input_extent() const { return input_extent_; }
  void build(const Addressing& addressing);
  Task task(Index box) const;

 private:
  // Along one axis of one box: the positions that meet the same taps, and the input of each one's first tap.
  struct Phase {
    std::vector<Index> taps, outputs, inputs;
    bool operator==(const Phase& other) const;
  };
  // All the phases along one axis of one box.
  using Pattern = std::vector<Phase>;

  Range inputs(int axis, Index first, Index count) const;
  Pattern pattern(int axis, Index first, Index count) const;
  Schedule schedule(const Extents& patterns, const Addressing& addressing) const;
  RowGroup group(const std::array<const Phase*, kAxes>& phases, const Addressing& addressing) const;

  std::array<Axis, kAxes> axes_;
  BoxGrid grid_;
  Extents input_extent_{}, pattern_counts_{};
  std::array<std::vector<Pattern>, kAxes> patterns_;
  std::array<std::vector<int>, kAxes> pattern_of_box_;
  std::vector<Schedule> schedules_;
};

}  // namespace tunery
