// Group norm, in two passes over some groups of one image: their statistics, and then one multiply-add per element,
// with the activations applied in L1.
//
// Both passes see memory as matrices. In the plain layout a row is a channel, and a group is one contiguous run. In
// the others a row is a position, with a column for each channel of one block.
#include "params/group_norm.h"

#include <numeric>

#include "core/kernel.h"
#include "core/memory.h"
#include "core/parallel.h"
#include "eltwise/activation.h"
#include "isa/block.h"
#include "movement/channels.h"
#include "movement/slot.h"
#include "norm/row_moments.h"

namespace tunery::TUNERY_ISA {
namespace {

constexpr Index kBufferFloats = 2048;
constexpr Index kRowsInF32 = 256;  // that are summed before their sums move on to f64

struct Matrix {
  Index rows, columns, pitch;
};

// A channel becomes (x - centre) * factor + term.
struct ChannelMaps {
  ChannelMaps from(Index channel) const { return {centre + channel, factor + channel, term + channel}; }
  float *centre, *factor, *term;
};

// Adds each column's d and d * d to its sums, where d is the data less the column's centre.
template <DType T>
void add_columns(const char* src, const Matrix matrix, const float* centres, float* sums, float* squares) {
  constexpr Index kDepth = 8;  // rows that are read side by side: few enough for the prefetcher to follow
  for (Index first = 0; first < matrix.rows; first += kDepth) {
    const Index end = std::min(first + kDepth, matrix.rows);
    for_each_vector(matrix.columns, [&](Index at, auto lanes) TUNERY_INLINE_LAMBDA {
      const Vec centre = load(centres + at, lanes);
      Vec sum{}, square_sum{};
      for (Index row = first; row < end; ++row) {
        const Vec d = load<T>(src + (row * matrix.pitch + at) * size_of(T), lanes) - centre;
        sum += d;
        square_sum = fma(d, d, square_sum);
      }
      store(sums + at, load(sums + at, lanes) + sum, lanes);
      store(squares + at, load(squares + at, lanes) + square_sum, lanes);
    });
  }
}

template <DType From, DType To, bool RowsAreChannels>
void normalize(const char* src, const Matrix matrix, const ChannelMaps maps, char* dst, Index dst_pitch) {
  for (Index row = 0; row < matrix.rows; ++row, src += matrix.pitch * size_of(From), dst += dst_pitch * size_of(To)) {
    const auto of_row = [&](const float* map) { return RowsAreChannels ? broadcast(map[row]) : Vec{}; };
    const Vec centre = of_row(maps.centre), factor = of_row(maps.factor), term = of_row(maps.term);
    for_each_vector(matrix.columns, [&](Index at, auto lanes) TUNERY_INLINE_LAMBDA {
      const Vec x = load<From>(src + at * size_of(From), lanes);
      const Vec y = RowsAreChannels ? fma(x - centre, factor, term)
                                    : fma(x - load(maps.centre + at, lanes), load(maps.factor + at, lanes),
                                          load(maps.term + at, lanes));
      store<To>(dst + at * size_of(To), y, lanes);
    });
  }
}

// The mean is centre + offset, since one f32 may not hold it.
struct Statistics {
  float centre, offset, factor;
};

struct Sums {
  double of_d, of_squares;
};

struct Piece {
  Index image;
  Range groups, positions;
};

class GroupNorm : public Kernel {
 public:
  explicit GroupNorm(const GroupNormParams& params)
      : params_(params),
        view_(params.view),
        threads_(int(params.threads)),
        width_(view_.channels / params.groups),
        plain_(view_.block == 1),
        mean_(params.slots.mean),
        variance_(params.slots.variance),
        scale_(params.slots.scale),
        shift_(params.slots.shift),
        statistics_at_(layout_.add(params.groups * Index(sizeof(Statistics)))),
        sums_at_(layout_.add(params.groups * Index(sizeof(Sums)))),
        maps_at_(layout_.add(3 * round_up(view_.channels, 16) * 4)),
        buffer_at_(layout_.add(kBufferFloats * 4)) {
    with_float_dtype(params.src_type, [&](auto from) {
      constexpr DType From = decltype(from)::value;
      row_moments_ = row_moments<From>;
      add_columns_ = add_columns<From>;
      with_float_dtype(params.activations.empty() ? params.dst_type : DType::f32, [&](auto to) {
        constexpr DType To = decltype(to)::value;
        normalize_ = plain_ ? normalize<From, To, true> : normalize<From, To, false>;
      });
    });
  }

  Index scratch_bytes() const override { return threads_ * layout_.size(); }

