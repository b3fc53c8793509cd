#include "pool/window.h"

#include <cmath>

#include "isa/convert.h"

namespace tunery::TUNERY_ISA {
namespace {

constexpr int kTogether = 4;  // independent results that hide one another's latency

// Bytes from one vector's window, and result, to the next: over channels, or over outputs.
struct Apart {
  Index src, dst;
};

// Several vectors' windows, which have the same taps.
template <bool Maximum, DType From, DType To, int Vectors>
TUNERY_INLINE void pool_vectors(const PoolRow& row, const char* src, Index taps, Index tap_step, int lanes, char* dst,
                                Apart apart) {
  Vec results[Vectors];
#pragma GCC unroll 4
  for (int i = 0; i < Vectors; ++i) results[i] = broadcast(Maximum ? -INFINITY : 0);
  for (Index d = 0; d < row.depth_taps; ++d)
    for (Index h = 0; h < row.height_taps; ++h)
      for (Index w = 0; w < taps; ++w) {
        const char* const tap = src + d * row.depth_step + h * row.height_step + w * tap_step;
#pragma GCC unroll 4
        for (int i = 0; i < Vectors; ++i) {
          const Vec x = load<From>(tap + i * apart.src, lanes);
          if constexpr (!Maximum)
            results[i] += x;
          else if constexpr (size_of(From) == 1)
            results[i] = max(results[i], x);
          else
            results[i] = x == x ? max(x, results[i]) : x;  // a NaN stays
        }
      }
  // A true division, since a reciprocal would break an integer result's ties the wrong way.
  const float divisor = row.divisor ? row.divisor : float(row.depth_taps * row.height_taps * taps);
#pragma GCC unroll 4
  for (int i = 0; i < Vectors; ++i) store<To>(dst + i * apart.dst, Maximum ? results[i] : results[i] / divisor, lanes);
}

template <bool Maximum, DType From, DType To>
void pool_row(const PoolAxis& given_width, const PoolRow given_row) {
  const PoolAxis width = given_width;  // copies that the stores cannot alias
  const PoolRow row = given_row;
  const Index tap_step = width.dilation * row.column_step;
  const Index wide_channels = row.channels / (kTogether * kLanes) * (kTogether * kLanes);
  for (Index out = row.outputs.begin; out < row.outputs.end;) {
    const PoolAxis::Taps taps = width.taps(out);
    const char* const src = row.src + (taps.first - row.src_column) * row.column_step;
    char* const dst = row.dst + (out - row.outputs.begin) * row.dst_step;
    const bool whole_windows = out + kTogether <= row.outputs.end && taps.count == width.kernel &&
                               width.taps(out + kTogether - 1).count == width.kernel;
    const bool over_outputs = whole_windows && wide_channels == 0;
    const auto pool = [&](auto vectors, Index c, int lanes, Apart apart) __attribute__((always_inline)) {
      pool_vectors<Maximum, From, To, decltype(vectors)::value>(row, src + c * size_of(From), taps.count, tap_step,
                                                                lanes, dst + c * size_of(To), apart);
    };
    constexpr std::integral_constant<int, kTogether> kSeveral;
    for (Index c = 0; c < wide_channels; c += kTogether * kLanes)
      pool(kSeveral, c, kLanes, {kLanes * size_of(From), kLanes * size_of(To)});
    for (Index c = wide_channels; c < row.channels; c += kLanes) {
      const int lanes = int(std::min<Index>(kLanes, row.channels - c));
      if (over_outputs)
        pool(kSeveral, c, lanes, {width.stride * row.column_step, row.dst_step});
      else
        pool(std::integral_constant<int, 1>{}, c, lanes, {});
    }
    out += over_outputs ? kTogether : 1;
  }
}

template <DType From, DType To>
PoolLoop loop_for(bool maximum) {
  return maximum ? pool_row<true, From, To> : pool_row<false, From, To>;
}

}  // namespace

PoolLoop pool_loop(bool maximum, DType src, DType dst) {
  return with_dtype(src, [&](auto tag) -> PoolLoop {
    constexpr DType T = decltype(tag)::value;
    if constexpr (T == DType::s32)
      throw std::invalid_argument("pooling does not read s32");
    else
      return dst == T ? loop_for<T, T>(maximum) : loop_for<T, DType::f32>(maximum);
  });
}

}  // namespace tunery::TUNERY_ISA
