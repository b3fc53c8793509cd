// Pulls the next block of keys and values into L2 while the panels work on this one. It goes a few lines at a time,
// since a burst fills the core's queue of misses and stalls it.
#pragma once

#include "attention/operands.h"
#include "core/memory.h"

namespace tunery::TUNERY_ISA {

// Work is counted in steps, in each of which one element of a key or value meets a panel.
class Lookahead {
 public:
  // It spreads `tokens` rows of each over that many `steps`. What does not fit is left to the processor.
  Lookahead(Tokens keys, Tokens values, Index tokens, Index row_bytes, Index steps)
      : keys_(keys),
        values_(values),
        tokens_(tokens),
        row_bytes_(row_bytes),
        steps_per_line_(std::max(kLeastSteps, steps / std::max<Index>(1, tokens * ceil_div(row_bytes, kCacheLine)))) {}

  TUNERY_INLINE void pull_for(Index steps) {
    for (owed_ += steps; owed_ > 0 && token_ < tokens_; owed_ -= steps_per_line_) {
      prefetch(reinterpret_cast<std::uintptr_t>(keys_.from(token_).data + at_));
      prefetch(reinterpret_cast<std::uintptr_t>(values_.from(token_).data + at_));
      if ((at_ += kCacheLine) >= row_bytes_) at_ = 0, ++token_;
    }
  }

 private:
  static constexpr Index kLeastSteps = 96;

  Tokens keys_, values_;
  Index tokens_, row_bytes_, steps_per_line_;
  Index token_ = 0, at_ = 0, owed_ = 0;
};

}  // namespace tunery::TUNERY_ISA
