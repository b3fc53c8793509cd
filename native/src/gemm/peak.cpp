// Multiply-adds on registers alone: the ceiling that a kernel's speed is reported against.
#include "core/kernel.h"
#include "core/memory.h"
#include "core/parallel.h"
#include "gemm/dot.h"
#include "params/gemm.h"

namespace tunery::TUNERY_ISA {
namespace {

// Performs `instructions` multiply-adds on each thread.
class Peak : public Kernel {
 public:
  explicit Peak(const PeakParams& params)
      : dot_(parse_dot(params.dot)), threads_(int(params.threads)), steps_(params.instructions / kChains) {}

  Index scratch_bytes() const override { return threads_ * kCacheLine; }

  void run(Addresses, const char*, char* scratch) const override {
    parallel(threads_, [&](int part) {
      with_dot(dot_, [&](auto tag) { write(scratch + part * kCacheLine, spin<decltype(tag)::value>()); });
    });
  }

 private:
  static constexpr int kChains = kRegisters * 3 / 4;

  template <Dot D>
  Vec spin() const {
    Vec sums[kChains] = {};
    Vec a = broadcast(1.1f), b = broadcast(0.9f);
    for (Index step = 0; step < steps_; ++step) {
#pragma GCC unroll 32
      for (int chain = 0; chain < kChains; ++chain) {
        TUNERY_OPAQUE(a);
        sums[chain] = dot<D>(a, b, sums[chain]);
      }
    }
    UVec all{};
#pragma GCC unroll 32
    for (int chain = 0; chain < kChains; ++chain) all ^= UVec(sums[chain]);
    return Vec(all);
  }

  Dot dot_;
  int threads_;
  Index steps_;
};

}  // namespace

std::unique_ptr<Kernel> make_kernel(const PeakParams& params) { return std::make_unique<Peak>(params); }

}  // namespace tunery::TUNERY_ISA
