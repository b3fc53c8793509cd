#include "core/cpu.h"

namespace tunery {

std::vector<std::string> supported_isas() {
  std::vector<std::string> isas{"portable"};
#ifdef __x86_64__
  __builtin_cpu_init();
  // Every processor with these has F16C too.
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma") || !__builtin_cpu_supports("bmi2")) return isas;
  isas.push_back("avx2");
  if (!__builtin_cpu_supports("avx512f") || !__builtin_cpu_supports("avx512bw") ||
      !__builtin_cpu_supports("avx512dq") || !__builtin_cpu_supports("avx512vl"))
    return isas;
  isas.push_back("avx512_core");
  if (!__builtin_cpu_supports("avx512vnni")) return isas;
  isas.push_back("avx512_vnni");
  if (__builtin_cpu_supports("avx512bf16")) isas.push_back("avx512");
#endif
  return isas;
}

const bool kHasBf16Conversion = supported_isas().back() == "avx512";

}  // namespace tunery
