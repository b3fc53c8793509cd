// Pulls a span of memory into L2, a few lines at a time, for a kernel whose own order the hardware cannot follow.
#pragma once

#include "core/memory.h"
#include "isa/vec.h"

namespace tunery::TUNERY_ISA {

class Lookahead {
 public:
  Lookahead() = default;
  // Spreads `bytes` over that many calls of `advance`. It may run past its buffer.
  Lookahead(const char* from, Index bytes, Index steps)
      : at_(reinterpret_cast<std::uintptr_t>(from)), lines_(ceil_div(bytes, steps * kCacheLine)) {}

  TUNERY_INLINE void advance() {
    for (Index left = lines_; left > 0; --left, at_ += kCacheLine)
      __builtin_prefetch(reinterpret_cast<const void*>(at_), 0, 2);
  }

 private:
  std::uintptr_t at_ = 0;
  Index lines_ = 0;
};

}  // namespace tunery::TUNERY_ISA
