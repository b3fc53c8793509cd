#include "norm/batch_norm_loops.h"

#include "eltwise/math.h"
#include "isa/convert.h"
#include "isa/lanes.h"

namespace tunery::TUNERY_ISA {
namespace {

// Calls body(element, column, lanes) over a run.
template <class Body>
TUNERY_INLINE void for_each_in(const NormRun& run, Body body) {
  for (Index row = 0; row < run.count; row += run.width)
    for_each_vector(std::min(run.width, run.count - row), [&](Index column, auto lanes) __attribute__((always_inline)) {
      body(row + column, column, lanes);
    });
}

template <DType T>
TUNERY_INLINE Vec gradient(const NormRun& run, Index at, int lanes) {
  const Vec diff = load<T>(run.diff + at * size_of(T), lanes);
  return !run.workspace ? diff : load_lanes<std::uint8_t>(run.workspace + at, lanes) != 0 ? diff : Vec{};
}

template <DType T, bool Backward>
void add_up_run(const NormRun given_run, const NormRow given_row) {
  const NormRun run = given_run;  // copies that the stores cannot alias
  const NormRow row = given_row;
  for_each_in(run, [&](Index at, Index column, int lanes) __attribute__((always_inline)) {
    const Vec d = keep_first(load<T>(run.src + at * size_of(T), lanes) - read<Vec>(row.centre + column), lanes);
    const Vec first = Backward ? gradient<T>(run, at, lanes) : d;
    write(row.first_sums + column, read<Vec>(row.first_sums + column) + first);
    write(row.second_sums + column, fma(first, d, read<Vec>(row.second_sums + column)));
  });
}

enum class Output { plain, relu, gradient, gradient_with_global_stats };

template <DType T, Output O>
void apply_run(const NormRun given_run, const NormRow given_row) {
  const NormRun run = given_run;
  const NormRow row = given_row;
  for_each_in(run, [&](Index at, Index column, int lanes) __attribute__((always_inline)) {
    Vec y{};
    if constexpr (O != Output::gradient_with_global_stats) {
      const Vec d = load<T>(run.src + at * size_of(T), lanes) - read<Vec>(row.centre + column);
      y = fma(d, read<Vec>(row.factor + column), read<Vec>(row.term + column));
    }
    if constexpr (O == Output::relu) {
      if (run.workspace) store_lanes<std::uint8_t>(run.workspace + at, -(y > 0.f), lanes);
      y = at_least(y, 0);
    } else if constexpr (O != Output::plain) {
      y = fma(gradient<T>(run, at, lanes), read<Vec>(row.diff_factor + column), y);
    }
    store<T>(run.dst + at * size_of(T), y, lanes);
  });
}

}  // namespace

BatchNormLoops::BatchNormLoops(DType type, bool backward, bool relu, bool global_stats) {
  with_float_dtype(type, [&](auto tag) {
    constexpr DType T = decltype(tag)::value;
    add_up = backward ? add_up_run<T, true> : add_up_run<T, false>;
    if (backward)
      apply = global_stats ? apply_run<T, Output::gradient_with_global_stats> : apply_run<T, Output::gradient>;
    else
      apply = relu ? apply_run<T, Output::relu> : apply_run<T, Output::plain>;
  });
}

}  // namespace tunery::TUNERY_ISA
