// The tile instructions in vector code, after Intel's description of them.
#include "amx/unit.h"
#include "gemm/dot.h"

namespace tunery::TUNERY_ISA::amx {
namespace {

constexpr int kRowVectors = kRowBytes / kVecBytes;
using Tile = Vec[kTileRows][kRowVectors];
using Halves = std::int16_t __attribute__((vector_size(kVecBytes)));

struct State {
  Tile tiles[8];
  bool configured;
};
thread_local State state;

Tile& tile_at(int index) {
  if (!state.configured) __builtin_trap();
  return state.tiles[index];
}

// Parts each word's even and odd elements, widened to f32 or to pairs of s16.
void widen(const Tile& from, DType type, Tile& even, Tile& odd) {
  for (int row = 0; row < kTileRows; ++row)
    for (int v = 0; v < kRowVectors; ++v) {
      const UVec words = UVec(from[row][v]);
      if (type == DType::bf16) {
        even[row][v] = Vec(words << 16), odd[row][v] = Vec(words & 0xFFFF0000u);
      } else if (type == DType::u8) {
        even[row][v] = Vec(words & 0x00FF00FFu), odd[row][v] = Vec(words >> 8 & 0x00FF00FFu);
      } else {
        even[row][v] = Vec(Halves(words << 8) >> 8), odd[row][v] = Vec(Halves(words) >> 8);
      }
    }
}

// Even and odd products are summed apart, then together, then into C.
template <Dot D>
__attribute__((noinline)) void accumulate(const Tile (&a)[2], const Tile (&b)[2], Tile& c) {
  constexpr int kRows = 4;
  const auto add = [](Vec x, Vec y) { return is_integer(D) ? Vec(UVec(x) + UVec(y)) : x + y; };
  for (int v = 0; v < kRowVectors; ++v)
    for (int first = 0; first < kTileRows; first += kRows) {
      Vec sums[kRows][2] = {};
      for (int k = 0; k < kTileRows; ++k) TUNERY_UNROLL for (int i = 0; i < 2 * kRows; ++i) {
          const int r = i / 2, parity = i % 2;
          const auto word = read<std::int32_t>(reinterpret_cast<const char*>(a[parity][first + r]) + 4 * k);
          sums[r][parity] = dot<D>(Vec(broadcast_int(word)), b[parity][k][v], sums[r][parity]);
        }
      TUNERY_UNROLL for (int r = 0; r < kRows; ++r) c[first + r][v] = add(c[first + r][v], add(sums[r][0], sums[r][1]));
    }
}

}  // namespace

void Model::configure() { state = {{}, true}; }
void Model::release() { state.configured = false; }
void Model::zero(int tile) { std::memset(tile_at(tile), 0, kTileBytes); }

void Model::load(int tile, const char* from, Index pitch) {
  Tile& to = tile_at(tile);
  for (int row = 0; row < kTileRows; ++row) std::memcpy(to[row], from + row * pitch, kRowBytes);
}

void Model::store(int tile, char* to, Index pitch) {
  const Tile& from = tile_at(tile);
  for (int row = 0; row < kTileRows; ++row) std::memcpy(to + row * pitch, from[row], kRowBytes);
}

void Model::dot(Product product, int c, int a, int b) {
  const DType type = product == Product::u8s8 ? DType::u8 : product == Product::s8s8 ? DType::s8 : DType::bf16;
  Tile left[2], right[2];
  widen(tile_at(a), type, left[0], left[1]);
  widen(tile_at(b), type == DType::u8 ? DType::s8 : type, right[0], right[1]);
  if (type != DType::bf16) return accumulate<Dot::s16>(left, right, tile_at(c));
  // Whatever the thread's own mode: round to nearest, no exceptions, and subnormal inputs and results become zero.
  constexpr unsigned kTileMode = 0x9FC0;
  const unsigned mode = _mm_getcsr();
  _mm_setcsr(kTileMode);
  accumulate<Dot::f32>(left, right, tile_at(c));
  _mm_setcsr(mode);
}

}  // namespace tunery::TUNERY_ISA::amx
