// Written by native/tools/generate_params.py from tunery/native/params/winograd.py. Do not edit.
// clang-format off
#pragma once

#include <cstdint>
#include <memory>

#include "params/convolution.h"
#include "params/gemm.h"
#include "params/gradient.h"

namespace tunery {

struct WinogradTilesParams {
  std::int64_t height;  // of a tile, in outputs
  std::int64_t width;
  std::int64_t per_block;  // tiles that are at their points at a time

  template <class Visit>
  void for_each_field(Visit&& visit) {
    visit("height", height);
    visit("width", width);
    visit("per_block", per_block);
  }
};

struct WinogradParams {
  std::int64_t threads;
  ConvolutionParams convolution;
  AttributesParams attributes;
  WinogradTilesParams tiles;
  TileParams tile;  // the microkernel's
  ThreadGridParams grid;
  bool by_points;  // whether all threads share each step of a block, which is then larger by their number
  Packing packing;
  std::int64_t block_panels;
  std::int64_t chunk_words;
  bool prefetch;

  template <class Visit>
  void for_each_field(Visit&& visit) {
    visit("threads", threads);
    visit("convolution", convolution);
    visit("attributes", attributes);
    visit("tiles", tiles);
    visit("tile", tile);
    visit("grid", grid);
    visit("by_points", by_points);
    visit("packing", packing);
    visit("block_panels", block_panels);
    visit("chunk_words", chunk_words);
    visit("prefetch", prefetch);
  }
};

struct WinogradGradientParams {
  std::int64_t threads;
  WeightGradientParams gradient;
  WinogradTilesParams tiles;
  bool prefetch;

  template <class Visit>
  void for_each_field(Visit&& visit) {
    visit("threads", threads);
    visit("gradient", gradient);
    visit("tiles", tiles);
    visit("prefetch", prefetch);
  }
};

#ifdef TUNERY_ISA
class Kernel;
namespace TUNERY_ISA {
std::unique_ptr<Kernel> make_kernel(const WinogradParams& params);
std::unique_ptr<Kernel> make_kernel(const WinogradGradientParams& params);
}
#endif

}  // namespace tunery
