// Element types, and the step from a type known at run time to one known at compile time.
#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>
#include <type_traits>

#include "params/dtype.h"

namespace tunery {

using Index = std::int64_t;

constexpr Index ceil_div(Index value, Index divisor) { return (value + divisor - 1) / divisor; }
constexpr Index round_up(Index value, Index multiple) { return ceil_div(value, multiple) * multiple; }

constexpr Index size_of(DType type) {
  return type == DType::f32 || type == DType::s32 ? 4 : type == DType::bf16 || type == DType::f16 ? 2 : 1;
}

template <DType T>
using DTypeTag = std::integral_constant<DType, T>;

// Calls body(tag), where decltype(tag)::value is `type`.
template <class Body>
inline decltype(auto) with_dtype(DType type, Body&& body) {
  switch (type) {
    case DType::f32:
      return body(DTypeTag<DType::f32>{});
    case DType::bf16:
      return body(DTypeTag<DType::bf16>{});
    case DType::f16:
      return body(DTypeTag<DType::f16>{});
    case DType::s32:
      return body(DTypeTag<DType::s32>{});
    case DType::s8:
      return body(DTypeTag<DType::s8>{});
    default:
      return body(DTypeTag<DType::u8>{});
  }
}

// The same for a type that is known to be floating-point, which halves the instantiations.
template <class Body>
inline decltype(auto) with_float_dtype(DType type, Body&& body) {
  if (type == DType::f32) return body(DTypeTag<DType::f32>{});
  if (type == DType::bf16) return body(DTypeTag<DType::bf16>{});
  return body(DTypeTag<DType::f16>{});
}

}  // namespace tunery