  void run(Addresses tensors, const char*, char* scratch) const override {
    const Index groups = params_.groups;
    if (params_.split_positions) {
      for (Index image = 0; image < view_.batch; ++image) run_groups(tensors, image, {0, groups}, threads_, scratch);
      return;
    }
    // So many groups at a time that they span whole blocks, and so few that the second pass finds them in the cache.
    const Index step = std::lcm(width_, view_.block) / width_;
    parallel(threads_, [&](int part) {
      const Range mine = share(view_.batch * groups, threads_, part);
      for (Index at = mine.begin, count; at < mine.end; at += count) {
        const Index first = at % groups;
        count = std::min({step - first % step, groups - first, mine.end - at});
        run_groups(tensors, at / groups, {first, first + count}, 1, scratch + part * layout_.size());
      }
    });
  }

 private:
  // `parts` threads share the positions. The statistics are in the first one's scratch.
  void run_groups(Addresses tensors, Index image, Range groups, int parts, char* scratch) const {
    Statistics* const statistics = reinterpret_cast<Statistics*>(scratch + statistics_at_);
    const auto on_each_piece = [&](auto pass) {
      parallel(parts, [&](int part) {
        const Piece piece{image, groups, share(view_.positions, parts, part)};
        (this->*pass)(tensors, piece, statistics, scratch + part * layout_.size());
      });
    };
    for (Index group = groups.begin; group < groups.end; ++group) {
      const Index at = image * params_.groups + group;
      statistics[group] = params_.global_stats
                              ? Statistics{mean_.in<float>(tensors)[at], 0, factor_of(variance_.in<float>(tensors)[at])}
                              : Statistics{};
    }
    // Where the variance cancelled, the data are summed again around the mean.
    for (int round = 0; round < 2 && !params_.global_stats; ++round) {
      on_each_piece(&GroupNorm::add_up);
      if (settle(tensors, image, groups, parts, scratch, round == 1)) break;
    }
    on_each_piece(&GroupNorm::apply);
  }

  // Turns the parts' sums into statistics, and returns whether all of those are final.
  bool settle(Addresses tensors, Index image, Range groups, int parts, char* scratch, bool last_round) const {
    Statistics* const statistics = reinterpret_cast<Statistics*>(scratch + statistics_at_);
    const double count = double(width_ * view_.positions);
    bool settled = true;
    for (Index group = groups.begin; group < groups.end; ++group) {
      Sums total{};
      for (int part = 0; part < parts; ++part) {
        const Sums& sums = reinterpret_cast<const Sums*>(scratch + part * layout_.size() + sums_at_)[group];
        total = {total.of_d + sums.of_d, total.of_squares + sums.of_squares};
      }
      const Moments<double> moments(statistics[group].centre, total.of_d / count, total.of_squares / count);
      if (!last_round && !moments.is_accurate()) {
        statistics[group].centre = float(moments.mean());
        settled = false;
        continue;
      }
      const float variance = float(moments.clamped_variance());
      statistics[group] = {moments.centre, float(moments.offset), factor_of(variance)};
      if (mean_) mean_.in<float>(tensors)[image * params_.groups + group] = float(moments.mean());
      if (variance_) variance_.in<float>(tensors)[image * params_.groups + group] = variance;
    }
    return settled;
  }

  float factor_of(float variance) const { return 1 / std::sqrt(variance + params_.epsilon); }

  ChannelMaps maps_in(char* scratch) const {
    float* const first = reinterpret_cast<float*>(scratch + maps_at_);
    const Index step = round_up(view_.channels, 16);
    return {first, first + step, first + 2 * step};
  }

  // Calls body(offset, matrix, first channel) for each of the piece's matrices.
  template <class Body>
  void for_each_matrix(const Piece& piece, const Body& body) const {
    const Range channels{piece.groups.begin * width_, piece.groups.end * width_};
    if (plain_)
      return body(view_.offset(piece.image, channels.begin, piece.positions.begin),
                  Matrix{channels.size(), piece.positions.size(), view_.positions}, channels.begin);
    for (Index channel = channels.begin, count; channel < channels.end; channel += count) {
      count = std::min(view_.block - channel % view_.block, channels.end - channel);
      body(view_.offset(piece.image, channel / view_.block, piece.positions.begin) + channel % view_.block,
           Matrix{piece.positions.size(), count, view_.block}, channel);
    }
  }

