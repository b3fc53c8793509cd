#include "core/program.h"

#include <algorithm>
#include <chrono>

namespace tunery {

void Program::append(std::shared_ptr<Kernel> kernel, std::shared_ptr<Buffer> packed, std::vector<Place> tensors) {
  scratch_bytes_ = std::max(scratch_bytes_, kernel->scratch_bytes());
  calls_.push_back({std::move(kernel), std::move(packed), std::move(tensors)});
}

std::vector<double> Program::run(const std::vector<std::uintptr_t>& addresses, bool timed) const {
  using Clock = std::chrono::steady_clock;
  char* const arena = thread_scratch(arena_bytes_ + scratch_bytes_);
  std::vector<char*> tensors;
  std::vector<double> seconds;
  for (const Call& call : calls_) {
    tensors.clear();
    for (const auto& [base, offset] : call.tensors)
      tensors.push_back((base ? reinterpret_cast<char*>(addresses.at(base - 1)) : arena) + offset);
    const auto start = timed ? Clock::now() : Clock::time_point();
    call.kernel->run(tensors.data(), call.packed->data(), arena + arena_bytes_);
    if (timed) seconds.push_back(std::chrono::duration<double>(Clock::now() - start).count());
  }
  return seconds;
}

}  // namespace tunery
