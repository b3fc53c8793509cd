// Finds a kernel by name. Each line of isa/kernels.inc names a function make_<name> in this ISA's namespace.
#include "core/kernel.h"

namespace tunery::TUNERY_ISA {

#define TUNERY_KERNEL(id) std::unique_ptr<Kernel> make_##id(const Params& params);
#include "isa/kernels.inc"
#undef TUNERY_KERNEL

std::unique_ptr<Kernel> make_kernel(const std::string& name, const Params& params) {
#define TUNERY_KERNEL(id) \
  if (name == #id) return make_##id(params);
#include "isa/kernels.inc"
#undef TUNERY_KERNEL
  throw std::invalid_argument("unknown kernel " + name);
}

}  // namespace tunery::TUNERY_ISA
