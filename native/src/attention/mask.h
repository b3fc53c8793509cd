// Reads attention's mask: which keys of a block matter at all, and what is added to their scores.
//
// Models hide keys behind the least finite number as often as behind -inf. Such a faint key weighs exactly nothing
// beside any ordinary one, but a query that has no other attends to it. So kernels first pass over faint keys, and
// repeat their work with them only if a query has then met nothing.
#pragma once

#include "attention/operands.h"
#include "core/parallel.h"

namespace tunery::TUNERY_ISA {

constexpr float kFaint = -1e38f;
// A query whose base is above this has met a key that outweighs every faint one.
constexpr float kOutweighsFaint = -1e37f;

// The keys of a block from the first to the last that some column attends to. It is small enough to be atomic.
struct alignas(8) Span {
  std::int16_t begin, end;
  bool biased;  // The mask must be added within it.
  bool faint;   // It may leave out faint keys.
  bool known;   // False in zeroed memory.

  static Span whole(Index keys, bool biased) { return {0, std::int16_t(keys), biased, false, true}; }
  Index size() const { return end - begin; }
};

Span find_span(const MaskParams& mask, const Columns& columns, Range keys);

// Adds to one column's scores, which are padded to whole vectors.
void add_mask_to_row(const MaskParams& mask, const char* row, Range keys, float* scores);
// Adds to scores of [key][column], with `pitch` floats for each key.
void add_mask_to_panel(const MaskParams& mask, const Columns& columns, Range keys, float* scores, Index pitch);

}  // namespace tunery::TUNERY_ISA
