// Threads, from OpenMP so that they are shared with PyTorch.
//
// Work is cut into logical parts by the config, never by the team that happens to run it, so a smaller team gives the
// same bits. A part number is also the index of that part's scratch. One thread may run several parts in turn, so no
// part may wait for another: work that depends on other parts goes into the next `parallel`.
#pragma once

#include <algorithm>

#include "core/dtype.h"

namespace tunery {

using PartFunction = void (*)(const void* context, int part);
void run_parts(int parts, PartFunction body, const void* context);

// Calls body(part) for every part, on up to `parts` threads, and waits for all of them.
template <class Body>
inline void parallel(int parts, const Body& body) {
  if (parts == 1) return body(0);
  run_parts(parts, [](const void* context, int part) { (*static_cast<const Body*>(context))(part); }, &body);
}

// While it lives, `parallel` on this thread wakes a team of just this size, of which the surplus idles. libgomp ends
// the surplus threads whenever a team is smaller than the last one, and creates them again for the next larger one.
class TeamSize {
 public:
  explicit TeamSize(int size);
  TeamSize(const TeamSize&) = delete;
  TeamSize& operator=(const TeamSize&) = delete;
  ~TeamSize();

 private:
  int earlier_;
};

// How many parts are worthwhile for packing this much ahead, which the whole team does whatever the config's threads.
int packing_parts(Index bytes);

// Calls lead(context) with one team at hand for all of its calls of `parallel`. It must not throw.
void lead_team(int size, void (*lead)(const void* context), const void* context);

template <class Lead>
inline void with_team(int size, const Lead& lead) {
  lead_team(size, [](const void* context) { (*static_cast<const Lead*>(context))(); }, &lead);
}

struct Range {
  Index begin, end;
  Index size() const { return end - begin; }
  // One of `parts` near-equal runs, the longer ones first.
  Range part(Index parts, Index index) const {
    const Index shorter = size() / parts, longer_runs = size() % parts;
    const Index first = begin + index * shorter + std::min(index, longer_runs);
    return {first, first + shorter + (index < longer_runs)};
  }
};

inline Range share(Index count, Index parts, Index part) { return Range{0, count}.part(parts, part); }

// For items that are numbered row by row: calls body(row, columns) for each row that `items` reaches into.
template <class Body>
inline void for_each_row_of(Range items, Index row_length, Body&& body) {
  for (Index item = items.begin; item < items.end;) {
    const Index first = item % row_length, count = std::min(row_length - first, items.end - item);
    body(item / row_length, Range{first, first + count});
    item += count;
  }
}

}  // namespace tunery
