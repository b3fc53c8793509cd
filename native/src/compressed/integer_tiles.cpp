#include "compressed/tiles.h"
#include "gemm/dot.h"

namespace tunery::TUNERY_ISA::compressed {
namespace {

// Adds the products of four unsigned weights in each lane with in channels 4 * quad to 4 * quad + 3 of the record.
template <Product P>
TUNERY_INLINE Vec add_quad(UVec weights, const RecordOf<P>& record, int quad, Vec sum, bool first) {
  const auto word = [&](int element) { return Vec(broadcast_int(read<std::int32_t>(record.values + element))); };
  if constexpr (P == Product::s16) {
    sum = dot<Dot::s16>(Vec(weights & 0x00FF00FF), word(2 * quad), sum);
    return dot<Dot::s16>(Vec(weights >> 8 & 0x00FF00FF), word(kBlockDepth / 2 + 2 * quad), sum);
  } else if constexpr (P == Product::u8s8) {
    return dot<Dot::u8s8>(Vec(weights), word(4 * quad), sum);
  } else {
    // Each half sums 16 products of at most 15 * 127, which fits.
    using Halves = std::uint16_t __attribute__((vector_size(kVecBytes)));
    Halves pairs;
    asm("vpmaddubsw %2, %1, %0" : "=v"(pairs) : "v"(weights), "v"(word(4 * quad)));
    return Vec(first ? pairs : Halves(sum) + pairs);
  }
}

template <Product P, Format F, int Rows>
void multiply(const Tile& given) {
  const Tile tile = given;
  const PanelLayout layout = *tile.layout;
  Cursor cursor = tile.weights;
  const char* source = tile.records;
  for (Index left = tile.blocks; left > 0; --left, cursor.advance<F>(layout), source += tile.records_pitch) {
    const auto* const records = reinterpret_cast<const RecordOf<P>*>(source);
    prefetch_block<F>(cursor.block, tile.prefetch_bytes);
    Vec sums[Rows][kPanelVectors] = {};
    TUNERY_UNROLL
    for (int quad = 0; quad < kBlockDepth / 4; ++quad) {
      UVec weights[kPanelVectors];
      TUNERY_UNROLL
      for (int v = 0; v < kPanelVectors; ++v) {
        weights[v] = read<UVec>(cursor.block + ((F == Format::u4 ? quad / 2 : quad) * kPanelVectors + v) * kVecBytes);
        if (F == Format::u4) weights[v] = weights[v] >> (quad % 2 * 4) & 0x0F0F0F0F;
      }
      TUNERY_UNROLL
      for (int r = 0; r < Rows; ++r) {
        TUNERY_UNROLL
        for (int v = 0; v < kPanelVectors; ++v) {
          Vec sum = add_quad<P>(weights[v], records[r], quad, sums[r][v], quad == 0);
          TUNERY_OPAQUE(sum);  // Or the compiler reorders the additions, and spills their terms.
          sums[r][v] = sum;
        }
      }
    }
    add_scaled<Rows>(layout, cursor.group, 0, records, tile.sums, tile.sums_pitch,
                     [&](int r, int v) TUNERY_INLINE_LAMBDA {
                       const Vec ones = Vec(broadcast_int(0x00010001));
                       return to_float(IVec(P == Product::u4s8 ? dot<Dot::s16>(sums[r][v], ones, Vec{}) : sums[r][v]));
                     });
  }
}

template <Product P, Format F>
TileFunction of_height(int rows) {
  return with_rows<tile_rows(P)>(rows, [](auto height) -> TileFunction { return multiply<P, F, height>; });
}

}  // namespace

TileFunction integer_tile(Product product, Format format, int rows) {
  if (product == Product::s16 && format == Format::u8) return of_height<Product::s16, Format::u8>(rows);
#ifdef __AVX2__
  if (product == Product::u4s8 && format == Format::u4) return of_height<Product::u4s8, Format::u4>(rows);
  if (product == Product::u8s8 && format == Format::u4) return of_height<Product::u8s8, Format::u4>(rows);
  if (product == Product::u8s8 && format == Format::u8) return of_height<Product::u8s8, Format::u8>(rows);
#else
  if (product == Product::s16 && format == Format::u4) return of_height<Product::s16, Format::u4>(rows);
#endif
  return nullptr;
}

}  // namespace tunery::TUNERY_ISA::compressed
