// The inner loops of the activation primitive, which take whole cache lines.
#pragma once

#include "core/memory.h"
#include "eltwise/activation.h"
#include "params/eltwise.h"

namespace tunery::TUNERY_ISA {

struct Lines {
  const char* src;
  const char* diff;  // read only by the backward passes
  char* dst;         // on a cache line; it may be src or diff
  Index bytes;       // a multiple of kCacheLine
  float alpha, beta;
  Index prefetch;  // bytes ahead, or 0
  bool streaming;
};

using LineLoop = void (*)(Lines);

// Evaluates to f32 precision.
LineLoop formula_loop(ActivationAlgorithm algorithm, Pass pass, DType type);
// Evaluates to bf16 precision, from tables in AVX-512 registers. Null where there is no such table.
LineLoop table_loop(ActivationAlgorithm algorithm, Pass pass);

template <Pass P>
inline void prefetch_inputs(const Lines& lines, Index at) {
  if (!lines.prefetch) return;
  // The address may lie past the tensor, which a prefetch ignores, so it is not formed as a pointer into it.
  const auto ahead = [&](const char* data) {
    __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<std::uintptr_t>(data) + at + lines.prefetch));
  };
  ahead(lines.src);
  if (P != Pass::forward) ahead(lines.diff);
}

}  // namespace tunery::TUNERY_ISA
