// Appends tokens to a cache that has them outermost. The old ones are left alone if they already lie where they belong.
#include <cstring>

#include "core/kernel.h"
#include "core/parallel.h"
#include "params/attention.h"

namespace tunery::TUNERY_ISA {
namespace {

// Appending less than this in place is done before other threads could start.
constexpr Index kLeastSharedBytes = 192 << 10;

class Append : public Kernel {
 public:
  explicit Append(const AppendParams& params) : p_(params), rows_(p_.tokens * p_.batch * p_.heads) {}

  void run(Addresses tensors, const char*, char*) const override {
    const char* const old = tensors[0];
    char* const dst = tensors[2];
    const int parts = old == dst && rows_ * p_.row_bytes < kLeastSharedBytes ? 1 : int(p_.threads);
    parallel(parts, [&](int part) {
      const Range bytes = share(p_.old_bytes, parts, part);
      if (old != dst) std::memcpy(dst + bytes.begin, old + bytes.begin, bytes.size());
      copy_rows(tensors[1], share(rows_, parts, part), dst + p_.old_bytes);
    });
  }

 private:
  void copy_rows(const char* src, Range rows, char* dst) const {
    Index head = rows.begin % p_.heads, item = rows.begin / p_.heads % p_.batch;
    Index token = rows.begin / p_.heads / p_.batch;
    for (Index row = rows.begin; row < rows.end; ++row) {
      const char* const from = src + item * p_.src.batch + head * p_.src.head + token * p_.src.token;
      std::memcpy(dst + row * p_.row_bytes, from, p_.row_bytes);
      if (++head < p_.heads) continue;
      head = 0;
      if (++item == p_.batch) item = 0, ++token;
    }
  }

  AppendParams p_;
  Index rows_;
};

}  // namespace

std::unique_ptr<Kernel> make_kernel(const AppendParams& params) { return std::make_unique<Append>(params); }

}  // namespace tunery::TUNERY_ISA
