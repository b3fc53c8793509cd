// Memory that kernels own: packed weights and scratch.
#pragma once

#include "core/dtype.h"

namespace tunery {

constexpr Index kCacheLine = 64;

// Zeroed and aligned to a cache line. A large one asks for huge pages, which spare the TLB and spread evenly over the
// cache's sets.
class Buffer {
 public:
  explicit Buffer(Index bytes = 0);
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;
  ~Buffer();

  char* data() const { return data_; }
  Index size() const { return size_; }

 private:
  char* data_ = nullptr;
  Index size_ = 0;
  void* mapping_ = nullptr;
  Index mapped_ = 0;
};

// The calling thread's scratch, grown if need be. Kernels share it, so that a model's layers reuse the same lines.
char* thread_scratch(Index bytes);

// Hands out the parts of a scratch area while a kernel is planned.
class ScratchLayout {
 public:
  Index add(Index bytes) {
    const Index offset = size_;
    size_ += round_up(bytes, kCacheLine);
    return offset;
  }
  Index size() const { return size_; }

 private:
  Index size_ = 0;
};

}  // namespace tunery
