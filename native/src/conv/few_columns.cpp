// A matrix product with too few columns to fill vectors. The lanes run along the reduction instead, so each result is a
// vector of partial sums, and those are added across at the end. The weights are packed as [column][reduction], in f32.
#include "params/few_columns.h"

#include "conv/epilogue.h"
#include "geometry/thread_grid.h"
#include "isa/block.h"

namespace tunery::TUNERY_ISA {
namespace {

// contraction/few_columns.py has the same limits.
constexpr int kTileRows = 4, kTileColumns = kRegisters == 32 ? 6 : 3;

// One chunk of the reduction, for a few rows and columns.
struct Tile {
  const char* rows[kTileRows];
  const float* weights;
  Index weights_pitch, depth;
  Index ahead;  // Bytes from what is read to what is prefetched.
  float* sums;
  Index sums_pitch;
  bool add;
};

template <DType T, int R, int C>
void multiply(const Tile& tile) {
  Vec sums[R][C] = {};
  const float* const weights = tile.weights;
  const Index pitch = tile.weights_pitch, ahead = tile.ahead;
  const char* rows[R];
  TUNERY_UNROLL for (int r = 0; r < R; ++r) rows[r] = tile.rows[r];
  for_each_vector(tile.depth, [&](Index at, auto lanes) TUNERY_INLINE_LAMBDA {
    Vec columns[C];
    TUNERY_UNROLL for (int c = 0; c < C; ++c) {
      columns[c] = load(weights + c * pitch + at, lanes);
      TUNERY_OPAQUE(columns[c]);
    }
    TUNERY_UNROLL for (int r = 0; r < R; ++r) {
      Vec row = load<T>(rows[r], lanes);
      TUNERY_OPAQUE(row);
      __builtin_prefetch(rows[r] + ahead, 0, 2);
      rows[r] += kLanes * size_of(T);
      asm("" : "+r"(rows[r]));  // One pointer serves the load and the prefetch.
      TUNERY_UNROLL for (int c = 0; c < C; ++c) sums[r][c] = fma(row, columns[c], sums[r][c]);
    }
  });
  float* const to = tile.sums;
  const Index sums_pitch = tile.sums_pitch;
  const auto sum_at = [&](int r, int c) TUNERY_INLINE_LAMBDA { return to + r * sums_pitch + c * kLanes; };
  if (tile.add) TUNERY_UNROLL for (int i = 0; i < R * C; ++i) sums[i / C][i % C] += load(sum_at(i / C, i % C));
  TUNERY_UNROLL for (int i = 0; i < R * C; ++i) store(sum_at(i / C, i % C), sums[i / C][i % C]);
}

using Multiply = void (*)(const Tile&);

template <int R>
Multiply find_multiply(DType type, Index columns) {
  Multiply found = nullptr;
  unroll<kTileColumns>([&](auto index) {
    constexpr int kColumns = decltype(index)::value + 1;
    if (columns == kColumns)
      found = type == DType::f32 ? multiply<DType::f32, R, kColumns> : multiply<DType::bf16, R, kColumns>;
  });
  return found;
}

// Every other lane of `a` and then of `b`.
template <int First, int... Lane>
TUNERY_INLINE Vec alternate_lanes(Vec a, Vec b, std::integer_sequence<int, Lane...>) {
#ifdef __clang__
  return __builtin_shufflevector(a, b, (2 * Lane + First)...);
#else
  return __builtin_shuffle(a, b, IVec{(2 * Lane + First)...});
#endif
}

// With as many vectors as lanes, lane i is the sum of vector i.
template <int Vectors = kLanes>
TUNERY_INLINE Vec add_across(const float* from) {
  if constexpr (Vectors == 1) {
    return load(from);
  } else {
    const Vec a = add_across<Vectors / 2>(from), b = add_across<Vectors / 2>(from + Vectors / 2 * kLanes);
    constexpr auto kAll = std::make_integer_sequence<int, kLanes>{};
    return alternate_lanes<0>(a, b, kAll) + alternate_lanes<1>(a, b, kAll);
  }
}

class FewColumns : public Kernel {
 public:
  explicit FewColumns(const FewColumnsParams& params)
      : conv_(params.convolution),
        epilogue_(conv_, params.attributes),
        rows_(conv_.axes[0].output),
        columns_(conv_.out_channels),
        width_(round_up(columns_, kLanes)),
        pitch_(odd_lines(conv_.in_channels)),
        chunk_(params.chunk_vectors * kLanes),
        ahead_(params.packing == Packing::ahead),
        prefetch_(params.prefetch),
        threads_(params.threads, params.grid, conv_.batch_count() * ceil_div(rows_, kTileRows),
                 ceil_div(params.box_rows, kTileRows), 1, 1) {
    const Index strips = ceil_div(columns_, kTileColumns), box_rows = round_up(params.box_rows, kTileRows);
    for (Index index = 0; index < strips; ++index) {
      const Range own = share(columns_, strips, index);
      strips_.push_back({own.begin, find_multiply<kTileRows>(conv_.src.type, own.size()),
                         find_multiply<1>(conv_.src.type, own.size())});
    }
    weights_at_ = layout_.add(ahead_ ? 0 : 4 * columns_ * pitch_);
    sums_at_ = layout_.add(round_up(box_rows * columns_, kLanes) * kVecBytes);
    values_at_ = layout_.add(4 * box_rows * width_);
    spare_at_ = layout_.add(4 * box_rows * width_);
    columns_at_ = layout_.add(Epilogue::columns_bytes(columns_));
  }

