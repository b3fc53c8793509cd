#include "core/team.h"

#include <sched.h>

#include <algorithm>

namespace tunery {

void Team::run_round(int parts, PartFunction body, const void* context) {
  const std::uint32_t round = posting_.load(std::memory_order_relaxed).round + 1;
  const int seats = std::min(parts, members_);
  body_ = body, context_ = context, parts_ = parts;
  leader_core_.store(sched_getcpu(), std::memory_order_relaxed);
  posting_ = {round, std::uint32_t(seats)};
  posted_.notify();

  run_parts_of(0);
  // A member that has not even started by now is asleep or has no core, and the leader is faster than waiting for it.
  for (int seat = 1; seat < seats; ++seat) run_seat_if_free(seat, round);
  for (int seat = 1; seat < seats; ++seat) progressed_.wait_until([&] { return seats_[seat].progress == done(round); });
}

void Team::dismiss() {
  posting_ = {kDismissed, 0};
  posted_.notify();
  // OpenMP's own barrier comes next, and only spins.
  for (int seat = 1; seat < members_; ++seat)
    progressed_.wait_until([&] { return seats_[seat].progress == done(kDismissed); });
}

void Team::serve(int member, int members) {
  for (Posting seen{0, 0}; seen.round != kDismissed;) {
    const std::uint32_t last_round = seen.round;
    const bool slept = posted_.wait_until([&] { return (seen = posting_).round != last_round; });
    if (slept || last_round == 0) avoid_core(leader_core_.load(std::memory_order_relaxed), members);
    if (std::uint32_t(member) < seen.seats) run_seat_if_free(member, seen.round);
  }
  seats_[member].progress = done(kDismissed);
  progressed_.notify();
}

void Team::run_seat_if_free(int seat, std::uint64_t round) {
  std::atomic<std::uint64_t>& progress = seats_[seat].progress;
  std::uint64_t before = progress;
  if (before >= taken(round) || !progress.compare_exchange_strong(before, taken(round))) return;
  run_parts_of(seat);
  progress = done(round);
  progressed_.notify();
}

void Team::run_parts_of(int seat) const {
  for (int part = seat; part < parts_; part += members_) body_(context_, part);
}

void avoid_core(int leader_core, int members) {
  if (leader_core < 0 || sched_getcpu() != leader_core) return;
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) != 0 || CPU_COUNT(&allowed) < members) return;
  cpu_set_t others = allowed;
  CPU_CLR(leader_core, &others);
  if (sched_setaffinity(0, sizeof others, &others) == 0) sched_setaffinity(0, sizeof allowed, &allowed);
}

}  // namespace tunery
