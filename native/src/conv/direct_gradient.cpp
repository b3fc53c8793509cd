// The gradient of the weights, directly. The microkernel's rows are (tap, in channel), its columns out channels, and
// its reduction runs over a box of positions. Every tap reads the same padded copy of src, so nothing is unfolded.
// BF16 words pair each image in the first half of the box with one in the second, which suits every tap alike.
// A first layer's few channels are staged without gaps, so that a row of the image is copied as one run.
#include "conv/boxes.h"
#include "conv/coefficients.h"
#include "conv/weight_gradient.h"
#include "conv/weights.h"
#include "core/memory.h"
#include "isa/convert.h"
#include "params/gradient.h"

namespace tunery::TUNERY_ISA {
namespace {

constexpr Index kLineFloats = kCacheLine / 4;

template <DType T>
void interleave_rows(const Block& from, Index partner, Index rows, Index columns, float* to, Index pitch) {
  const auto high_half = [](const char* at, int lanes) {
    const Vec value = load<T>(at, lanes);
    return T == DType::bf16 ? UVec(value) : round_to_bf16(value) & 0xFFFF0000u;
  };
  if (from.row_stride == columns && pitch == columns) columns *= std::exchange(rows, 1);
  const Index step = from.row_stride * size_of(T);
  for (const char* line = from.data; rows-- > 0; line += step, to += pitch)
    for_each_vector(columns, [&](Index at, auto lanes) {
      const char* const first = line + at * size_of(T);
      const UVec second = partner ? high_half(first + partner, lanes) : UVec{};
      store(to + at, Vec(high_half(first, lanes) >> 16 | second), lanes);
    });
}

// As clear_around, for positions that are too close together to be cleared one by one.
Interior clear_all(const Extents& size, const Box& box, float* to, const Extents& pitches) {
  const Box inside = clipped(box, size);
  if (inside.count != box.count) fill(to, box.count[0] * pitches[0], 0);
  return {inside, volume(inside.count) ? to + inner(inside.begin, pitches) - inner(box.begin, pitches) : to};
}

class DirectGradient : public WeightGradient {
 public:
  explicit DirectGradient(const DirectGradientParams& params)
      : WeightGradient(params.gradient, int(params.threads), Convolution(params.gradient.convolution).taps()),
        grid_(conv_.outputs(), params.box),
        staged_(params.staged),
        prefetch_(params.prefetch),
        few_channels_(!conv_.depthwise && conv_.in_channels < kLineFloats) {
    const Extents extent = in_words(grid_.extent()), reach = in_words(conv_.reach({{}, grid_.extent()}).count);
    const Index pitch =
        few_channels_ ? block_channels_ : odd_lines(conv_.depthwise ? block_panels_ * width_ : block_channels_);
    a_pitches_ = staged_ ? dense_strides(reach, pitch) : conv_.src.strides;
    for (run_axis_ = kAxes - 1; run_axis_ > 0 && extent[run_axis_] == 1;) --run_axis_;
    full_rows_ = rows(block_channels_);
    last_rows_ = rows(conv_.in_channels % block_channels_);
    a_at_ = layout_.add(staged_ ? 4 * volume(reach) * pitch : 0);
    b_at_ = layout_.add(4 * volume(extent) * width_);
    segments_at_ = layout_.add(volume(extent) / extent[run_axis_] * sizeof(Segment));
  }

 private:
  Index units() const override { return grid_.count(); }
  Index thread_bytes() const override { return layout_.size(); }

  Extents in_words(Extents counts) const {
    counts[0] = ceil_div(counts[0], elements_per_word(dot_));
    return counts;
  }

  // In the order of slab_like, so that the sums are a slab.
  std::vector<Row> rows(Index channels) const {
    std::vector<Row> table(channels * conv_.taps());
    Index tap = 0;
    for_each_position(conv_.kernel(), [&](Extents at) {
      for (int axis = 0; axis < kAxes; ++axis) at[axis] *= conv_.axes[axis].dilation;
      for (Index channel = 0; channel < channels; ++channel) {
        const Index row = conv_.weights.taps_inner ? channel * conv_.taps() + conv_.weights.tap_offsets[tap]
                                                   : tap * channels + channel;
        table[row].a = 4 * (inner(at, a_pitches_) + channel);
      }
      ++tap;
    });
    return table;
  }

