// The gradient of the weights on AMX. The reduction runs over a box of positions, which a tile wants along A's rows.
// So A is diff_dst, transposed once for all taps. B is src, whose columns are (tap, in channel): each panel is paired
// up in L1 just before its use. The sums come out transposed, and are turned once at the end.
#include "amx/microkernel.h"
#include "conv/boxes.h"
#include "conv/weight_gradient.h"
#include "conv/weights.h"
#include "core/memory.h"

namespace tunery::TUNERY_ISA {
namespace amx {
namespace {

constexpr Index kStepPositions = terms_per_step(Product::bf16), kHalf = kWidth / 2;

// Channels that are adjacent at each position of a box.
struct Operand {
  const char* data;
  DType type;
  Extents pitches;       // Bytes.
  const Index* offsets;  // Of each position, in bytes.
};

// One tile for each plane, of up to 16 columns at up to 32 positions.
template <DType T, int Planes, bool Exact>
void pair_positions(const char* from, const Index* offsets, Index positions, Index columns, char* to) {
  for (Index column = 0; column < kHalf; column += kLanes) {
    const int lanes = int(std::clamp<Index>(columns - column, 0, kLanes));
    const auto at = [&](Index position) {
      return position < positions ? load<T>(from + offsets[position] + column * size_of(T), lanes) : Vec{};
    };
    for (Index word = 0; word < kTileRows; ++word) {
      if constexpr (Exact)
        write(to + b_offset(word, column), pair(UVec(at(word)), UVec(at(word + kTileRows))));
      else
        split<Planes>(at(word), at(word + kTileRows), to + b_offset(word, column), kPlaneBytes);
    }
  }
}

class Gradient : public WeightGradient {
 public:
  explicit Gradient(const AmxGradientParams& params)
      : WeightGradient(params.gradient, int(params.threads), taps_of(params.gradient.convolution)),
        unit_(params.unit),
        product_(params.unit.product),
        grid_(conv_.outputs(), params.box),
        src_staged_(params.staged || !is_readable(conv_.src) || has_padding()),
        dst_staged_(params.staged || !is_readable(conv_.dst)),
        slots_(round_up(block_panels_ * width_, kTileRows)),
        full_(shape_of(block_channels_)),
        last_(shape_of((conv_.in_channels - 1) % block_channels_ + 1)),
        rows_(dense_slots(slots_, a_step_bytes(product_), 0)) {
    const Index positions = volume(grid_.extent()), steps = ceil_div(positions, kStepPositions);
    for (Index step = 0; step < steps; ++step) steps_.push_back({step * slots_ * a_step_bytes(product_), step, 1});
    const Index src_floats = src_staged_ ? volume(conv_.reach({{}, grid_.extent()}).count) * block_channels_ : 0;
    // diff_dst has become A before src is staged.
    stage_at_ = layout_.add(4 * (std::max(src_floats, dst_staged_ ? positions * odd_lines(slots_) : 0) + kLanes));
    offsets_at_ = layout_.add(positions * sizeof(Index));
    a_at_ = layout_.add(steps * slots_ * a_step_bytes(product_));
    b_at_ = layout_.add(steps * b_step_bytes(product_));
    partial_at_ = layout_.add(ceil_div(std::max(full_.halves.size(), last_.halves.size()), 2) * slots_ * kSumsPitch);
  }

 private:
  // Up to 16 columns of B that are adjacent in src. They count (tap, channel) from the tap at `window` on.
  struct Half {
    Extents window;
    Index first_tap;
    Range columns;
  };
  struct Shape {
    Index channels;
    std::vector<Half> halves;
  };

  static Index taps_of(const ConvolutionParams& conv) {
    return conv.axes[0].kernel * conv.axes[1].kernel * conv.axes[2].kernel * conv.axes[3].kernel;
  }

  Index units() const override { return grid_.count(); }
  Index thread_bytes() const override { return layout_.size(); }

