// Operations that tell one lane of a vector from another.
#pragma once

#include "isa/vec.h"

namespace tunery::TUNERY_ISA {

template <int... Lane>
TUNERY_INLINE IVec lane_numbers(std::integer_sequence<int, Lane...>) {
  return IVec{Lane...};
}

// `value` in the first `count` lanes and `rest` in the others.
TUNERY_INLINE Vec keep_first(Vec value, int count, Vec rest = Vec{}) {
  return lane_numbers(std::make_integer_sequence<int, kLanes>{}) < count ? value : rest;
}

template <int Distance, int... Lane>
TUNERY_INLINE Vec swap_lanes(Vec value, std::integer_sequence<int, Lane...>) {
  return Vec{value[Lane ^ Distance]...};
}

// Combines all lanes, and leaves the result in each.
template <int Distance = kLanes / 2, class Combine>
TUNERY_INLINE Vec across_lanes(Vec value, Combine combine) {
  value = combine(value, swap_lanes<Distance>(value, std::make_integer_sequence<int, kLanes>{}));
  if constexpr (Distance > 1) return across_lanes<Distance / 2>(value, combine);
  return value;
}

TUNERY_INLINE Vec sum_of_lanes(Vec value) {
  return across_lanes(value, [](Vec a, Vec b) { return a + b; });
}

TUNERY_INLINE Vec max_of_lanes(Vec value) {
  return across_lanes(value, [](Vec a, Vec b) { return max(a, b); });
}

}  // namespace tunery::TUNERY_ISA
