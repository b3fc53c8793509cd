#include "core/parallel.h"

#include <omp.h>
#include <pthread.h>
#include <sched.h>

#include <atomic>
#include <exception>
#include <future>
#include <utility>

#include "core/rest.h"
#include "core/team.h"

namespace tunery {
namespace {

// libgomp's threads do not survive a fork, and it would wait for them forever.
bool forked = false;
const int fork_handler = pthread_atfork(nullptr, nullptr, [] { forked = true; });

// Each calling thread has its own, so that several of them run side by side, each with a team.
thread_local int team_size = 1;
thread_local Team* standing_team = nullptr;

constexpr Index kPackedBytesPerPart = 256 << 10;

// For a kernel that is called alone, OpenMP's start and end are the only barriers.
void run_parts_once(int parts, PartFunction body, const void* context) {
  const int leader_core = sched_getcpu();
  std::atomic<int> started{1};
#pragma omp parallel num_threads(std::max(parts, team_size)) firstprivate(parts, body, context, leader_core)
  {
    const int member = omp_get_thread_num(), members = omp_get_num_threads();
    if (member > 0) {
      avoid_core(leader_core, members);
      started.fetch_add(1, std::memory_order_relaxed);
    }
    for (int part = member; part < parts; part += members) body(context, part);
    // A member that has yet to start may be waiting for this very core.
    while (member == 0 && started.load(std::memory_order_relaxed) < members) sched_yield();
  }
}

}  // namespace

TeamSize::TeamSize(int size) : earlier_(std::exchange(team_size, size)) {}
TeamSize::~TeamSize() { team_size = earlier_; }

int packing_parts(Index bytes) { return int(std::clamp<Index>(bytes / kPackedBytesPerPart, 1, team_size)); }

void run_parts(int parts, PartFunction body, const void* context) {
  if (standing_team) return standing_team->run_round(parts, body, context);
  if (!forked) return run_parts_once(parts, body, context);
  for (int part = 0; part < parts; ++part) body(context, part);
}

void lead_team(int size, void (*lead)(const void*), const void* context) {
  if (size == 1 || forked) return lead(context);
  Team team(size);
#pragma omp parallel num_threads(size)
  {
    const int member = omp_get_thread_num(), members = omp_get_num_threads();
    if (member > 0) {
      team.serve(member, members);
    } else {
      team.open(members);
      standing_team = &team;
      lead(context);
      standing_team = nullptr;
      team.dismiss();
    }
  }
}

void with_team_at_rest(int size, const std::function<void()>& work) {
  if (size == 1 || forked) return work();
  std::promise<int> done;  // With the leader's core.
  const std::shared_future<int> leader_core = done.get_future();
  std::atomic<int> awake{1};
  std::exception_ptr failure;
#pragma omp parallel num_threads(size) firstprivate(leader_core)
  if (omp_get_thread_num() > 0) {
    avoid_core(leader_core.get(), omp_get_num_threads());
    ++awake;
  } else {
    try {
      work();
    } catch (const std::exception&) {
      failure = std::current_exception();
    }
    done.set_value(sched_getcpu());
    while (awake < omp_get_num_threads()) sched_yield();
  }
  if (failure) std::rethrow_exception(failure);
}

}  // namespace tunery
