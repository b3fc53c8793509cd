#include "core/program.h"

#include <algorithm>
#include <chrono>

#include "core/parallel.h"

namespace tunery {

void Program::append(std::shared_ptr<Kernel> kernel, std::shared_ptr<Buffer> packed, std::vector<Place> tensors) {
  scratch_bytes_ = std::max(scratch_bytes_, kernel->scratch_bytes());
  if (kernel->config_threads > 1) team_size_ = std::max(team_size_, kernel->target_threads);
  most_tensors_ = std::max(most_tensors_, tensors.size());
  for (const auto& [base, offset] : tensors) bases_ = std::max(bases_, base);
  calls_.push_back({std::move(kernel), std::move(packed), std::move(tensors)});
}

std::vector<double> Program::run(const std::vector<std::uintptr_t>& addresses, bool timed) const {
  using Clock = std::chrono::steady_clock;
  char* const arena = thread_scratch(arena_bytes_ + scratch_bytes_);
  // Nothing may throw once the team stands.
  if (Index(addresses.size()) < bases_) throw std::out_of_range("the program needs more addresses");
  std::vector<char*> tensors(most_tensors_);
  std::vector<double> seconds;
  seconds.reserve(timed ? calls_.size() : 0);

  with_team(team_size_, [&] {
    for (const Call& call : calls_) {
      char** next = tensors.data();
      for (const auto& [base, offset] : call.tensors)
        *next++ = (base ? reinterpret_cast<char*>(addresses[base - 1]) : arena) + offset;
      const auto start = timed ? Clock::now() : Clock::time_point();
      call.kernel->run(tensors.data(), call.packed->data(), arena + arena_bytes_);
      if (timed) seconds.push_back(std::chrono::duration<double>(Clock::now() - start).count());
    }
  });
  return seconds;
}

}  // namespace tunery
