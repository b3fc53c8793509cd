// Written by native/tools/generate_params.py from tunery/native/params/direct.py. Do not edit.
// clang-format off
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>

#include "params/convolution.h"
#include "params/gemm.h"

namespace tunery {

enum class Prefetch { none, weights, source, result };
constexpr const char* member_names(Prefetch) { return "none weights source result"; }

// A position's channels are a whole window along the width; see Form.unfolded. Both count elements of src.
struct UnfoldParams {
  std::int64_t leading_padding;
  std::int64_t row_length;

  template <class Visit>
  void for_each_field(Visit&& visit) {
    visit("leading_padding", leading_padding);
    visit("row_length", row_length);
  }
};

// The channels of one group, where several groups share a vector; see Form.as_depthwise.
struct SpreadParams {
  std::int64_t in_channels;
  std::int64_t out_channels;

  template <class Visit>
  void for_each_field(Visit&& visit) {
    visit("in_channels", in_channels);
    visit("out_channels", out_channels);
  }
};

// How a box of the source is copied to scratch.
struct StagingParams {
  std::int64_t padding_lines;  // cache lines after each position
  std::optional<UnfoldParams> unfold;
  std::optional<SpreadParams> spread;

  template <class Visit>
  void for_each_field(Visit&& visit) {
    visit("padding_lines", padding_lines);
    visit("unfold", unfold);
    visit("spread", spread);
  }
};

struct PanelsParams {
  Packing packing;
  std::int64_t per_block;
  std::int64_t padding_lines;  // cache lines after each panel

  template <class Visit>
  void for_each_field(Visit&& visit) {
    visit("packing", packing);
    visit("per_block", per_block);
    visit("padding_lines", padding_lines);
  }
};

struct DirectParams {
  std::int64_t threads;
  ConvolutionParams convolution;
  AttributesParams attributes;
  TileParams tile;
  ThreadGridParams grid;
  std::array<std::int64_t, 4> box;
  PanelsParams panels;
  std::int64_t chunk_words;
  bool rows_outer;  // whether a thread's outer loop walks boxes, or blocks of panels
  bool staged;  // or else the source is read where it lies
  StagingParams staging;
  Prefetch prefetch;

  template <class Visit>
  void for_each_field(Visit&& visit) {
    visit("threads", threads);
    visit("convolution", convolution);
    visit("attributes", attributes);
    visit("tile", tile);
    visit("grid", grid);
    visit("box", box);
    visit("panels", panels);
    visit("chunk_words", chunk_words);
    visit("rows_outer", rows_outer);
    visit("staged", staged);
    visit("staging", staging);
    visit("prefetch", prefetch);
  }
};

#ifdef TUNERY_ISA
class Kernel;
namespace TUNERY_ISA {
std::unique_ptr<Kernel> make_kernel(const DirectParams& params);
}
#endif

}  // namespace tunery
