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

// Of one instruction. One that needs more registers for its operands cuts a config's tile into lower ones.
struct Tiles {
  TileFunction by_shape[kMaxVectors][kMaxRows];
  int most_rows[kMaxVectors];
};

// Each throws unless this build has that instruction.
const Tiles& float_tiles(const std::string& dot);
const Tiles& integer_tiles(const std::string& dot);
const Tiles& diagonal_tiles();

class Microkernel {
 public:
  Microkernel(const TileParams& tile, Dot dot, bool diagonal)
      : tiles_(diagonal          ? diagonal_tiles()
               : is_integer(dot) ? integer_tiles(tile.dot)
                                 : float_tiles(tile.dot)),
        rows_(int(tile.rows)),
        vectors_(int(tile.vectors)),
        source_offset_(tile.dot == "sdot" ? 128 : 0) {
    if (vectors_ < 1 || vectors_ > kMaxVectors || rows_ < 1 || rows_ > max_rows(vectors_))
      throw std::invalid_argument("no such register tile");
    rows_ = std::min(rows_, tiles_.most_rows[vectors_ - 1]);
  }

  // What the instruction takes off each byte of A.
  int source_offset() const { return source_offset_; }
  // Columns in a full panel.
  Index width() const { return vectors_ * kLanes; }
  Index tiles(Index rows) const { return ceil_div(rows, rows_); }

  // Tiles differ in height by at most one, since a short last tile would leave the multipliers idle.
  void run(Strip& strip, Index columns, const Row* rows, Index first, Index count) const {
    const int vectors = int(ceil_div(columns, kLanes));
    strip.last_lanes = int(columns - (vectors - 1) * kLanes);
    const std::uint32_t most = vectors == vectors_ ? rows_ : tiles_.most_rows[vectors - 1], all = std::uint32_t(count);
    const std::uint32_t tiles = (all + most - 1) / most, height = all / tiles, taller = all % tiles;
    if (taller) tiles_.by_shape[vectors - 1][height](strip, rows, first, taller);
    tiles_.by_shape[vectors - 1][height - 1](strip, rows, first + taller * (height + 1), tiles - taller);
  }

 private:
  const Tiles& tiles_;
  int rows_, vectors_, source_offset_;
};

}  // namespace tunery::TUNERY_ISA
