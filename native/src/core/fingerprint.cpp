#include "core/fingerprint.h"

#include <algorithm>
#include <cstring>

#include "core/memory.h"

namespace tunery {
namespace {

using Word = std::uint64_t;
constexpr int kWordsPerLine = kCacheLine / sizeof(Word);
// Samples lie far apart and have left the caches since the last call, so this many are fetched at once.
constexpr std::size_t kSpansAhead = 16;

// One to one in each argument. The shift brings the top bits down, or two flipped signs would cancel.
Word mix(Word state, Word word) {
  const Word product = (state ^ word) * 0x9E3779B97F4A7C15;
  return product ^ (product >> 32);
}

// Each word of a line has a state of its own, so that the multiplications overlap.
void add_line(Word (&states)[kWordsPerLine], const char* line) {
#pragma GCC unroll 8
  for (int index = 0; index < kWordsPerLine; ++index) {
    Word word;
    std::memcpy(&word, line + index * sizeof word, sizeof word);
    states[index] = mix(states[index], word);
  }
}

}  // namespace

std::uint64_t Fingerprint::operator()() const {
  Word states[kWordsPerLine] = {};
  for (std::size_t index = 0; index < spans_.size(); ++index) {
    __builtin_prefetch(reinterpret_cast<const char*>(spans_[std::min(index + kSpansAhead, spans_.size() - 1)].first));
    const char* next = reinterpret_cast<const char*>(spans_[index].first);
    const char* const end = next + spans_[index].second;
    for (; end - next >= kCacheLine; next += kCacheLine) add_line(states, next);
    if (next != end) {
      char last[kCacheLine] = {};
      std::memcpy(last, next, end - next);
      add_line(states, last);
    }
  }
  Word hash = 0;
  for (const Word state : states) hash = mix(hash, state);
  return hash;
}

}  // namespace tunery
