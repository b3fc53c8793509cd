#include "amx/operands.h"

namespace tunery::TUNERY_ISA::amx {
namespace {

// `term(at)` loads the vector that starts at that term of the step.
template <Product P, class Term>
TUNERY_INLINE void write_step(Term term, char* to) {
  if constexpr (planes(P) > 1) {
    TUNERY_UNROLL for (int at = 0; at < 16; at += kLanes)
        split<planes(P)>(term(at), term(at + 16), to + 4 * at, kRowBytes);
  } else if constexpr (is_integer(P)) {
    TUNERY_UNROLL for (int at = 0; at < 64; at += kLanes) store_lanes<std::uint8_t>(to + at, round_to_int(term(at)));
  } else {
    TUNERY_UNROLL for (int at = 0; at < 32; at += kLanes) store<DType::bf16>(to + 2 * at, term(at));
  }
}

template <Product P>
void write_rows(const float* from, Index pitch, Index count, Index terms, char* to, Index block_pitch) {
  constexpr Index kStep = terms_per_step(P);
  const Index left = terms % kStep;
  for (; count > 0; --count, from += pitch, to += a_step_bytes(P)) {
    const float* step = from;
    char* out = to;
    for (; step != from + terms - left; step += kStep, out += block_pitch)
      write_step<P>([=](int at) { return load(step + at); }, out);
    if (left)
      write_step<P>(
          [=](int at) { return at < left ? load(step + at, int(std::min<Index>(kLanes, left - at))) : Vec{}; }, out);
  }
}

}  // namespace

void write_rows(Product product, const float* from, Index pitch, Index count, Index terms, char* to,
                Index block_pitch) {
  (product == Product::bf16x6   ? write_rows<Product::bf16x6>
   : product == Product::bf16x3 ? write_rows<Product::bf16x3>
   : product == Product::bf16   ? write_rows<Product::bf16>
                                : write_rows<Product::u8s8>)(from, pitch, count, terms, to, block_pitch);
}

void write_columns(Product product, const float* const* terms, Index columns, char* to) {
  for (Index column = 0; column < round_up(columns, kWidth / 2); column += kLanes) {
    const auto term = [&](Index index) {
      return terms[index] && column < columns ? load(terms[index] + column) : Vec{};
    };
    if (is_integer(product)) {
      for (Index word = 0; word < kTileRows; ++word) {
        UVec bytes{};
        TUNERY_UNROLL for (int i = 0; i < 4; ++i) bytes |= (UVec(round_to_int(term(4 * word + i))) & 0xFF) << 8 * i;
        write(to + b_offset(word, column), bytes);
      }
      continue;
    }
    with_planes(product, [&](auto count) {
      for (Index word = 0; word < kTileRows; ++word) {
        const Index first = count > 1 ? word : 2 * word, second = count > 1 ? word + 16 : first + 1;
        split<decltype(count)::value>(term(first), term(second), to + b_offset(word, column), kPlaneBytes);
      }
    });
  }
}

}  // namespace tunery::TUNERY_ISA::amx
