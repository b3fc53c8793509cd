// Local response normalization, forward and backward.
//
// A tile holds whole windows in f32, with gaps of zeros where a window leaves the tensor. A window's sum is then a few
// shifted reads of one flat array, once per axis that the window spans, whatever the layout.
#include <vector>

#include "core/kernel.h"
#include "core/memory.h"
#include "core/parallel.h"
#include "eltwise/math.h"
#include "isa/block.h"
#include "movement/channels.h"
#include "params/norm.h"

namespace tunery::TUNERY_ISA {
namespace {

// The window reaches `half` neighbours each way, which lie `step` floats apart in a tile.
struct Reach {
  Index half, step;
};

void sum_window(const float* from, Reach reach, Index count, float* to) {
  for (Index at = 0; at < count; at += kLanes) {
    Vec sum = read<Vec>(from + at);
    for (Index away = reach.step; away <= reach.half * reach.step; away += reach.step)
      sum += read<Vec>(from + at - away) + read<Vec>(from + at + away);
    write(to + at, sum);
  }
}

TUNERY_INLINE Vec negative_power(Vec base, float beta) {
  if (beta != 0.75f) return exp(log(base) * -beta);
  const Vec root = sqrt(base);
  return 1.f / (root * sqrt(root));
}

class Lrn : public Kernel {
 public:
  explicit Lrn(const LrnParams& params)
      : view_(params.view),
        type_(params.type),
        backward_(params.backward),
        within_(params.within),
        weight_(params.weight),
        beta_(params.beta),
        k_(params.k),
        width_(params.width),
        threads_(int(params.threads)),
        extents_(params.extents) {
    const auto reach = [half = params.half](Index extent) { return std::min(half, extent - 1); };
    if (within_) {
      count_ = width_;
      for (int axis = 2; axis >= 0; --axis) {
        steps_[axis] = count_;
        if (reach(extents_[axis])) reaches_.push_back({reach(extents_[axis]), count_});
        count_ *= extents_[axis] + reach(extents_[axis]);
      }
      if (reaches_.empty()) reaches_.push_back({0, 1});
    } else {
      const bool plain = view_.block == 1;
      pitch_ = plain ? width_ : view_.channels + reach(view_.channels);
      count_ = pitch_ * (plain ? view_.channels : width_);
      reaches_.push_back({reach(view_.channels), plain ? width_ : 1});
    }
    count_ = round_up(count_, 16);
    margin_ = round_up(reaches_.back().half * reaches_.back().step, 16);
    part_floats_ = (backward_ ? 5 : 4) * (margin_ + count_) + margin_;
  }

  Index scratch_bytes() const override { return threads_ * part_floats_ * 4; }

  Workload workload() const override { return Workload().add_shared(threads_, view_.batch * image_tiles()); }

  void run(Addresses tensors, const char*, char* scratch) const override {
    const Index tiles = image_tiles();
    parallel(threads_, [&](int part) {
      const Range mine = share(view_.batch * tiles, threads_, part);
      float* const buffers = reinterpret_cast<float*>(scratch) + part * part_floats_;
      if (mine.size()) std::fill_n(buffers, part_floats_, 0.f);
      for (Index tile = mine.begin; tile < mine.end; ++tile) run_tile(tensors, tile / tiles, tile % tiles, buffers);
    });
  }

 private:
  Index image_tiles() const {
    return within_ ? view_.blocks * ceil_div(view_.block, width_) : ceil_div(view_.positions, width_);
  }

