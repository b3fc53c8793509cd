// Written by native/tools/generate_params.py from tunery/native/params/binary.py. Do not edit.
// clang-format off
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "params/dtype.h"
#include "params/pointwise.h"

namespace tunery {

enum class BinaryAlgorithm { add, sub, mul, div, min, max, ge, gt, le, lt, eq, ne };
constexpr const char* member_names(BinaryAlgorithm) { return "add sub mul div min max ge gt le lt eq ne"; }

struct SourceScaleParams {
  std::optional<std::int64_t> slot;
  DType type;

  template <class Visit>
  void for_each_field(Visit&& visit) {
    visit("slot", slot);
    visit("type", type);
  }
};

struct BinaryParams {
  std::int64_t threads;
  BinaryAlgorithm algorithm;
  std::array<SourceScaleParams, 2> scales;
  std::vector<LoopNestParams> boxes;  // their operands are dst, both sources, then those of the steps

  template <class Visit>
  void for_each_field(Visit&& visit) {
    visit("threads", threads);
    visit("algorithm", algorithm);
    visit("scales", scales);
    visit("boxes", boxes);
  }
};

#ifdef TUNERY_ISA
class Kernel;
namespace TUNERY_ISA {
std::unique_ptr<Kernel> make_kernel(const BinaryParams& params);
}
#endif

}  // namespace tunery
