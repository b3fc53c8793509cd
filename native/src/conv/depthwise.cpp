// Depthwise convolution over channels-last tensors, sliding along the width. A run of outputs stays in registers and
// each input is loaded once for all the taps that meet it, where the direct kernel would load it once per tap.
#include "params/depthwise.h"
#include "conv/epilogue.h"
#include "conv/lookahead.h"
#include "conv/weights.h"
#include "geometry/thread_grid.h"

namespace tunery::TUNERY_ISA {
namespace {

// A run of outputs in each row of a band. One vector of channels goes through all of the rows before the next, so that
// the inputs that they share are still in L1.
struct Run {
  const char* src;      // In the image's first row, at the first input, which may itself be padding.
  const char* weights;  // For the first vector of channels.
  const Axis* height;
  Range rows;
  Index src_row_step, src_step, weights_pitch, dst_row_step, dst_step, channels;
  std::uint64_t inside;  // A bit per input.
  int outputs;
  Lookahead next_src, next_dst;
};

template <DType T, int Outputs>
TUNERY_INLINE void clamp_and_store(Vec (&sums)[Outputs], const Output& out, Index offset, Index step, int lanes) {
  if (out.least > -kInfinity)
    TUNERY_UNROLL for (int i = 0; i < Outputs; ++i) sums[i] = max(broadcast(out.least), sums[i]);
  if (out.most < kInfinity) TUNERY_UNROLL for (int i = 0; i < Outputs; ++i) sums[i] = min(broadcast(out.most), sums[i]);
  char* to = out.data + offset;
  TUNERY_UNROLL for (int i = 0; i < Outputs; ++i, to += step) {
    asm("" : "+r"(to));  // One pointer that moves, not an offset on the stack for each store.
    store<T>(to, sums[i], lanes);
  }
}

template <DType T, int Taps, int Stride, int Outputs>
TUNERY_INLINE void add_tap_row(const char* at, Index step, std::uint64_t inside, int lanes, const char* weights,
                               Vec (&sums)[Outputs]) {
  Vec taps[Taps];
  TUNERY_UNROLL for (int tap = 0; tap < Taps; ++tap) taps[tap] = read<Vec>(weights + tap * kVecBytes);
  asm volatile("" : "+r"(inside));  // Testing its bits is cheaper than keeping each one in a register of its own.
  TUNERY_UNROLL for (int i = 0; i < (Outputs - 1) * Stride + Taps; ++i, at += step) {
    asm("" : "+r"(at));
    if (__builtin_expect(!(inside >> i & 1), 0)) continue;
    const Vec input = load<T>(at, lanes);
    TUNERY_UNROLL for (int tap = 0; tap < Taps; ++tap) {
      const int output = (i - tap) / Stride;
      if (i >= tap && (i - tap) % Stride == 0 && output < Outputs) sums[output] = fma(input, taps[tap], sums[output]);
    }
  }
}

template <DType T, int Taps, int Stride, int Outputs>
void slide(Run& run, const Output& out) {
  // Beside nine products an output, the general epilogue's three operations count.
  const bool plain = out.type == T && !out.scale && !out.addend && !out.dst_scale && run.outputs == Outputs;
  const Axis height = *run.height;
  for (Index channel = 0; channel < run.channels; channel += kLanes) {
    // Only AVX-512 masks for free. Elsewhere the solver takes only whole vectors of channels.
    const int lanes = kLanes == 16 ? int(std::min<Index>(kLanes, run.channels - channel)) : kLanes;
    const char* const src = run.src + channel * size_of(T);
    const char* const weights = run.weights + channel / kLanes * run.weights_pitch;
    const Vec start = plain && out.bias ? load(out.bias + channel) : Vec{};
    for (Index y = run.rows.begin, offset = 0; y < run.rows.end; ++y, offset += run.dst_row_step) {
      Vec sums[Outputs];
      TUNERY_UNROLL for (int i = 0; i < Outputs; ++i) sums[i] = start;
      const Index top = height.origin(y), end = std::min(height.kernel, height.input - top);
      for (Index tap = std::max<Index>(-top, 0); tap < end; ++tap) {
        run.next_src.advance();
        run.next_dst.advance();
        add_tap_row<T, Taps, Stride>(src + (top + tap) * run.src_row_step, run.src_step, run.inside, lanes,
                                     weights + tap * Taps * kVecBytes, sums);
      }
      if (plain) {
        clamp_and_store<T>(sums, out, offset + channel * size_of(T), run.dst_step, lanes);
        continue;
      }
      const ColumnOutput column(out, channel);
      const auto finish = [&](auto type) TUNERY_INLINE_LAMBDA {
        TUNERY_UNROLL for (int i = 0; i < Outputs; ++i) if (__builtin_expect(i < run.outputs, 1))
            column.finish<decltype(type)::value>(sums[i], offset + i * run.dst_step, lanes);
      };
      T == DType::f32 || out.type == DType::f32 ? finish(DTypeTag<DType::f32>{}) : finish(DTypeTag<T>{});
    }
  }
}

using Slide = void (*)(Run&, const Output&);

// contraction/depthwise.py lists the same shapes.
Slide find_slide(DType type, const Axis& width, Index outputs) {
  Slide found = nullptr;
  unroll<kRegisters == 32 ? 12 : 6>([&](auto index) {
    constexpr int kIndex = decltype(index)::value;
    constexpr int kTaps = 3 + kIndex % 3 * 2, kStride = 1 + kIndex / 3 % 2, kOutputs = 7 + kIndex / 6 * 7;
    if (width.kernel == kTaps && width.stride == kStride && outputs == kOutputs)
      found = type == DType::f32 ? slide<DType::f32, kTaps, kStride, kOutputs>
                                 : slide<DType::bf16, kTaps, kStride, kOutputs>;
  });
  if (!found) throw std::invalid_argument("no such depthwise kernel");
  return found;
}

class Depthwise : public Kernel {
 public:
  explicit Depthwise(const DepthwiseParams& params)
      : conv_(params.convolution),
        epilogue_(conv_, params.attributes),
        weights_(conv_, params.attributes, kLanes),
        run_(params.run),
        band_rows_(params.band_rows),
        slide_(find_slide(conv_.src.type, conv_.axes[3], run_)),
        ahead_(params.packing == Packing::ahead),
        fused_(epilogue_.is_short() && (conv_.dst.type == DType::f32 || conv_.dst.type == conv_.src.type)),
        vectors_(ceil_div(conv_.out_channels, kLanes)),
        block_vectors_(std::min(vectors_, params.block_vectors)),
        vector_bytes_(conv_.taps() * kVecBytes),
        prefetch_(params.prefetch && block_vectors_ == vectors_ && params.grid.column_parts == 1),
        threads_(params.threads, params.grid, conv_.axes[0].output * conv_.axes[2].output, params.block_rows, vectors_,
                 block_vectors_) {
    weights_at_ = layout_.add(ahead_ ? 0 : block_vectors_ * vector_bytes_);
    slab_at_ = layout_.add(ahead_ ? 0 : weights_.scratch_bytes());
    values_at_ = layout_.add(fused_ ? 0 : band_rows_ * run_ * block_vectors_ * kVecBytes);
    spare_at_ = layout_.add(fused_ ? 0 : band_rows_ * run_ * block_vectors_ * kVecBytes);
    columns_at_ = layout_.add(Epilogue::columns_bytes(block_vectors_ * kLanes));
  }