  // Calls move(block, rows, columns, offset in the tile, pitch) for each piece of a tile.
  template <class Move>
  void for_each_piece(char* data, Index image, Index tile, Move move) const {
    const auto block_at = [&](Index offset, Index row_stride) {
      return Block{type_, data + offset * size_of(type_), row_stride, 1};
    };
    if (within_) {  // `width_` channels at every position
      const Index chunks = ceil_div(view_.block, width_), block = tile / chunks, channel = tile % chunks * width_;
      const Index channels = std::min(width_, view_.channels_in(block) - channel);
      for (Index d = 0; channels > 0 && d < extents_[0]; ++d)
        for (Index h = 0; h < extents_[1]; ++h)
          move(block_at(view_.offset(image, block, (d * extents_[1] + h) * extents_[2]) + channel, view_.block),
               extents_[2], channels, d * steps_[0] + h * steps_[1], width_);
      return;
    }
    const Index position = tile * width_, positions = std::min(width_, view_.positions - position);
    if (view_.block == 1)
      return move(block_at(view_.offset(image, 0, position), view_.positions), view_.channels, positions, 0, pitch_);
    for (Index block = 0; block < view_.blocks; ++block)
      move(block_at(view_.offset(image, block, position), view_.block), positions, view_.channels_in(block),
           block * view_.block, pitch_);
  }

  // Returns whichever of the two buffers ends up with the sums.
  float* sum_windows(float* values, float* spare) const {
    for (const Reach& reach : reaches_) {
      sum_window(values, reach, count_, spare);
      std::swap(values, spare);
    }
    return values;
  }

  void run_tile(Addresses tensors, Index image, Index tile, float* buffers) const {
    const auto buffer = [&](int index) { return buffers + margin_ + index * (margin_ + count_); };
    const auto fetch = [&](char* data, float* to) {
      for_each_piece(data, image, tile, [&](const Block& from, Index rows, Index columns, Index at, Index pitch) {
        load_block(from, rows, columns, to + at, pitch);
      });
    };
    // Only loads write to `x` and `diff`, so their gaps stay zero.
    float *const x = buffer(0), *const terms = buffer(1), *const spare = buffer(2), *const result = buffer(3);
    const Index count = count_;
    const float beta = beta_;
    const Vec weight = broadcast(weight_), k = broadcast(k_);

    fetch(tensors[0], x);
    for (Index at = 0; at < count; at += kLanes) write(terms + at, read<Vec>(x + at) * read<Vec>(x + at));
    const float* sums = sum_windows(terms, spare);
    if (!backward_) {
      for (Index at = 0; at < count; at += kLanes)
        write(result + at, read<Vec>(x + at) * negative_power(fma(read<Vec>(sums + at), weight, k), beta));
    } else {
      float* const diff = buffer(4);
      fetch(tensors[1], diff);
      for (Index at = 0; at < count; at += kLanes) {
        const Vec base = fma(read<Vec>(sums + at), weight, k), value = read<Vec>(x + at);
        const Vec direct = read<Vec>(diff + at) * negative_power(base, beta);
        write(result + at, direct);
        write(terms + at, value == 0.f ? Vec{} : direct * value / base);  // a gap stays zero beside a NaN
      }
      sums = sum_windows(terms, spare);
      for (Index at = 0; at < count; at += kLanes)
        write(result + at, fma(-2 * beta * weight * read<Vec>(x + at), read<Vec>(sums + at), read<Vec>(result + at)));
    }
    for_each_piece(tensors[backward_ ? 2 : 1], image, tile,
                   [&](const Block& to, Index rows, Index columns, Index at, Index pitch) {
                     store_block(result + at, pitch, rows, columns, to);
                   });
  }

  ChannelView view_;
  DType type_;
  bool backward_, within_;
  float weight_, beta_, k_;  // weight_ is alpha over the window's size
  Index width_;              // of a tile: positions, or channels where the window is within one
  int threads_;
  std::array<Index, 3> extents_;  // depth, height, width
  Index steps_[3] = {}, pitch_ = 0;
  std::vector<Reach> reaches_;  // the farthest last
  Index count_, margin_, part_floats_;
};

}  // namespace

std::unique_ptr<Kernel> make_kernel(const LrnParams& params) { return std::make_unique<Lrn>(params); }

}  // namespace tunery::TUNERY_ISA
