#include "attention/row_products.h"

#include "isa/convert.h"
#include "isa/lanes.h"

namespace tunery::TUNERY_ISA {
namespace {

// Lane i of the result is the sum of all lanes of sums[i].
template <int Distance = kLanes / 2>
TUNERY_INLINE Vec sum_each(Vec (&sums)[kLanes]) {
  constexpr auto kAll = std::make_integer_sequence<int, kLanes>{};
  const IVec upper = (lane_numbers(kAll) & Distance) != 0;
  TUNERY_UNROLL for (int i = 0; i < Distance; ++i) {
    const Vec low = sums[i], high = sums[i + Distance];
    sums[i] = (upper ? high : low) + swap_lanes<Distance>(upper ? low : high, kAll);
  }
  if constexpr (Distance > 1) return sum_each<Distance / 2>(sums);
  return sums[0];
}

// Prefetches as many bytes in each turn of a loop as that reads, divided by the `tiles` that read the same.
template <int Bytes>
class Pace {
 public:
  Pace(Prefetcher& ahead, Index tiles) : kept_(ahead), own_(ahead) {
    own_.step = (Bytes / kSteps + int(tiles) - 1) / int(tiles);
  }
  ~Pace() { kept_ = own_; }

  TUNERY_INLINE void turn() { own_.advance<kSteps>(); }

 private:
  static constexpr int kSteps = std::max<int>(1, Bytes / kCacheLine);
  Prefetcher &kept_, own_;  // A copy can stay in registers.
};

template <DType T, int R>
void score(const Stream keys, const FloatRows queries, const FloatRows scores, Prefetcher& ahead, Index tiles) {
  constexpr int kKeys = kLanes / (R == 3 ? 4 : R);
  Pace<kKeys * kLanes * size_of(T)> pace(ahead, tiles);
  for (Index next = 0; next < keys.count; next += kKeys) {
    const Index first = std::max<Index>(0, std::min(next, keys.count - kKeys));
    Vec sums[kLanes];
    TUNERY_UNROLL for (int i = 0; i < kLanes; ++i) sums[i] = Vec{};
    for (Index at = 0; at < keys.width; at += kLanes) {
      Vec query[R];
      TUNERY_UNROLL for (int r = 0; r < R; ++r) query[r] = load(queries[r] + at);
      const char* row = keys.tokens.from(first).data + at * size_of(T);
      TUNERY_UNROLL for (int k = 0; k < kKeys; ++k) {
        Vec key = load<T>(row);
        if (R > 1) TUNERY_OPAQUE(key);
        TUNERY_UNROLL for (int r = 0; r < R; ++r) sums[r * kKeys + k] = fma(query[r], key, sums[r * kKeys + k]);
        row += keys.tokens.pitch;
        asm("" : "+r"(row));  // One pointer for all keys, not a register each.
      }
      pace.turn();
    }
    float all[kLanes];
    store(all, sum_each(sums));
    TUNERY_UNROLL for (int r = 0; r < R; ++r) std::memcpy(scores[r] + first, all + r * kKeys, 4 * kKeys);
  }
}

// Takes the width from `at` on, V vectors at a time and then fewer.
template <DType T, int R, int V = kRegisters / (R > 2 ? 8 : 4)>
void add(const Stream values, const FloatRows weights, const FloatRows sums, Prefetcher& ahead, Index tiles,
         Index at = 0) {
  for (Pace<V * kLanes * size_of(T)> pace(ahead, tiles); at + V * kLanes <= values.width; at += V * kLanes) {
    Vec tile[R][V];
    TUNERY_UNROLL for (int i = 0; i < R * V; ++i) tile[i / V][i % V] = Vec{};
    const char* row = values.tokens.data + at * size_of(T);
    for (Index key = 0; key < values.count; ++key, row += values.tokens.pitch) {
      Vec weight[R];
      TUNERY_UNROLL for (int r = 0; r < R; ++r) weight[r] = broadcast(weights[r][key]);
      TUNERY_UNROLL for (int v = 0; v < V; ++v) {
        Vec value = load<T>(row + v * kLanes * size_of(T));
        if (R > 1) TUNERY_OPAQUE(value);
        TUNERY_UNROLL for (int r = 0; r < R; ++r) tile[r][v] = fma(weight[r], value, tile[r][v]);
      }
      pace.turn();
    }
    TUNERY_UNROLL for (int i = 0; i < R * V; ++i) {
      float* const to = sums[i / V] + at + i % V * kLanes;
      store(to, load(to) + tile[i / V][i % V]);
    }
  }
  if constexpr (V > 1)
    if (at < values.width) add<T, R, V / 2>(values, weights, sums, ahead, tiles, at);
}

// Calls body(type, rows, first column) over the columns, with up to four at a time.
template <class Body>
void for_each_tile(const Stream& stream, Index columns, const Body& body) {
  with_float_dtype(stream.type, [&](auto type) {
    for (Index column = 0; column < columns; column += 4) {
      const Index left = columns - column;
      if (left >= 4) body(type, std::integral_constant<int, 4>{}, column);
      if (left == 3) body(type, std::integral_constant<int, 3>{}, column);
      if (left == 2) body(type, std::integral_constant<int, 2>{}, column);
      if (left == 1) body(type, std::integral_constant<int, 1>{}, column);
    }
  });
}

}  // namespace

void score_keys(Stream keys, Index columns, FloatRows queries, FloatRows scores, Prefetcher& ahead) {
  for_each_tile(keys, columns, [&](auto type, auto rows, Index column) {
    score<decltype(type)::value, decltype(rows)::value>(keys, {queries[column], queries.pitch},
                                                        {scores[column], scores.pitch}, ahead, ceil_div(columns, 4));
  });
}

void add_values(Stream values, Index columns, FloatRows weights, FloatRows sums, Prefetcher& ahead) {
  for_each_tile(values, columns, [&](auto type, auto rows, Index column) {
    add<decltype(type)::value, decltype(rows)::value>(values, {weights[column], weights.pitch},
                                                      {sums[column], sums.pitch}, ahead, ceil_div(columns, 4));
  });
}

}  // namespace tunery::TUNERY_ISA
