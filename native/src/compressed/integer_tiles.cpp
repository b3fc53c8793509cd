#include "compressed/tiles.h"
#include "gemm/dot.h"

namespace tunery::TUNERY_ISA::compressed {
namespace {

using Halves = std::uint16_t __attribute__((vector_size(kVecBytes)));

// What is taken off the stored weights before they are multiplied.
template <Product P, Format F>
constexpr int kCenter = P == Product::sdot && F == Format::u8 ? 128 : 0;

// Adds the products of four weights in each lane with in channels 4 * quad to 4 * quad + 3 of the record.
template <Product P>
TUNERY_INLINE Vec add_quad(UVec weights, const RecordOf<P>& record, int quad, Vec sum, bool first) {
  const auto word = [&](int element) { return Vec(broadcast_int(read<std::int32_t>(record.values + element))); };
  if constexpr (P == Product::s16) {
    sum = dot<Dot::s16>(Vec(weights & 0x00FF00FF), word(2 * quad), sum);
    return dot<Dot::s16>(Vec(Halves(weights) >> 8), word(kBlockDepth / 2 + 2 * quad), sum);
  } else if constexpr (P == Product::u8s8) {
    return dot<Dot::u8s8>(Vec(weights), word(4 * quad), sum);
#ifdef __aarch64__
  } else if constexpr (P == Product::sdot) {
    const Vec words = read<Vec>(record.values + quad / kLanes * kVecBytes);
    unroll<kLanes>([&](auto lane) TUNERY_INLINE_LAMBDA {
      if (lane == quad % kLanes) sum = sdot<decltype(lane)::value>(words, Vec(weights), sum);
    });
    return sum;
#endif
  } else {
    // Each half sums 16 products of at most 15 * 127, which fits.
    Halves pairs;
    asm("vpmaddubsw %2, %1, %0" : "=v"(pairs) : "v"(weights), "v"(word(4 * quad)));
    return Vec(first ? pairs : Halves(sum) + pairs);
  }
}

template <Product P, Format F, int Rows>
TUNERY_INLINE void add_block(const PanelLayout& layout, const char* group, const char* block, const char* source,
                             float* to, Index pitch) {
  const auto* const records = reinterpret_cast<const RecordOf<P>*>(source);
  Vec sums[Rows][kPanelVectors] = {};
  TUNERY_UNROLL
  for (int quad = 0; quad < kBlockDepth / 4; ++quad) {
    UVec weights[kPanelVectors];
    TUNERY_UNROLL
    for (int v = 0; v < kPanelVectors; ++v) {
      weights[v] = read<UVec>(block + ((F == Format::u4 ? quad / 2 : quad) * kPanelVectors + v) * kVecBytes);
      if (F == Format::u4) weights[v] = weights[v] >> (quad % 2 * 4) & 0x0F0F0F0F;
      weights[v] ^= 0x01010101u * kCenter<P, F>;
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
  add_scaled<Rows>(layout, group, kCenter<P, F>, records, to, pitch, [&](int r, int v) TUNERY_INLINE_LAMBDA {
    const Vec ones = Vec(broadcast_int(0x00010001));
    return to_float(IVec(P == Product::u4s8 ? dot<Dot::s16>(sums[r][v], ones, Vec{}) : sums[r][v]));
  });
}

template <Product P, Format F, int Rows>
void multiply(const Tile& given) {
  const Tile tile = given;
  const PanelLayout layout = *tile.layout;
  Cursor cursor = tile.weights;
  const char* source = tile.records;
  for (Index left = tile.blocks; left > 0; --left, cursor.advance<F>(layout), source += tile.records_pitch) {
    prefetch_block<F>(cursor.block, tile.prefetch_bytes);
    add_block<P, F, Rows>(layout, cursor.group, cursor.block, source, tile.sums, tile.sums_pitch);
  }
}

template <Product P, Format F>
TUNERY_INLINE void multiply_pair_in(const PanelLayout layout, const Tile tile, Index apart) {
  const Index distance = apart * tile.blocks / layout.group_blocks * layout.group_bytes();
  Vec sums[2][kPanelVectors] = {};
  Cursor cursor = tile.weights;
  const char* source = tile.records;
  for (Index left = tile.blocks; left > 0; --left, cursor.advance<F>(layout), source += tile.records_pitch)
    unroll<2>([&](auto side) TUNERY_INLINE_LAMBDA {
      const char *const group = cursor.group + side * distance, *const block = cursor.block + side * distance;
      prefetch_block<F>(block, tile.prefetch_bytes);
      add_block<P, F, 1>(layout, group, block, source, reinterpret_cast<float*>(sums[side]), 0);
    });
  unroll<2 * kPanelVectors>([&](auto at) TUNERY_INLINE_LAMBDA {
    const int side = at / kPanelVectors, v = at % kPanelVectors;
    write(tile.sums + side * apart * kPanelColumns + v * kLanes, sums[side][v]);
  });
}

// With so little work in a block, asking for its layout counts. The backend's own is therefore known to the compiler.
template <Product P, Format F>
void multiply_pair(const Tile& tile, Index apart) {
  const PanelLayout& layout = *tile.layout;
  if (layout.scales.bytes == 2 && !layout.zero_points.bytes && layout.group_blocks == 1)
    return multiply_pair_in<P, F>({F, {0, 2}, {}, layout.shift, 2 * kPanelColumns, 1}, tile, apart);
  multiply_pair_in<P, F>(layout, tile, apart);
}

// Calls body(product, format) with both as compile-time constants, if this instruction set has that product.
template <class Function, class Body>
Function with_product(Product product, Format format, const Body& body) {
  Function found = nullptr;
  const auto offer = [&](auto p, auto f) {
    if (product == p && format == f) found = body(p, f);
  };
  constexpr std::integral_constant<Format, Format::u4> u4;
  constexpr std::integral_constant<Format, Format::u8> u8;
  offer(std::integral_constant<Product, Product::s16>{}, u8);
#ifdef __AVX2__
  offer(std::integral_constant<Product, Product::u4s8>{}, u4);
  offer(std::integral_constant<Product, Product::u8s8>{}, u4);
  offer(std::integral_constant<Product, Product::u8s8>{}, u8);
#else
  offer(std::integral_constant<Product, Product::s16>{}, u4);
#endif
#ifdef __aarch64__
  offer(std::integral_constant<Product, Product::sdot>{}, u4);
  offer(std::integral_constant<Product, Product::sdot>{}, u8);
#endif
  return found;
}

template <Product P, Format F>
TileFunction of_height(int rows) {
  return with_rows<tile_rows(P)>(rows, [](auto height) -> TileFunction { return multiply<P, F, height>; });
}

}  // namespace

TileFunction integer_tile(Product product, Format format, int rows) {
  return with_product<TileFunction>(product, format, [&](auto p, auto f) { return of_height<p, f>(rows); });
}

PairFunction pair_tile(Product product, Format format) {
  return with_product<PairFunction>(product, format,
                                    [](auto p, auto f) -> PairFunction { return multiply_pair<p, f>; });
}

}  // namespace tunery::TUNERY_ISA::compressed