  void add_up(Addresses tensors, const Piece& piece, const Statistics* statistics, char* scratch) const {
    Sums* const sums = reinterpret_cast<Sums*>(scratch + sums_at_);
    std::fill(sums + piece.groups.begin, sums + piece.groups.end, Sums{});
    if (!piece.positions.size()) return;
    if (plain_) return add_up_runs(tensors[0], piece, statistics, sums);
    // Until the second pass, the maps' factors and terms hold each channel's sums.
    const ChannelMaps maps = maps_in(scratch);
    for (Index group = piece.groups.begin; group < piece.groups.end; ++group)
      std::fill_n(maps.centre + group * width_, width_, statistics[group].centre);
    for (Index first = piece.positions.begin; first < piece.positions.end; first += kRowsInF32) {
      const Piece some{piece.image, piece.groups, {first, std::min(first + kRowsInF32, piece.positions.end)}};
      for_each_matrix(some, [&](Index offset, Matrix matrix, Index channel) {
        const ChannelMaps columns = maps.from(channel);
        std::fill_n(columns.factor, matrix.columns, 0.f);
        std::fill_n(columns.term, matrix.columns, 0.f);
        add_columns_(tensors[0] + offset * size_of(params_.src_type), matrix, columns.centre, columns.factor,
                     columns.term);
      });
      for (Index group = piece.groups.begin; group < piece.groups.end; ++group)
        for (Index channel = group * width_; channel < (group + 1) * width_; ++channel)
          sums[group] = {sums[group].of_d + maps.factor[channel], sums[group].of_squares + maps.term[channel]};
    }
  }

  void add_up_runs(const char* src, const Piece& piece, const Statistics* statistics, Sums* sums) const {
    const Index channels_per_run = piece.positions.size() == view_.positions ? width_ : 1;
    const Index length = channels_per_run * piece.positions.size();
    for (Index group = piece.groups.begin; group < piece.groups.end; ++group)
      for (Index channel = group * width_; channel < (group + 1) * width_; channel += channels_per_run) {
        const Index offset = view_.offset(piece.image, channel, piece.positions.begin);
        const auto moments = row_moments_(src + offset * size_of(params_.src_type), length, statistics[group].centre);
        sums[group].of_d += double(moments.offset) * length;
        sums[group].of_squares += double(moments.squares) * length;
      }
  }

  void apply(Addresses tensors, const Piece& piece, const Statistics* statistics, char* scratch) const {
    if (!piece.positions.size()) return;
    const ChannelMaps maps = maps_in(scratch);
    const float *const scales = scale_.in<float>(tensors), *const shifts = shift_.in<float>(tensors);
    for (Index group = piece.groups.begin; group < piece.groups.end; ++group) {
      const Statistics of_group = statistics[group];
      for (Index channel = group * width_; channel < (group + 1) * width_; ++channel) {
        const float factor = scales ? of_group.factor * scales[channel] : of_group.factor;
        maps.centre[channel] = of_group.centre;
        maps.factor[channel] = factor;
        maps.term[channel] = (shifts ? shifts[channel] : 0) - of_group.offset * factor;
      }
    }
    for_each_matrix(piece, [&](Index offset, Matrix matrix, Index channel) {
      const char* const src = tensors[0] + offset * size_of(params_.src_type);
      char* const dst = tensors[params_.dst] + offset * size_of(params_.dst_type);
      if (params_.activations.empty()) return normalize_(src, matrix, maps.from(channel), dst, matrix.pitch);
      normalize_and_activate(src, matrix, maps.from(channel), dst, reinterpret_cast<float*>(scratch + buffer_at_));
    });
  }

  void normalize_and_activate(const char* src, Matrix matrix, ChannelMaps maps, char* dst, float* buffer) const {
    const Index width = std::min(matrix.columns, kBufferFloats), height = kBufferFloats / width;
    for (Index row = 0; row < matrix.rows; row += height)
      for (Index column = 0; column < matrix.columns; column += width) {
        const Matrix tile{std::min(height, matrix.rows - row), std::min(width, matrix.columns - column), matrix.pitch};
        const Index offset = row * matrix.pitch + column, floats = round_up(tile.rows * tile.columns, kLanes);
        write(buffer + floats - kLanes, broadcast(1));  // spare lanes must not hold slow subnormals
        normalize_(src + offset * size_of(params_.src_type), tile, maps.from(plain_ ? row : column),
                   reinterpret_cast<char*>(buffer), tile.columns);
        for (const ActivationParams& activation : params_.activations) apply_activation(activation, buffer, floats);
        store_block(buffer, tile.columns, tile.rows, tile.columns,
                    {params_.dst_type, dst + offset * size_of(params_.dst_type), matrix.pitch, 1});
      }
  }

  GroupNormParams params_;
  ChannelView view_;
  int threads_;
  Index width_;  // channels in a group
  bool plain_;
  Slot mean_, variance_, scale_, shift_;
  ScratchLayout layout_;  // of one part
  Index statistics_at_, sums_at_, maps_at_, buffer_at_;
  decltype(&row_moments<DType::f32>) row_moments_;
  decltype(&add_columns<DType::f32>) add_columns_;
  decltype(&normalize<DType::f32, DType::f32, true>) normalize_;
};

}  // namespace

std::unique_ptr<Kernel> make_kernel(const GroupNormParams& params) { return std::make_unique<GroupNorm>(params); }

}  // namespace tunery::TUNERY_ISA
