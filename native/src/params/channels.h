// Written by native/tools/generate_params.py from tunery/native/params/channels.py. Do not edit.
// clang-format off
#pragma once

#include <cstdint>

namespace tunery {

// A tensor stored as [batch][blocks][positions][block].
struct ChannelViewParams {
  std::int64_t batch;
  std::int64_t channels;
  std::int64_t positions;
  std::int64_t block;  // 1 in the plain layout, and `channels` in channels-last

  template <class Visit>
  void for_each_field(Visit&& visit) {
    visit("batch", batch);
    visit("channels", channels);
    visit("positions", positions);
    visit("block", block);
  }
};

}  // namespace tunery
