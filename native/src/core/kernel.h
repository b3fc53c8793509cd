// What every native kernel implements. A kernel is planned once from its params and is immutable afterwards, so any
// number of threads may run it at once, each with its own scratch memory.
#pragma once

#include <memory>

#include "core/dtype.h"
#include "core/workload.h"

namespace tunery {

// The address of each tensor, by slot: the problem's inputs in order, then its outputs. Elements are aligned to their
// own size and no more.
using Addresses = char* const*;

class Kernel {
 public:
  virtual ~Kernel() = default;

  // `pack` runs once per set of weights and fills `packed_bytes` bytes, which start out zeroed.
  virtual Index packed_bytes() const { return 0; }
  virtual void pack(Addresses /*tensors*/, char* /*packed*/) const {}

  // `run` must not allocate or throw. Scratch starts on a cache line and holds garbage.
  virtual Index scratch_bytes() const { return 0; }
  virtual void run(Addresses tensors, const char* packed, char* scratch) const = 0;

  // Of `run`. It is empty for a kernel that does not count its work.
  virtual Workload workload() const { return {}; }

  // Set once, with the plan. Unless the config asks for one thread, a run wakes the target's whole team.
  int config_threads = 1, target_threads = 1;
};

}  // namespace tunery
