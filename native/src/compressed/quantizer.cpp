// Rounds weights to signed integers with a scale for each group. Each lane works on a group of its own.
//
// The usual scale maps a group's largest magnitude to the end of the range. A slightly different one often fits the
// other values better, so several roundings are tried, each with the scale that is best for it by least squares.
#include "core/kernel.h"
#include "core/parallel.h"
#include "isa/block.h"
#include "isa/convert.h"
#include "params/compressed.h"

namespace tunery::TUNERY_ISA {
namespace {

constexpr Index kLargestGroup = 128;

class Quantizer : public Kernel {
 public:
  explicit Quantizer(const QuantizerParams& params) : params_(params), end_(float(1 << (params.bits - 1))) {
    if (params.group > kLargestGroup) throw std::invalid_argument("the quantizer's groups have at most 128 values");
  }

  void run(Addresses tensors, const char*, char*) const override {
    const int parts = int(params_.threads);
    parallel(parts, [&](int part) {
      const Range own = share(ceil_div(params_.groups, kLanes), parts, part);
      for (Index first = own.begin * kLanes; first < own.end * kLanes; first += kLanes)
        quantize(tensors, first, int(std::min<Index>(kLanes, params_.groups - first)));
    });
  }

 private:
  Vec rounded(Vec value) const { return to_float(round_to_int(clamp(value, -end_, end_ - 1))); }

  void quantize(Addresses tensors, Index first, int lanes) const {
    const Index size = params_.group;
    Vec values[kLargestGroup], scaled[kLargestGroup];
    float* const rows = reinterpret_cast<float*>(values);
    if (lanes < kLanes) std::memset(values, 0, sizeof values);
    load_block({DType::f32, tensors[0] + 4 * first * size, 1, size}, size, lanes, rows, kLanes);

    Vec extreme{}, zero_if_finite{};
    const auto magnitude = [](Vec value) { return Vec(IVec(value) & INT32_MAX); };
    for (Index k = 0; k < size; ++k) {
      extreme = magnitude(values[k]) > magnitude(extreme) ? values[k] : extreme;
      zero_if_finite += values[k] * 0.f;
    }
    // The range has one more value below zero, which goes to the extreme's side.
    const Vec unit = magnitude(extreme) > 0x1p-100f ? -extreme : broadcast(1), inverse = 1.f / unit;
    for (Index k = 0; k < size; ++k) scaled[k] = values[k] * inverse;
    char* const scales = tensors[2] + first * size_of(DType::f16);
    store<DType::f16>(scales, best_scale(scaled) * -extreme + zero_if_finite, lanes);

    // The integers are those for the scale as it was rounded.
    const Vec scale = load<DType::f16>(scales, lanes), factor = scale != 0.f ? 1.f / scale : Vec{};
    for (Index k = 0; k < size; ++k) values[k] = rounded(values[k] * factor);
    store_block(rows, kLanes, size, lanes, {DType::s8, tensors[1] + first * size, 1, size});
  }

  // For values whose extreme is -1.
  Vec best_scale(const Vec* values) const {
    constexpr int kTries = 12;
    const float highest = params_.bits == 4 ? end_ + 0.8f : end_, step = params_.bits == 4 ? 0.2f : 0.5f;
    Vec best{}, least_error = broadcast(kLargestGroup);
    for (int attempt = 0; attempt < kTries; ++attempt) {
      const float factor = highest - attempt * step;
      Vec norm{}, lean{}, missed{};
      for (Index k = 0; k < params_.group; ++k) {
        const Vec exact = values[k] * factor, whole = rounded(exact), miss = exact - whole;
        norm = fma(whole, whole, norm);
        lean = fma(whole, miss, lean);
        missed = fma(miss, miss, missed);
      }
      // Stretching the scale takes away the part of the misses that leans along the integers.
      const Vec stretch = lean / max(norm, broadcast(1)), error = (missed - stretch * lean) / (factor * factor);
      best = error < least_error ? (1.f + stretch) / factor : best;
      least_error = min(error, least_error);
    }
    return best;
  }

  const QuantizerParams params_;
  const float end_;  // The integers run from -end_ to end_ - 1.
};

}  // namespace

std::unique_ptr<Kernel> make_kernel(const QuantizerParams& params) { return std::make_unique<Quantizer>(params); }

}  // namespace tunery::TUNERY_ISA
