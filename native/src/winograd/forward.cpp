// Winograd convolution, for the forward direction and the gradient of the data, in f32 whatever the tensors' type.
// It has three steps:
//
//   gather     takes tiles of src to their points      inputs[point][tile][in channel]
//   multiply   is one matrix product at each point     products[panel][point][tile][column]
//   scatter    takes the products back, and through the epilogue to dst
//
// Threads share these out in one of two ways. By blocks: each takes a block of tiles through all three steps on its
// own, so nothing but the weights leaves its cache. By points: all of them take part in each step, on shared inputs and
// products. That costs barriers, but has work for many threads in a small image, and none reads all of the weights.
#include "geometry/thread_grid.h"
#include "params/winograd.h"
#include "winograd/filter.h"
#include "winograd/gather.h"
#include "winograd/scatter.h"

namespace tunery::TUNERY_ISA {
namespace {

// What taking one vector to or from a point costs, in multiply-adds. contraction/winograd_tiles.py has the same.
constexpr Index kTransformCost = 13;

class WinogradForward : public Kernel {
 public:
  explicit WinogradForward(const WinogradParams& params)
      : conv_(params.convolution),
        algorithm_(conv_, params.tiles),
        gather_(conv_, algorithm_, TileGather::Side::input),
        microkernel_(params.tile, Dot::f32, false),
        epilogue_(conv_, params.attributes),
        width_(microkernel_.width()),
        filter_(conv_, params.attributes, algorithm_, width_),
        scatter_(conv_, algorithm_, epilogue_, width_),
        ahead_(params.packing == Packing::ahead),
        prefetch_(params.prefetch),
        by_points_(params.by_points),
        tiles_(algorithm_.tiles.count()),
        points_(algorithm_.points()),
        panels_(ceil_div(conv_.out_channels, width_)),
        block_panels_(by_points_ ? panels_ : std::min(panels_, params.block_panels)),
        block_tiles_(std::min(tiles_, params.tiles.per_block * (by_points_ ? params.threads : 1))),
        threads_(params.threads, params.grid, tiles_, block_tiles_, panels_, block_panels_),
        chunk_words_(params.chunk_words),
        // Rows that lie a multiple of 1 KiB apart would crowd into a few cache sets.
        tile_pitch_(round_up(conv_.in_channels, kLanes) + (conv_.in_channels % 256 ? 0 : 16)),
        input_pitch_(odd_lines(block_tiles_ * tile_pitch_)),
        product_pitch_(odd_lines(block_tiles_ * width_)),
        panel_floats_(points_ * conv_.in_channels * width_) {
    for (Index tile = 0; tile < block_tiles_; ++tile) rows_.push_back({4 * tile * tile_pitch_, 0});
    plan_scratch();
  }

  Index packed_bytes() const override { return ahead_ ? weights_bytes() : 0; }
  Index scratch_bytes() const override { return threads_.scratch_bytes(layout_.size()) + shared_layout_.size(); }

  void pack(Addresses tensors, char* packed) const override {
    if (!ahead_) return;
    const int parts = packing_parts(packed_bytes());
    const Buffer scratch(parts * filter_.scratch_bytes());
    transform_weights(tensors, floats(packed), parts, scratch.data(), filter_.scratch_bytes());
  }

  void run(Addresses tensors, const char* packed, char* scratch) const override {
    char* const shared = scratch + threads_.scratch_bytes(layout_.size());
    float* const fresh = floats(shared + weights_at_);
    if (!ahead_) transform_weights(tensors, fresh, threads(), scratch, layout_.size());
    const float* const weights = ahead_ ? reinterpret_cast<const float*>(packed) : fresh;
    if (!by_points_) return run_by_blocks(tensors, weights, scratch);
    const Index blocks = ceil_div(tiles_, block_tiles_);
    for (Index block = 0; block < blocks; ++block)
      run_by_points(tensors, weights, share(tiles_, blocks, block), scratch, shared);
  }

  // Counts multiply-add instructions. A tile that several threads gather counts as work only once.
  Workload workload() const override {
    const Index in_vectors = ceil_div(conv_.in_channels, kLanes), out_vectors = vectors_of({0, panels_});
    const auto work = [&](Index tiles, Index vectors) {
      return double(tiles * points_) * (conv_.in_channels * vectors + kTransformCost * (in_vectors + vectors));
    };
    Workload workload;
    if (!by_points_)
      workload = threads_.workload(
          [&](const ThreadGrid::Share& own) { return work(own.rows.size(), vectors_of(own.panels)); });
    for (Index block = 0, blocks = ceil_div(tiles_, block_tiles_); by_points_ && block < blocks; ++block) {
      const Index tiles = share(tiles_, blocks, block).size();
      workload.add_round(threads(), [&](int part) {
        Index vectors = 0;
        for_each_gather(part, tiles, [&](Range some, Range channels) {
          vectors += some.size() * ceil_div(channels.size(), kLanes);
        });
        return vectors * points_ * kTransformCost;
      });
      workload.add_round(threads(), [&](int part) {
        Index vectors = 0;
        for_each_product(part, tiles, [&](Index, Index panel, Range some) {
          vectors += some.size() * vectors_of({panel, panel + 1});
        });
        return vectors * conv_.in_channels;
      });
      workload.add_round(threads(), [&](int part) {
        Index vectors = 0;
        for_each_scatter(part, tiles,
                         [&](Index panel, Range some) { vectors += some.size() * vectors_of({panel, panel + 1}); });
        return vectors * points_ * kTransformCost;
      });
    }
    workload.total = work(tiles_, out_vectors);
    return workload;
  }

