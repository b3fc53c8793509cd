// Any operation where an output element depends on one element of each operand, between any layouts and types:
// reorder, concat, split, an activation with post-ops, and zeroing block padding.
//
// The solver cuts the work into boxes. Their operands are dst, then src, then those of the steps. With dst alone, a
// box writes zeros.
#include "movement/copy.h"
#include "movement/loop_nest.h"

namespace tunery::TUNERY_ISA {
namespace {

constexpr std::size_t kDst = 0, kSrc = 1, kFirstStepOperand = 2;

bool moves_bits(const LoopNestParams& box) {
  return box.operands.size() == 1 || (box.steps.empty() && box.operands[kDst].type == box.operands[kSrc].type);
}

void run_tile(const Tile& tile, float* values, float* spare) {
  const Block dst = tile.of(kDst);
  if (tile.nest.operands.size() == 1) return zero_block(tile.rows, tile.columns, dst);
  if (moves_bits(tile.nest)) return copy_block(tile.of(kSrc), tile.rows, tile.columns, dst);
  tile.load(kSrc, values);
  tile.apply_steps(kFirstStepOperand, values, spare);
  store_block(values, tile.columns, tile.rows, tile.columns, dst);
}

class Pointwise : public Kernel {
 public:
  explicit Pointwise(const PointwiseParams& params)
      : threads_(int(params.threads)),
        nests_(params.boxes),
        buffer_floats_(std::all_of(params.boxes.begin(), params.boxes.end(), moves_bits) ? 0 : nests_.buffer_floats()) {
  }

  Index scratch_bytes() const override { return threads_ * 2 * buffer_floats_ * 4; }

  void run(Addresses tensors, const char*, char* scratch) const override {
    parallel(threads_, [&](int part) {
      float* const values = reinterpret_cast<float*>(scratch) + part * 2 * buffer_floats_;
      nests_.for_each_tile(tensors, threads_, part,
                           [&](const Tile& tile) { run_tile(tile, values, values + buffer_floats_); });
    });
  }

 private:
  int threads_;
  LoopNests nests_;
  Index buffer_floats_;
};

}  // namespace

std::unique_ptr<Kernel> make_kernel(const PointwiseParams& params) { return std::make_unique<Pointwise>(params); }

}  // namespace tunery::TUNERY_ISA
