#include "conv/weights.h"

#include "conv/coefficients.h"

namespace tunery::TUNERY_ISA {
namespace {

// Calls body(block, rows, data, pitch) for the parts of the tensor that fill the slab.
template <class Body>
void for_each_part(const Slab& slab, const WeightsView& view, char* first, Index channels, Body&& body) {
  const Index taps = Index(view.tap_offsets.size());
  if (view.taps_inner) return body(Block{view.type, first, 1, view.out_stride}, channels * taps, slab.data, slab.width);
  for (Index tap = 0; tap < taps; ++tap)
    body(Block{view.type, first + view.tap_offsets[tap] * size_of(view.type), view.in_stride, view.out_stride},
         channels, slab.row(0, tap), slab.channel_pitch);
}

char* first_element(const WeightsView& view, Addresses tensors, Index offset, Index group, Index channel,
                    Index column) {
  offset += group * view.group_stride + channel * view.in_stride + column * view.out_stride;
  return tensors[view.slot] + offset * size_of(view.type);
}

// Packs one word per column from the next rows of a slab. Those past `present` count as zero.
template <Dot D>
void pack_words(const float* rows, Index pitch, Index present, Index width, char* to) {
  constexpr int kPerWord = elements_per_word(D), kBits = 32 / kPerWord;
  for (Index column = 0; column < width; column += kLanes) {
    UVec word{};
    for (int i = 0; i < kPerWord; ++i) {
      const Vec value = i < present ? load(rows + i * pitch + column) : Vec{};
      if constexpr (D == Dot::f32)
        word = UVec(value);
      else if constexpr (holds_bf16(D))
        word |= round_to_bf16(value) >> 16 << i * kBits;
      else
        word |= (UVec(round_to_int(value)) & ((1u << kBits) - 1)) << i * kBits;
    }
    write(to + 4 * column, word);
  }
}

void clear_tails(float* rows, Index count, Index columns) {
  const Index width = round_up(columns, kLanes);
  if (width == columns) return;
  for (Index row = 1; row <= count; ++row) store(rows + row * width - kLanes, Vec{});
}

}  // namespace

Slab slab_like(const WeightsView& view, float* data, Index channels, Index width) {
  if (view.taps_inner) return {data, width, Index(view.tap_offsets.size()) * width, width, view.tap_offsets.data()};
  return {data, width, width, channels * width, nullptr};
}

void store_weights(const Slab& slab, const WeightsView& view, Addresses tensors, Index group, Range channels,
                   Range columns) {
  for_each_part(slab, view, first_element(view, tensors, 0, group, channels.begin, columns.begin), channels.size(),
                [&](const Block& block, Index rows, const float* data, Index pitch) {
                  store_block(data, pitch, rows, columns.size(), block);
                });
}

WeightsReader::WeightsReader(const Convolution& conv, const AttributesParams& attributes, Index max_width)
    : view_(conv.weights),
      taps_(conv.taps()),
      in_channels_(conv.in_channels),
      out_channels_(conv.out_channels),
      max_width_(max_width),
      slab_channels_(std::min<Index>(taps_ == 1 ? 64 : 16, round_up(in_channels_, 4))),
      scales_(attributes.dequantize_scales),
      zero_points_(attributes.weights_zero_points) {}

Slab WeightsReader::read_slab(Addresses tensors, Index offset, Index group, Range channels, Range columns,
                              float* scratch) const {
  const Slab slab = slab_like(view_, scratch, channels.size(), round_up(columns.size(), kLanes));
  clear_tails(scratch, channels.size() * taps_, columns.size());
  for_each_part(slab, view_, first_element(view_, tensors, offset, group, channels.begin, columns.begin),
                channels.size(), [&](const Block& block, Index rows, float* data, Index pitch) {
                  load_block(block, rows, columns.size(), data, pitch);
                });
  if (scales_ || zero_points_)
    dequantize(tensors, channels, {group * out_channels_ + columns.begin, group * out_channels_ + columns.end}, slab,
               scratch + slab_channels_ * taps_ * max_width_);
  return slab;
}

void WeightsReader::dequantize(Addresses tensors, Range channels, Range columns, const Slab& slab,
                               float* scratch) const {
  float *const scales = scratch, *const zero_points = scratch + max_width_;
  fill(scales, slab.width, 1);
  fill(zero_points, slab.width, 0);
  for (Index channel = channels.begin; channel < channels.end; ++channel) {
    const auto refresh = [&](const std::optional<Coefficients>& from, float* to) {
      if (from && (from->in_stride || channel == channels.begin))
        load_coefficients(*from, tensors, channel, columns, to);
    };
    refresh(scales_, scales);
    refresh(zero_points_, zero_points);
    for (Index tap = 0; tap < taps_; ++tap) {
      float* const row = slab.row(channel - channels.begin, tap);
      for (Index at = 0; at < slab.width; at += kLanes)
        store(row + at, (load(row + at) - load(zero_points + at)) * load(scales + at));
    }
  }
}

void WeightsReader::pack(Addresses tensors, Index offset, Index group, Range columns, Dot dot, char* panel,
                         float* scratch) const {
  const Index width = round_up(columns.size(), kLanes);
  if (dot == Dot::f32 && !view_.taps_inner && !scales_ && !zero_points_) {
    // The panel is itself a slab.
    float* const rows = reinterpret_cast<float*>(panel);
    read_slab(tensors, offset, group, {0, in_channels_}, columns, rows);
    return;
  }
  const Index per_word = elements_per_word(dot), words = ceil_div(in_channels_, per_word);
  for (Index first = 0; first < in_channels_; first += slab_channels_) {
    const Index count = std::min(slab_channels_, in_channels_ - first);
    const Slab slab = read_slab(tensors, offset, group, {first, first + count}, columns, scratch);
    with_dot(dot, [&](auto d) {
      for (Index tap = 0; tap < taps_; ++tap)
        for (Index channel = 0; channel < count; channel += per_word)
          pack_words<decltype(d)::value>(slab.row(channel, tap), slab.channel_pitch, count - channel, width,
                                         panel + (tap * words + (first + channel) / per_word) * width * 4);
    });
  }
}

}  // namespace tunery::TUNERY_ISA
