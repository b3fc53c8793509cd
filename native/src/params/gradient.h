// Written by native/tools/generate_params.py from tunery/native/params/gradient.py. Do not edit.
// clang-format off
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>

#include "params/convolution.h"
#include "params/dtype.h"
#include "params/gemm.h"

namespace tunery {

struct BiasGradientParams {
  std::int64_t slot;
  DType type;
  ViewParams diff_dst;
  std::int64_t channels;
  std::array<std::int64_t, 4> positions;

  template <class Visit>
  void for_each_field(Visit&& visit) {
    visit("slot", slot);
    visit("type", type);
    visit("diff_dst", diff_dst);
    visit("channels", channels);
    visit("positions", positions);
  }
};

// What every algorithm needs; see conv/weight_gradient.h.
struct WeightGradientParams {
  ConvolutionParams convolution;
  std::optional<BiasGradientParams> bias;
  TileParams tile;
  std::int64_t block_channels;  // a task's in channels
  std::int64_t block_panels;  // and its panels of out channels
  std::int64_t splits;  // of the reduction over positions

  template <class Visit>
  void for_each_field(Visit&& visit) {
    visit("convolution", convolution);
    visit("bias", bias);
    visit("tile", tile);
    visit("block_channels", block_channels);
    visit("block_panels", block_panels);
    visit("splits", splits);
  }
};

struct DirectGradientParams {
  std::int64_t threads;
  WeightGradientParams gradient;
  std::array<std::int64_t, 4> box;
  bool staged;  // or else the source is read where it lies
  bool prefetch;

  template <class Visit>
  void for_each_field(Visit&& visit) {
    visit("threads", threads);
    visit("gradient", gradient);
    visit("box", box);
    visit("staged", staged);
    visit("prefetch", prefetch);
  }
};

#ifdef TUNERY_ISA
class Kernel;
namespace TUNERY_ISA {
std::unique_ptr<Kernel> make_kernel(const DirectGradientParams& params);
}
#endif

}  // namespace tunery
