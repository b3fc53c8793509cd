#include "core/parallel.h"

#include <omp.h>
#include <pthread.h>
#include <sched.h>

#include <atomic>

namespace tunery {
namespace {

// libgomp's threads do not survive a fork, and it would wait for them forever.
bool forked = false;
const int fork_handler = pthread_atfork(nullptr, nullptr, [] { forked = true; });

// Linux often wakes a sleeping thread on the core of the one that woke it. Both then spin there in turns, a time slice
// per call, until the load balancer notices. So a thread that finds itself on its leader's core moves at once.
void leave_core(int core, int team) {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) != 0 || CPU_COUNT(&allowed) < team) return;
  cpu_set_t others = allowed;
  CPU_CLR(core, &others);
  if (sched_setaffinity(0, sizeof others, &others) == 0) sched_setaffinity(0, sizeof allowed, &allowed);
}

}  // namespace

void run_parts(int parts, void (*body)(const void*, int), const void* context) {
  if (forked) {
    for (int part = 0; part < parts; ++part) body(context, part);
    return;
  }
  const int leader_core = sched_getcpu();
  std::atomic<int> started{1};
#pragma omp parallel num_threads(parts) firstprivate(parts, body, context, leader_core)
  {
    const int thread = omp_get_thread_num(), team = omp_get_num_threads();
    if (thread > 0) {
      if (leader_core >= 0 && sched_getcpu() == leader_core) leave_core(leader_core, team);
      started.fetch_add(1, std::memory_order_relaxed);
    }
    for (int part = thread; part < parts; part += team) body(context, part);
    // A thread that has yet to start may be waiting for this very core.
    while (thread == 0 && started.load(std::memory_order_relaxed) < team) sched_yield();
  }
}

}  // namespace tunery
