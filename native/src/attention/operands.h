// Where attention's kernels find their tensors.
//
// A unit is one key head of one batch item. Its columns are the queries of all the heads that share that key head,
// ordered by query and then by head. So a group reads keys and values once, and neighbours see nearly the same keys.
#pragma once

#include <algorithm>
#include <cfloat>

#include "core/kernel.h"
#include "isa/block.h"
#include "isa/vec.h"
#include "params/attention.h"

namespace tunery::TUNERY_ISA {

// solvers/attention.py has the same limit.
constexpr int kMostColumns = 64;

// A running softmax subtracts a base from the scores. It starts finite, so that a score of -inf weighs 0, never NaN.
constexpr float kFirstBase = -FLT_MAX;

// The rows of a run of columns. The last one is repeated up to a whole vector.
struct Columns {
  Index count;
  const char* query[kMostColumns];
  const char* mask[kMostColumns];
  char* dst[kMostColumns];
  std::int32_t visible[kMostColumns];  // Keys before the causal limit, which never falls from one column to the next.

  Index most_visible() const { return visible[count - 1]; }
};

// Keys or values, from some token on.
struct Tokens {
  const char* data;
  Index pitch;  // Bytes.

  Tokens from(Index token) const { return {data + token * pitch, pitch}; }
};

class Unit {
 public:
  Unit() = default;
  Unit(const AttentionParams& params, Addresses tensors, Index index)
      : params_(&params), tensors_(tensors), item_(index / params.kv_heads), head_(index % params.kv_heads) {}

  Index item() const { return item_; }
  Index head() const { return head_; }
  Tokens keys() const { return {row(1, params_->key, head_, 0), params_->key.token}; }
  Tokens values() const { return {row(2, params_->value, head_, 0), params_->value.token}; }

  void locate(Index first, Index count, Columns& columns) const {
    const AttentionParams& p = *params_;
    Index query = first / p.group, member = first % p.group;
    columns.count = count;
    for (Index column = 0; column < round_up(count, kLanes); ++column) {
      const Index head = head_ * p.group + member;
      columns.query[column] = row(0, p.query, head, query);
      if (p.mask) columns.mask[column] = row(3, p.mask->rows, head, query);
      columns.dst[column] = row(p.mask ? 4 : 3, p.dst, head, query);
      columns.visible[column] = std::int32_t(std::clamp<Index>(p.first_visible + query, 0, p.keys));
      if (column + 1 < count && ++member == p.group) member = 0, ++query;
    }
  }

 private:
  char* row(int slot, const HeadStrides& strides, Index head, Index token) const {
    return tensors_[slot] + item_ * strides.batch + head * strides.head + token * strides.token;
  }

  const AttentionParams* params_;
  Addresses tensors_;
  Index item_, head_;
};

// Copies `count` tokens to f32 rows of `pitch` floats.
inline Tokens stage(const AttentionParams& params, Tokens from, Index count, float* to, Index pitch) {
  const Block block{params.type, const_cast<char*>(from.data), from.pitch / size_of(params.type), 1};
  load_block(block, count, params.width, to, pitch);
  return {reinterpret_cast<const char*>(to), 4 * pitch};
}

// What turns a column's weighted sum of values into its result.
TUNERY_INLINE Vec normalizer(const AttentionParams& params, Vec total_weight) {
  return total_weight == 0.f ? broadcast(params.nan_if_hidden ? __builtin_nanf("") : 0.f) : 1.f / total_weight;
}

// Into L2. The address may lie outside every tensor.
TUNERY_INLINE void prefetch(std::uintptr_t address) {
  __builtin_prefetch(reinterpret_cast<const void*>(address), 0, 2);
}

}  // namespace tunery::TUNERY_ISA