 private:
  struct Worker {
    char* scratch;
    Index gathered = -1;  // The first of the tiles that are at their points.
  };

  int threads() const { return threads_.threads(); }
  Index weights_bytes() const { return 4 * panels_ * panel_floats_; }
  Range columns_of(Index panel) const { return {panel * width_, std::min((panel + 1) * width_, conv_.out_channels)}; }
  Index vectors_of(Range panels) const {
    return ceil_div(columns_of(panels.end - 1).end - panels.begin * width_, kLanes);
  }

  void plan_scratch() {
    ScratchLayout& at_points = by_points_ ? shared_layout_ : layout_;
    inputs_at_ = at_points.add(4 * points_ * input_pitch_);
    products_at_ = at_points.add(4 * block_panels_ * points_ * product_pitch_);
    weights_at_ = shared_layout_.add(ahead_ ? 0 : weights_bytes());
    // Gathering and scattering take turns with one buffer, which so stays in L1.
    buffer_at_ = layout_.add(std::max(gather_.scratch_bytes(), scatter_.scratch_bytes()));
    // Transforming the weights comes before all of that, and may overwrite it.
    if (!ahead_) layout_.add(std::max<Index>(0, filter_.scratch_bytes() - layout_.size()));
  }

  // Writes [panel][point][in channel][columns].
  void transform_weights(Addresses tensors, float* to, int parts, char* scratch, Index part_bytes) const {
    parallel(parts, [&](int part) {
      for_each_row_of(
          share(panels_ * conv_.in_channels, parts, part), conv_.in_channels, [&](Index panel, Range channels) {
            const Index width = vectors_of({panel, panel + 1}) * kLanes;
            filter_.run(tensors, channels, columns_of(panel), to + panel * panel_floats_ + channels.begin * width,
                        conv_.in_channels * width, floats(scratch + part * part_bytes));
          });
    });
  }

  void run_by_blocks(Addresses tensors, const float* weights, char* scratch) const {
    const auto start = [](char* own) { return Worker{own}; };
    threads_.run(scratch, layout_.size(), start, [=](Worker& worker, const ThreadGrid::Share& own, Index item) {
      const Range tiles = own.rows.part(own.row_blocks, item / own.panel_blocks);
      const Range panels = own.panels.part(own.panel_blocks, item % own.panel_blocks);
      const Index next_panel = panels.end < own.panels.end ? panels.end : own.panels.begin;
      float *const inputs = floats(worker.scratch + inputs_at_), *const products =
                                                                     floats(worker.scratch + products_at_);
      const auto products_of = [&](Index panel) {
        return products + (panel - panels.begin) * points_ * product_pitch_;
      };

      if (worker.gathered != tiles.begin) gather(tensors, tiles, {0, conv_.in_channels}, inputs, worker.scratch);
      worker.gathered = tiles.begin;
      for (Index point = 0; point < points_; ++point)
        for (Index panel = panels.begin; panel < panels.end; ++panel)
          multiply(inputs, weights, point, panel, {0, tiles.size()}, products_of(panel),
                   weights_after(weights, point, panel, panels, next_panel));
      for (Index panel = panels.begin; panel < panels.end; ++panel)
        scatter(tensors, products_of(panel), tiles, columns_of(panel), worker.scratch);
    });
  }

  void run_by_points(Addresses tensors, const float* weights, Range block, char* scratch, char* shared) const {
    float *const inputs = floats(shared + inputs_at_), *const products = floats(shared + products_at_);
    const auto products_of = [&](Index panel) { return products + panel * points_ * product_pitch_; };
    const auto in_tensor = [&](Range tiles) { return Range{block.begin + tiles.begin, block.begin + tiles.end}; };
    parallel(threads(), [&](int part) {
      for_each_gather(part, block.size(), [&](Range tiles, Range channels) {
        gather(tensors, in_tensor(tiles), channels, inputs + tiles.begin * tile_pitch_ + channels.begin,
               scratch + part * layout_.size());
      });
    });
    parallel(threads(), [&](int part) {
      for_each_product(part, block.size(), [&](Index point, Index panel, Range tiles) {
        multiply(inputs, weights, point, panel, tiles, products_of(panel),
                 weights_after(weights, point, panel, {0, panels_}, 0));
      });
    });
    parallel(threads(), [&](int part) {
      for_each_scatter(part, block.size(), [&](Index panel, Range tiles) {
        const Range columns = columns_of(panel);
        scatter(tensors, products_of(panel) + tiles.begin * round_up(columns.size(), kLanes), in_tensor(tiles), columns,
                scratch + part * layout_.size());
      });
    });
  }

