// The microkernel of gemm/microkernel.h on AMX: the same strips, rows, segments and output, summed in 2 x 2 tiles.
//
// A tile loads 16 rows at one pitch, so rows come in runs of 16 slots: the first says where the run starts in A, and
// those with a negative `c` are computed and dropped. Each segment is one step, which is a tile deep.
//
//   a step of A, for each row:  [plane][64 bytes]
//   a step of B:                [plane][half of the columns][word][16 columns]
//
// With one plane, a word holds neighbouring terms. With more, word k holds terms k and k + 16, which needs no shuffle.
#pragma once

#include "amx/pieces.h"
#include "core/builds.h"
#include "gemm/microkernel.h"

namespace tunery::TUNERY_ISA::amx {

constexpr Index kWidth = 32, kSumsPitch = 4 * kWidth, kPlaneBytes = 2 * kTileBytes;
constexpr Index a_step_bytes(Product product) { return planes(product) * kRowBytes; }
constexpr Index b_step_bytes(Product product) { return planes(product) * kPlaneBytes; }
// Where a word of a column lies in a plane of B.
constexpr Index b_offset(Index word, Index column) {
  return column / 16 * kTileBytes + word * kRowBytes + column % 16 * 4;
}

// `partial` is [slot][kWidth], `initial` is kWidth wide, and `prefetch_step` may be many lines.
struct Strip : TUNERY_ISA::Strip {
  Index row_pitch;
};

class Microkernel {
 public:
  explicit Microkernel(const UnitParams& unit) : product_(unit.product), modelled_(unit.modelled) {
    if (!modelled_) request_amx();
  }

  // Configures this thread's tiles while it lives. Other libraries load shapes of their own, so one is needed for each
  // part of each run.
  class Tiles {
   public:
    explicit Tiles(const Microkernel& microkernel) : modelled_(microkernel.modelled_) {
      modelled_ ? Model::configure() : Hardware::configure();
    }
    Tiles(const Tiles&) = delete;
    Tiles& operator=(const Tiles&) = delete;
    ~Tiles() { modelled_ ? Model::release() : Hardware::release(); }

   private:
    bool modelled_;
  };

  Product product() const { return product_; }
  // Has the next `run` over that many slots pull these bytes into L2.
  static void prefetch(Strip& strip, Index slots, const char* from, Index bytes);
  // `slots` is a multiple of 16.
  void run(Strip& strip, Index columns, const Row* rows, Index slots) const;

 private:
  Product product_;
  bool modelled_;
};

// Slots for `count` rows that follow one another.
std::vector<Row> dense_slots(Index count, Index a_pitch, Index c_pitch);

}  // namespace tunery::TUNERY_ISA::amx
