// The gradient of a depthwise convolution's weights, over channels-last tensors that are read where they lie. A run of
// diff_dst stays in registers while each row of src slides past it, so an input is loaded once for a whole row of taps.
//
// Threads form a grid over vectors of channels and splits of the rows. A second round adds the splits in a fixed order.
//
//   sums[split][vector of channels][tap, then the bias][lane]
#include "params/depthwise_gradient.h"

#include "conv/coefficients.h"
#include "conv/lookahead.h"

namespace tunery::TUNERY_ISA {
namespace {

constexpr Index kVectorsPerAdder = 2048;

// Some rows of one image, and some channels.
struct Band {
  const char *src, *diff_dst;  // At the image's first position.
  float* sums;
  Range rows;
  Index channels;
  bool bias;
  Lookahead next_src, next_diff_dst;
};

// Neighbouring outputs of any row.
struct Run {
  void (*slide)(const Convolution&, const Run&, Band&);
  Index first, outputs;
  std::uint64_t inside;  // A bit per input that is not padding.
};

template <DType T, int Taps, int Stride, int Outputs>
void slide(const Convolution& conv, const Run& run, Band& band) {
  const Axis height = conv.axes[2];
  const Index src_step = conv.src.strides[3] * size_of(T), src_row_step = conv.src.strides[2] * size_of(T);
  const Index dst_step = conv.dst.strides[3] * size_of(T), dst_row_step = conv.dst.strides[2] * size_of(T);
  const char* src = band.src + conv.axes[3].origin(run.first) * src_step;
  const char* diff_dst = band.diff_dst + run.first * dst_step;
  float* all_sums = band.sums;
  for (Index left = band.channels; left > 0; left -= kLanes) {
    // Only AVX-512 masks for free. Elsewhere the solver takes only whole vectors of channels.
    const int lanes = kLanes == 16 ? int(std::min<Index>(kLanes, left)) : kLanes;
    float* const bias = all_sums + height.kernel * Taps * kLanes;
    for (Index y = band.rows.begin; y < band.rows.end; ++y) {
      Vec outputs[Outputs];
      const char* at = diff_dst + y * dst_row_step;
      TUNERY_UNROLL for (int i = 0; i < Outputs; ++i, at += dst_step) {
        asm("" : "+r"(at));  // One pointer that moves, not an offset on the stack for each load.
        outputs[i] = load<T>(at, lanes);
        TUNERY_OPAQUE(outputs[i]);
      }
      if (band.bias) {
        Vec sum = outputs[0];
        TUNERY_UNROLL for (int i = 1; i < Outputs; ++i) sum += outputs[i];
        store(bias, load(bias) + sum);
      }
      Index row = height.origin(y);
      for (float* to = all_sums; to != bias; to += Taps * kLanes, row += height.dilation) {
        band.next_src.advance();
        band.next_diff_dst.advance();
        if (__builtin_expect(row < 0 || row >= height.input, 0)) continue;
        Vec sums[Taps] = {};
        at = src + row * src_row_step;
        std::uint64_t inside = run.inside;
        asm volatile("" : "+r"(inside));  // Testing its bits is cheaper than keeping each one in a register of its own.
        TUNERY_UNROLL for (int i = 0; i < (Outputs - 1) * Stride + Taps; ++i, at += src_step) {
          asm("" : "+r"(at));
          if (__builtin_expect(!(inside >> i & 1), 0)) continue;
          const Vec input = load<T>(at, lanes);
          TUNERY_UNROLL for (int tap = 0; tap < Taps; ++tap) {
            const int output = (i - tap) / Stride;
            if (i >= tap && (i - tap) % Stride == 0 && output < Outputs)
              sums[tap] = fma(input, outputs[output], sums[tap]);
          }
        }
        TUNERY_UNROLL for (int tap = 0; tap < Taps; ++tap)
            store(to + tap * kLanes, load(to + tap * kLanes) + sums[tap]);
      }
    }
    src += kLanes * size_of(T), diff_dst += kLanes * size_of(T), all_sums = bias + kLanes;
  }
}

// The longest run from `first` on. Filling one up with zeros instead would let a NaN reach taps that never meet it.
Run longest_run(DType type, const Axis& width, Index first, Index most) {
  Run run{nullptr, first, 0, 0};
  unroll<kRegisters == 32 ? 24 : 18>([&](auto index) {
    constexpr int kIndex = decltype(index)::value, kLengths[] = {1, 3, 7, 14};
    constexpr int kTaps = 3 + kIndex % 3 * 2, kStride = 1 + kIndex / 3 % 2, kOutputs = kLengths[kIndex / 6];
    if (width.kernel != kTaps || width.stride != kStride || kOutputs > std::min(most, width.output - first)) return;
    run.slide =
        type == DType::f32 ? slide<DType::f32, kTaps, kStride, kOutputs> : slide<DType::bf16, kTaps, kStride, kOutputs>;
    run.outputs = kOutputs;
  });
  if (!run.slide) throw std::invalid_argument("no such depthwise kernel");
  const Range reach = width.reach(first, run.outputs);
  const auto below = [&](Index input) { return (1ull << std::clamp<Index>(input - reach.begin, 0, reach.size())) - 1; };
  run.inside = below(width.input) & ~below(0);
  return run;
}

class DepthwiseGradient : public Kernel {
 public:
  explicit DepthwiseGradient(const DepthwiseGradientParams& params)
      : conv_(params.convolution),
        bias_(params.bias),
        rows_(conv_.axes[0].output * conv_.axes[2].output),
        vectors_(ceil_div(conv_.out_channels, kLanes)),
        column_parts_(std::min(vectors_, params.column_parts)),
        splits_(std::min(rows_, params.threads / params.column_parts)),
        band_rows_(params.band_rows),
        vector_floats_((conv_.taps() + 1) * kLanes),
        split_floats_(round_up(vectors_ * vector_floats_, kCacheLine / 4)),
        prefetch_(params.prefetch && column_parts_ == 1) {
    for (Index x = 0; x < conv_.axes[3].output; x += runs_.back().outputs)
      runs_.push_back(longest_run(conv_.src.type, conv_.axes[3], x, params.run));
  }

