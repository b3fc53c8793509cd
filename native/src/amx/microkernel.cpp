#include "amx/microkernel.h"

#include "core/memory.h"

namespace tunery::TUNERY_ISA::amx {
namespace {

// Tiles 0 to 3 hold the sums, 4 and 5 the rows of A, and 6 and 7 the columns of B.
template <class Unit, Product P, bool Tall, bool Wide>
struct Steps {
  static __attribute__((noinline)) void run(Strip& strip, const Row* rows, const Segment* step, const Segment* end) {
    const char *const first = strip.a + rows[0].a, *const panel = strip.b;
    const Index below = Tall ? rows[kTileRows].a - rows[0].a : 0, pitch = strip.row_pitch, ahead = strip.prefetch_step;
    std::uintptr_t prefetch = strip.prefetch;
    do {
      const char *const a = first + step->a, *const b = panel + step->b * b_step_bytes(P);
      // Pieces i of A and j of B are multiplied while i + j < planes, in an order that changes one side at a time.
      if constexpr (planes(P) == 1) {
        load_both(a, below, pitch, b);
      } else if constexpr (planes(P) == 2) {
        load_both(a, below, pitch, b + kPlaneBytes);
        load_columns(b);
        load_rows(a + kRowBytes, below, pitch);
      } else {
        load_both(a + kRowBytes, below, pitch, b + kPlaneBytes);
        load_rows(a, below, pitch);
        load_columns(b + 2 * kPlaneBytes);
        load_columns(b);
        load_rows(a + kRowBytes, below, pitch);
        load_rows(a + 2 * kRowBytes, below, pitch);
      }
      for (const std::uintptr_t stop = prefetch + ahead; prefetch < stop; prefetch += kCacheLine)
        __builtin_prefetch(reinterpret_cast<const void*>(prefetch), 0, 2);
    } while (++step != end);
    strip.prefetch = prefetch;
  }

  template <int Down, int Across>
  static TUNERY_INLINE void dot() {
    if constexpr ((Tall || !Down) && (Wide || !Across))
      Unit::template dot<P, 2 * Down + Across, 4 + Down, 6 + Across>();
  }

  // Tiles are not renamed, so each load comes just before its first product, and overlaps with those on other tiles.
  static TUNERY_INLINE void load_both(const char* a, Index below, Index pitch, const char* b) {
    Unit::template load_passing<4>(a, pitch);
    Unit::template load<6>(b, kRowBytes);
    dot<0, 0>();
    if (Wide) Unit::template load<7>(b + kTileBytes, kRowBytes);
    dot<0, 1>();
    if (Tall) Unit::template load_passing<5>(a + below, pitch);
    dot<1, 0>(), dot<1, 1>();
  }

  static TUNERY_INLINE void load_rows(const char* a, Index below, Index pitch) {
    Unit::template load_passing<4>(a, pitch);
    dot<0, 0>(), dot<0, 1>();
    if (Tall) Unit::template load_passing<5>(a + below, pitch);
    dot<1, 0>(), dot<1, 1>();
  }

  static TUNERY_INLINE void load_columns(const char* b) {
    Unit::template load<6>(b, kRowBytes);
    dot<0, 0>(), dot<1, 0>();
    if (Wide) Unit::template load<7>(b + kTileBytes, kRowBytes);
    dot<0, 1>(), dot<1, 1>();
  }
};

using StepsFunction = void (*)(Strip&, const Row*, const Segment*, const Segment*);

template <class Unit, Product P>
constexpr StepsFunction kSteps[2][2] = {{Steps<Unit, P, false, false>::run, Steps<Unit, P, false, true>::run},
                                        {Steps<Unit, P, true, false>::run, Steps<Unit, P, true, true>::run}};

template <class Unit>
StepsFunction find_steps(Product product, bool tall, bool wide) {
  return (product == Product::bf16     ? kSteps<Unit, Product::bf16>
          : product == Product::bf16x3 ? kSteps<Unit, Product::bf16x3>
          : product == Product::bf16x6 ? kSteps<Unit, Product::bf16x6>
          : product == Product::u8s8   ? kSteps<Unit, Product::u8s8>
                                       : kSteps<Unit, Product::s8s8>)[tall][wide];
}

// One vector of one row's sums, in f32 from the joined pieces.
__attribute__((cold)) Vec redo(const Strip& strip, Product product, const char* row, Index column) {
  Vec sum{};
  for (const Segment* step = strip.segments; step != strip.segments_end; ++step) {
    const char* const b = strip.b + step->b * b_step_bytes(product);
    Vec own{};
    for (const bool second : {false, true})
      for (Index first = 0; first < kTileRows; first += kLanes) {
        const Vec a = join(row + step->a + 4 * first, kRowBytes, planes(product), second);
        for (int lane = 0; lane < kLanes; ++lane)
          own = fma(broadcast(a[lane]), join(b + b_offset(first + lane, column), kPlaneBytes, planes(product), second),
                    own);
      }
    sum += own;
  }
  return sum;
}

// The sums of the tiles before. Vector code finishes them a few rows at a time, while the tile unit works on.
class Finisher {
 public:
  Finisher(const Strip& strip, Product product, Index columns, const Row* rows)
      : strip_(strip), product_(product), columns_(columns), rows_(rows) {}

  char* sums() { return sums_; }
  void begin(Range slots) { first_ = slots.begin, left_ = slots; }

  void finish(Index count) {
    const Range slots{left_.begin, std::min(left_.begin + count, left_.end)};
    if (slots.size() == 0) return;
    left_.begin = slots.end;
    if (planes(product_) > 1) unscale(slots);
    if (strip_.output.data) with_dtype(strip_.output.type, [&](auto type) { output<decltype(type)::value>(slots); });
  }

