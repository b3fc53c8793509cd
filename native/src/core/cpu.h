// Which instruction sets this processor runs.
#pragma once

#include <string>
#include <vector>

namespace tunery {

// By their names in machine.py's table. Several share one build, where an extension's instructions are inline assembly
// that only the matching name reaches.
std::vector<std::string> supported_isas();

// Whether f32 can be rounded to bf16 in one instruction. The emulation gives the same bits.
extern const bool kHasBf16Conversion;

}  // namespace tunery
