#include "core/memory.h"

#include <sys/mman.h>

#include <cstdlib>
#include <cstring>
#include <memory>
#include <new>

namespace tunery {
namespace {

constexpr Index kHugePage = 2 << 20;
#ifdef __SANITIZE_ADDRESS__
constexpr bool kSanitized = true;  // The sanitizer watches only the heap.
#else
constexpr bool kSanitized = false;
#endif
// Below this, rounding up to a huge page would waste more memory than the speed is worth.
constexpr Index kHugeThreshold = kHugePage / 4;

}  // namespace

Buffer::Buffer(Index bytes) : size_(bytes) {
  if (bytes == 0) return;
  if (bytes < kHugeThreshold || kSanitized) {
    data_ = static_cast<char*>(std::aligned_alloc(kCacheLine, round_up(bytes, kCacheLine)));
    if (!data_) throw std::bad_alloc();
    std::memset(data_, 0, bytes);
    return;
  }
  mapped_ = round_up(bytes, kHugePage) + kHugePage;
  mapping_ = mmap(nullptr, mapped_, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping_ == MAP_FAILED) throw std::bad_alloc();
  data_ = static_cast<char*>(mapping_) + -reinterpret_cast<std::uintptr_t>(mapping_) % kHugePage;
#ifdef MADV_HUGEPAGE
  madvise(data_, round_up(bytes, kHugePage), MADV_HUGEPAGE);
#endif
}

Buffer::~Buffer() {
  if (mapping_)
    munmap(mapping_, mapped_);
  else
    std::free(data_);
}

char* thread_scratch(Index bytes) {
  thread_local std::unique_ptr<Buffer> scratch;
  if (!scratch || scratch->size() < bytes || (kSanitized && scratch->size() != bytes)) {
    scratch.reset();
    scratch = std::make_unique<Buffer>(bytes);
  }
  return scratch->data();
}

}  // namespace tunery
