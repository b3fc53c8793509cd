#include "core/builds.h"

#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <stdexcept>
#include <system_error>

#include "core/cpu.h"

namespace tunery {

// Each is defined by isa/registry.cpp, or is null where that build was left out. No kernel source may have a static
// initializer that runs code, because all builds are loaded on every machine.
namespace portable {
__attribute__((weak)) MakeKernel make_any_kernel;
}
namespace avx2 {
__attribute__((weak)) MakeKernel make_any_kernel;
}
namespace avx512 {
__attribute__((weak)) MakeKernel make_any_kernel;
}

namespace {

MakeKernel* build_of(const std::string& isa) {
  if (isa.find("avx2") != isa.npos) return avx2::make_any_kernel;
  return isa.find("avx512") == 0 || isa.find("amx") == 0 ? avx512::make_any_kernel : portable::make_any_kernel;
}

bool processor_has(const std::string& isa) {
  static const std::vector<std::string> isas = supported_isas();
  return std::count(isas.begin(), isas.end(), isa);
}

}  // namespace

std::vector<std::string> runnable_isas() {
  std::vector<std::string> isas;
  for (const std::string& isa : supported_isas())
    if (build_of(isa)) isas.push_back(isa);
  return isas;
}

MakeKernel* maker_for(const std::string& isa) {
  const std::string least = isa == "avx2" ? "avx2_fma" : isa == "avx512" ? "avx512_bf16" : isa;
  if (isa != "portable" && !processor_has(least)) throw std::invalid_argument("this processor cannot run " + isa);
  if (!build_of(isa)) throw std::invalid_argument("the kernels for " + isa + " were not compiled");
  return build_of(isa);
}

void request_amx() {
  if (!processor_has("amx")) throw std::invalid_argument("this processor has no AMX");
#ifdef __x86_64__
  constexpr int kRequestPermission = 0x1023, kTileData = 18;
  if (syscall(SYS_arch_prctl, kRequestPermission, kTileData) != 0)
    throw std::system_error(errno, std::generic_category(), "Linux refuses the use of AMX");
#endif
}

}  // namespace tunery