  Index packed_bytes() const override { return ahead_ ? vectors_ * vector_bytes_ : 0; }
  Index scratch_bytes() const override { return threads_.scratch_bytes(layout_.size()); }

  void pack(Addresses tensors, char* packed) const override {
    if (ahead_) pack_vectors(tensors, {0, vectors_}, packed, Buffer(weights_.scratch_bytes()).data());
  }

  void run(Addresses tensors, const char* packed, char* scratch) const override {
    const auto start = [](char* own) { return Worker{own}; };
    threads_.run(scratch, layout_.size(), start, [=](Worker& worker, const ThreadGrid::Share& own, Index item) {
      const Range vectors = own.panels.part(own.panel_blocks, item / own.row_blocks), channels = channels_of(vectors);
      if (worker.columns.first != channels.begin) {
        worker.columns = epilogue_.prepare(tensors, channels, floats(worker.scratch + columns_at_));
        if (!ahead_) pack_vectors(tensors, vectors, worker.scratch + weights_at_, worker.scratch + slab_at_);
      }
      const char* const weights = ahead_ ? packed + vectors.begin * vector_bytes_ : worker.scratch + weights_at_;
      const Range rows = own.rows.part(own.row_blocks, item % own.row_blocks);
      for_each_row_of(rows, conv_.axes[2].output, [&](Index image, Range some) {
        for (Index y = some.begin; y < some.end; y += band_rows_)
          run_band(tensors, weights, image, {y, std::min(y + band_rows_, some.end)}, channels, worker);
      });
    });
  }

