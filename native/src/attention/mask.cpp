#include "attention/mask.h"

#include <cmath>

#include "isa/convert.h"
#include "isa/lanes.h"

namespace tunery::TUNERY_ISA {
namespace {

template <class Body>
decltype(auto) with_mask_dtype(const MaskParams& mask, Body&& body) {
  return mask.type == DType::u8 ? body(DTypeTag<DType::u8>{}) : with_float_dtype(mask.type, body);
}

// One copy of the partial loads serves all callers.
template <DType T>
__attribute__((noinline)) Vec load_edge(const char* row, bool has_keys, Index key, int count) {
  return has_keys ? load<T>(row + key * size_of(T), count) : broadcast(load<T>(row, 1)[0]);
}

// What is added to the scores of `count` keys.
template <DType T>
TUNERY_INLINE Vec load_bias(const char* row, bool has_keys, Index key, int count) {
  const bool whole = has_keys && count == kLanes;
  const Vec value =
      __builtin_expect(whole, 1) ? load<T>(row + key * size_of(T)) : load_edge<T>(row, has_keys, key, count);
  if constexpr (T == DType::u8) return value == 0.f ? broadcast(-INFINITY) : Vec{};
  return value;
}

int lanes_at(Index key, Range keys) { return int(std::min<Index>(kLanes, keys.end - key)); }

template <DType T>
Span find_typed_span(const MaskParams& mask, const Columns& columns, Range keys) {
  const Vec hidden = broadcast(-INFINITY), one = broadcast(1);
  const Index rows = mask.rows.head || mask.rows.token ? columns.count : 1;
  Vec place = to_float(lane_numbers(std::make_integer_sequence<int, kLanes>{}));
  Vec minus_first = hidden, last = hidden, unbiased{}, faint{};
  for (Index key = keys.begin; key < keys.end; key += kLanes, place += float(kLanes)) {
    const int lanes = lanes_at(key, keys);
    Vec largest = hidden;
    UVec bits{};
    for (Index row = 0; row < rows; ++row) {
      const Vec bias = load_bias<T>(columns.mask[row], mask.has_keys, key, lanes);
      largest = max(largest, bias == bias ? bias : Vec{});
      bits |= UVec(bias);
    }
    largest = keep_first(largest, lanes, hidden);
    minus_first = largest > kFaint ? max(minus_first, -place) : minus_first;
    last = largest > kFaint ? place : last;
    faint = (largest > kFaint ? hidden : largest) > hidden ? one : faint;
    unbiased += keep_first(bits << 1 == 0 ? one : Vec{}, lanes);
  }
  Span span{0, 0, false, max_of_lanes(faint)[0] > 0, true};
  if (const float end = max_of_lanes(last)[0] + 1; end > 0) {
    span.begin = std::int16_t(-max_of_lanes(minus_first)[0]);
    span.end = std::int16_t(end);
    span.biased = Index(sum_of_lanes(unbiased)[0]) < span.size();
  }
  return span;
}

template <DType T>
void add_to_panel(bool has_keys, const Columns& columns, Range keys, float* scores, Index pitch) {
  for (Index column = 0; column < columns.count; column += kLanes)
    for (Index key = keys.begin; key < keys.end; key += kLanes) {
      const int lanes = lanes_at(key, keys);
      Vec square[kLanes];
      for (int i = 0; i < kLanes; ++i) square[i] = load_bias<T>(columns.mask[column + i], has_keys, key, lanes);
      transpose(square);
      float* to = scores + (key - keys.begin) * pitch + column;
      for (int i = 0; i < lanes; ++i, to += pitch) store(to, load(to) + square[i]);
    }
}

}  // namespace

Span find_span(const MaskParams& mask, const Columns& columns, Range keys) {
  return with_mask_dtype(mask, [&](auto tag) { return find_typed_span<decltype(tag)::value>(mask, columns, keys); });
}

void add_mask_to_row(const MaskParams& mask, const char* row, Range keys, float* scores) {
  with_mask_dtype(mask, [&](auto tag) {
    for (Index key = keys.begin; key < keys.end; key += kLanes, scores += kLanes)
      store(scores, load(scores) + load_bias<decltype(tag)::value>(row, mask.has_keys, key, lanes_at(key, keys)));
  });
}

void add_mask_to_panel(const MaskParams& mask, const Columns& columns, Range keys, float* scores, Index pitch) {
  with_mask_dtype(mask,
                  [&](auto tag) { add_to_panel<decltype(tag)::value>(mask.has_keys, columns, keys, scores, pitch); });
}

}  // namespace tunery::TUNERY_ISA
