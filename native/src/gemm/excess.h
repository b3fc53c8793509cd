// Exact int8 products from vpmaddubsw, which saturates the sum of each pair of products at 16 bits.
//
// A pair of weights whose sum is within 128 of zero cannot saturate, whatever the source: so weights that fit 7 bits
// never do, and of a trained layer's few do. Each vector of a panel that holds such a pair is halved, and what that
// leaves is set aside as an extra step of the reduction, for that vector alone.
#pragma once

#include "core/memory.h"
#include "isa/vec.h"

namespace tunery::TUNERY_ISA {

// What is set aside lies before its panel, and this header in the line just before that.
struct Excess {
  Index count;
  Index starts_at, steps_at, words_at;  // Bytes from the panel.

  // The most that is worth it: an extra step costs three instructions, and s16 costs one more in every step.
  static constexpr Index worthwhile(Index vectors) { return vectors / 4; }
  // To leave before a panel of that many steps and vectors.
  static Index room(Index steps, Index vectors);
  // Returns the count, or -1 if the room is too small.
  static Index set_aside(char* panel, Index steps, Index vectors);

  static const Excess& of(const char* panel) { return *reinterpret_cast<const Excess*>(panel - kCacheLine); }
  // [step][vector]: that vector's first entry at this step or after it. There is a last row for the end.
  const std::int32_t* starts(const char* panel) const {
    return reinterpret_cast<const std::int32_t*>(panel + starts_at);
  }
  // Each entry's step, and its vector of weights.
  const std::int32_t* steps(const char* panel) const { return reinterpret_cast<const std::int32_t*>(panel + steps_at); }
  const Vec* words(const char* panel) const { return reinterpret_cast<const Vec*>(panel + words_at); }
};

}  // namespace tunery::TUNERY_ISA
