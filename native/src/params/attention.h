// Written by native/tools/generate_params.py from tunery/native/params/attention.py. Do not edit.
// clang-format off
#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "params/dtype.h"
#include "params/gemm.h"

namespace tunery {

// Bytes between neighbours in a tensor of (batch, heads, tokens, width). They are 0 along a broadcast axis.
struct HeadStrides {
  std::int64_t batch;
  std::int64_t head;
  std::int64_t token;

  template <class Visit>
  void for_each_field(Visit&& visit) {
    visit("batch", batch);
    visit("head", head);
    visit("token", token);
  }
};

struct MaskParams {
  DType type;  // u8 is boolean
  HeadStrides rows;
  bool has_keys;  // or one value stands for a whole row

  template <class Visit>
  void for_each_field(Visit&& visit) {
    visit("type", type);
    visit("rows", rows);
    visit("has_keys", has_keys);
  }
};

// The slots are query, key, value, the mask if there is one, and dst.
struct AttentionParams {
  DType type;
  std::int64_t batch;
  std::int64_t kv_heads;
  std::int64_t group;  // query heads for each of those
  std::int64_t queries;
  std::int64_t keys;
  std::int64_t width;
  float scale;
  std::int64_t first_visible;  // keys that the first query sees; each later one sees one more
  bool nan_if_hidden;
  HeadStrides query;
  HeadStrides key;
  HeadStrides value;
  HeadStrides dst;
  std::optional<MaskParams> mask;

  template <class Visit>
  void for_each_field(Visit&& visit) {
    visit("type", type);
    visit("batch", batch);
    visit("kv_heads", kv_heads);
    visit("group", group);
    visit("queries", queries);
    visit("keys", keys);
    visit("width", width);
    visit("scale", scale);
    visit("first_visible", first_visible);
    visit("nan_if_hidden", nan_if_hidden);
    visit("query", query);
    visit("key", key);
    visit("value", value);
    visit("dst", dst);
    visit("mask", mask);
  }
};

struct AttentionPanelsParams {
  std::int64_t threads;
  AttentionParams attention;
  TileParams tile;  // its vectors make a panel
  std::int64_t panels;  // that share one pass over the keys
  std::int64_t key_block;
  bool staging;  // copy keys and values even if they are f32

  template <class Visit>
  void for_each_field(Visit&& visit) {
    visit("threads", threads);
    visit("attention", attention);
    visit("tile", tile);
    visit("panels", panels);
    visit("key_block", key_block);
    visit("staging", staging);
  }
};

struct AttentionRowsParams {
  std::int64_t threads;
  AttentionParams attention;
  std::int64_t splits;  // of the keys
  std::int64_t key_block;
  std::int64_t bundle;  // key heads that take turns, block by block

  template <class Visit>
  void for_each_field(Visit&& visit) {
    visit("threads", threads);
    visit("attention", attention);
    visit("splits", splits);
    visit("key_block", key_block);
    visit("bundle", bundle);
  }
};

struct RotaryParams {
  std::int64_t threads;
  DType type;
  std::int64_t batch;
  std::int64_t heads;
  std::int64_t tokens;
  std::int64_t width;
  HeadStrides src;
  HeadStrides angles;
  HeadStrides dst;

  template <class Visit>
  void for_each_field(Visit&& visit) {
    visit("threads", threads);
    visit("type", type);
    visit("batch", batch);
    visit("heads", heads);
    visit("tokens", tokens);
    visit("width", width);
    visit("src", src);
    visit("angles", angles);
    visit("dst", dst);
  }
};

// src_0 and dst are (tokens, batch, heads, width) in memory.
struct AppendParams {
  std::int64_t threads;
  std::int64_t old_bytes;
  std::int64_t batch;
  std::int64_t heads;
  std::int64_t tokens;  // new ones
  std::int64_t row_bytes;
  HeadStrides src;  // of the new tokens

  template <class Visit>
  void for_each_field(Visit&& visit) {
    visit("threads", threads);
    visit("old_bytes", old_bytes);
    visit("batch", batch);
    visit("heads", heads);
    visit("tokens", tokens);
    visit("row_bytes", row_bytes);
    visit("src", src);
  }
};

#ifdef TUNERY_ISA
class Kernel;
namespace TUNERY_ISA {
std::unique_ptr<Kernel> make_kernel(const AttentionPanelsParams& params);
std::unique_ptr<Kernel> make_kernel(const AttentionRowsParams& params);
std::unique_ptr<Kernel> make_kernel(const RotaryParams& params);
std::unique_ptr<Kernel> make_kernel(const AppendParams& params);
}
#endif

}  // namespace tunery
