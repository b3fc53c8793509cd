// The kernels are compiled once for each build: portable, avx2 and avx512. A module may leave some out.
#pragma once

#include <memory>
#include <string>
#include <vector>

namespace tunery {

class Kernel;
struct AnyKernelParams;
using MakeKernel = std::unique_ptr<Kernel>(const AnyKernelParams&);

// The instruction sets of this processor that this module has the kernels of.
std::vector<std::string> runnable_isas();

// For an instruction set or a family. Throws unless it is runnable.
MakeKernel* maker_for(const std::string& isa);

// Linux keeps AMX off until a process asks for it. Throws if it refuses.
void request_amx();

}  // namespace tunery
