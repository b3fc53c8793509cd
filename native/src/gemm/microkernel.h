// The batch-reduce GEMM microkernel that carries matmul, inner product and every convolution algorithm.
//
// It holds a tile of rows x vectors in registers. Rows start anywhere in A and C, and the reduction is a list of
// segments, so a convolution needs no copy of its input. B is a panel of whole vectors per step.
#pragma once

#include "gemm/dot.h"
#include "gemm/output.h"
#include "geometry/schedule.h"
#include "params/gemm.h"

namespace tunery::TUNERY_ISA {

// contraction/blocking.py has the same limits.
constexpr int kMaxVectors = kRegisters == 32 ? 4 : 3;
constexpr int kMaxRows = 8;
constexpr int max_rows(int vectors) { return std::min(kMaxRows, kRegisters * 3 / 4 / vectors); }
// Splitting takes twice the registers for the operands, so it cuts a config's tile into lower ones.
constexpr int max_rows(int vectors, Dot dot) { return dot == Dot::split ? kRegisters / 8 : max_rows(vectors); }

// Pads a pitch, in floats, to an odd number of cache lines, so that a walk with that pitch visits every cache set.
constexpr Index odd_lines(Index floats) { return (ceil_div(floats, 16) | 1) * 16; }
inline float* floats(char* bytes) { return reinterpret_cast<float*>(bytes); }

// The types that the microkernel can store after each kind of product.
constexpr bool can_store(Dot dot, DType type) {
  return type == DType::f32 || (dot == Dot::bf16 && type == DType::bf16) || (is_integer(dot) && size_of(type) == 1);
}

// One panel of B against a run of rows.
struct Strip {
  const char* a;
  const char* b;
  Index a_step, b_step;  // Bytes per step of the reduction.
  const Segment *segments, *segments_end;
  int last_lanes = kLanes;        // Columns in the last vector.
  const char* initial = nullptr;  // Where each column's sum starts, if not at zero.
  // Sums of earlier chunks of the reduction, [row][vectors]. Each chunk starts afresh and is added at its end, which
  // keeps the rounding error of a long reduction down.
  char* partial = nullptr;
  bool add_partial = false;
  Output output{};  // Without data, the sums go to `partial`.
  // Pulled into L2 as the tiles run, so that what comes next is there in time. It may run past its buffer.
  std::uintptr_t prefetch = 0;
  Index prefetch_step = 0;

  // Spreads the prefetching of `bytes` over that many steps of the reduction, at up to a line a step.
  void prefetch_over(const void* from, Index bytes, Index steps) {
    prefetch = reinterpret_cast<std::uintptr_t>(from);
    prefetch_step = std::min<Index>(64, ceil_div(bytes, std::max<Index>(steps, 1)));
  }
};

// Runs `tiles` tiles, on the rows from rows[first] on.
using TileFunction = void (*)(Strip& strip, const Row* rows, Index first, Index tiles);
using TileTable = std::array<std::array<TileFunction, kMaxRows>, kMaxVectors>;

template <Dot D>
const TileTable& dense_tiles();
// Depthwise: each lane of A meets the same lane of B, instead of one word of A meeting all of them.
const TileTable& diagonal_tiles();

class Microkernel {
 public:
  Microkernel(const TileParams& tile, Dot dot, bool diagonal)
      : table_(diagonal ? diagonal_tiles()
                        : with_dot(dot, [](auto d) -> const TileTable& { return dense_tiles<decltype(d)::value>(); })),
        dot_(dot),
        rows_(int(tile.rows)),
        vectors_(int(tile.vectors)) {
    if (vectors_ < 1 || vectors_ > kMaxVectors || rows_ < 1 || rows_ > max_rows(vectors_))
      throw std::invalid_argument("no such register tile");
    rows_ = std::min(rows_, max_rows(vectors_, dot));
  }

  // Columns in a full panel.
  Index width() const { return vectors_ * kLanes; }
  Index tiles(Index rows) const { return ceil_div(rows, rows_); }

  // Tiles differ in height by at most one, since a short last tile would leave the multipliers idle.
  void run(Strip& strip, Index columns, const Row* rows, Index first, Index count) const {
    const int vectors = int(ceil_div(columns, kLanes));
    strip.last_lanes = int(columns - (vectors - 1) * kLanes);
    const std::uint32_t most = vectors == vectors_ ? rows_ : max_rows(vectors, dot_), all = std::uint32_t(count);
    const std::uint32_t tiles = (all + most - 1) / most, height = all / tiles, taller = all % tiles;
    if (taller) table_[vectors - 1][height](strip, rows, first, taller);
    table_[vectors - 1][height - 1](strip, rows, first + taller * (height + 1), tiles - taller);
  }

 private:
  const TileTable& table_;
  Dot dot_;
  int rows_, vectors_;
};

}  // namespace tunery::TUNERY_ISA
