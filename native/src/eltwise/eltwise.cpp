// An activation or its gradient. All tensors share a layout, so they are one flat run of elements.
#include <cstring>

#include "core/kernel.h"
#include "core/parallel.h"
#include "eltwise/lines.h"
#include "isa/streaming.h"
#include "params/eltwise.h"

namespace tunery::TUNERY_ISA {
namespace {

class Eltwise : public Kernel {
 public:
  explicit Eltwise(const EltwiseParams& params)
      : activation_(params.activation),
        pass_(params.direction),
        loop_(params.table ? table_loop(activation_.algorithm, pass_)
                           : formula_loop(activation_.algorithm, pass_, params.type)),
        bytes_(params.bytes),
        prefetch_(params.prefetch),
        streaming_(params.streaming),
        threads_(int(params.threads)) {
    if (!loop_) throw std::invalid_argument("this activation has no such loop");
  }

  Workload workload() const override { return Workload().add_shared(threads_, ceil_div(bytes_, kCacheLine)); }

  void run(Addresses tensors, const char*, char*) const override {
    const char *const src = tensors[0], *const diff = tensors[pass_ == Pass::forward ? 0 : 1];
    char* const dst = tensors[pass_ == Pass::forward ? 1 : 2];
    const Index head = std::min<Index>(bytes_, -reinterpret_cast<std::uintptr_t>(dst) % kCacheLine);
    const Index lines = (bytes_ - head) / kCacheLine, end = head + lines * kCacheLine;
    parallel(threads_, [&](int part) {
      const Range mine = share(lines, threads_, part);
      const Index at = head + mine.begin * kCacheLine;
      if (part == 0) run_partial(src, diff, dst, head);
      loop_({src + at, diff + at, dst + at, mine.size() * kCacheLine, activation_.alpha, activation_.beta, prefetch_,
             streaming_});
      if (part == threads_ - 1) run_partial(src + end, diff + end, dst + end, bytes_ - end);
      if (streaming_) finish_streaming();
    });
  }

 private:
  // Less than a line goes through a whole one, so that the loops need no second form.
  void run_partial(const char* src, const char* diff, char* dst, Index bytes) const {
    if (bytes == 0) return;
    alignas(kCacheLine) char values[kCacheLine] = {}, diffs[kCacheLine] = {};
    std::memcpy(values, src, bytes);
    std::memcpy(diffs, diff, bytes);
    loop_({values, diffs, values, kCacheLine, activation_.alpha, activation_.beta, 0, false});
    std::memcpy(dst, values, bytes);
  }

  ActivationParams activation_;
  Pass pass_;
  LineLoop loop_;
  Index bytes_, prefetch_;
  bool streaming_;
  int threads_;
};

}  // namespace

std::unique_ptr<Kernel> make_kernel(const EltwiseParams& params) { return std::make_unique<Eltwise>(params); }

}  // namespace tunery::TUNERY_ISA
