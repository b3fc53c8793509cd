// Picks a vector's lanes by numbers that need not be known at compile time.
#pragma once

#include "isa/vec.h"

namespace tunery::TUNERY_ISA {

TUNERY_INLINE Vec permute(Vec values, IVec lanes) {
#ifdef __clang__
  Vec result;
  for (int lane = 0; lane < kLanes; ++lane) result[lane] = values[lanes[lane]];
  return result;
#else
  return __builtin_shuffle(values, lanes);
#endif
}

}  // namespace tunery::TUNERY_ISA
