#include "core/blueprint.h"

#include <algorithm>
#include <stdexcept>

namespace tunery {
namespace {

struct Room {
  Index begin, end;
  std::size_t last_call;
};

// Takes the lowest gap that is large enough, so that few cache lines are in use. Rooms stay in order of address.
Index take_room(std::vector<Room>& taken, Index bytes, std::size_t last_call) {
  Index free = 0;
  auto next = taken.begin();
  for (; next != taken.end() && next->begin - free < bytes; ++next) free = next->end;
  taken.insert(next, {free, free + bytes, last_call});
  return free;
}

}  // namespace

Blueprint::Blueprint(Index given, std::vector<Index> arena_sizes)
    : given_(given), arena_sizes_(std::move(arena_sizes)), last_calls_(arena_sizes_.size()) {}

void Blueprint::append(Index kernel, std::shared_ptr<Buffer> packed, std::vector<Index> buffers) {
  for (const Index buffer : buffers)
    if (buffer >= given_) last_calls_.at(buffer - given_) = calls_.size();
  calls_.push_back({kernel, packed ? std::move(packed) : std::make_shared<Buffer>(), std::move(buffers)});
}

Index Blueprint::place(const std::vector<Index>& sizes, std::vector<Index>& offsets) const {
  offsets.assign(arena_sizes_.size(), -1);
  std::vector<Room> taken;
  Index arena_bytes = 0;
  for (std::size_t call = 0; call < calls_.size(); ++call) {
    for (const Index buffer : calls_[call].buffers) {
      const Index index = buffer - given_;
      if (index < 0 || offsets[index] >= 0) continue;
      const Index bytes = round_up(sizes.at(arena_sizes_[index]), kCacheLine);
      offsets[index] = take_room(taken, bytes, last_calls_[index]);
      arena_bytes = std::max(arena_bytes, offsets[index] + bytes);
    }
    const auto is_over = [call](const Room& room) { return room.last_call == call; };
    taken.erase(std::remove_if(taken.begin(), taken.end(), is_over), taken.end());
  }
  return arena_bytes;
}

std::unique_ptr<Program> Blueprint::program(const std::vector<std::shared_ptr<Kernel>>& kernels,
                                            const std::vector<Index>& sizes) const {
  std::vector<Index> offsets;
  auto program = std::make_unique<Program>(place(sizes, offsets));
  for (const Call& call : calls_) {
    if (kernels.at(call.kernel)->packed_bytes() != call.packed->size())
      throw std::invalid_argument("the weights were packed for another kernel");
    std::vector<Program::Place> places;
    for (const Index buffer : call.buffers)
      places.push_back(buffer >= given_ ? Program::Place{0, offsets[buffer - given_]} : Program::Place{buffer + 1, 0});
    program->append(kernels[call.kernel], call.packed, std::move(places));
  }
  return program;
}

}  // namespace tunery