 private:
  void unscale(Range slots) {
    for (Index slot = slots.begin; slot < slots.end; ++slot) {
      if (rows_[slot].c < 0) continue;
      char* const own = sums_ + (slot - first_) * kSumsPitch;
      for (Index column = 0; column < columns_; column += kLanes) {
        Vec sum = read<Vec>(own + 4 * column) * (1 / kPieceScale / kPieceScale);
        TUNERY_OPAQUE(sum);  // Fused into the test below, it would leave its rounding error there.
        if (const Vec irregular = nan_unless_finite(sum); __builtin_expect(any_nan(irregular), 0)) {
          const char* const row = strip_.a + rows_[slot - slot % kTileRows].a + slot % kTileRows * strip_.row_pitch;
          sum = irregular != 0 ? redo(strip_, product_, row, column) : sum;
        }
        const Index at = slot * kSumsPitch + 4 * column;
        if (strip_.add_partial) sum += read<Vec>(strip_.partial + at);
        write(strip_.output.data ? own + 4 * column : strip_.partial + at, sum);
      }
    }
  }

  template <DType T>
  void output(Range slots) const {
    const Output& out = strip_.output;
    const bool integer = is_integer(product_), raw = T == DType::f32 && out.raw;
    const Row *const first = rows_ + slots.begin, *const end = rows_ + slots.end;
    for (Index column = 0; column < columns_; column += kLanes) {
      const ColumnOutput to(out, column);
      const int lanes = int(std::min<Index>(kLanes, columns_ - column));
      const char* from = sums_ + (slots.begin - first_) * kSumsPitch + 4 * column;
      for (const Row* row = first; row != end; ++row, from += kSumsPitch) {
        if (row->c < 0) continue;
        const Vec sum = read<Vec>(from);
        if (raw)
          store<DType::f32>(out.data + row->c + 4 * column, sum, lanes);
        else
          to.finish<T>(integer ? to_float(IVec(sum)) : sum, row->c, lanes);
      }
    }
  }

  alignas(64) char sums_[2 * kTileRows * kSumsPitch];
  const Strip& strip_;
  Product product_;
  Index columns_;
  const Row* rows_;
  Index first_ = 0;
  Range left_{};
};

// Calls body(tile, down, across) for the tiles of sums that are in use.
template <class Body>
TUNERY_INLINE void for_each_sum(bool tall, bool wide, Body&& body) {
  unroll<4>([&](auto tile) TUNERY_INLINE_LAMBDA {
    if ((tall || tile < 2) && (wide || tile % 2 == 0)) body(tile, tile / 2 * kTileRows, tile % 2 * kRowBytes);
  });
}

template <class Unit>
void run_strip(Strip& strip, Product product, Index columns, const Row* rows, Index slots) {
  constexpr Index kTurns = 4;  // That the tile unit and the finisher take, for each 32 rows.
  const bool wide = columns > kWidth / 2, scaled = planes(product) > 1;
  const Index turn_steps = ceil_div(strip.segments_end - strip.segments, kTurns);
  const StepsFunction by_height[] = {find_steps<Unit>(product, false, wide), find_steps<Unit>(product, true, wide)};
  Finisher finisher(strip, product, columns, rows);
  for (Index first = 0; first < slots; first += 2 * kTileRows) {
    const bool tall = slots - first > kTileRows;
    for_each_sum(tall, wide, [&](auto tile, Index down, Index across) {
      constexpr int kTile = decltype(tile)::value;
      if (strip.add_partial && !scaled)
        Unit::template load_passing<kTile>(strip.partial + (first + down) * kSumsPitch + across, kSumsPitch);
      else if (strip.initial)
        Unit::template load<kTile>(strip.initial + across, 0);
      else
        Unit::template zero<kTile>();
    });
    for (const Segment* step = strip.segments; step != strip.segments_end;) {
      const Segment* const end = step + std::min<Index>(turn_steps, strip.segments_end - step);
      by_height[tall](strip, rows + first, std::exchange(step, end), end);
      finisher.finish(2 * kTileRows / kTurns);
    }
    finisher.finish(2 * kTileRows);
    const bool unfinished = scaled || strip.output.data;
    char* const to = unfinished ? finisher.sums() : strip.partial + first * kSumsPitch;
    for_each_sum(tall, wide, [&](auto tile, Index down, Index across) {
      Unit::template store<decltype(tile)::value>(to + down * kSumsPitch + across, kSumsPitch);
    });
    if (unfinished) finisher.begin({first, std::min(first + 2 * kTileRows, slots)});
  }
  finisher.finish(2 * kTileRows);
}

}  // namespace

void Microkernel::prefetch(Strip& strip, Index slots, const char* from, Index bytes) {
  const Index steps = ceil_div(slots, 2 * kTileRows) * (strip.segments_end - strip.segments);
  strip.prefetch = reinterpret_cast<std::uintptr_t>(from);
  strip.prefetch_step = ceil_div(bytes, std::max<Index>(steps, 1));
}

void Microkernel::run(Strip& strip, Index columns, const Row* rows, Index slots) const {
  (modelled_ ? run_strip<Model> : run_strip<Hardware>)(strip, product_, columns, rows, slots);
}

std::vector<Row> dense_slots(Index count, Index a_pitch, Index c_pitch) {
  std::vector<Row> rows;
  for (Index row = 0; row < round_up(count, kTileRows); ++row)
    rows.push_back({row * a_pitch, row < count ? row * c_pitch : -1});
  return rows;
}

}  // namespace tunery::TUNERY_ISA::amx
