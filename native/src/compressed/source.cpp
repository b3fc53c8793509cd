#include "compressed/source.h"

namespace tunery::TUNERY_ISA::compressed {
namespace {

constexpr int kBlockVectors = kBlockDepth / kLanes;
constexpr float kLargestByte = 127, kLeastRange = 0x1p-100f;

template <int Distance, class V, int... Lane>
TUNERY_INLINE V swapped(V value, std::integer_sequence<int, Lane...>) {
  return V{value[Lane ^ Distance]...};
}

// Every lane gets the combination of all lanes.
template <int Distance = kLanes / 2, class V, class Combine>
TUNERY_INLINE V across_lanes(V value, const Combine& combine) {
  value = combine(value, swapped<Distance>(value, std::make_integer_sequence<int, kLanes>{}));
  if constexpr (Distance > 1) return across_lanes<Distance / 2>(value, combine);
  return value;
}

// Compared by their bits, so that a NaN wins and spoils its row's results as it should.
TUNERY_INLINE float largest_magnitude(const float* values, Index count) {
  const auto larger = [](IVec a, IVec b) { return a > b ? a : b; };
  IVec largest{};
  for_each_vector(count,
                  [&](Index at, auto lanes) { largest = larger(largest, IVec(load(values + at, lanes)) & INT32_MAX); });
  return Vec(across_lanes(largest, larger))[0];
}

TUNERY_INLINE void store_values(const Vec (&block)[kBlockVectors], float* to) {
  unroll<kBlockVectors>([&](auto v) { store(to + v * kLanes, block[v]); });
}

TUNERY_INLINE void store_values(const Vec (&block)[kBlockVectors], std::int8_t* to) {
  unroll<kBlockVectors>([&](auto v) { store_lanes<std::int8_t>(to + v * kLanes, round_to_int(block[v])); });
}

TUNERY_INLINE void store_values(const Vec (&block)[kBlockVectors], std::int16_t* to) {
  using Halves = std::int16_t __attribute__((vector_size(16)));
  using Bits = std::uint16_t __attribute__((vector_size(16)));
  std::int8_t bytes[kBlockDepth];
  store_values(block, bytes);
  unroll<2>([&](auto half) {
    const Bits pairs = read<Bits>(bytes + half * 16);
    write(to + half * 8, Halves(pairs << 8) >> 8);
    write(to + kBlockDepth / 2 + half * 8, Halves(pairs) >> 8);
  });
}

template <class Element>
void stage(const SourceRow row, bool dequantized, char* to, Index pitch) {
  float scale = 1, factor = 1;
  for (Index at = 0, group_end = 0, src_group_end = 0; at < row.depth; to += pitch) {
    if (at == group_end) group_end += row.group;
    if (at == src_group_end && row.src_group) {
      src_group_end += row.src_group;
      const float range = largest_magnitude(row.values + at, row.src_group);
      scale = range / kLargestByte;
      factor = kLargestByte / std::max(range, kLeastRange);
    }
    const float* from = row.values + at;
    const Index count = std::min<Index>(kBlockDepth, group_end - at);
    float padded[kBlockDepth];
    if (count < kBlockDepth) {
      std::fill(std::copy(from, from + count, padded), std::end(padded), 0.f);
      from = padded;
    }
    at += count;
    Vec block[kBlockVectors], sum{};
    unroll<kBlockVectors>([&](auto v) {
      block[v] = load(from + v * kLanes);
      if (row.src_group) {
        Vec scaled = block[v] * factor;
        TUNERY_OPAQUE(scaled);  // The product is rounded by itself, on every instruction set.
        block[v] = to_float(round_to_int(scaled));
        if (std::is_same_v<Element, float> && dequantized) block[v] *= scale;
      }
      sum += block[v];
    });
    auto& record = *reinterpret_cast<Record<Element>*>(to);
    store_values(block, record.values);
    record.scale = scale;
    record.sum = across_lanes(sum, [](Vec a, Vec b) { return a + b; })[0];
  }
}

}  // namespace

float quantize_row(const float* values, Index depth, char* to) {
  const float range = largest_magnitude(values, depth), factor = kLargestByte / std::max(range, kLeastRange);
  for_each_vector(depth, [&](Index at, auto lanes) {
    store_lanes<std::uint8_t>(to + at, round_to_int(load(values + at, lanes) * factor) + kUnsignedZero, lanes);
  });
  return range / kLargestByte;
}

void stage_row(const SourceRow& row, Product product, char* to, Index pitch) {
  if (is_float(product)) return stage<float>(row, product == Product::widened, to, pitch);
  product == Product::s16 ? stage<std::int16_t>(row, false, to, pitch) : stage<std::int8_t>(row, false, to, pitch);
}

}  // namespace tunery::TUNERY_ISA::compressed
