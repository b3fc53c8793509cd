// Softmax along the innermost axis. Each pass covers several rows, so that their reductions' latencies overlap.
#include <cmath>

#include "core/kernel.h"
#include "core/memory.h"
#include "core/parallel.h"
#include "eltwise/math.h"
#include "isa/convert.h"
#include "isa/lanes.h"
#include "params/softmax.h"

namespace tunery::TUNERY_ISA {
namespace {

constexpr Index kMostRows = 16;

template <DType T>
TUNERY_INLINE float row_max(const char* row, Index length) {
  const Vec lowest = broadcast(-INFINITY);
  Vec first = lowest, second = lowest;
  Index at = 0;
  for (; at + 2 * kLanes <= length; at += 2 * kLanes) {
    first = max(first, load<T>(row + at * size_of(T)));
    second = max(second, load<T>(row + (at + kLanes) * size_of(T)));
  }
  for_each_vector(length - at, [&](Index next, auto lanes) {
    first = max(first, keep_first(load<T>(row + (at + next) * size_of(T), lanes), lanes, lowest));
  });
  return max_of_lanes(max(first, second))[0];
}

// Leaves exp(x - max), or x - max for the logarithm, in `values`, and the sum of the exponentials in `sums`.
template <DType T>
void exponentiate(const char* src, Index rows, Index length, bool logarithm, float* values, float* sums) {
  constexpr Index kRun = 256 * kLanes;  // summed apart, so that the error does not grow with a long row
  const Index pitch = round_up(length, kLanes);
  float maxima[kMostRows];
  for (Index row = 0; row < rows; ++row) maxima[row] = row_max<T>(src + row * length * size_of(T), length);
  for (Index row = 0; row < rows; ++row, src += length * size_of(T), values += pitch) {
    const Vec largest = broadcast(maxima[row]);
    Vec total{};
    for (Index begin = 0; begin < length; begin += kRun) {
      Vec sum{};
      for_each_vector(std::min(kRun, length - begin), [&](Index at, auto lanes) __attribute__((always_inline)) {
        const Vec shifted = load<T>(src + (begin + at) * size_of(T), lanes) - largest, power = exp_bounded(shifted);
        write(values + begin + at, logarithm ? shifted : power);
        sum += keep_first(power, lanes);
      });
      total += sum;
    }
    sums[row] = sum_of_lanes(total)[0];
  }
}

template <DType T>
void normalize(const float* values, const float* sums, Index rows, Index length, bool logarithm, char* dst) {
  const Index pitch = round_up(length, kLanes);
  for (Index row = 0; row < rows; ++row, values += pitch, dst += length * size_of(T)) {
    const Vec factor = broadcast(logarithm ? 1 : 1 / sums[row]), term = logarithm ? -log(broadcast(sums[row])) : Vec{};
    for_each_vector(length, [&](Index at, auto lanes) {
      store<T>(dst + at * size_of(T), fma(read<Vec>(values + at), factor, term), lanes);
    });
  }
}

class SoftmaxRows : public Kernel {
 public:
  explicit SoftmaxRows(const SoftmaxRowsParams& params)
      : src_type_(params.src_type),
        dst_type_(params.dst_type),
        logarithm_(params.logarithm),
        rows_(params.rows),
        length_(params.length),
        step_(std::min(params.block_rows, kMostRows)),
        threads_(int(params.threads)),
        part_bytes_(round_up(step_ * round_up(length_, kLanes) * 4, kCacheLine)) {}

  Index scratch_bytes() const override { return threads_ * part_bytes_; }

  Workload workload() const override { return Workload().add_shared(threads_, rows_); }

  void run(Addresses tensors, const char*, char* scratch) const override {
    const auto first = with_float_dtype(src_type_, [](auto tag) { return exponentiate<decltype(tag)::value>; });
    const auto second = with_float_dtype(dst_type_, [](auto tag) { return normalize<decltype(tag)::value>; });
    parallel(threads_, [&](int part) {
      float* const values = reinterpret_cast<float*>(scratch + part * part_bytes_);
      float sums[kMostRows];
      const Range mine = share(rows_, threads_, part);
      for (Index row = mine.begin; row < mine.end; row += step_) {
        const Index rows = std::min(step_, mine.end - row);
        first(tensors[0] + row * length_ * size_of(src_type_), rows, length_, logarithm_, values, sums);
        second(values, sums, rows, length_, logarithm_, tensors[1] + row * length_ * size_of(dst_type_));
      }
    });
  }

 private:
  DType src_type_, dst_type_;
  bool logarithm_;
  Index rows_, length_, step_;
  int threads_;
  Index part_bytes_;
};

}  // namespace

std::unique_ptr<Kernel> make_kernel(const SoftmaxRowsParams& params) { return std::make_unique<SoftmaxRows>(params); }

}  // namespace tunery::TUNERY_ISA
