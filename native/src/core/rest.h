// After a kernel, OpenMP's threads spin for milliseconds, on the cores that another library's threads need next.
#pragma once

#include <functional>

namespace tunery {

// Runs `work` while the calling thread's team of that size sleeps. It may throw.
void with_team_at_rest(int size, const std::function<void()>& work);

}  // namespace tunery
