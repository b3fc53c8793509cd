#include "gemm/tile.h"
#include "gemm/word_loop.h"

#ifdef __aarch64__
#include "gemm/arm_loops.h"
#endif

namespace tunery::TUNERY_ISA {

const Tiles& float_tiles(const std::string& dot) {
  if (dot == "f32") return kTiles<WordLoop<Dot::f32>>;
  if (dot == "split") return kTiles<WordLoop<Dot::split>>;
#if defined(__AVX512F__)
  if (dot == "bf16") return kTiles<WordLoop<Dot::bf16>>;
#elif defined(__aarch64__)
  if (dot == "bfmmla") return kTiles<MatrixLoop<Dot::bf16>>;
#endif
  throw std::invalid_argument("this instruction set has no " + dot + " dot product");
}

const Tiles& diagonal_tiles() { return kTiles<DiagonalLoop>; }

}  // namespace tunery::TUNERY_ISA
