// Softmax along any axis, with one softmax in each lane. The axis is the channels of a ChannelView, and the lanes run
// over its positions. That also serves rows shorter than a vector, which the block moves transpose.
#include <cmath>

#include "core/kernel.h"
#include "core/memory.h"
#include "core/parallel.h"
#include "eltwise/math.h"
#include "isa/block.h"
#include "movement/channels.h"
#include "params/softmax.h"

namespace tunery::TUNERY_ISA {
namespace {

// A longer axis is read again by each pass, in chunks of this many. It is a multiple of every channel block.
constexpr Index kChunk = 1024;

class SoftmaxColumns : public Kernel {
 public:
  explicit SoftmaxColumns(const SoftmaxColumnsParams& params)
      : view_(params.view),
        src_type_(params.src_type),
        dst_type_(params.dst_type),
        logarithm_(params.logarithm),
        width_(params.width),
        threads_(int(params.threads)),
        part_floats_(round_up((std::min(view_.channels, kChunk) + 2) * width_, 16)) {}

  Index scratch_bytes() const override { return threads_ * part_floats_ * 4; }

  Workload workload() const override {
    return Workload().add_shared(threads_, view_.batch * ceil_div(view_.positions, width_));
  }

  void run(Addresses tensors, const char*, char* scratch) const override {
    const Index tiles = ceil_div(view_.positions, width_);
    parallel(threads_, [&](int part) {
      float* const buffer = reinterpret_cast<float*>(scratch) + part * part_floats_;
      const Range mine = share(view_.batch * tiles, threads_, part);
      for (Index tile = mine.begin; tile < mine.end; ++tile) {
        const Index position = tile % tiles * width_;
        run_tile(tensors, view_.offset(tile / tiles, 0, position), std::min(width_, view_.positions - position),
                 buffer);
      }
    });
  }

 private:
  // Calls move(block, count, row) for each run of `count` channels with one stride, `row` channels into the chunk.
  template <class Move>
  void for_each_block(DType type, char* data, Index first, Index rows, Move move) const {
    const Index plane = view_.positions * view_.block, block = view_.block;
    if (block == 1) return move(Block{type, data + first * plane * size_of(type), plane, 1}, rows, 0);
    for (Index row = 0; row < rows; row += block) {
      const Index at = (first + row) / block * plane + (first + row) % block;
      move(Block{type, data + at * size_of(type), 1, block}, std::min(block, rows - row), row);
    }
  }

  void run_tile(Addresses tensors, Index offset, Index columns, float* buffer) const {
    const Index pitch = round_up(columns, kLanes), length = view_.channels;
    float *const maxima = buffer, *const sums = buffer + pitch, *const values = buffer + 2 * pitch;
    const bool resident = length <= kChunk, logarithm = logarithm_;
    const auto fetch = [&](Index first, Index rows) {
      if (columns < pitch)
        for (Index row = 1; row <= rows; ++row) write(values + row * pitch - kLanes, Vec{});
      for_each_block(src_type_, tensors[0] + offset * size_of(src_type_), first, rows,
                     [&](const Block& from, Index count, Index row) {
                       load_block(from, count, columns, values + row * pitch, pitch);
                     });
    };
    for (Index at = 0; at < pitch; at += kLanes) write(maxima + at, broadcast(-INFINITY)), write(sums + at, Vec{});

    for (Index first = 0; first < length; first += kChunk) {
      const Index rows = std::min(kChunk, length - first);
      fetch(first, rows);
      for (Index at = 0; at < pitch; at += kLanes) {
        Vec largest = read<Vec>(maxima + at);
        for (Index row = 0; row < rows; ++row) largest = max(largest, read<Vec>(values + row * pitch + at));
        write(maxima + at, largest);
      }
    }
    // Leaves exp(x - max) in the chunk, or x - max for the logarithm.
    const auto exponentiate = [&](Index rows, bool add_up) {
      for (Index at = 0; at < pitch; at += kLanes) {
        const Vec largest = read<Vec>(maxima + at);
        Vec sum{};
        for (Index row = 0; row < rows; ++row) {
          float* const value = values + row * pitch + at;
          const Vec shifted = read<Vec>(value) - largest, power = exp_bounded(shifted);
          write(value, logarithm ? shifted : power);
          sum += power;
        }
        if (add_up) write(sums + at, read<Vec>(sums + at) + sum);
      }
    };
    for (Index first = 0; first < length; first += kChunk) {
      const Index rows = std::min(kChunk, length - first);
      if (!resident) fetch(first, rows);
      exponentiate(rows, true);
    }
    for (Index first = 0; first < length; first += kChunk) {
      const Index rows = std::min(kChunk, length - first);
      if (!resident) fetch(first, rows), exponentiate(rows, false);
      for (Index at = 0; at < pitch; at += kLanes) {
        const Vec sum = read<Vec>(sums + at);
        const Vec factor = logarithm ? broadcast(1) : 1.f / sum, term = logarithm ? -log(sum) : Vec{};
        for (Index row = 0; row < rows; ++row)
          write(values + row * pitch + at, fma(read<Vec>(values + row * pitch + at), factor, term));
      }
      for_each_block(dst_type_, tensors[1] + offset * size_of(dst_type_), first, rows,
                     [&](const Block& to, Index count, Index row) {
                       store_block(values + row * pitch, pitch, count, columns, to);
                     });
    }
  }

  ChannelView view_;
  DType src_type_, dst_type_;
  bool logarithm_;
  Index width_;  // a multiple of kLanes
  int threads_;
  Index part_floats_;
};

}  // namespace

std::unique_ptr<Kernel> make_kernel(const SoftmaxColumnsParams& params) {
  return std::make_unique<SoftmaxColumns>(params);
}

}  // namespace tunery::TUNERY_ISA