  Index packed_bytes() const override { return ahead_ ? 4 * columns_ * pitch_ : 0; }
  Index scratch_bytes() const override { return threads_.scratch_bytes(layout_.size()); }

  void pack(Addresses tensors, char* packed) const override {
    if (ahead_) pack_weights(tensors, packed);
  }

  void run(Addresses tensors, const char* packed, char* scratch) const override {
    const auto start = [&](char* own) {
      if (!ahead_) pack_weights(tensors, own + weights_at_);
      return Worker{own, reinterpret_cast<const float*>(ahead_ ? packed : own + weights_at_),
                    epilogue_.prepare(tensors, {0, columns_}, floats(own + columns_at_))};
    };
    threads_.run(scratch, layout_.size(), start, [&](const Worker& worker, const ThreadGrid::Share& own, Index item) {
      for_each_row_of(own.rows.part(own.row_blocks, item), ceil_div(rows_, kTileRows), [&](Index entry, Range tiles) {
        const Range rows{tiles.begin * kTileRows, std::min(tiles.end * kTileRows, rows_)};
        multiply_box(tensors, worker, entry, rows);
        finish_box(tensors, worker, entry, rows);
      });
    });
  }

  Workload workload() const override {
    return threads_.workload([](const ThreadGrid::Share& own) { return own.rows.size(); });
  }

 private:
  struct Worker {
    char* scratch;
    const float* weights;
    Epilogue::Columns columns;
  };

  struct ColumnStrip {
    Index first;
    Multiply whole_tile, one_row;
  };

  void pack_weights(Addresses tensors, char* to) const {
    const WeightsView& view = conv_.weights;
    load_block({view.type, tensors[view.slot], view.out_stride, view.in_stride}, columns_, conv_.in_channels,
               floats(to), pitch_);
  }

  // Leaves a vector for each row and column. A chunk of the weights stays in L1 while the rows stream past it.
  void multiply_box(Addresses tensors, const Worker& worker, Index entry, Range rows) const {
    const View& src = conv_.src;
    const Index row_step = src.byte_strides()[0], offset = conv_.batch_offset(entry, src.batch_strides);
    Tile tile{};
    tile.weights_pitch = pitch_, tile.sums_pitch = columns_ * kLanes;
    tile.ahead = prefetch_ ? (chunk_ < conv_.in_channels ? rows.size() : kTileRows) * row_step : 0;
    for (Index first = 0; first < conv_.in_channels; first += chunk_) {
      tile.depth = std::min(chunk_, conv_.in_channels - first), tile.add = first > 0;
      for (Index row = rows.begin, count; row < rows.end; row += count) {
        count = rows.end - row >= kTileRows ? kTileRows : 1;
        for (int r = 0; r < count; ++r) tile.rows[r] = src.base(tensors, offset + first) + (row + r) * row_step;
        for (const ColumnStrip& strip : strips_) {
          tile.weights = worker.weights + strip.first * pitch_ + first;
          tile.sums = floats(worker.scratch + sums_at_) + ((row - rows.begin) * columns_ + strip.first) * kLanes;
          (count == 1 ? strip.one_row : strip.whole_tile)(tile);
        }
      }
    }
  }

  void finish_box(Addresses tensors, const Worker& worker, Index entry, Range rows) const {
    float *const sums = floats(worker.scratch + sums_at_), *const values = floats(worker.scratch + values_at_);
    const Index count = rows.size() * columns_;
    for (Index at = count; at % kLanes; ++at) store(sums + at * kLanes, Vec{});
    for (Index at = 0; at < count; at += kLanes) store(sums + at, add_across(sums + at * kLanes));
    for (Index row = 0; row < rows.size(); ++row)
      for_each_vector(columns_, [&](Index at, auto lanes) {
        store(values + row * width_ + at, load(sums + row * columns_ + at, lanes));
      });
    const Box box{{rows.begin, 0, 0, 0}, {rows.size(), 1, 1, 1}};
    epilogue_.finish(tensors, entry, box, {0, columns_}, worker.columns, values, box.count, width_,
                     floats(worker.scratch + spare_at_));
  }

  Convolution conv_;
  Epilogue epilogue_;
  Index rows_, columns_, width_, pitch_, chunk_;
  bool ahead_, prefetch_;
  ThreadGrid threads_;
  std::vector<ColumnStrip> strips_;
  ScratchLayout layout_;
  Index weights_at_, sums_at_, values_at_, spare_at_, columns_at_;
};

}  // namespace

std::unique_ptr<Kernel> make_kernel(const FewColumnsParams& params) { return std::make_unique<FewColumns>(params); }

}  // namespace tunery::TUNERY_ISA
