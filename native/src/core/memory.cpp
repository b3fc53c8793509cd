#include "core/memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <new>
#include <utility>

namespace tunery {
namespace {

constexpr Index kHugePage = 2 << 20;
#ifdef __SANITIZE_ADDRESS__
constexpr bool kSanitized = true;  // The sanitizer watches only the heap.
#else
constexpr bool kSanitized = false;
#endif
constexpr Index kLeastMapped = 32 << 10, kSlabBytes = 16 * kHugePage;

std::atomic<std::uint64_t> pieces_freed{0};

// Huge pages that one thread cuts into buffers, so that a model's many small matrices neither miss the TLB nor each
// take a whole page. A piece is unmapped by its owner.
class Slab {
 public:
  ~Slab() { close(); }

  char* take(Index bytes) {
    // Unmapping a piece may have broken up the huge page that the next one would begin in.
    if (bytes > end_ - next_ || freed_before_ != pieces_freed) open(std::max(kSlabBytes, round_up(bytes, kHugePage)));
    return std::exchange(next_, next_ + bytes);
  }

 private:
  void open(Index bytes) {
    close();
    freed_before_ = pieces_freed;
    void* const mapping = mmap(nullptr, bytes + kHugePage, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapping == MAP_FAILED) throw std::bad_alloc();
    const Index skipped = -reinterpret_cast<std::uintptr_t>(mapping) % kHugePage;
    if (skipped) munmap(mapping, skipped);
    next_ = static_cast<char*>(mapping) + skipped;
    end_ = static_cast<char*>(mapping) + bytes + kHugePage;
#ifdef MADV_HUGEPAGE
    madvise(next_, end_ - next_, MADV_HUGEPAGE);
#endif
  }

  void close() {
    if (next_ != end_) munmap(next_, end_ - next_);
    next_ = end_;
  }

  char *next_ = nullptr, *end_ = nullptr;
  std::uint64_t freed_before_ = 0;
};

}  // namespace

Buffer::Buffer(Index bytes) : size_(bytes) {
  if (bytes == 0) return;
  if (bytes < kLeastMapped || kSanitized) {
    data_ = static_cast<char*>(std::aligned_alloc(kCacheLine, round_up(bytes, kCacheLine)));
    if (!data_) throw std::bad_alloc();
    std::memset(data_, 0, bytes);
    return;
  }
  thread_local Slab slab;
  mapped_ = round_up(bytes, sysconf(_SC_PAGESIZE));
  mapping_ = data_ = slab.take(mapped_);
}

Buffer::~Buffer() {
  if (mapping_) {
    munmap(mapping_, mapped_);
    ++pieces_freed;
  } else {
    std::free(data_);
  }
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
