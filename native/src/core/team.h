// Threads that stay together for many calls of `parallel`, so that a model enters OpenMP once and not at every layer.
//
// The leader runs the kernels, and each `parallel` is a round: it posts the work, every member runs the parts of its
// own seat, and the round is over when every seat is done. That is the barrier between layers.
#pragma once

#include <atomic>
#include <cstdint>
#include <vector>

#include "core/parallel.h"
#include "core/signal.h"

namespace tunery {

class Team {
 public:
  explicit Team(int most_members) : seats_(most_members) {}

  // For the leader, which is member 0. OpenMP may grant fewer members than were asked for.
  void open(int members) { members_ = members; }
  void run_round(int parts, PartFunction body, const void* context);
  // Returns once the others have left `serve`.
  void dismiss();

  // For each of the others.
  void serve(int member, int members);

 private:
  // Only ever rises: to `taken(round)` when someone starts on the seat's parts, and to `done(round)` after them.
  struct alignas(kCacheLine) Seat {
    std::atomic<std::uint64_t> progress{0};
  };
  static constexpr std::uint64_t taken(std::uint64_t round) { return 2 * round; }
  static constexpr std::uint64_t done(std::uint64_t round) { return 2 * round + 1; }

  // One word, so that a member that is late never pairs one round's number with another's seats.
  struct alignas(8) Posting {
    std::uint32_t round, seats;
  };
  static constexpr std::uint32_t kDismissed = ~0u;

  void run_seat_if_free(int seat, std::uint64_t round);
  void run_parts_of(int seat) const;

  // What the leader posts. Besides `posting_`, only a member that has taken a seat reads it, while the round lasts.
  alignas(kCacheLine) std::atomic<Posting> posting_{Posting{0, 0}};
  std::atomic<int> leader_core_{-1};
  PartFunction body_ = nullptr;
  const void* context_ = nullptr;
  int parts_ = 0, members_ = 1;

  alignas(kCacheLine) std::vector<Seat> seats_;
  Signal posted_, progressed_;
};

// Linux often wakes a sleeping thread on the core of the one that woke it, where the two would take turns until the
// load balancer notices. So a member that finds itself on its leader's core moves at once, if there are cores enough.
void avoid_core(int leader_core, int members);

}  // namespace tunery
