// Moves blocks bit for bit, which a trip through f32 would not do for NaNs, subnormals or large integers.
#pragma once

#include "isa/block.h"

namespace tunery::TUNERY_ISA {

// Both blocks have the same type.
void copy_block(const Block& from, Index rows, Index columns, const Block& to);
void zero_block(Index rows, Index columns, const Block& to);

}  // namespace tunery::TUNERY_ISA
