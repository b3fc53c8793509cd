// Runs kernels one after another on the same tensors. It lets a kernel ignore block padding, which the next zeroes.
#include <algorithm>

#include "core/kernel.h"

namespace tunery::TUNERY_ISA {
namespace {

// The stages share their scratch, and none of them packs.
class Sequence : public Kernel {
 public:
  explicit Sequence(const Params& params) {
    for (const Params& stage : params["stages"].items()) {
      stages_.push_back(make_kernel(stage["name"].text(), stage["params"]));
      scratch_bytes_ = std::max(scratch_bytes_, stages_.back()->scratch_bytes());
    }
  }

  Index scratch_bytes() const override { return scratch_bytes_; }

  void run(Addresses tensors, const char*, char* scratch) const override {
    for (const auto& stage : stages_) stage->run(tensors, nullptr, scratch);
  }

 private:
  std::vector<std::unique_ptr<Kernel>> stages_;
  Index scratch_bytes_ = 0;
};

}  // namespace

std::unique_ptr<Kernel> make_sequence(const Params& params) { return std::make_unique<Sequence>(params); }

}  // namespace tunery::TUNERY_ISA
