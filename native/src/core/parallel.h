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
};

// One of `parts` near-equal runs of `count` items.
inline Range share(Index count, Index parts, Index part) {
  const Index base = count / parts, extra = count % parts;
  return {part * base + std::min(part, extra), (part + 1) * base + std::min(part + 1, extra)};
}

}  // namespace tunery
