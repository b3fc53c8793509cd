// Gives each part its own run of items, and lets a thread that is done take items from the end of a neighbour's run.
// Cores that are shared or throttled rarely run at one speed. Items are independent, so the bits do not change.
#pragma once

#include <algorithm>
#include <atomic>
#include <new>

#include "core/memory.h"

namespace tunery {

class WorkQueue {
 public:
  static Index scratch_bytes(int parts) { return parts * kCacheLine; }

  // `count(part)` is how many items a part owns. Without `stealing`, the threads share no cache line.
  template <class Count>
  WorkQueue(char* scratch, int parts, bool stealing, const Count& count)
      : scratch_(scratch), parts_(parts), stealing_(stealing && parts > 1) {
    for (int part = 0; part < parts; ++part) stealing_ = stealing_ && count(part) <= Index(kHalf);
    for (int part = 0; stealing_ && part < parts; ++part) new (&run(part)) Run(std::uint64_t(count(part)) << 32);
  }

  // Calls body(owner, item) until nothing is left for this part, which owns `count` items, to do.
  template <class Body>
  void drain(int part, Index count, Body&& body) const {
    Index next = 0;
    for (int turn = 0; turn < (stealing_ ? std::min(parts_, 1 + kNeighbours) : 1); ++turn) {
      const int owner = part + turn < parts_ ? part + turn : part + turn - parts_;
      for (Index item; (item = stealing_ ? take(owner, turn == 0) : next < count ? next++ : -1) >= 0;)
        body(owner, item);
    }
  }

 private:
  using Run = std::atomic<std::uint64_t>;  // The end in the upper half, and the beginning in the lower.
  static constexpr std::uint64_t kHalf = 0xFFFFFFFF;
  static constexpr int kNeighbours = 3;

  Run& run(int part) const { return *reinterpret_cast<Run*>(scratch_ + part * kCacheLine); }

  Index take(int owner, bool first) const {
    std::uint64_t seen = run(owner).load(std::memory_order_relaxed);
    while ((seen & kHalf) < seen >> 32)
      if (run(owner).compare_exchange_weak(seen, first ? seen + 1 : seen - kHalf - 1, std::memory_order_relaxed))
        return first ? seen & kHalf : (seen >> 32) - 1;
    return -1;
  }

  char* scratch_;
  int parts_;
  bool stealing_;
};

}  // namespace tunery
