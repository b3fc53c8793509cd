// amx/ is not compiled for the portable build.
#ifndef __AVX2__

#include <stdexcept>

#include "core/kernel.h"
#include "params/amx.h"

namespace tunery::TUNERY_ISA {

[[noreturn]] static void refuse() { throw std::invalid_argument("this instruction set has no AMX"); }

std::unique_ptr<Kernel> make_kernel(const AmxParams&) { refuse(); }
std::unique_ptr<Kernel> make_kernel(const AmxGradientParams&) { refuse(); }
std::unique_ptr<Kernel> make_kernel(const AmxWinogradParams&) { refuse(); }
std::unique_ptr<Kernel> make_kernel(const AmxPeakParams&) { refuse(); }

}  // namespace tunery::TUNERY_ISA

#endif
