// Which instruction sets this processor runs.
#pragma once

#include <string>
#include <vector>

namespace tunery {

// Oldest first: portable, avx2, avx512_core, avx512_vnni, avx512 (which adds BF16). The last three share one build,
// where the VNNI and BF16 instructions are inline assembly that only the matching level reaches.
std::vector<std::string> supported_isas();

// Whether f32 can be rounded to bf16 in one instruction. The emulation gives the same bits.
extern const bool kHasBf16Conversion;

}  // namespace tunery
