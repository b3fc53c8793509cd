// Gives each part its own run of items, and lets a thread that is done take items from the end of a neighbour's run.
// Cores that are shared or throttled rarely run at one speed. Items are independent, so the bits do not change.
//
//   a part's run:   | done | done |      |      |      | stolen |
//                       its owner -> ^ begin          end ^ <- thieves
//
// So the owner keeps walking in the order that its caches and its prefetching expect.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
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
    for (int part = 0; stealing_ && part < parts; ++part) {
      stealing_ = count(part) <= Index(UINT32_MAX);
      new (&items_left(part)) std::atomic<Run>(Run{0, std::uint32_t(count(part))});
    }
  }

  // Calls body(owner, item) until nothing is left for this part, which owns `count` items, to do.
  template <class Body>
  void drain(int part, Index count, Body&& body) const {
    Cursor cursor{part, count, part};
    // There is one call of `body`, so that it is inlined once.
    while (advance(cursor)) body(cursor.owner, cursor.item);
  }

 private:
  // Both ends are in one word, so that an owner and a thief can never both take the last item.
  struct alignas(8) Run {
    std::uint32_t begin, end;
  };
  // Looking further would mostly find empty runs, at a cache miss each.
  static constexpr int kNeighbours = 3;

  struct Cursor {
    int part;
    Index own_items;
    int owner;  // Of the run that is being emptied.
    int emptied_runs = 0;
    Index item = -1;
  };

  std::atomic<Run>& items_left(int part) const {
    return *reinterpret_cast<std::atomic<Run>*>(scratch_ + part * kCacheLine);
  }

  // Moves on to the next item, if there is any.
  bool advance(Cursor& cursor) const {
    if (!stealing_) return ++cursor.item < cursor.own_items;
    while (!take(cursor.owner, /*from_front=*/cursor.owner == cursor.part, cursor.item)) {
      if (++cursor.emptied_runs == std::min(parts_, 1 + kNeighbours)) return false;
      cursor.owner = (cursor.owner + 1) % parts_;
    }
    return true;
  }

  bool take(int owner, bool from_front, Index& item) const {
    Run seen = items_left(owner).load(std::memory_order_relaxed);
    while (seen.begin < seen.end) {
      item = from_front ? seen.begin : seen.end - 1;
      const Run rest = from_front ? Run{seen.begin + 1, seen.end} : Run{seen.begin, seen.end - 1};
      // If another thread came first, this updates `seen` for another try.
      if (items_left(owner).compare_exchange_weak(seen, rest, std::memory_order_relaxed)) return true;
    }
    return false;
  }

  char* scratch_;
  int parts_;
  bool stealing_;
};

}  // namespace tunery
