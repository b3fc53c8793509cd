// Reductions. A tile of results is folded in f32 in L1, finished there, and stored once.
//
// Vectors lie along whichever is contiguous in src: a result's terms, or neighbouring results. A long reduction is
// halved again and again and the halves are joined, so that its error grows with the logarithm of its length.
#include "params/reduction.h"

#include <cmath>

#include "isa/convert.h"
#include "isa/lanes.h"
#include "movement/loop_nest.h"

namespace tunery::TUNERY_ISA {
namespace {

constexpr std::size_t kSrc = 0, kDst = 1, kFirstStepOperand = 2;
constexpr int kChains = 4;          // accumulators that hide the latency of an addition
constexpr Index kLongestRun = 256;  // of terms that one accumulator's lane takes in a row

constexpr float identity(Fold fold) {
  return fold == Fold::max ? -INFINITY : fold == Fold::min ? INFINITY : fold == Fold::mul ? 1 : 0;
}

// Of two partial results. NaN wins.
template <Fold F>
TUNERY_INLINE Vec join(Vec a, Vec b) {
  if constexpr (F == Fold::max) return a != a ? a : max(a, b);
  if constexpr (F == Fold::min) return a != a ? a : min(a, b);
  return F == Fold::mul ? a * b : a + b;
}

template <Fold F>
TUNERY_INLINE Vec take(Vec partial, Vec term) {
  if constexpr (F == Fold::add_square) return fma(term, term, partial);
  if constexpr (F == Fold::add_magnitude) return partial + Vec(UVec(term) & 0x7FFFFFFFu);
  return join<F>(partial, term);
}

// `count` terms, `stride` elements apart, for each of `columns` results whose first terms are `column_stride` apart.
struct Run {
  const char* src;
  Index count, stride;
  Index columns, column_stride;
};

// For contiguous terms.
template <Fold F, DType T>
void fold_along(const Run run, float* results) {
  const Vec neutral = broadcast(identity(F));
  for (Index column = 0; column < run.columns; ++column) {
    const char* const terms = run.src + column * run.column_stride * size_of(T);
    Vec chains[kChains] = {neutral, neutral, neutral, neutral};
    Index at = 0;
    for (; at + kChains * kLanes <= run.count; at += kChains * kLanes)
      unroll<kChains>([&](auto chain) TUNERY_INLINE_LAMBDA {
        chains[chain] = take<F>(chains[chain], load<T>(terms + (at + chain * kLanes) * size_of(T)));
      });
    Vec partial = at ? join<F>(join<F>(chains[0], chains[1]), join<F>(chains[2], chains[3])) : neutral;
    for_each_vector(run.count - at, [&](Index next, auto lanes) TUNERY_INLINE_LAMBDA {
      partial = take<F>(partial, keep_first(load<T>(terms + (at + next) * size_of(T), lanes), lanes, neutral));
    });
    partial = across_lanes(partial, [](Vec a, Vec b) { return join<F>(a, b); });
    results[column] = join<F>(broadcast(results[column]), partial)[0];
  }
}

// For contiguous results. Only a few terms' rows are read side by side, so that the prefetcher can follow them all.
template <Fold F, DType T>
void fold_across(const Run run, float* results) {
  const Index step = run.stride * size_of(T), depth = run.columns > kChains * kLanes ? 8 : run.count;
  for (Index first = 0; first < run.count; first += depth) {
    const Index rows = std::min(depth, run.count - first);
    const char* const terms = run.src + first * step;
    Index at = 0;
    for (; at + kChains * kLanes <= run.columns; at += kChains * kLanes) {
      Vec chains[kChains];
      unroll<kChains>([&](auto chain) TUNERY_INLINE_LAMBDA { chains[chain] = load(results + at + chain * kLanes); });
      for (Index row = 0; row < rows; ++row)
        unroll<kChains>([&](auto chain) TUNERY_INLINE_LAMBDA {
          chains[chain] = take<F>(chains[chain], load<T>(terms + row * step + (at + chain * kLanes) * size_of(T)));
        });
      unroll<kChains>([&](auto chain) TUNERY_INLINE_LAMBDA { store(results + at + chain * kLanes, chains[chain]); });
    }
    for_each_vector(run.columns - at, [&](Index next, auto lanes) TUNERY_INLINE_LAMBDA {
      Vec partial = load(results + at + next, lanes);
      for (Index row = 0; row < rows; ++row)
        partial = take<F>(partial, load<T>(terms + row * step + (at + next) * size_of(T), lanes));
      store(results + at + next, partial, lanes);
    });
  }
}

template <Fold F>
void join_buffers(float* results, const float* others, Index floats) {
  for (Index at = 0; at < floats; at += kLanes) write(results + at, join<F>(load(results + at), load(others + at)));
}

class Reduction : public Kernel {
 public:
  explicit Reduction(const ReductionParams& params)
      : params_(params),
        threads_(int(params.threads)),
        nests_(params.boxes),
        terms_are_contiguous_(params.term_strides.back() == 1),
        leaf_terms_(terms_are_contiguous_ ? kLongestRun * kChains * kLanes : kLongestRun) {
    for (const Index count : params.term_counts) terms_ *= count;
    Index buffers = 2;  // the results, and the steps' operands
    for (Index terms = terms_; terms > leaf_terms_; terms = ceil_div(terms, 2)) ++buffers;
    part_floats_ = (buffers + (params.split_terms ? nests_.tiles() : 0)) * nests_.buffer_floats();
    switch (params.fold) {
      case Fold::add:
        choose_loops<Fold::add>();
        break;
      case Fold::add_magnitude:
        choose_loops<Fold::add_magnitude>();
        break;
      case Fold::add_square:
        choose_loops<Fold::add_square>();
        break;
      case Fold::max:
        choose_loops<Fold::max>();
        break;
      case Fold::min:
        choose_loops<Fold::min>();
        break;
      case Fold::mul:
        choose_loops<Fold::mul>();
        break;
    }
  }

