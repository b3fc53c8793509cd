// Many kernels in one call from Python, for the layers of a model. It keeps no addresses, so a program serves any
// tensors and any number of calling threads. Each call has one team for all of its kernels; see core/team.h.
#pragma once

#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "core/kernel.h"
#include "core/memory.h"

namespace tunery {

class Program {
 public:
  // A base and a byte offset from it. Base 0 is the arena, and base i is the i-th address that `run` is given.
  using Place = std::pair<Index, Index>;

  // The arena holds the tensors that only the program sees. It is part of the calling thread's scratch.
  explicit Program(Index arena_bytes) : arena_bytes_(round_up(arena_bytes, kCacheLine)) {}

  // Not to be called once the program is in use.
  void append(std::shared_ptr<Kernel> kernel, std::shared_ptr<Buffer> packed, std::vector<Place> tensors);

  // Returns each kernel's seconds if `timed`.
  std::vector<double> run(const std::vector<std::uintptr_t>& addresses, bool timed) const;

 private:
  struct Call {
    std::shared_ptr<Kernel> kernel;
    std::shared_ptr<Buffer> packed;
    std::vector<Place> tensors;
  };

  std::vector<Call> calls_;
  Index arena_bytes_, scratch_bytes_ = 0;
  int team_size_ = 1;
  std::size_t most_tensors_ = 0;
  Index bases_ = 0;
};

}  // namespace tunery
