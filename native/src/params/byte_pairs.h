// Written by native/tools/generate_params.py from tunery/native/params/byte_pairs.py. Do not edit.
// clang-format off
#pragma once

#include <cstdint>
#include <memory>

#include "params/direct.h"

namespace tunery {

// Two ways to run one problem, which both pack ahead; see conv/byte_pairs.cpp.
struct BytePairsParams {
  std::int64_t threads;
  DirectParams narrow;  // with the dot u8s7
  DirectParams wide;  // with s16

  template <class Visit>
  void for_each_field(Visit&& visit) {
    visit("threads", threads);
    visit("narrow", narrow);
    visit("wide", wide);
  }
};

#ifdef TUNERY_ISA
class Kernel;
namespace TUNERY_ISA {
std::unique_ptr<Kernel> make_kernel(const BytePairsParams& params);
}
#endif

}  // namespace tunery