  // The next three give a part its share of one step, by points, in a block of that many tiles.

  // Calls body(tiles, channels). Wide pieces are faster, as long as there are enough of them.
  template <class Body>
  void for_each_gather(int part, Index tiles, const Body& body) const {
    const Index piece = tiles * ceil_div(conv_.in_channels, 64) >= 4 * threads() ? 64 : 16;
    for_each_row_of(share(ceil_div(conv_.in_channels, piece) * tiles, threads(), part), tiles,
                    [&](Index index, Range some) {
                      body(some, Range{index * piece, std::min((index + 1) * piece, conv_.in_channels)});
                    });
  }

  // Calls body(point, panel, tiles). It cuts between register tiles, since lower ones are slower, unless those are too
  // few to come out even.
  template <class Body>
  void for_each_product(int part, Index tiles, const Body& body) const {
    const Index register_tiles = microkernel_.tiles(tiles);
    const Index pieces = points_ * panels_ * register_tiles >= 8 * threads() ? register_tiles : tiles;
    for_each_row_of(share(points_ * panels_ * pieces, threads(), part), pieces, [&](Index matrix, Range some) {
      body(matrix / panels_, matrix % panels_, Range{some.begin * tiles / pieces, some.end * tiles / pieces});
    });
  }

  // Calls body(panel, tiles).
  template <class Body>
  void for_each_scatter(int part, Index tiles, const Body& body) const {
    for_each_row_of(share(panels_ * tiles, threads(), part), tiles, body);
  }

  void gather(Addresses tensors, Range tiles, Range channels, float* to, char* scratch) const {
    gather_.run(tensors, tiles, channels, to, input_pitch_, tile_pitch_, floats(scratch + buffer_at_));
  }

  const float* weights_at(const float* weights, Index point, Index panel) const {
    return weights + panel * panel_floats_ + point * conv_.in_channels * round_up(columns_of(panel).size(), kLanes);
  }

  // For a walk over `panels` at each point in turn, and then from `next_panel` on.
  const float* weights_after(const float* weights, Index point, Index panel, Range panels, Index next_panel) const {
    if (panel + 1 < panels.end) return weights_at(weights, point, panel + 1);
    if (point + 1 < points_) return weights_at(weights, point + 1, panels.begin);
    return weights_at(weights, 0, next_panel);
  }

  // One panel at one point, for some of the block's tiles. `products` are that panel's.
  void multiply(const float* inputs, const float* weights, Index point, Index panel, Range tiles, float* products,
                const float* next_weights) const {
    const Index depth = conv_.in_channels, columns = columns_of(panel).size();
    Segment segment;
    Strip strip{nullptr, nullptr, 4, 4 * round_up(columns, kLanes), &segment, &segment + 1};
    strip.a = reinterpret_cast<const char*>(inputs + point * input_pitch_);
    strip.b = reinterpret_cast<const char*>(weights_at(weights, point, panel));
    strip.partial = reinterpret_cast<char*>(products + point * product_pitch_);
    strip.prefetch_over(next_weights, prefetch_ ? depth * strip.b_step : 0, microkernel_.tiles(tiles.size()) * depth);
    for (Index first = 0; first < depth; first += chunk_words_) {
      segment = {4 * first, first, std::min(chunk_words_, depth - first)};
      strip.add_partial = first > 0;
      microkernel_.run(strip, columns, rows_.data(), tiles.begin, tiles.size());
    }
  }

  // `products` are one panel's, from the first of these tiles on.
  void scatter(Addresses tensors, const float* products, Range tiles, Range columns, char* scratch) const {
    scatter_.run(tensors, products, product_pitch_, round_up(columns.size(), kLanes), tiles, columns,
                 scratch + buffer_at_);
  }

  Convolution conv_;
  TileAlgorithm algorithm_;
  TileGather gather_;
  Microkernel microkernel_;
  Epilogue epilogue_;
  Index width_;  // Of a panel, in columns.
  FilterTransform filter_;
  TileScatter scatter_;
  bool ahead_, prefetch_, by_points_;
  Index tiles_, points_, panels_, block_panels_, block_tiles_;
  ThreadGrid threads_;
  Index chunk_words_;
  Index tile_pitch_, input_pitch_, product_pitch_, panel_floats_;  // In floats.
  std::vector<Row> rows_;
  ScratchLayout layout_, shared_layout_;  // Each thread's own, and what follows all of those.
  Index inputs_at_, products_at_, weights_at_, buffer_at_;
};

}  // namespace

std::unique_ptr<Kernel> make_kernel(const WinogradParams& params) { return std::make_unique<WinogradForward>(params); }

}  // namespace tunery::TUNERY_ISA
