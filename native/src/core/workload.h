// How evenly a plan keeps threads busy, from its work items alone. So a plan for 64 cores can be judged on two.
#pragma once

#include "core/parallel.h"

namespace tunery {

// In any one unit. It counts no help between threads, and knows nothing of memory or of what a barrier costs.
struct Workload {
  double total = 0;    // What one thread alone would have to do.
  double longest = 0;  // The busiest part of each `parallel`, added up.

  // One `parallel`, of which part p does work(p).
  template <class Work>
  Workload& add_round(int parts, const Work& work) {
    double busiest = 0;
    for (int part = 0; part < parts; ++part) {
      const double own = double(work(part));
      total += own;
      busiest = std::max(busiest, own);
    }
    longest += busiest;
    return *this;
  }

  // One `parallel` whose parts each take their `share` of equal items.
  Workload& add_shared(int parts, Index items, double item_work = 1) {
    return add_round(parts, [&](int part) { return item_work * share(items, parts, part).size(); });
  }
};

}  // namespace tunery
