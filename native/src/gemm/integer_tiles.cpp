#include "gemm/tile.h"

namespace tunery::TUNERY_ISA {

template const TileTable& dense_tiles<Dot::s16>();
#ifdef __AVX512F__
template const TileTable& dense_tiles<Dot::u8s8>();
#endif

}  // namespace tunery::TUNERY_ISA
