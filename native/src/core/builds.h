// What comes before planning a kernel for an instruction set. Both are defined in core/cpu.cpp.
#pragma once

#include <string>

namespace tunery {

// The build that has the kernels of an instruction set or a family: portable, avx2 or avx512.
// Throws unless this processor runs them.
std::string build_of(const std::string& isa);

// Linux keeps AMX off until a process asks for it. Throws if it refuses.
void request_amx();

}  // namespace tunery
