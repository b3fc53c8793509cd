// One view of the plain, channels-last and channel-blocked layouts: [batch][blocks][positions][block].
#pragma once

#include <algorithm>

#include "core/params.h"

namespace tunery::TUNERY_ISA {

struct ChannelView {
  explicit ChannelView(const Params& params)
      : batch(params["batch"].integer()),
        channels(params["channels"].integer()),
        positions(params["positions"].integer()),
        block(params["block"].integer()),
        blocks(ceil_div(channels, block)) {}

  // Of a block's first channel, in elements.
  Index offset(Index image, Index block_index, Index position) const {
    return ((image * blocks + block_index) * positions + position) * block;
  }
  // Less than `block` where the last one is padded.
  Index channels_in(Index block_index) const { return std::min(block, channels - block_index * block); }

  Index batch, channels, positions;
  Index block;  // 1 in the plain layout, and `channels` in channels-last
  Index blocks;
};

}  // namespace tunery::TUNERY_ISA
