// Any operation where an output element depends on one element of each operand, between any layouts and types:
// reorder, concat, split, an activation with post-ops, and zeroing block padding.
//
// The solver cuts the work into boxes, loop nests in which every operand has constant strides. A box is cut into
// two-dimensional tiles, whose columns are its innermost loop and whose rows are any other.
#include "params/pointwise.h"
#include "core/kernel.h"
#include "core/memory.h"
#include "core/parallel.h"
#include "eltwise/step.h"
#include "isa/vec.h"
#include "movement/copy.h"

namespace tunery::TUNERY_ISA {
namespace {

// Loops of one iteration are left out, and no tensor has more than 2^40 elements outside its padding.
constexpr int kMostLoops = 64;

struct Operand : OperandParams {
  // `index` has the position of a tile's first element in every loop.
  Block tile(Addresses tensors, const Index* index, int row_loop) const {
    Index at = offset;
    for (std::size_t loop = 0; loop < strides.size(); ++loop) at += index[loop] * strides[loop];
    return {type, tensors[slot] + at * size_of(type), strides[row_loop], strides.back()};
  }
};

// Its operands are dst, then src, then those of the steps. With dst alone, it writes zeros.
class Box {
 public:
  explicit Box(const LoopNestParams& params)
      : counts_(params.counts), extents_(params.tile), row_loop_(int(params.row_loop)), steps_(params.steps) {
    for (const OperandParams& operand : params.operands) operands_.push_back({operand});
    for (std::size_t loop = 0; loop < counts_.size(); ++loop) tiles_ *= ceil_div(counts_[loop], extents_[loop]);
    moves_bits_ = operands_.size() == 1 || (steps_.empty() && operands_[0].type == operands_[1].type);
  }

  Index tiles() const { return tiles_; }
  Index buffer_floats() const { return moves_bits_ ? 0 : round_up(extents_[row_loop_] * extents_.back(), 16); }

  void run(Addresses tensors, Range tiles, float* buffers) const {
    const int last = int(counts_.size()) - 1;
    Index index[kMostLoops], rest = tiles.begin;
    for (int loop = last; loop >= 0; --loop) {
      const Index trips = ceil_div(counts_[loop], extents_[loop]);
      index[loop] = rest % trips * extents_[loop];
      rest /= trips;
    }
    const auto extent = [&](int loop) { return std::min(extents_[loop], counts_[loop] - index[loop]); };
    for (Index tile = tiles.begin; tile < tiles.end; ++tile) {
      run_tile(tensors, index, extent(row_loop_), extent(last), buffers);
      for (int loop = last; loop >= 0 && (index[loop] += extents_[loop]) >= counts_[loop]; --loop) index[loop] = 0;
    }
  }

 private:
  void run_tile(Addresses tensors, const Index* index, Index rows, Index columns, float* values) const {
    const Block dst = operands_[0].tile(tensors, index, row_loop_);
    if (operands_.size() == 1) return zero_block(rows, columns, dst);
    if (moves_bits_) return copy_block(operands_[1].tile(tensors, index, row_loop_), rows, columns, dst);
    const Index count = round_up(rows * columns, kLanes);
    const Operand* next = &operands_[1];
    const auto load_next = [&](float* to) {
      write(to + count - kLanes, broadcast(1));  // spare lanes must not hold slow subnormals
      load_block(next++->tile(tensors, index, row_loop_), rows, columns, to, columns);
      return to;
    };
    load_next(values);
    for (const StepParams& step : steps_) {
      if (step.activation)
        apply_activation(*step.activation, values, count);
      else
        combine(step, values, load_next(values + buffer_floats()), count);
    }
    store_block(values, columns, rows, columns, dst);
  }

  std::vector<Index> counts_, extents_;  // of each loop, and of a tile along it
  int row_loop_;
  std::vector<Operand> operands_;
  std::vector<StepParams> steps_;
  Index tiles_ = 1;
  bool moves_bits_;
};

class Pointwise : public Kernel {
 public:
  explicit Pointwise(const PointwiseParams& params) : threads_(int(params.threads)) {
    for (const LoopNestParams& box : params.boxes)
      part_floats_ = std::max(part_floats_, 2 * boxes_.emplace_back(box).buffer_floats());
  }

  Index scratch_bytes() const override { return threads_ * part_floats_ * 4; }

  void run(Addresses tensors, const char*, char* scratch) const override {
    parallel(threads_, [&](int part) {
      Index turn = part;
      for (const Box& box : boxes_) {
        // Large boxes are all cut alike, so that a thread stays in one region. Small ones are dealt out in turn.
        const bool small = box.tiles() < 4 * threads_;
        const Range tiles = share(box.tiles(), threads_, small ? turn % threads_ : part);
        if (small) turn += threads_ - box.tiles() % threads_;
        if (tiles.size()) box.run(tensors, tiles, reinterpret_cast<float*>(scratch) + part * part_floats_);
      }
    });
  }

 private:
  int threads_;
  std::vector<Box> boxes_;
  Index part_floats_ = 0;
};

}  // namespace

std::unique_ptr<Kernel> make_kernel(const PointwiseParams& params) { return std::make_unique<Pointwise>(params); }

}  // namespace tunery::TUNERY_ISA
