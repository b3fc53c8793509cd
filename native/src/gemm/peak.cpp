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
      : spin_(find_spin(params.dot)), threads_(int(params.threads)), steps_(params.instructions / kChains) {}

  Index scratch_bytes() const override { return threads_ * kCacheLine; }

  void run(Addresses, const char*, char* scratch) const override {
    parallel(threads_, [&](int part) { write(scratch + part * kCacheLine, spin_(steps_)); });
  }

 private:
  static constexpr int kChains = kRegisters * 3 / 4;

  using Spin = Vec (*)(Index steps);

  static Spin find_spin(const std::string& name) {
    if (name == "f32") return spin<dot<Dot::f32>>;
    if (name == "s16") return spin<dot<Dot::s16>>;
#ifdef __AVX2__
    if (name == "u8s7") return spin<dot_u8s7>;
    if (name == "u8s8") return spin<dot<Dot::u8s8>>;
#endif
#ifdef __AVX512F__
    if (name == "bf16") return spin<dot<Dot::bf16>>;
#endif
#ifdef __aarch64__
    if (name == "sdot") return spin<sdot<0>>;
    if (name == "usmmla") return spin<mmla<Dot::u8s8>>;
    if (name == "bfmmla") return spin<mmla<Dot::bf16>>;
#endif
    throw std::invalid_argument("this instruction set has no " + name + " dot product");
  }

  template <Vec (*Multiply)(Vec, Vec, Vec)>
  static Vec spin(Index steps) {
    Vec sums[kChains] = {};
    Vec a = broadcast(1.1f), b = broadcast(0.9f);
    for (Index step = 0; step < steps; ++step) {
#pragma GCC unroll 32
      for (int chain = 0; chain < kChains; ++chain) {
        TUNERY_OPAQUE(a);
        sums[chain] = Multiply(a, b, sums[chain]);
      }
    }
    UVec all{};
#pragma GCC unroll 32
    for (int chain = 0; chain < kChains; ++chain) all ^= UVec(sums[chain]);
    return Vec(all);
  }

  Spin spin_;
  int threads_;
  Index steps_;
};

}  // namespace

std::unique_ptr<Kernel> make_kernel(const PeakParams& params) { return std::make_unique<Peak>(params); }

}  // namespace tunery::TUNERY_ISA
