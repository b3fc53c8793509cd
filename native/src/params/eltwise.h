// Written by native/tools/generate_params.py from tunery/native/params/eltwise.py. Do not edit.
// clang-format off
#pragma once

#include <cstdint>
#include <memory>

#include "params/dtype.h"
#include "params/steps.h"

namespace tunery {

enum class Pass { forward, backward, backward_from_dst };
constexpr const char* member_names(Pass) { return "forward backward backward_from_dst"; }

struct EltwiseParams {
  std::int64_t threads;
  ActivationParams activation;
  Pass direction;
  DType type;
  std::int64_t bytes;  // of each tensor
  bool table;  // or else the formula
  bool streaming;  // whether stores bypass the cache
  std::int64_t prefetch;  // bytes ahead, or 0

  template <class Visit>
  void for_each_field(Visit&& visit) {
    visit("threads", threads);
    visit("activation", activation);
    visit("direction", direction);
    visit("type", type);
    visit("bytes", bytes);
    visit("table", table);
    visit("streaming", streaming);
    visit("prefetch", prefetch);
  }
};

#ifdef TUNERY_ISA
class Kernel;
namespace TUNERY_ISA {
std::unique_ptr<Kernel> make_kernel(const EltwiseParams& params);
}
#endif

}  // namespace tunery
