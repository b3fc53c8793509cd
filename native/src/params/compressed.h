// Written by native/tools/generate_params.py from tunery/native/params/compressed.py. Do not edit.
// clang-format off
#pragma once

#include <cstdint>
#include <memory>

#include "params/convolution.h"

namespace tunery {

// How a block is multiplied; compressed/tiles.h says what each costs.
enum class Product { unpacked, widened, s16, u4s8, u8s8, sdot };
constexpr const char* member_names(Product) { return "unpacked widened s16 u4s8 u8s8 sdot"; }

struct CompressedParams {
  std::int64_t threads;
  ConvolutionParams convolution;
  AttributesParams attributes;
  std::int64_t bits;  // of one weight
  std::int64_t group;  // neighbours along the reduction that share their scale and zero point
  std::int64_t src_group;  // neighbours that are quantized together, or 0 to leave the source as it is
  bool packed_ahead;
  Product product;
  std::int64_t rows;  // of one work item
  std::int64_t panels;  // of one work item
  std::int64_t chunk_blocks;  // of a panel, which stay in L1 while all of an item's rows meet them
  std::int64_t prefetch_bytes;
  bool stealing;

  template <class Visit>
  void for_each_field(Visit&& visit) {
    visit("threads", threads);
    visit("convolution", convolution);
    visit("attributes", attributes);
    visit("bits", bits);
    visit("group", group);
    visit("src_group", src_group);
    visit("packed_ahead", packed_ahead);
    visit("product", product);
    visit("rows", rows);
    visit("panels", panels);
    visit("chunk_blocks", chunk_blocks);
    visit("prefetch_bytes", prefetch_bytes);
    visit("stealing", stealing);
  }
};

// From f32 values in slot 0 to signed bytes in slot 1, and an f16 scale for each group in slot 2.
struct QuantizerParams {
  std::int64_t threads;
  std::int64_t groups;
  std::int64_t group;
  std::int64_t bits;

  template <class Visit>
  void for_each_field(Visit&& visit) {
    visit("threads", threads);
    visit("groups", groups);
    visit("group", group);
    visit("bits", bits);
  }
};

#ifdef TUNERY_ISA
class Kernel;
namespace TUNERY_ISA {
std::unique_ptr<Kernel> make_kernel(const CompressedParams& params);
std::unique_ptr<Kernel> make_kernel(const QuantizerParams& params);
}
#endif

}  // namespace tunery
