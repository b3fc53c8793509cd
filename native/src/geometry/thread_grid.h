// A grid of threads over rows and panels of columns, each thread's share cut into near-equal blocks.
#pragma once

#include <vector>

#include "core/parallel.h"
#include "core/work_queue.h"
#include "params/convolution.h"

namespace tunery {

class ThreadGrid {
 public:
  struct Share {
    Range rows, panels;
    Index row_blocks, panel_blocks;
    Index items() const { return row_blocks * panel_blocks; }
  };

  ThreadGrid(Index threads, const ThreadGridParams& params, Index rows, Index block_rows, Index panels,
             Index block_panels)
      : stealing_(params.stealing) {
    const Index row_parts = threads / params.column_parts, column_parts = params.column_parts;
    for (Index part = 0; part < row_parts * column_parts; ++part) {
      const Range some = share(rows, row_parts, part / column_parts);
      const Range columns = share(panels, column_parts, part % column_parts);
      shares_.push_back({some, columns, ceil_div(some.size(), block_rows), ceil_div(columns.size(), block_panels)});
    }
  }

  int threads() const { return int(shares_.size()); }
  Index scratch_bytes(Index thread_bytes) const {
    return threads() * thread_bytes + WorkQueue::scratch_bytes(threads());
  }

  // Each thread calls start(its scratch) for its state, then body(state, share, item) for items of any share.
  template <class Start, class Body>
  void run(char* scratch, Index thread_bytes, const Start& start, const Body& body) const {
    const WorkQueue queue(scratch + threads() * thread_bytes, threads(), stealing_,
                          [&](int part) { return shares_[part].items(); });
    parallel(threads(), [=, &start, &body](int part) {
      auto state = start(scratch + part * thread_bytes);
      queue.drain(part, shares_[part].items(), [&](int owner, Index item) { body(state, shares_[owner], item); });
    });
  }

 private:
  bool stealing_;
  std::vector<Share> shares_;
};

}  // namespace tunery
