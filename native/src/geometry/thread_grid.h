// A grid of threads over rows, panels of columns and splits of the reduction. Each thread's share of the rows and
// panels is cut into near-equal blocks, and one block of each is an item of work.
#pragma once

#include <vector>

#include "core/parallel.h"
#include "core/work_queue.h"
#include "core/workload.h"
#include "params/convolution.h"

namespace tunery {

class ThreadGrid {
 public:
  struct Share {
    Range rows, panels;
    Index row_blocks, panel_blocks;
    Index split;
    Index items() const { return row_blocks * panel_blocks; }
  };

  ThreadGrid(Index threads, const ThreadGridParams& params, Index rows, Index block_rows, Index panels,
             Index block_panels)
      : stealing_(params.stealing) {
    // Neighbours differ in their columns first. So a thread that helps one may find its source staged already.
    const Index row_parts = threads / params.column_parts / params.splits;
    for (Index split = 0; split < params.splits; ++split)
      for (Index row_part = 0; row_part < row_parts; ++row_part)
        for (Index column_part = 0; column_part < params.column_parts; ++column_part) {
          const Range own_rows = share(rows, row_parts, row_part);
          const Range own_panels = share(panels, params.column_parts, column_part);
          shares_.push_back({own_rows, own_panels, ceil_div(own_rows.size(), block_rows),
                             ceil_div(own_panels.size(), block_panels), split});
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

  // Of `run`, where a share takes work(share).
  template <class Work>
  Workload workload(const Work& work) const {
    return Workload().add_round(threads(), [&](int part) { return shares_[part].items() ? work(shares_[part]) : 0; });
  }

 private:
  bool stealing_;
  std::vector<Share> shares_;
};

}  // namespace tunery
