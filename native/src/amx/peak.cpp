// The microkernel on operands that stay in L1: the ceiling that a kernel on AMX is reported against.
#include "amx/microkernel.h"
#include "core/kernel.h"

namespace tunery::TUNERY_ISA {
namespace amx {
namespace {

class Peak : public Kernel {
 public:
  explicit Peak(const AmxPeakParams& params)
      : microkernel_(params.unit), threads_(int(params.threads)), steps_(params.steps) {}

  Index scratch_bytes() const override { return threads_ * (kOperandBytes + kWidth * kSumsPitch); }

  void run(Addresses, const char*, char* scratch) const override {
    parallel(threads_, [&](int part) {
      const Microkernel::Tiles tiles(microkernel_);
      char* const own = scratch + part * (kOperandBytes + kWidth * kSumsPitch);
      std::memset(own, 0x3F, kOperandBytes);  // Zeros would draw less power, and so run at a higher clock.
      Strip strip{};
      strip.a = strip.b = own;
      strip.partial = own + kOperandBytes;
      strip.row_pitch = kRowBytes;
      strip.segments = segments_.data();
      for (Index left = steps_; left > 0; left -= kSteps) {
        strip.segments_end = strip.segments + std::min(left, kSteps);
        microkernel_.run(strip, kWidth, rows_.data(), kWidth);
      }
    });
  }

 private:
  static constexpr Index kSteps = 256, kOperandBytes = b_step_bytes(Product::bf16x6);

  Microkernel microkernel_;
  int threads_;
  Index steps_;
  std::vector<Segment> segments_ = std::vector<Segment>(kSteps);
  std::vector<Row> rows_ = dense_slots(kWidth, kRowBytes, 0);
};

}  // namespace
}  // namespace amx

std::unique_ptr<Kernel> make_kernel(const AmxPeakParams& params) { return std::make_unique<amx::Peak>(params); }

}  // namespace tunery::TUNERY_ISA
