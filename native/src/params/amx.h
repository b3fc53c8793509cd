// Written by native/tools/generate_params.py from tunery/native/params/amx.py. Do not edit.
// clang-format off
#pragma once

#include <array>
#include <cstdint>
#include <memory>

#include "params/convolution.h"
#include "params/gradient.h"
#include "params/winograd.h"

namespace tunery {

// bf16x3 and bf16x6 multiply f32 as that many products of bf16 pieces; see amx/pieces.h.
enum class TileProduct { bf16, bf16x3, bf16x6, u8s8, s8s8 };
constexpr const char* member_names(TileProduct) { return "bf16 bf16x3 bf16x6 u8s8 s8s8"; }

// A folded source is staged with a whole window along the width at each position, so few channels fill a tile.
enum class Source { staged, folded, in_place };
constexpr const char* member_names(Source) { return "staged folded in_place"; }

struct UnitParams {
  TileProduct product;
  bool modelled;  // whether the tile instructions run in software

  template <class Visit>
  void for_each_field(Visit&& visit) {
    visit("product", product);
    visit("modelled", modelled);
  }
};

struct AmxParams {
  std::int64_t threads;
  ConvolutionParams convolution;
  AttributesParams attributes;
  UnitParams unit;
  ThreadGridParams grid;
  std::array<std::int64_t, 4> box;
  Source source;
  Packing packing;
  std::int64_t block_panels;
  std::int64_t chunk_steps;
  bool rows_outer;  // whether a thread's outer loop walks boxes, or blocks of panels
  bool prefetch;

  template <class Visit>
  void for_each_field(Visit&& visit) {
    visit("threads", threads);
    visit("convolution", convolution);
    visit("attributes", attributes);
    visit("unit", unit);
    visit("grid", grid);
    visit("box", box);
    visit("source", source);
    visit("packing", packing);
    visit("block_panels", block_panels);
    visit("chunk_steps", chunk_steps);
    visit("rows_outer", rows_outer);
    visit("prefetch", prefetch);
  }
};

struct AmxGradientParams {
  std::int64_t threads;
  WeightGradientParams gradient;  // its register tile only gives the width of a panel
  UnitParams unit;
  std::array<std::int64_t, 4> box;
  bool staged;  // even what could be read where it lies

  template <class Visit>
  void for_each_field(Visit&& visit) {
    visit("threads", threads);
    visit("gradient", gradient);
    visit("unit", unit);
    visit("box", box);
    visit("staged", staged);
  }
};

struct AmxWinogradParams {
  std::int64_t threads;
  ConvolutionParams convolution;
  AttributesParams attributes;
  WinogradTilesParams tiles;
  UnitParams unit;  // of a split product
  ThreadGridParams grid;
  Packing packing;
  std::int64_t chunk_steps;
  bool prefetch;

  template <class Visit>
  void for_each_field(Visit&& visit) {
    visit("threads", threads);
    visit("convolution", convolution);
    visit("attributes", attributes);
    visit("tiles", tiles);
    visit("unit", unit);
    visit("grid", grid);
    visit("packing", packing);
    visit("chunk_steps", chunk_steps);
    visit("prefetch", prefetch);
  }
};

struct AmxPeakParams {
  std::int64_t threads;
  UnitParams unit;
  std::int64_t steps;  // of 2 x 2 tiles, on each thread

  template <class Visit>
  void for_each_field(Visit&& visit) {
    visit("threads", threads);
    visit("unit", unit);
    visit("steps", steps);
  }
};

#ifdef TUNERY_ISA
class Kernel;
namespace TUNERY_ISA {
std::unique_ptr<Kernel> make_kernel(const AmxParams& params);
std::unique_ptr<Kernel> make_kernel(const AmxGradientParams& params);
std::unique_ptr<Kernel> make_kernel(const AmxWinogradParams& params);
std::unique_ptr<Kernel> make_kernel(const AmxPeakParams& params);
}
#endif

}  // namespace tunery