  bool is_readable(const View& view) const {
    const bool as_needed = view.type == DType::f32 || (view.type == DType::bf16 && product_ == Product::bf16);
    return as_needed && view.channels_adjacent();
  }

  bool has_padding() const {
    const Box reach = conv_.reach({{}, conv_.outputs()});
    return clipped(reach, conv_.inputs()).count != reach.count;
  }

  // Where the taps along the width follow one another in memory, they share halves, which few channels would not fill.
  Shape shape_of(Index channels) const {
    const bool dense = conv_.axes[3].dilation == 1 && (src_staged_ || conv_.src.strides[3] == channels);
    Extents windows = conv_.kernel();
    const Index taps = dense ? std::exchange(windows[3], 1) : 1;
    Shape shape{channels, {}};
    Index first_tap = 0;
    for_each_position(windows, [&](Extents at) {
      for (int axis = 0; axis < kAxes; ++axis) at[axis] *= conv_.axes[axis].dilation;
      for (Index column = 0; column < taps * channels; column += kHalf)
        shape.halves.push_back({at, first_tap, {column, std::min(column + kHalf, taps * channels)}});
      first_tap += taps;
    });
    return shape;
  }

  // `counts` positions of `box`, `steps` apart. If `pitch` is not 0, the box is first staged with that many floats
  // each.
  Operand operand(const View& view, Addresses tensors, const Extents& size, const Box& box, Range channels, Index pitch,
                  const Extents& counts, const Extents& steps, char* scratch) const {
    Index* offset = reinterpret_cast<Index*>(scratch + offsets_at_);
    Operand result{scratch + stage_at_, DType::f32, dense_strides(box.count, 4 * pitch), offset};
    if (pitch) {
      load_padded_box(view, tensors[view.slot], size, box, channels, floats(scratch + stage_at_),
                      dense_strides(box.count, pitch));
    } else {
      result.data = view.base(tensors, inner(box.begin, view.strides) + channels.begin);
      result.type = view.type;
      result.pitches = view.byte_strides();
    }
    Extents distances;
    for (int axis = 0; axis < kAxes; ++axis) distances[axis] = steps[axis] * result.pitches[axis];
    for_each_position(counts, [&](const Extents& at) { *offset++ = inner(at, distances); });
    return result;
  }

  auto pairing(const View& view, const Operand& operand) const {
    if (product_ == Product::bf16x6) return pair_positions<DType::f32, 3, false>;
    if (product_ == Product::bf16x3) return pair_positions<DType::f32, 2, false>;
    if (operand.type == DType::bf16) return pair_positions<DType::bf16, 1, true>;
    return view.type == DType::bf16 ? pair_positions<DType::f32, 1, true> : pair_positions<DType::f32, 1, false>;
  }

  void write_a(Addresses tensors, const Box& box, Range channels, char* scratch) const {
    const Operand dst = operand(conv_.dst, tensors, conv_.outputs(), box, channels, dst_staged_ ? odd_lines(slots_) : 0,
                                box.count, {1, 1, 1, 1}, scratch);
    const auto pair_up = pairing(conv_.dst, dst);
    const Index positions = volume(box.count), unit = a_step_bytes(product_);
    char* const paired = scratch + b_at_;
    for (Index step = 0, first = 0; first < positions; ++step, first += kStepPositions)
      for (Index row = 0; row < channels.size(); row += kTileRows) {
        pair_up(dst.data + row * size_of(dst.type), dst.offsets + first, positions - first, channels.size() - row,
                paired);
        for (int plane = 0; plane < planes(product_); ++plane)
          load_block({DType::f32, paired + plane * kPlaneBytes, 1, kHalf}, kTileRows, kTileRows,
                     floats(scratch + a_at_ + steps_[step].a + row * unit + plane * kRowBytes), unit / 4);
      }
  }

