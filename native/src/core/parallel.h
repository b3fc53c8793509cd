// Threads, from OpenMP so that they are shared with PyTorch.
//
// Work is cut into logical parts by the config, never by the team that happens to run it, so a smaller team gives the
// same bits. A part number is also the index of that part's scratch.
#pragma once

#include <algorithm>

#include "core/dtype.h"

namespace tunery {

void run_parts(int parts, void (*body)(const void* context, int part), const void* context);

// Calls body(part) for every part, on up to `parts` threads, and waits for all of them.
template <class Body>
inline void parallel(int parts, const Body& body) {
  if (parts == 1) return body(0);
  run_parts(parts, [](const void* context, int part) { (*static_cast<const Body*>(context))(part); }, &body);
}

struct Range {
  Index begin, end;
  Index size() const { return end - begin; }
  // One of `parts` near-equal runs.
  Range part(Index parts, Index index) const {
    const Index base = size() / parts, extra = size() % parts, first = begin + index * base + std::min(index, extra);
    return {first, first + base + (index < extra)};
  }
};

inline Range share(Index count, Index parts, Index part) { return Range{0, count}.part(parts, part); }

}  // namespace tunery