  void stage(const View& view, Addresses tensors, const Extents& size, const Box& box, Range channels, float* to,
             const Extents& pitches) const {
    const Box all_words{box.begin, in_words(box.count)};
    const Interior words = pitches[kAxes - 1] == channels.size() && few_channels_
                               ? clear_all(size, all_words, to, pitches)
                               : clear_around(size, all_words, channels.size(), to, pitches);
    if (dot_ == Dot::f32) return load_box(view, tensors[view.slot], words.box, channels, words.data, pitches);
    const auto interleave = [&](Index first, Index count, Index partner) {
      Box some = words.box;
      some.begin[0] += first, some.count[0] = count;
      for_each_block(view, tensors[view.slot], some, channels, pitches,
                     [&](const Block& block, Index rows, Index columns, Index offset, Index pitch, Index column) {
                       (view.type == DType::bf16
                            ? interleave_rows<DType::bf16>
                            : interleave_rows<DType::f32>)(block, partner, rows, columns,
                                                           words.data + first * pitches[0] + offset + column, pitch);
                     });
    };
    const Index pairs = box.count[0] / 2, halves = words.box.count[0];
    interleave(0, pairs, halves * view.strides[0] * size_of(view.type));
    interleave(pairs, halves - pairs, 0);
  }

  // One per run of positions, merged where they follow one another.
  Segment* write_segments(Extents counts, Index a_step, Segment* const first) const {
    const Index words = std::exchange(counts[run_axis_], 1);
    Segment* end = first;
    Index b = 0;
    for_each_position(counts, [&](Extents at) {
      for (int axis = 0; axis < kAxes; ++axis) at[axis] *= conv_.axes[axis].stride;
      const Index a = 4 * inner(at, a_pitches_);
      if (end != first && end[-1].a + end[-1].words * a_step == a)
        end[-1].words += words;
      else
        *end++ = {a, b, words};
      b += words;
    });
    return end;
  }

  // The memory of a box, which is one span where channels are last.
  static std::pair<std::uintptr_t, Index> span(const View& view, Addresses tensors, const Box& box) {
    int axis = 0;
    while (axis < kAxes - 1 && box.count[axis] == 1) ++axis;
    const Index size = size_of(view.type);
    return {reinterpret_cast<std::uintptr_t>(tensors[view.slot]) + inner(box.begin, view.strides) * size,
            box.count[axis] * view.strides[axis] * size};
  }

  // A box of diff_dst as a panel. It is read where it lies if a copy would look the same, and be aligned no better.
  const char* panel_of(Addresses tensors, const Box& box, Range channels, float* scratch) const {
    const View& view = conv_.dst;
    const Extents pitches = dense_strides(in_words(box.count), round_up(channels.size(), kLanes));
    bool same =
        dot_ == Dot::f32 && view.type == DType::f32 && view.channels_adjacent() && channels.size() % kLanes == 0;
    for (int axis = 0; axis < kAxes; ++axis) same &= box.count[axis] == 1 || view.strides[axis] == pitches[axis];
    if (same) {
      const char* const first = view.base(tensors, inner(box.begin, view.strides) + channels.begin);
      if (reinterpret_cast<std::uintptr_t>(first) % kVecBytes == 0) return first;
    }
    stage(view, tensors, conv_.outputs(), box, channels, scratch, pitches);
    return reinterpret_cast<const char*>(scratch);
  }

  // How many of the rows prefetch src. The others prefetch diff_dst, which outweighs a source of few channels.
  Index rows_for_src(Index rows, Index src_bytes, Index steps) const {
    if (!prefetch_ || rows <= 2 * kMaxRows) return rows;
    const Index tiles = microkernel_.tiles(rows), needed = ceil_div(src_bytes, steps * kCacheLine);
    return few_channels_ ? rows * std::clamp<Index>(needed, 1, tiles / 2) / tiles : ceil_div(rows, 2);
  }

