#include "eltwise/step.h"

#include "isa/vec.h"

namespace tunery::TUNERY_ISA {

void combine(const StepParams& step, float* values, const float* operand, Index count) {
  const auto each = [=](auto operation) {
    for (Index at = 0; at < count; at += kLanes)
      write(values + at, operation(read<Vec>(values + at), read<Vec>(operand + at)));
  };
  const Vec scale = broadcast(step.scale), zero_point = broadcast(step.zero_point);
  switch (step.combine) {
    case Combine::add:
      return each([](Vec a, Vec b) { return a + b; });
    case Combine::sub:
      return each([](Vec a, Vec b) { return a - b; });
    case Combine::mul:
      return each([](Vec a, Vec b) { return a * b; });
    case Combine::div:
      return each([](Vec a, Vec b) { return a / b; });
    case Combine::min:
      return each([](Vec a, Vec b) { return a != a ? a : min(a, b); });
    case Combine::max:
      return each([](Vec a, Vec b) { return a != a ? a : max(a, b); });
    case Combine::sum:
      return each([=](Vec a, Vec b) { return fma(b - zero_point, scale, a); });
  }
}

}  // namespace tunery::TUNERY_ISA
