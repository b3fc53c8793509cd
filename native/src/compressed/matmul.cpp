// A product with one matrix of compressed weights. A work item is some rows times some panels, over the whole depth.
// Each thread stages the rows that it needs for itself, so a run has no barrier, and decoding reads every weight once.
#include "compressed/tiles.h"
#include "conv/epilogue.h"
#include "core/work_queue.h"
#include "isa/block.h"

namespace tunery::TUNERY_ISA {
namespace compressed {
namespace {

constexpr int kTallest = tile_rows(Product::widened);

class Matmul : public Kernel {
 public:
  explicit Matmul(const CompressedParams& params)
      : params_(params), conv_(params.convolution), epilogue_(conv_, params.attributes), panels_(conv_, params) {
    const Index rows = conv_.axes[0].output;
    tile_rows_ = std::min<Index>(tile_rows(params.product), rows);
    item_rows_ = std::min(round_up(params.rows, tile_rows_), rows);
    item_panels_ = std::min(params.panels, panels_.count());
    chunk_blocks_ = std::min(params.chunk_blocks, panels_.blocks());
    row_items_ = ceil_div(rows, item_rows_);
    column_items_ = ceil_div(panels_.count(), item_panels_);
    items_ = conv_.batch_count() * row_items_ * column_items_;
    parts_ = int(std::min(params.threads, items_));
    records_pitch_ = tile_rows_ * record_bytes(params.product);
    choose_tiles();

    const Index sums_bytes = 4 * item_rows_ * item_panels_ * kPanelColumns;
    line_ = own_.add(4 * conv_.in_channels);
    records_ = own_.add(ceil_div(item_rows_, tile_rows_) * panels_.blocks() * records_pitch_);
    sums_ = own_.add(sums_bytes);
    spare_ = own_.add(sums_bytes);
    columns_ = own_.add(Epilogue::columns_bytes(item_panels_ * kPanelColumns));
    widened_ = own_.add(params.product == Product::widened ? chunk_blocks_ * block_bytes(Format::f32) : 0);
    own_panels_ = own_.add(params.packed_ahead ? 0 : item_panels_ * panels_.panel_bytes());
  }

  Index packed_bytes() const override { return params_.packed_ahead ? panels_.count() * panels_.panel_bytes() : 0; }

  void pack(Addresses tensors, char* packed) const override {
    const int parts = params_.packed_ahead ? int(std::min(params_.threads, panels_.count())) : 0;
    if (parts)
      parallel(parts, [&](int part) {
        const Range own = share(panels_.count(), parts, part);
        for (Index panel = own.begin; panel < own.end; ++panel)
          panels_.pack(tensors, panel, packed + panel * panels_.panel_bytes());
      });
  }

  Index scratch_bytes() const override { return parts_ * own_.size() + WorkQueue::scratch_bytes(parts_); }

  void run(Addresses tensors, const char* packed, char* scratch) const override {
    const auto items_of = [&](int part) { return share(items_, parts_, part); };
    const WorkQueue queue(scratch + parts_ * own_.size(), parts_, params_.stealing,
                          [&](int part) { return items_of(part).size(); });
    parallel(parts_, [&](int part) {
      char* const own = scratch + part * own_.size();
      Index staged = -1;
      queue.drain(part, items_of(part).size(), [&](int owner, Index number) {
        const Index item = items_of(owner).begin + number, row_item = item / column_items_;
        const Index entry = row_item / row_items_;
        const Range rows = piece(row_item % row_items_, item_rows_, conv_.axes[0].output);
        if (std::exchange(staged, row_item) != row_item) stage(tensors, entry, rows, own);
        run_item(tensors, packed, entry, rows, piece(item % column_items_, item_panels_, panels_.count()), own);
      });
    });
  }

 private:
  static Range piece(Index number, Index size, Index end) {
    return {number * size, std::min((number + 1) * size, end)};
  }
  static float* floats(char* at) { return reinterpret_cast<float*>(at); }

  // For each number of rows, the tallest tile that fits.
  void choose_tiles() {
    const auto find = is_float(params_.product) ? float_tile : integer_tile;
    for (int rows = 1; rows <= tile_rows_; ++rows) {
      const TileFunction function = find(params_.product, panels_.layout().format, rows);
      tiles_[rows] = function ? Height{rows, function} : tiles_[rows - 1];
    }
    if (!tiles_[1].function) throw std::invalid_argument("this instruction set has no such product for these weights");
    if (tile_rows_ == 1 && chunk_blocks_ == panels_.blocks())
      pair_ = pair_tile(params_.product, panels_.layout().format);
  }

