// Turns f32 into the steps of A and B that amx/microkernel.h describes.
#pragma once

#include "amx/microkernel.h"

namespace tunery::TUNERY_ISA::amx {

// `count` rows of `terms` terms, `pitch` floats apart. In A the rows are one step apart and each row's steps
// `block_pitch` bytes, and its last step is padded with zeros.
void write_rows(Product product, const float* from, Index pitch, Index count, Index terms, char* to, Index block_pitch);

// One step of B from each term's `columns` values, which are padded to whole vectors. A null term is zero.
void write_columns(Product product, const float* const* terms, Index columns, char* to);

}  // namespace tunery::TUNERY_ISA::amx
