#include "gemm/tile.h"
#include "gemm/word_loop.h"

#if defined(__AVX2__)
#include "gemm/pair_loop.h"
#elif defined(__aarch64__)
#include "gemm/arm_loops.h"
#endif

namespace tunery::TUNERY_ISA {

const Tiles& integer_tiles(const std::string& dot) {
  if (dot == "s16") return kTiles<WordLoop<Dot::s16>>;
#if defined(__AVX2__)
  if (dot == "u8s8") return kTiles<WordLoop<Dot::u8s8>>;
  if (dot == "u8s7") return kTiles<PairLoop>;
#elif defined(__aarch64__)
  if (dot == "sdot") return kTiles<SdotLoop>;
  if (dot == "usmmla") return kTiles<MatrixLoop<Dot::u8s8>>;
#endif
  throw std::invalid_argument("this instruction set has no " + dot + " dot product");
}

}  // namespace tunery::TUNERY_ISA
