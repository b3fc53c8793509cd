// One view of the plain, channels-last and channel-blocked layouts: [batch][blocks][positions][block].
#pragma once

#include <algorithm>

#include "core/dtype.h"
#include "params/channels.h"

namespace tunery::TUNERY_ISA {

struct ChannelView : ChannelViewParams {
  explicit ChannelView(const ChannelViewParams& params)
      : ChannelViewParams(params), blocks(ceil_div(channels, block)) {}

  // Of a block's first channel, in elements.
  Index offset(Index image, Index block_index, Index position) const {
    return ((image * blocks + block_index) * positions + position) * block;
  }
  // Less than `block` where the last one is padded.
  Index channels_in(Index block_index) const { return std::min(block, channels - block_index * block); }

  Index blocks;
};

}  // namespace tunery::TUNERY_ISA
