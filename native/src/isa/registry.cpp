// Hands a kernel's parameters to this instruction set's `make_kernel` for them.
#include "core/kernel.h"
#include "params/kernels.h"

namespace tunery::TUNERY_ISA {

std::unique_ptr<Kernel> make_any_kernel(const AnyKernelParams& any) {
  return std::visit([](const auto& params) { return make_kernel(params); }, any.params);
}

}  // namespace tunery::TUNERY_ISA