  Workload workload() const override {
    return threads_.workload([](const ThreadGrid::Share& own) { return own.rows.size() * own.panels.size(); });
  }

 private:
  struct Worker {
    char* scratch;
    Epilogue::Columns columns{};
  };

  Range channels_of(Range vectors) const {
    return {vectors.begin * kLanes, std::min(vectors.end * kLanes, conv_.out_channels)};
  }

  void pack_vectors(Addresses tensors, Range vectors, char* to, char* slab) const {
    for (Index vector = vectors.begin; vector < vectors.end; ++vector, to += vector_bytes_)
      weights_.pack(tensors, 0, 0, channels_of({vector, vector + 1}), Dot::f32, to, floats(slab));
  }

  // What lies a whole band further on in memory. So the bands leave no gaps, also where one image follows another.
  void aim_at_next(Addresses tensors, Index image, Run& run) const {
    const Axis& height = conv_.axes[2];
    const Index steps = ceil_div(conv_.axes[3].output, run_) * vectors_ * height.kernel;  // In each row.
    const auto row = [&](const View& view, Index y) {
      return view.base(tensors, inner({image, 0, y, 0}, view.strides));
    };
    const Index ahead = run.rows.begin + std::min(band_rows_, height.output);
    const Index next_input = height.reach(ahead - 1, 1).end;
    run.next_src = {row(conv_.src, next_input), height.stride * run.src_row_step, steps};
    if (fused_) run.next_dst = {row(conv_.dst, ahead), run.dst_row_step, steps};
  }

  void run_band(Addresses tensors, const char* weights, Index image, Range rows, Range channels,
                const Worker& worker) const {
    const Axis& width = conv_.axes[3];
    const View& src = conv_.src;
    const Index pitch = round_up(channels.size(), kLanes);
    Run run{};
    run.weights = weights, run.height = &conv_.axes[2], run.rows = rows;
    run.src_row_step = src.byte_strides()[2], run.src_step = src.byte_strides()[3];
    run.weights_pitch = vector_bytes_, run.channels = channels.size();
    run.dst_row_step = conv_.dst.byte_strides()[2], run.dst_step = fused_ ? conv_.dst.byte_strides()[3] : 4 * pitch;
    if (prefetch_) aim_at_next(tensors, image, run);
    float* const values = floats(worker.scratch + values_at_);
    for (Index x = 0; x < width.output; x += run_) {
      const Box box{{image, 0, rows.begin, x}, {1, 1, rows.size(), std::min(run_, width.output - x)}};
      const Range reach = width.reach(x, box.count[3]);
      const auto below = [&](Index input) {
        return (1ull << std::clamp<Index>(input - reach.begin, 0, reach.size())) - 1;
      };
      run.src = src.base(tensors, inner({image, 0, 0, reach.begin}, src.strides) + channels.begin);
      run.inside = below(width.input) & ~below(0);
      run.outputs = int(box.count[3]);
      if (!fused_) run.dst_row_step = run.outputs * run.dst_step;
      slide_(run,
             fused_ ? epilogue_.to_dst(tensors, 0, box, worker.columns, channels.begin) : epilogue_.to_scratch(values));
      if (!fused_)
        epilogue_.finish(tensors, 0, box, channels, worker.columns, values, box.count, pitch,
                         floats(worker.scratch + spare_at_));
    }
  }

  Convolution conv_;
  Epilogue epilogue_;
  WeightsReader weights_;
  Index run_, band_rows_;
  Slide slide_;
  bool ahead_, fused_;
  Index vectors_, block_vectors_, vector_bytes_;
  bool prefetch_;
  ThreadGrid threads_;
  ScratchLayout layout_;
  Index weights_at_, slab_at_, values_at_, spare_at_, columns_at_;
};

}  // namespace

std::unique_ptr<Kernel> make_kernel(const DepthwiseParams& params) { return std::make_unique<Depthwise>(params); }

}  // namespace tunery::TUNERY_ISA
