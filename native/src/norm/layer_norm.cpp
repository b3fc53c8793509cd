// Layer norm. Statistics are taken for a few rows at a time, so that their latencies overlap, and those rows are then
// normalized while they are still in L1.
#include "core/kernel.h"
#include "core/parallel.h"
#include "isa/convert.h"
#include "movement/slot.h"
#include "norm/row_moments.h"
#include "params/norm.h"

namespace tunery::TUNERY_ISA {
namespace {

constexpr Index kMostRows = 16;

// A row becomes (x - centre) * factor + term. The mean is split over centre and term, since one f32 may not hold it.
struct RowMap {
  float centre, factor, term;
};

template <DType From, DType To>
void normalize(const char* src, RowMap map, const float* scale, const float* shift, Index length, char* dst) {
  for_each_vector(length, [&](Index at, auto lanes) __attribute__((always_inline)) {
    Vec y = fma(load<From>(src + at * size_of(From), lanes) - map.centre, broadcast(map.factor), broadcast(map.term));
    if (scale) y *= load(scale + at, lanes);
    if (shift) y += load(shift + at, lanes);
    store<To>(dst + at * size_of(To), y, lanes);
  });
}

class LayerNorm : public Kernel {
 public:
  explicit LayerNorm(const LayerNormParams& params)
      : dst_(params.dst),
        mean_(params.slots.mean),
        variance_(params.slots.variance),
        scale_(params.slots.scale),
        shift_(params.slots.shift),
        src_type_(params.src_type),
        dst_type_(params.dst_type),
        global_stats_(params.global_stats),
        rms_(params.rms),
        epsilon_(params.epsilon),
        rows_(params.rows),
        length_(params.length),
        step_(std::min(params.block_rows, kMostRows)),
        threads_(int(params.threads)) {
    with_float_dtype(src_type_, [&](auto from) {
      moments_ = row_moments<decltype(from)::value>;
      with_float_dtype(dst_type_, [&](auto to) { normalize_ = normalize<decltype(from)::value, decltype(to)::value>; });
    });
  }

  void run(Addresses tensors, const char*, char*) const override {
    const Index src_step = length_ * size_of(src_type_), dst_step = length_ * size_of(dst_type_);
    parallel(threads_, [&](int part) {
      const Range mine = share(rows_, threads_, part);
      RowMap maps[kMostRows];
      for (Index first = mine.begin; first < mine.end; first += step_) {
        const Index end = std::min(first + step_, mine.end);
        for (Index row = first; row < end; ++row)
          maps[row - first] = map_row(tensors, tensors[0] + row * src_step, row);
        for (Index row = first; row < end; ++row)
          normalize_(tensors[0] + row * src_step, maps[row - first], scale_.in<float>(tensors),
                     shift_.in<float>(tensors), length_, dst_.in(tensors) + row * dst_step);
      }
    });
  }

 private:
  RowMap map_row(Addresses tensors, const char* src, Index row) const {
    float *const means = mean_.in<float>(tensors), *const variances = variance_.in<float>(tensors);
    if (global_stats_) return {means ? means[row] : 0, 1 / std::sqrt(variances[row] + epsilon_), 0};
    Moments<float> moments = moments_(src, length_, 0);
    if (rms_)
      moments = {0, 0, moments.squares};
    else if (!moments.is_accurate())
      moments = moments_(src, length_, moments.mean());
    if (means) means[row] = moments.mean();
    if (variances) variances[row] = moments.clamped_variance();
    const float factor = 1 / std::sqrt(moments.clamped_variance() + epsilon_);
    return {moments.centre, factor, -moments.offset * factor};
  }

  Slot dst_, mean_, variance_, scale_, shift_;
  DType src_type_, dst_type_;
  bool global_stats_, rms_;
  float epsilon_;
  Index rows_, length_, step_;
  int threads_;
  decltype(&row_moments<DType::f32>) moments_;
  decltype(&normalize<DType::f32, DType::f32>) normalize_;
};

}  // namespace

std::unique_ptr<Kernel> make_kernel(const LayerNormParams& params) { return std::make_unique<LayerNorm>(params); }

}  // namespace tunery::TUNERY_ISA
