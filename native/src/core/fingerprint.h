// A hash of what some spans of memory hold now, for noticing that weights were written to.
#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include "core/dtype.h"

namespace tunery {

class Fingerprint {
 public:
  using Span = std::pair<std::uintptr_t, Index>;  // An address and a number of bytes.

  explicit Fingerprint(std::vector<Span> spans) : spans_(std::move(spans)) {}

  // A change to any one word of eight bytes always changes it. It is not proof against someone who aims to collide.
  std::uint64_t operator()() const;

 private:
  std::vector<Span> spans_;
};

}  // namespace tunery
