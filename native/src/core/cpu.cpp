#include "core/cpu.h"

#include <algorithm>

#if defined(__x86_64__)
#include <cpuid.h>
#elif defined(__aarch64__)
#include <sys/auxv.h>
#endif

namespace tunery {
namespace {

#if defined(__x86_64__)

// Zero where the processor lacks the leaf.
struct Cpuid {
  Cpuid(unsigned leaf, unsigned subleaf) { __get_cpuid_count(leaf, subleaf, &eax, &ebx, &ecx, &edx); }
  unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
};

bool has_avx_vnni() { return Cpuid(7, 0).eax >= 1 && Cpuid(7, 1).eax >> 4 & 1; }

bool has_amx() {
  constexpr unsigned kBf16TileAndInt8 = 1 << 22 | 1 << 24 | 1 << 25, kTileState = 3 << 17;
  unsigned saved_state, unused;
  asm volatile("xgetbv" : "=a"(saved_state), "=d"(unused) : "c"(0));
  if ((Cpuid(7, 0).edx & kBf16TileAndInt8) != kBf16TileAndInt8 || (saved_state & kTileState) != kTileState)
    return false;
  // Some hypervisors pass those bits on, and not the palette.
  const Cpuid palette(0x1D, 1);
  const unsigned tiles = palette.ebx >> 16, row_bytes = palette.ebx & 0xFFFF, rows = palette.ecx & 0xFFFF;
  return Cpuid(0x1D, 0).eax >= 1 && tiles >= 8 && row_bytes >= 64 && rows >= 16;
}

std::vector<std::string> find_isas() {
  std::vector<std::string> isas{"portable"};
  __builtin_cpu_init();
  // Every processor with these has F16C too.
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma") || !__builtin_cpu_supports("bmi2")) return isas;
  isas.insert(isas.end(), {"avx2_fma", "amx_model_avx2"});
  if (has_avx_vnni()) isas.push_back("avx2_vnni");
  if (!__builtin_cpu_supports("avx512f") || !__builtin_cpu_supports("avx512bw") ||
      !__builtin_cpu_supports("avx512dq") || !__builtin_cpu_supports("avx512vl"))
    return isas;
  isas.insert(isas.end(), {"avx512_core", "amx_model"});
  if (!__builtin_cpu_supports("avx512vnni")) return isas;
  isas.push_back("avx512_vnni");
  if (!__builtin_cpu_supports("avx512bf16")) return isas;
  isas.push_back("avx512_bf16");
  if (has_amx()) isas.push_back("amx");
  return isas;
}

#elif defined(__aarch64__)

std::vector<std::string> find_isas() {
  // Linux's bits, which older headers lack.
  constexpr unsigned long kDotProducts = 1 << 20, kInt8AndBf16Matrices = 3 << 13;
  if (!(getauxval(AT_HWCAP) & kDotProducts)) return {"neon"};
  if ((getauxval(AT_HWCAP2) & kInt8AndBf16Matrices) != kInt8AndBf16Matrices) return {"neon", "neon_dot"};
  return {"neon", "neon_dot", "neon_matrix"};
}

#else

std::vector<std::string> find_isas() { return {"portable"}; }

#endif

bool supports(const std::string& isa) {
  const std::vector<std::string> isas = supported_isas();
  return std::count(isas.begin(), isas.end(), isa);
}

}  // namespace

std::vector<std::string> supported_isas() {
  static const std::vector<std::string> isas = find_isas();  // A hypervisor takes microseconds over each CPUID.
  return isas;
}

const bool kHasBf16Conversion = supports("avx512_bf16");

}  // namespace tunery
