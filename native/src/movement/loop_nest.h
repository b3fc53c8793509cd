// Walks a box, a loop nest in which every operand has constant strides, in two-dimensional tiles. A tile's columns are
// the innermost loop, and its rows any other.
#pragma once

#include "core/kernel.h"
#include "core/parallel.h"
#include "eltwise/step.h"
#include "isa/block.h"
#include "isa/vec.h"
#include "params/pointwise.h"

namespace tunery::TUNERY_ISA {

struct Tile {
  Block of(std::size_t operand_index) const {
    const OperandParams& operand = nest.operands[operand_index];
    Index at = operand.offset;
    for (std::size_t loop = 0; loop < operand.strides.size(); ++loop) at += index[loop] * operand.strides[loop];
    return {operand.type, tensors[operand.slot] + at * size_of(operand.type), operand.strides[nest.row_loop],
            operand.strides.back()};
  }

  // In a buffer, the tile's rows are adjacent, and spare lanes fill the last vector.
  Index floats() const { return round_up(rows * columns, kLanes); }
  // Spare lanes must not hold slow subnormals.
  void clear_spare_lanes(float* buffer) const { write(buffer + floats() - kLanes, broadcast(1)); }

  void load(std::size_t operand_index, float* buffer) const {
    clear_spare_lanes(buffer);
    load_block(of(operand_index), rows, columns, buffer, columns);
  }

  // The steps' own operands are the nest's from `next_operand` on. They pass through `spare`.
  void apply_steps(std::size_t next_operand, float* values, float* spare) const {
    for (const StepParams& step : nest.steps) {
      if (step.activation) {
        apply_activation(*step.activation, values, floats());
      } else {
        load(next_operand++, spare);
        combine(step, values, spare, floats());
      }
    }
  }

  const LoopNestParams& nest;
  Addresses tensors;
  const Index* index;  // of its first element, in every loop
  Index rows, columns;
};

class LoopNest {
 public:
  explicit LoopNest(const LoopNestParams& params) : params_(params) {
    for (std::size_t loop = 0; loop < params.counts.size(); ++loop)
      tiles_ *= ceil_div(params.counts[loop], params.tile[loop]);
  }

  Index tiles() const { return tiles_; }
  // For its largest tile, in whole cache lines.
  Index buffer_floats() const { return round_up(params_.tile[params_.row_loop] * params_.tile.back(), 16); }

  template <class Body>
  void for_each_tile(Addresses tensors, Range tiles, const Body& body) const {
    const std::vector<Index>&counts = params_.counts, &extents = params_.tile;
    const int last = int(counts.size()) - 1;
    Index index[kMostLoops], rest = tiles.begin;
    for (int loop = last; loop >= 0; --loop) {
      const Index trips = ceil_div(counts[loop], extents[loop]);
      index[loop] = rest % trips * extents[loop];
      rest /= trips;
    }
    const auto extent = [&](Index loop) { return std::min(extents[loop], counts[loop] - index[loop]); };
    for (Index tile = tiles.begin; tile < tiles.end; ++tile) {
      body(Tile{params_, tensors, index, extent(params_.row_loop), extent(last)});
      for (int loop = last; loop >= 0 && (index[loop] += extents[loop]) >= counts[loop]; --loop) index[loop] = 0;
    }
  }

 private:
  // Loops of one iteration are left out, and no tensor has more than 2^40 elements outside its padding.
  static constexpr int kMostLoops = 64;

  LoopNestParams params_;
  Index tiles_ = 1;
};

// All the boxes of one kernel.
class LoopNests {
 public:
  explicit LoopNests(const std::vector<LoopNestParams>& boxes) : nests_(boxes.begin(), boxes.end()) {
    for (const LoopNest& nest : nests_) {
      tiles_ += nest.tiles();
      buffer_floats_ = std::max(buffer_floats_, nest.buffer_floats());
    }
  }

  Index tiles() const { return tiles_; }
  Index buffer_floats() const { return buffer_floats_; }

  // Calls body(tile) for one part's share of them.
  template <class Body>
  void for_each_tile(Addresses tensors, int parts, int part, const Body& body) const {
    Index turn = part;
    for (const LoopNest& nest : nests_) {
      // Large boxes are all cut alike, so that a thread stays in one region. Small ones are dealt out in turn.
      const bool small = nest.tiles() < 4 * parts;
      const Range tiles = share(nest.tiles(), parts, small ? turn % parts : part);
      if (small) turn += parts - nest.tiles() % parts;
      if (tiles.size()) nest.for_each_tile(tensors, tiles, body);
    }
  }

 private:
  std::vector<LoopNest> nests_;
  Index tiles_ = 0, buffer_floats_ = 0;
};

}  // namespace tunery::TUNERY_ISA