  Index scratch_bytes() const override { return 4 * splits_ * split_floats_; }

  void run(Addresses tensors, const char*, char* scratch) const override {
    float* const sums = reinterpret_cast<float*>(scratch);
    parallel(parts(), [&](int part) {
      const Range vectors = vectors_of(part);
      accumulate(tensors, rows_of(part), vectors, sums + part / column_parts_ * split_floats_);
      if (splits_ == 1) finish(tensors, vectors, sums);
    });
    if (splits_ == 1) return;
    const Index worthwhile = splits_ * split_floats_ / kLanes / kVectorsPerAdder;
    const int adders = int(std::clamp<Index>(worthwhile, 1, std::min<Index>(parts(), vectors_)));
    parallel(adders, [&](int adder) { finish(tensors, share(vectors_, adders, adder), sums); });
  }

  Workload workload() const override {
    return Workload().add_round(parts(), [&](int part) { return rows_of(part).size() * vectors_of(part).size(); });
  }

 private:
  int parts() const { return int(splits_ * column_parts_); }
  Range rows_of(int part) const { return share(rows_, splits_, part / column_parts_); }
  Range vectors_of(int part) const { return share(vectors_, column_parts_, part % column_parts_); }

  void accumulate(Addresses tensors, Range rows, Range vectors, float* sums) const {
    const Index first = vectors.begin * kLanes;
    Band band{};
    band.sums = sums + vectors.begin * vector_floats_;
    band.channels = std::min(vectors.end * kLanes, conv_.out_channels) - first;
    band.bias = bias_.has_value();
    fill(band.sums, vectors.size() * vector_floats_, 0);
    for_each_row_of(rows, conv_.axes[2].output, [&](Index image, Range own) {
      band.src = conv_.src.base(tensors, image * conv_.src.strides[0] + first);
      band.diff_dst = conv_.dst.base(tensors, image * conv_.dst.strides[0] + first);
      const Index bands = ceil_div(own.size(), band_rows_);
      for (Index index = 0; index < bands; ++index) {
        band.rows = own.part(bands, index);
        if (prefetch_) aim_at_next(band);
        for (const Run& run : runs_) run.slide(conv_, run, band);
      }
    });
  }

  // What lies a whole band further on in memory. So the bands leave no gaps, also where one image follows another.
  void aim_at_next(Band& band) const {
    const Axis& height = conv_.axes[2];
    const Index steps = Index(runs_.size()) * vectors_ * height.kernel;  // In each row.
    const Index src_row = conv_.src.byte_strides()[2], dst_row = conv_.dst.byte_strides()[2];
    const Index ahead = band.rows.begin + std::min(band_rows_, height.output);
    const Index next_input = height.reach(ahead - 1, 1).end;
    band.next_src = {band.src + next_input * src_row, height.stride * src_row, steps};
    band.next_diff_dst = {band.diff_dst + ahead * dst_row, dst_row, steps};
  }

  void finish(Addresses tensors, Range vectors, float* sums) const {
    for (Index split = 1; split < splits_; ++split)
      for (Index at = vectors.begin * vector_floats_; at < vectors.end * vector_floats_; at += kLanes)
        store(sums + at, load(sums + at) + load(sums + split * split_floats_ + at));
    for (Index vector = vectors.begin; vector < vectors.end; ++vector) {
      const Range channels{vector * kLanes, std::min((vector + 1) * kLanes, conv_.out_channels)};
      float* const own = sums + vector * vector_floats_;
      store_taps(tensors, own, channels);
      if (bias_)
        store_block(own + conv_.taps() * kLanes, 0, 1, channels.size(),
                    {bias_->type, tensors[bias_->slot] + channels.begin * size_of(bias_->type), 0, 1});
    }
  }

  void store_taps(Addresses tensors, const float* sums, Range channels) const {
    const WeightsView& view = conv_.weights;
    const Index height = conv_.axes[2].kernel, width = conv_.axes[3].kernel;
    // All taps are one block where the width lies inside the height.
    const Index rows = view.tap_strides[2] == width * view.tap_strides[3] ? height : 1;
    for (Index row = 0; row < height; row += rows) {
      const Index offset = row * view.tap_strides[2] + channels.begin * view.out_stride;
      store_block(sums + row * width * kLanes, kLanes, rows * width, channels.size(),
                  {view.type, tensors[view.slot] + offset * size_of(view.type), view.tap_strides[3], view.out_stride});
    }
  }

  Convolution conv_;
  std::optional<BiasGradientParams> bias_;
  Index rows_, vectors_, column_parts_, splits_, band_rows_;
  Index vector_floats_, split_floats_;
  bool prefetch_;
  std::vector<Run> runs_;
};

}  // namespace

std::unique_ptr<Kernel> make_kernel(const DepthwiseGradientParams& params) {
  return std::make_unique<DepthwiseGradient>(params);
}

}  // namespace tunery::TUNERY_ISA
