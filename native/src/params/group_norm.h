// Written by native/tools/generate_params.py from tunery/native/params/group_norm.py. Do not edit.
// clang-format off
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "params/channels.h"
#include "params/dtype.h"
#include "params/norm.h"
#include "params/steps.h"

namespace tunery {

struct GroupNormParams {
  std::int64_t threads;
  std::int64_t dst;
  NormSlots slots;
  ChannelViewParams view;
  std::int64_t groups;
  DType src_type;
  DType dst_type;
  bool global_stats;
  float epsilon;
  std::vector<ActivationParams> activations;
  bool split_positions;  // or else threads share out the groups of all images

  template <class Visit>
  void for_each_field(Visit&& visit) {
    visit("threads", threads);
    visit("dst", dst);
    visit("slots", slots);
    visit("view", view);
    visit("groups", groups);
    visit("src_type", src_type);
    visit("dst_type", dst_type);
    visit("global_stats", global_stats);
    visit("epsilon", epsilon);
    visit("activations", activations);
    visit("split_positions", split_positions);
  }
};

#ifdef TUNERY_ISA
class Kernel;
namespace TUNERY_ISA {
std::unique_ptr<Kernel> make_kernel(const GroupNormParams& params);
}
#endif

}  // namespace tunery
