// Waiting that gives way. A thread that only spins may hold the very core that the thread it waits for needs.
#pragma once

#include <sched.h>

#include <atomic>
#include <chrono>
#include <cstdint>

#include "core/memory.h"

namespace tunery {

// Whoever makes a waiter's condition true calls `notify` afterwards. The condition must read, and the notifier write,
// with sequential consistency: then either the waiter sees the change, or the notifier sees the sleeper.
class alignas(kCacheLine) Signal {
 public:
  // Returns whether the thread slept.
  template <class Condition>
  bool wait_until(const Condition& is_met) {
    // Most waits end here, since threads with equal shares arrive within microseconds of each other.
    for (int spin = 0; spin < kSpins; ++spin) {
      if (is_met()) return false;
      relax();
    }
    // Yielding costs nothing where the core is free, whereas waking from sleep takes tens of microseconds.
    for (const auto end = Clock::now() + kYieldFor; Clock::now() < end; sched_yield())
      if (is_met()) return false;
    ++sleepers_;
    for (std::uint32_t seen = notices_; !is_met(); seen = notices_) sleep_unless_changed(seen);
    --sleepers_;
    return true;
  }

  void notify() {
    if (sleepers_ > 0) wake_all();
  }

 private:
  using Clock = std::chrono::steady_clock;
  static constexpr int kSpins = 128;
  static constexpr std::chrono::microseconds kYieldFor{1000};

  // Leaves the core's resources to its other hyperthread for a moment.
  static void relax() {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    asm volatile("isb");
#endif
  }

  void sleep_unless_changed(std::uint32_t seen);
  void wake_all();

  std::atomic<std::uint32_t> notices_{0};  // The futex.
  std::atomic<int> sleepers_{0};
};

}  // namespace tunery
