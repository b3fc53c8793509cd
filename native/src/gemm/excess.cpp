#include "gemm/excess.h"

namespace tunery::TUNERY_ISA {
namespace {

using Bytes = std::int8_t __attribute__((vector_size(kVecBytes)));
using Halves = std::int16_t __attribute__((vector_size(kVecBytes)));
using UHalves = std::uint16_t __attribute__((vector_size(kVecBytes)));

// One panel may have twice its share.
Index capacity(Index steps, Index vectors) { return 2 * Excess::worthwhile(steps * vectors) + vectors; }

Excess empty(Index steps, Index vectors) {
  const Index starts_at = -kCacheLine - round_up(4 * (steps + 1) * vectors, kCacheLine);
  const Index steps_at = starts_at - round_up(4 * capacity(steps, vectors), kCacheLine);
  return {0, starts_at, steps_at, steps_at - round_up(kVecBytes * capacity(steps, vectors), kCacheLine)};
}

// A pair of unlike signs has a small sum too, and each product alone fits.
bool may_saturate(Bytes weights) {
  const Halves sums = (Halves(UHalves(weights) << 8) >> 8) + (Halves(weights) >> 8);
  const Halves beyond = (sums > 128) | (sums < -128), none{};
  return std::memcmp(&beyond, &none, kVecBytes) != 0;
}

}  // namespace

Index Excess::room(Index steps, Index vectors) { return -empty(steps, vectors).words_at; }

Index Excess::set_aside(char* panel, Index steps, Index vectors) {
  Excess excess = empty(steps, vectors);
  for (Index vector = 0; vector < vectors; ++vector)
    for (Index step = 0; step <= steps; ++step) {
      const Index index = step * vectors + vector;
      write(panel + excess.starts_at + 4 * index, std::int32_t(excess.count));
      if (step == steps) break;
      const Bytes weights = read<Bytes>(panel + index * kVecBytes), half = weights >> 1;
      if (!may_saturate(weights)) continue;
      if (excess.count == capacity(steps, vectors)) return -1;
      write(panel + index * kVecBytes, half);
      write(panel + excess.steps_at + 4 * excess.count, std::int32_t(step));
      write(panel + excess.words_at + kVecBytes * excess.count++, weights - half);
    }
  write(panel - kCacheLine, excess);
  return excess.count;
}

}  // namespace tunery::TUNERY_ISA
