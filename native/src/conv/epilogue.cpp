#include "conv/epilogue.h"

#include <cmath>

#include "conv/boxes.h"
#include "conv/coefficients.h"

namespace tunery::TUNERY_ISA {
namespace {

void scale_and_shift(float* values, Index count, Index width, Index columns, const float* scale, const float* shift) {
  for (Index column = 0; column < columns; column += kLanes) {
    const Vec factor = scale ? load(scale + column) : broadcast(1), offset = load(shift + column);
    for (Index at = column; at < count; at += width) store(values + at, fma(load(values + at), factor, offset));
  }
}

template <DType T>
void finish_rows(const Output& out, const float* from, Index pitch, Index rows, Index columns, Index first,
                 Index step) {
  for_each_vector(columns, [&](Index at, auto lanes) {
    const ColumnOutput column(out, at);
    const float* sum = from + at;
    for (Index left = rows, offset = first; left > 0; --left, sum += pitch, offset += step)
      column.finish<T>(load(sum), offset, lanes);
  });
}

}  // namespace

Epilogue::Epilogue(const Convolution& conv, const AttributesParams& attributes)
    : conv_(conv),
      dst_(conv.dst),
      raw_(attributes.raw),
      src_scale_(attributes.src_scales),
      weights_scales_(attributes.weights_scales),
      bias_(attributes.bias),
      dst_scales_(attributes.dst_scales),
      dst_zero_points_(attributes.dst_zero_points) {
  if (raw_) dst_.type = DType::f32;  // The bits of s32 sums pass through unchanged.
  for (const PostOpParams& post_op : attributes.post_ops)
    post_ops_.push_back({post_op.step, std::optional<View>(post_op.operand)});
  recognize_opening();
  recognize_short_chain();
}

void Epilogue::recognize_opening() {
  const auto take = [&](Combine combine, bool by_row, Index channel_stride) -> const View* {
    if (opening_.steps == Index(post_ops_.size())) return nullptr;
    const PostOp& step = post_ops_[opening_.steps];
    if (!step.operand || step.combine != combine) return nullptr;
    const View& view = *step.operand;
    const bool is_shared = view.batch_strides == decltype(view.batch_strides)(view.batch_strides.size());
    const bool fits = view.type == DType::f32 && !view.block && view.channel_stride == channel_stride && is_shared &&
                      view.strides == Extents{by_row ? view.strides[0] : 0};
    opening_.steps += fits;
    return fits ? &view : nullptr;
  };
  opening_.factor = take(Combine::mul, true, 0);
  opening_.term = opening_.factor ? take(Combine::add, false, 1) : nullptr;
  opening_.floor = take(Combine::max, false, 0);
  opening_.ceiling = take(Combine::min, false, 0);
}

void Epilogue::recognize_short_chain() {
  auto step = post_ops_.begin() + opening_.steps;
  if (step != post_ops_.end() && step->operand && (step->combine == Combine::add || step->combine == Combine::sum)) {
    const View& view = *step->operand;
    if (step->zero_point == 0 && view.type == dst_.type && view.channels_adjacent() && view.strides == dst_.strides &&
        view.batch_strides == dst_.batch_strides)
      addend_ = &*step++;
  }
  if (step != post_ops_.end() && step->activation && step->activation->scale == 1) {
    const ActivationParams& activation = *step->activation;
    const bool clip = activation.algorithm == ActivationAlgorithm::clip;
    if (clip || (activation.algorithm == ActivationAlgorithm::relu && activation.alpha == 0)) {
      least_ = activation.alpha;
      most_ = clip ? activation.beta : kInfinity;
      ++step;
    }
  }
  short_chain_ = step == post_ops_.end() && dst_.channels_adjacent();
  // Saturating to u8 is a relu already.
  if (dst_.type == DType::u8 && !dst_scales_ && !dst_zero_points_ && least_ <= 0) least_ = -kInfinity;
}

Epilogue::Columns Epilogue::prepare(Addresses tensors, Range channels, float* scratch) const {
  const Index width = round_up(channels.size(), kLanes);
  const auto gather = [&](const std::optional<Coefficients>& from, float otherwise) {
    float* const to = std::exchange(scratch, scratch + width);
    from ? load_coefficients(*from, tensors, 0, channels, to) : fill(to, width, otherwise);
    return to;
  };
  Columns columns{channels.begin};
  if (src_scale_ || weights_scales_) {
    float* const scale = gather(weights_scales_, 1);
    if (src_scale_) {
      const float factor = load_scalar(src_scale_->type, tensors[src_scale_->slot]);
      for (Index at = 0; at < width; at += kLanes) store(scale + at, load(scale + at) * factor);
    }
    columns.scale = scale;
  }
  if (opening_.floor) columns.floor = *floats(opening_.floor->base(tensors, 0));
  if (opening_.ceiling) columns.ceiling = *floats(opening_.ceiling->base(tensors, 0));
  // max and min would drop a bound that is NaN, so it comes in as the bias.
  if (std::isnan(columns.floor) || std::isnan(columns.ceiling))
    columns.bias = gather(std::nullopt, NAN);
  else if (bias_ || columns.scale)
    columns.bias = gather(bias_, 0);
  if (dst_scales_ || dst_zero_points_) {
    float* const scale = gather(dst_scales_, 1);
    for (Index at = 0; at < width; at += kLanes) store(scale + at, 1.f / load(scale + at));
    columns.dst_scale = scale;
    columns.dst_zero_point = gather(dst_zero_points_, 0);
  }
  return columns;
}

bool Epilogue::fits_in_registers(Dot dot) const {
  if (!short_chain_ || opening_.factor || !can_store(dot, dst_.type)) return false;
  return is_integer(dot) || (!opening_.steps && !dst_scales_ && !dst_zero_points_);
}

Output Epilogue::to_dst(Addresses tensors, Index entry, const Box& box, const Columns& columns, Index channel) const {
  const Index offset = conv_.batch_offset(entry, dst_.batch_strides) + inner(box.begin, dst_.strides) + channel;
  const auto from_channel = [&](const float* values) { return values ? values + (channel - columns.first) : nullptr; };
  return {dst_.base(tensors, offset),
          dst_.type,
          raw_,
          from_channel(columns.scale),
          from_channel(columns.bias),
          addend_ ? addend_->operand->base(tensors, offset) : nullptr,
          addend_ ? addend_->scale : 1,
          least_,
          most_,
          from_channel(columns.dst_scale),
          from_channel(columns.dst_zero_point),
          columns.floor,
          columns.ceiling};
}

Output Epilogue::to_scratch(float* values) const { return {reinterpret_cast<char*>(values), DType::f32, raw_}; }

void Epilogue::finish(Addresses tensors, Index entry, const Box& box, Range channels, const Columns& columns,
                      float* values, const Extents& extent, Index width, float* spare) const {
  const Extents pitches = dense_strides(extent, width);
  Columns left = columns;
  if (opening_.steps) {
    run_opening(tensors, box, channels, columns, values, pitches);
    left.scale = left.bias = nullptr;
  }
  if (short_chain_ && !raw_)  // Its arithmetic would alter the bits of integers.
    return finish_short_chain(to_dst(tensors, entry, box, left, channels.begin), box, channels.size(), values, pitches);
  const Index count = volume(extent) * width, first = channels.begin - columns.first;
  if (left.bias)
    scale_and_shift(values, count, width, channels.size(), columns.scale ? columns.scale + first : nullptr,
                    columns.bias + first);
  for (Index number = opening_.steps; number < Index(post_ops_.size()); ++number) {
    const PostOp& step = post_ops_[number];
    if (step.activation) {
      apply_activation(*step.activation, values, count);
      continue;
    }
    const View& operand = *step.operand;
    // Garbage in the unused lanes could be subnormal, which is slow.
    if (channels.size() != width || box.count != extent) fill(spare, count, 1);
    load_box(operand, operand.base(tensors, conv_.batch_offset(entry, operand.batch_strides)), box, channels, spare,
             pitches);
    combine(step, values, spare, count);
  }
  if (columns.dst_scale)
    scale_and_shift(values, count, width, channels.size(), columns.dst_scale + first, columns.dst_zero_point + first);
  char* const base = dst_.base(tensors, conv_.batch_offset(entry, dst_.batch_strides));
  store_box(values, pitches, dst_, base, box, channels);
  if (channels.end == conv_.groups * conv_.out_channels) clear_block_padding(dst_, base, box, channels.end);
}

void Epilogue::run_opening(Addresses tensors, const Box& box, Range channels, const Columns& columns, float* values,
                           const Extents& pitches) const {
  const auto data = [&](const View* view) { return view ? floats(view->base(tensors, 0)) : nullptr; };
  const float *const factors = data(opening_.factor), *const terms = data(opening_.term);
  const Vec floor = broadcast(columns.floor), ceiling = broadcast(columns.ceiling), nothing = -Vec{};
  const Index first = channels.begin - columns.first, factor_stride = factors ? opening_.factor->strides[0] : 0;
  const Index rows = box.count[0], first_row = box.begin[0], row_pitch = pitches[0], width = pitches[3];
  for_each_vector(channels.size(), [&](Index column, auto lanes) {
    const Vec scale = columns.scale ? load(columns.scale + first + column) : broadcast(1);
    const Vec bias = columns.bias ? load(columns.bias + first + column) : nothing;
    const Vec term = terms ? load(terms + channels.begin + column, lanes) : nothing;
    for (Index row = 0; row < rows; ++row) {
      const Vec factor = broadcast(factors ? factors[(first_row + row) * factor_stride] : 1);
      float* at = values + row * row_pitch + column;
      for (const float* const end = at + row_pitch; at < end; at += width)
        write(at, min(ceiling, max(floor, fma(fma(read<Vec>(at), scale, bias), factor, term))));
    }
  });
}

void Epilogue::finish_short_chain(const Output& output, const Box& box, Index columns, const float* values,
                                  const Extents& pitches) const {
  for_each_block(dst_, output.data, {{}, box.count}, {0, columns}, pitches,
                 [&](const Block& block, Index rows, Index, Index offset, Index pitch, Index) {
                   with_dtype(output.type, [&](auto type) {
                     finish_rows<decltype(type)::value>(output, values + offset, pitch, rows, columns,
                                                        block.data - output.data,
                                                        block.row_stride * size_of(output.type));
                   });
                 });
}

}  // namespace tunery::TUNERY_ISA
