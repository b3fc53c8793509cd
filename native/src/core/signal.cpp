#include "core/signal.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <climits>

namespace tunery {

void Signal::sleep_unless_changed(std::uint32_t seen) {
  syscall(SYS_futex, &notices_, FUTEX_WAIT_PRIVATE, seen, nullptr, nullptr, 0);
}

void Signal::wake_all() {
  ++notices_;
  syscall(SYS_futex, &notices_, FUTEX_WAKE_PRIVATE, INT_MAX, nullptr, nullptr, 0);
}

}  // namespace tunery
