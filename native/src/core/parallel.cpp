#include "core/parallel.h"

#include <omp.h>
#include <pthread.h>

namespace tunery {
namespace {

// libgomp's threads do not survive a fork, and it would wait for them forever.
bool forked = false;
const int fork_handler = pthread_atfork(nullptr, nullptr, [] { forked = true; });

}  // namespace

void run_parts(int parts, void (*body)(const void*, int), const void* context) {
  if (forked) {
    for (int part = 0; part < parts; ++part) body(context, part);
    return;
  }
#pragma omp parallel num_threads(parts)
  for (int part = omp_get_thread_num(), team = omp_get_num_threads(); part < parts; part += team) body(context, part);
}

}  // namespace tunery