  void stage(Addresses tensors, Index entry, Range rows, char* own) const {
    const View& src = conv_.src;
    char* const matrix = src.base(tensors, conv_.batch_offset(entry, src.batch_strides));
    const bool in_place = src.type == DType::f32 && src.channels_adjacent();
    for (Index row = 0; row < rows.size(); ++row) {
      char* const from = matrix + (rows.begin + row) * src.strides[0] * size_of(src.type);
      if (!in_place) gather_row(from, floats(own + line_));
      const SourceRow values{floats(in_place ? from : own + line_), conv_.in_channels, params_.group,
                             params_.src_group};
      const Index tile = row / tile_rows_, inside = row % tile_rows_;
      char* const to =
          own + records_ + tile * panels_.blocks() * records_pitch_ + inside * record_bytes(params_.product);
      stage_row(values, params_.product, to, records_pitch_);
    }
  }

  void gather_row(char* from, float* to) const {
    const View& src = conv_.src;
    const Index run = src.block ? src.block : conv_.in_channels, stride = src.block ? 1 : src.channel_stride;
    for (Index first = 0; first < conv_.in_channels; first += run)
      load_block({src.type, from + src.channel_offset(first) * size_of(src.type), 0, stride}, 1,
                 std::min(run, conv_.in_channels - first), to + first, 0);
  }

  void run_item(Addresses tensors, const char* packed, Index entry, Range rows, Range panels, char* own) const {
    const Index panel_bytes = panels_.panel_bytes(), width = panels.size() * kPanelColumns;
    const char* const weights = params_.packed_ahead ? packed + panels.begin * panel_bytes : own + own_panels_;
    for (Index panel = 0; !params_.packed_ahead && panel < panels.size(); ++panel)
      panels_.pack(tensors, panels.begin + panel, own + own_panels_ + panel * panel_bytes);
    float* const sums = floats(own + sums_);
    std::memset(sums, 0, 4 * rows.size() * width);
    const Index blocks = panels_.blocks(),
                chunk_bytes = chunk_blocks_ == blocks ? 0 : panel_bytes * chunk_blocks_ / blocks;
    const auto tile_of = [&](Index first, Index panel) -> Tile {
      // Whole panels follow one another in memory. Otherwise, the chunk that comes next is pulled in.
      const Index next = panel + 1 < panels.size() ? panel_bytes : chunk_bytes - panel * panel_bytes;
      return {&panels_.layout(),
              Cursor::at(panels_.layout(), weights + panel * panel_bytes, first),
              std::min(chunk_blocks_, blocks - first),
              chunk_bytes ? next : params_.prefetch_bytes,
              own + records_ + first * records_pitch_,
              records_pitch_,
              sums + panel * kPanelColumns,
              width};
    };
    const Index pairs = pair_ ? panels.size() / 2 : 0;
    for (Index panel = 0; panel < pairs; ++panel) pair_(tile_of(0, panel), pairs);
    for (Index first = 0; first < blocks; first += chunk_blocks_)
      for (Index panel = 2 * pairs; panel < panels.size(); ++panel) multiply(tile_of(first, panel), rows.size(), own);
    const Range channels{panels.begin * kPanelColumns, std::min(panels.end * kPanelColumns, conv_.out_channels)};
    const Box box{{rows.begin, 0, 0, 0}, {rows.size(), 1, 1, 1}};
    const Epilogue::Columns columns = epilogue_.prepare(tensors, channels, floats(own + columns_));
    epilogue_.finish(tensors, entry, box, channels, columns, sums, box.count, width, floats(own + spare_));
  }

  // One chunk of one panel, with all of an item's rows. `tile` is for the first of them.
  void multiply(Tile tile, Index rows, char* own) const {
    if (params_.product == Product::widened) {
      widen(tile, floats(own + widened_));
      tile.weights.block = own + widened_;
    }
    const Index tile_bytes = panels_.blocks() * records_pitch_;
    for (const char* records = tile.records; rows > 0; rows -= tile_rows_, records += tile_bytes) {
      tile.records = records;
      for (Index left = std::min(rows, tile_rows_); left > 0;) {
        const Height& height = tiles_[left];
        height.function(tile);
        tile.records += height.rows * record_bytes(params_.product);
        tile.sums += height.rows * tile.sums_pitch;
        left -= height.rows;
      }
    }
  }

  struct Height {
    int rows;
    TileFunction function;
  };

  const CompressedParams params_;
  const Convolution conv_;
  const Epilogue epilogue_;
  const Panels panels_;
  Index tile_rows_, item_rows_, item_panels_, chunk_blocks_, row_items_, column_items_, items_, records_pitch_;
  int parts_;
  Height tiles_[kTallest + 1] = {};
  PairFunction pair_ = nullptr;
  ScratchLayout own_;  // Of one part.
  Index line_, records_, sums_, spare_, columns_, widened_, own_panels_;
};

}  // namespace
}  // namespace compressed

std::unique_ptr<Kernel> make_kernel(const CompressedParams& params) {
  return std::make_unique<compressed::Matmul>(params);
}

}  // namespace tunery::TUNERY_ISA
