// All that a model's programs have in common whatever their sizes: the calls, their weights and their buffers.
// A model repeats a few kernels and sizes many times, so Python supplies each once, and the rest takes microseconds.
#pragma once

#include <memory>
#include <vector>

#include "core/program.h"

namespace tunery {

class Blueprint {
 public:
  // The first `given` buffers are those whose addresses a run is given. The others live in the arena, and
  // `arena_sizes` says for each of them which of a program's sizes it has.
  Blueprint(Index given, std::vector<Index> arena_sizes);

  // `kernel` says which of a program's kernels runs. `buffers` has one for each slot, or -1 where the slot is not read.
  void append(Index kernel, std::shared_ptr<Buffer> packed, std::vector<Index> buffers);

  // Sizes are in bytes.
  std::unique_ptr<Program> program(const std::vector<std::shared_ptr<Kernel>>& kernels,
                                   const std::vector<Index>& sizes) const;

 private:
  struct Call {
    Index kernel;
    std::shared_ptr<Buffer> packed;
    std::vector<Index> buffers;
  };

  // Sets each arena buffer's offset, and returns the arena's size.
  Index place(const std::vector<Index>& sizes, std::vector<Index>& offsets) const;

  Index given_;
  std::vector<Index> arena_sizes_;
  std::vector<std::size_t> last_calls_;  // That use each arena buffer.
  std::vector<Call> calls_;
};

}  // namespace tunery