  void accumulate(Addresses tensors, const Task& task, Range boxes, float* sums, char* scratch) const override {
    float *const a = floats(scratch + a_at_), *const b = floats(scratch + b_at_);
    Segment* const segments = reinterpret_cast<Segment*>(scratch + segments_at_);
    const std::vector<Row>& table = task.channels.size() == block_channels_ ? full_rows_ : last_rows_;
    const Index in_first = task.group * conv_.in_channels, out_first = task.group * conv_.out_channels;
    const Range in_channels =
        conv_.depthwise ? columns_of(task.panels) : Range{in_first + task.channels.begin, in_first + task.channels.end};
    Strip strip{};
    strip.a_step = 4 * a_pitches_[run_axis_] * conv_.axes[run_axis_].stride;
    strip.segments = segments;
    for (Index index = boxes.begin; index < boxes.end; ++index) {
      const Box box = grid_.box(grid_.coordinates(index)), reach = conv_.reach(box);
      const Extents words = in_words(box.count);
      const float* source = a;
      if (staged_)
        stage(conv_.src, tensors, conv_.inputs(), reach, in_channels, a, a_pitches_);
      else
        source = floats(tensors[conv_.src.slot]) + inner(reach.begin, a_pitches_) + in_channels.begin;
      strip.segments_end = write_segments(words, strip.a_step, segments);
      strip.add_partial = index > boxes.begin;
      const Box next = grid_.box(grid_.coordinates(std::min(index + 1, boxes.end - 1)));
      const std::pair<std::uintptr_t, Index> spans[] = {span(conv_.src, tensors, conv_.reach(next)),
                                                        span(conv_.dst, tensors, next)};
      for (Index panel = 0; panel < task.panels.size(); ++panel) {
        const Range columns = columns_of({task.panels.begin + panel, task.panels.begin + panel + 1});
        const Index width = round_up(columns.size(), kLanes);
        strip.a = reinterpret_cast<const char*>(source + (conv_.depthwise ? panel * width_ : 0));
        strip.b = panel_of(tensors, box, {out_first + columns.begin, out_first + columns.end}, b);
        strip.b_step = 4 * width;
        strip.partial = reinterpret_cast<char*>(sums + panel * panel_floats());
        // Each panel prefetches its share of the next box.
        const Index rows = Index(table.size());
        const Index cut = rows_for_src(rows, spans[0].second / task.panels.size(), volume(words));
        for (Index half = 0; half < (cut < rows ? 2 : 1); ++half) {
          const Range some = half ? Range{cut, rows} : Range{0, cut};
          const Range bytes = share(spans[half].second, task.panels.size(), panel);
          strip.prefetch_over(reinterpret_cast<const void*>(spans[half].first + bytes.begin),
                              prefetch_ ? bytes.size() : 0, microkernel_.tiles(some.size()) * volume(words));
          microkernel_.run(strip, columns.size(), table.data(), some.begin, some.size());
        }
      }
    }
  }

  void finish(Addresses tensors, const Task& task, Range columns, float* sums, char*) const override {
    const Slab slab = slab_like(conv_.weights, sums, task.channels.size(), round_up(columns.size(), kLanes));
    store_weights(slab, conv_.weights, tensors, task.group, task.channels, columns);
  }

  BoxGrid grid_;
  bool staged_, prefetch_, few_channels_;
  Extents a_pitches_;  // Floats.
  int run_axis_;
  std::vector<Row> full_rows_, last_rows_;
  ScratchLayout layout_;
  Index a_at_, b_at_, segments_at_;
};

}  // namespace

std::unique_ptr<Kernel> make_kernel(const DirectGradientParams& params) {
  return std::make_unique<DirectGradient>(params);
}

}  // namespace tunery::TUNERY_ISA
