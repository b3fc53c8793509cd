#include "gemm/tile.h"

namespace tunery::TUNERY_ISA {

template const TileTable& dense_tiles<Dot::f32>();
template const TileTable& dense_tiles<Dot::split>();
#ifdef __AVX512F__
template const TileTable& dense_tiles<Dot::bf16>();
#endif

const TileTable& diagonal_tiles() { return kTiles<Dot::f32, true>; }

}  // namespace tunery::TUNERY_ISA
