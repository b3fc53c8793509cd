// Written by native/tools/generate_params.py from tunery/native/params/quantized_rows.py. Do not edit.
// clang-format off
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "params/amx.h"
#include "params/byte_pairs.h"
#include "params/direct.h"

namespace tunery {

// See compressed/quantized_rows.cpp. It has one of the three kernels, whose slots are those of its own problem.
struct QuantizedRowsParams {
  std::int64_t threads;
  std::int64_t rows;
  std::int64_t depth;
  std::vector<std::int64_t> outer_slots;  // for each of those slots; -1 where this kernel makes the tensor
  std::int64_t src_slot;
  std::int64_t row_scales_slot;
  std::int64_t zero_point_slot;
  std::optional<std::int64_t> weights_scales_slot;
  std::int64_t weights_scales_bytes;
  std::optional<DirectParams> direct;
  std::optional<BytePairsParams> byte_pairs;
  std::optional<AmxParams> amx;

  template <class Visit>
  void for_each_field(Visit&& visit) {
    visit("threads", threads);
    visit("rows", rows);
    visit("depth", depth);
    visit("outer_slots", outer_slots);
    visit("src_slot", src_slot);
    visit("row_scales_slot", row_scales_slot);
    visit("zero_point_slot", zero_point_slot);
    visit("weights_scales_slot", weights_scales_slot);
    visit("weights_scales_bytes", weights_scales_bytes);
    visit("direct", direct);
    visit("byte_pairs", byte_pairs);
    visit("amx", amx);
  }
};

#ifdef TUNERY_ISA
class Kernel;
namespace TUNERY_ISA {
std::unique_ptr<Kernel> make_kernel(const QuantizedRowsParams& params);
}
#endif

}  // namespace tunery