  void accumulate(Addresses tensors, const Task& task, Range boxes, float* sums, char* scratch) const override {
    const Microkernel::Tiles tiles(unit_);
    const Shape& shape = task.channels.size() == block_channels_ ? full_ : last_;
    const Index in_first = task.group * conv_.in_channels, out_first = task.group * conv_.out_channels;
    const Range out = columns_of(task.panels);
    Extents strides;
    for (int axis = 0; axis < kAxes; ++axis) strides[axis] = conv_.axes[axis].stride;
    Strip strip{};
    strip.a = scratch + a_at_;
    strip.b = scratch + b_at_;
    strip.row_pitch = a_step_bytes(product_);
    strip.segments = steps_.data();
    for (Index index = boxes.begin; index < boxes.end; ++index) {
      const Box box = grid_.box(grid_.coordinates(index));
      const Index positions = volume(box.count), steps = ceil_div(positions, kStepPositions);
      write_a(tensors, box, {out_first + out.begin, out_first + out.end}, scratch);
      const Operand src = operand(conv_.src, tensors, conv_.inputs(), conv_.reach(box),
                                  {in_first + task.channels.begin, in_first + task.channels.end},
                                  src_staged_ ? shape.channels : 0, box.count, strides, scratch);
      const auto pair_up = pairing(conv_.src, src);
      strip.segments_end = strip.segments + steps;
      strip.add_partial = index > boxes.begin;
      for (Index first = 0; first < Index(shape.halves.size()); first += 2) {
        const Index halves = std::min<Index>(2, shape.halves.size() - first);
        for (Index side = 0; side < halves; ++side) {
          const Half& half = shape.halves[first + side];
          const char* const from = src.data + inner(half.window, src.pitches) + half.columns.begin * size_of(src.type);
          for (Index step = 0, at = 0; step < steps; ++step, at += kStepPositions)
            pair_up(from, src.offsets + at, positions - at, half.columns.size(),
                    scratch + b_at_ + step * b_step_bytes(product_) + side * kTileBytes);
        }
        strip.partial = scratch + partial_at_ + first / 2 * slots_ * kSumsPitch;
        unit_.run(strip, halves * kHalf, rows_.data(), round_up(out.size(), kTileRows));
      }
    }
    for (Index panel = 0; panel < task.panels.size(); ++panel)
      turn(shape, scratch + partial_at_ + panel * width_ * kSumsPitch,
           columns_of({task.panels.begin + panel, task.panels.begin + panel + 1}).size(),
           sums + panel * panel_floats());
  }

  // From [two halves][out channel][column] to a slab.
  void turn(const Shape& shape, char* partial, Index out_channels, float* sums) const {
    const Slab slab = slab_like(conv_.weights, sums, shape.channels, round_up(out_channels, kLanes));
    for (Index index = 0; index < Index(shape.halves.size()); ++index) {
      const Half& half = shape.halves[index];
      char* const own = partial + index / 2 * slots_ * kSumsPitch + index % 2 * kRowBytes;
      for (Index column = half.columns.begin, count; column < half.columns.end; column += count) {
        const Index channel = column % shape.channels;
        count = std::min(half.columns.end - column, shape.channels - channel);
        load_block({DType::f32, own + 4 * (column - half.columns.begin), 1, kWidth}, count, out_channels,
                   slab.row(channel, half.first_tap + column / shape.channels), slab.channel_pitch);
      }
    }
  }

  void finish(Addresses tensors, const Task& task, Range columns, float* sums, char*) const override {
    const Slab slab = slab_like(conv_.weights, sums, task.channels.size(), round_up(columns.size(), kLanes));
    store_weights(slab, conv_.weights, tensors, task.group, task.channels, columns);
  }

  Microkernel unit_;
  Product product_;
  BoxGrid grid_;
  bool src_staged_, dst_staged_;
  Index slots_;
  Shape full_, last_;
  std::vector<Row> rows_;
  std::vector<Segment> steps_;
  ScratchLayout layout_;
  Index stage_at_, offsets_at_, a_at_, b_at_, partial_at_;
};

}  // namespace
}  // namespace amx

std::unique_ptr<Kernel> make_kernel(const AmxGradientParams& params) { return std::make_unique<amx::Gradient>(params); }

}  // namespace tunery::TUNERY_ISA