  Index scratch_bytes() const override { return threads_ * part_floats_ * 4; }

  void run(Addresses tensors, const char*, char* scratch) const override {
    float* const floats = reinterpret_cast<float*>(scratch);
    if (params_.split_terms) return run_split_terms(tensors, floats);
    parallel(threads_, [&](int part) {
      float *const results = floats + part * part_floats_, *const spare = results + nests_.buffer_floats();
      nests_.for_each_tile(tensors, threads_, part, [&](const Tile& tile) {
        fold(tile, {0, terms_}, results, spare);
        finish(tile, results, spare);
      });
    });
  }

 private:
  template <Fold F>
  void choose_loops() {
    join_ = join_buffers<F>;
    with_dtype(params_.boxes[0].operands[kSrc].type, [&](auto type) {
      constexpr DType T = decltype(type)::value;
      fold_run_ = terms_are_contiguous_ ? fold_along<F, T> : fold_across<F, T>;
    });
  }

  // Each part's scratch starts with a buffer of partial results for every tile.
  void run_split_terms(Addresses tensors, float* scratch) const {
    const Index buffer = nests_.buffer_floats(), all_results = nests_.tiles() * buffer;
    parallel(threads_, [&](int part) {
      float *results = scratch + part * part_floats_, *const spare = results + all_results;
      nests_.for_each_tile(tensors, 1, 0, [&](const Tile& tile) {
        fold(tile, share(terms_, threads_, part), results, spare);
        results += buffer;
      });
    });
    float* results = scratch;
    nests_.for_each_tile(tensors, 1, 0, [&](const Tile& tile) {
      for (int part = 1; part < threads_; ++part) join_(results, results + part * part_floats_, tile.floats());
      finish(tile, results, scratch + all_results);
      results += buffer;
    });
  }

  // `spare` has a buffer for each halving that is still to come.
  void fold(const Tile& tile, Range terms, float* results, float* spare) const {
    if (terms.size() > leaf_terms_) {
      fold(tile, terms.part(2, 0), results, spare);
      fold(tile, terms.part(2, 1), spare, spare + nests_.buffer_floats());
      return join_(results, spare, tile.floats());
    }
    for (Index at = 0; at < tile.floats(); at += kLanes) write(results + at, broadcast(identity(params_.fold)));
    const Block src = tile.of(kSrc);
    const Index innermost = params_.term_counts.back();
    // Only the lone channel of a last block has neither contiguous terms nor contiguous results.
    const Index columns = terms_are_contiguous_ || src.column_stride == 1 ? tile.columns : 1;
    for (Index row = 0; row < tile.rows; ++row)
      for (Index column = 0; column < tile.columns; column += columns)
        for (Index term = terms.begin, count; term < terms.end; term += count) {
          count = std::min(terms.end - term, innermost - term % innermost);
          const Index offset = row * src.row_stride + column * src.column_stride + offset_of(term);
          fold_run_(
              {src.data + offset * size_of(src.type), count, params_.term_strides.back(), columns, src.column_stride},
              results + row * tile.columns + column);
        }
  }

  Index offset_of(Index term) const {
    Index offset = 0;
    for (std::size_t loop = params_.term_counts.size() - 1; loop > 0; --loop) {
      offset += term % params_.term_counts[loop] * params_.term_strides[loop];
      term /= params_.term_counts[loop];
    }
    return offset + term * params_.term_strides[0];
  }

  void finish(const Tile& tile, float* results, float* spare) const {
    for (Index at = 0; at < tile.floats(); at += kLanes) {
      const Vec result = max(broadcast(params_.least), load(results + at) / params_.divisor + params_.addend);
      write(results + at, params_.root ? sqrt(result) : result);
    }
    tile.apply_steps(kFirstStepOperand, results, spare);
    store_block(results, tile.columns, tile.rows, tile.columns, tile.of(kDst));
  }

  ReductionParams params_;
  int threads_;
  LoopNests nests_;
  bool terms_are_contiguous_;
  Index leaf_terms_, terms_ = 1, part_floats_;
  void (*fold_run_)(Run run, float* results);
  void (*join_)(float* results, const float* others, Index floats);
};

}  // namespace

std::unique_ptr<Kernel> make_kernel(const ReductionParams& params) { return std::make_unique<Reduction>(params); }

}  // namespace tunery::TUNERY_ISA
