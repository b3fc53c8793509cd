// The direct algorithm, as an implicit GEMM: matmul, inner product, convolution forward and the gradient of its data.
// docs/kernels.md defines its words (box, panel, chunk, strip) and draws its loops and its packed weights.
//
// Threads form a grid over boxes of rows, panels of columns and splits of the reduction. Each walks its share in
// blocks; within a block, one chunk of one panel of the weights stays in L1 while the box's rows stream past it.
#include "params/direct.h"

#include "conv/epilogue.h"
#include "conv/panels.h"
#include "conv/split_sums.h"
#include "conv/staging.h"
#include "conv/zero_point.h"
#include "geometry/thread_grid.h"

namespace tunery::TUNERY_ISA {
namespace {

class Direct : public Kernel {
 public:
  explicit Direct(const DirectParams& params)
      : conv_(params.convolution),
        dot_(parse_dot(params.tile.dot)),
        microkernel_(params.tile, dot_, conv_.depthwise),
        epilogue_(conv_, params.attributes),
        src_zero_points_(params.attributes.src_zero_points),
        stager_(conv_.src, dot_, src_zero_points_, params.staging),
        width_(microkernel_.width()),
        panels_(conv_, params.attributes, params.panels, dot_, width_),
        column_sums_(conv_, panels_, dot_, width_),
        grid_(conv_.outputs(), params.box),
        scheduler_(conv_, grid_),
        staged_(params.staged),
        rows_outer_(params.rows_outer),
        prefetch_weights_(params.prefetch == Prefetch::weights),
        prefetch_source_(params.prefetch == Prefetch::source && !staged_),
        prefetch_result_(params.prefetch == Prefetch::result),
        threads_(params.threads, params.grid, conv_.batch_count() * conv_.groups * grid_.count(), 1, panels_.count(),
                 panels_.per_block()),
        tap_words_(ceil_div(conv_.in_channels, elements_per_word(dot_))),
        words_(tap_words_ * conv_.taps()),
        chunk_words_(params.chunk_words),
        chunks_(ceil_div(words_, chunk_words_)),
        splits_(std::min(params.grid.splits, chunks_)),
        route_(splits_ > 1                         ? Route::split_sums
               : epilogue_.fits_in_registers(dot_) ? Route::registers
                                                   : Route::scratch) {
    if (splits_ > 1) split_sums_.emplace(conv_, epilogue_, splits_, threads_.threads(), is_integer(dot_));
    plan_addressing(params.staging.padding_lines * kCacheLine);
    plan_scratch();
  }

  Index packed_bytes() const override { return panels_.packed_bytes() + column_sums_.bytes(); }
  Index scratch_bytes() const override {
    return threads_.scratch_bytes(layout_.size()) + (split_sums_ ? split_sums_->scratch_bytes() : 0);
  }

  void pack(Addresses tensors, char* packed) const override {
    panels_.pack_ahead(tensors, packed);
    column_sums_.pack(packed);
  }

  void run(Addresses tensors, const char* packed, char* scratch) const override {
    const Index zero_point =
        dot_ == Dot::u8s8 ? unsigned_zero_point(conv_.src, src_zero_points_, tensors) - microkernel_.source_offset()
                          : 0;
    char* const shared = scratch + threads_.scratch_bytes(layout_.size());
    const auto start = [=](char* own) { return Worker{tensors, own, shared, zero_point, {packed, own + panels_at_}}; };
    threads_.run(scratch, layout_.size(), start, [this](Worker& worker, const ThreadGrid::Share& own, Index item) {
      if (own.split < splits_) run_block(worker, block_of(own, item));
    });
    if (split_sums_) split_sums_->finish(tensors, shared);
  }

  // Counts multiply-add instructions.
  Workload workload() const override {
    Workload workload = threads_.workload([&](const ThreadGrid::Share& own) {
      double row_words = 0;
      for (Index task = own.rows.begin; task < own.rows.end && own.split < splits_; ++task)
        row_words += scheduler_.task(task % grid_.count()).schedule->row_words(chunks_of(own.split));
      return row_words * ceil_div(panels_.columns(own.panels).size(), kLanes);
    });
    if (split_sums_) split_sums_->add_to(workload);
    return workload;
  }

 private:
  // How finished sums reach dst: through the epilogue in the tile's registers, through the epilogue on a box of f32 in
  // the thread's scratch, or by way of the other splits' sums.
  enum class Route { registers, scratch, split_sums };

  // One thread's scratch, and what it holds from the block before.
  struct Worker {
    Addresses tensors;
    char* scratch;
    char* shared_scratch;
    Index zero_point;
    Panels::Cache panels;
    Index staged_task = -1;
    Epilogue::Columns columns{};
  };

  // One item of work: a block.
  struct Item {
    Index task;  // One box of one matrix.
    Range panels;
    Index split;
    Index next_panel;  // The first that the thread will need afterwards.
  };

  void plan_addressing(Index stage_padding) {
    // A staged position holds its in channels; in a depthwise problem, those of one block of panels.
    const Index position_bytes = 4 * tap_words_ * (conv_.depthwise ? panels_.per_block() * width_ : 1) + stage_padding;
    a_strides_ = staged_ ? dense_strides(scheduler_.input_extent(), position_bytes) : conv_.src.byte_strides();
    // A depthwise step leads to the next in channel of a spread group, or else to the next tap along the width.
    const Index depthwise_step = tap_words_ > 1 ? position_bytes / tap_words_ : a_strides_[3] * conv_.axes[3].dilation;
    a_step_ = conv_.depthwise ? depthwise_step : 4;

    Addressing addressing{a_strides_, a_step_, std::nullopt, width_ * 4, tap_words_, chunk_words_};
    if (route_ == Route::registers) addressing.c_strides = conv_.dst.byte_strides();
    if (route_ == Route::split_sums) addressing.c_strides = split_sums_->strides();
    scheduler_.build(addressing);
  }

  void plan_scratch() {
    const Index box_bytes = volume(grid_.extent()) * width_ * 4;
    stage_at_ = layout_.add(staged_ ? scheduler_.input_extent()[0] * a_strides_[0] : 0);
    panels_at_ = layout_.add(panels_.scratch_bytes());
    partial_at_ = layout_.add(has_partial_sums() ? panels_.per_block() * box_bytes : 0);
    values_at_ = layout_.add(route_ == Route::scratch ? box_bytes : 0);
    spare_at_ = layout_.add(route_ == Route::scratch ? box_bytes : 0);
    columns_at_ = layout_.add(Epilogue::columns_bytes(panels_.per_block() * width_));
  }

  bool has_partial_sums() const { return chunks_ > splits_; }
  Range chunks_of(Index split) const { return splits_ == 1 ? Range{0, chunks_} : share(chunks_, splits_, split); }

  // The operand that the outer loop walks is read once, and the other one again at each of its steps.
  Item block_of(const ThreadGrid::Share& own, Index item) const {
    if (rows_outer_) {
      const Range panels = own.panels.part(own.panel_blocks, item % own.panel_blocks);
      const bool is_last_of_box = panels.end == own.panels.end;
      return {own.rows.begin + item / own.panel_blocks, panels, own.split,
              is_last_of_box ? own.panels.begin : panels.end};
    }
    const Range panels = own.panels.part(own.panel_blocks, item / own.row_blocks);
    const Index task = own.rows.begin + item % own.row_blocks;
    const bool is_last_box = task + 1 == own.rows.end;
    return {task, panels, own.split, is_last_box ? panels.end : panels.begin};
  }

  void run_block(Worker& worker, const Item& block) const {
    const Index matrix = block.task / grid_.count(), entry = matrix / conv_.groups, group = matrix % conv_.groups;
    const Scheduler::Task task = scheduler_.task(block.task % grid_.count());
    const Range block_columns = panels_.columns(block.panels), chunks = chunks_of(block.split);
    const Index first_channel = group * conv_.out_channels;

    // Fetch the operands and the epilogue's values, unless the block before has left them in place.
    const Range in_channels =
        conv_.depthwise ? block_columns : Range{group * conv_.in_channels, (group + 1) * conv_.in_channels};
    const char* const a = source(worker, block.task, entry, task.inputs, in_channels);
    const Panels::Fetched weights = panels_.fetch(worker.tensors, entry, group, block.panels, worker.panels);
    const Range block_channels{first_channel + block_columns.begin, first_channel + block_columns.end};
    if (route_ != Route::split_sums && worker.columns.first != block_channels.begin)
      worker.columns = epilogue_.prepare(worker.tensors, block_channels, floats(worker.scratch + columns_at_));

    const Index rows = Index(task.schedule->rows.size()), tiles = microkernel_.tiles(rows);
    Strip strip{};
    strip.a_step = a_step_;
    strip.prefetch_over(&strip, 0, 1);  // The microkernel always prefetches, and this line is in the cache.
    if (prefetch_source_) {
      const Index bytes = next_box_distance(task.inputs, a_strides_);
      strip.prefetch_over(a + bytes, bytes, tiles * words_ * block.panels.size());
    } else if (prefetch_result_ && route_ == Route::registers) {
      // Each block takes its panels' share of the next box.
      const Output out = epilogue_.to_dst(worker.tensors, entry, task.outputs, {0}, 0);
      const Index bytes = next_box_distance(task.outputs, conv_.dst.byte_strides()), share = bytes / panels_.count();
      strip.prefetch_over((out.addend ? out.addend : out.data) + bytes + block.panels.begin * share,
                          block.panels.size() * share, tiles * words_ * block.panels.size());
    }

    // Multiply, one strip at a time. Only the last chunk has an output: the others leave their sums in `partial`.
    float* const values = floats(worker.scratch + values_at_);
    for (Index chunk = chunks.begin; chunk < chunks.end; ++chunk) {
      const bool is_last_chunk = chunk + 1 == chunks.end;
      for (Index index = 0; index < block.panels.size(); ++index) {
        const Range columns = panels_.columns({block.panels.begin + index, block.panels.begin + index + 1});
        const Range channels{first_channel + columns.begin, first_channel + columns.end};
        panels_.select(weights, index, columns.size(), strip);
        strip.a = a + (conv_.depthwise ? index * width_ * 4 : 0);
        strip.partial = worker.scratch + partial_at_ + (has_partial_sums() ? index * rows * width_ * 4 : 0);
        strip.add_partial = chunk > chunks.begin;
        if (is_last_chunk && route_ == Route::registers)
          strip.output = epilogue_.to_dst(worker.tensors, entry, task.outputs, worker.columns, channels.begin);
        else if (is_last_chunk && route_ == Route::scratch)
          strip.output = epilogue_.to_scratch(values);
        else if (is_last_chunk)
          strip.output = split_sums_->output(worker.shared_scratch, block.split, matrix, task.outputs, columns.begin);
        if (prefetch_weights_)
          strip.prefetch_over(weights.packed + next_weights_offset(block, index, chunk, chunks), chunk_bytes(),
                              tiles * chunk_words_);
        run_strip(strip, *task.schedule, chunk, columns.size(), worker);
        if (is_last_chunk && route_ == Route::scratch)
          epilogue_.finish(worker.tensors, entry, task.outputs, channels, worker.columns, values, task.outputs.count,
                           width_, floats(worker.scratch + spare_at_));
      }
    }
  }

  // The first row of the box, staged if need be.
  const char* source(Worker& worker, Index task, Index entry, const Box& inputs, Range channels) const {
    char* const base = conv_.src.base(worker.tensors, conv_.batch_offset(entry, conv_.src.batch_strides));
    if (!staged_) return base + inner(inputs.begin, a_strides_) + channels.begin * size_of(conv_.src.type);
    // Each block of a depthwise problem reads channels of its own.
    if (worker.staged_task != task || conv_.depthwise)
      stager_.stage(worker.tensors, base, inputs, channels, worker.scratch + stage_at_, a_strides_);
    worker.staged_task = task;
    return worker.scratch + stage_at_;
  }

  Index chunk_bytes() const { return chunk_words_ * width_ * 4; }

  // Bytes from the block's first panel to the weights of the strip after that of panel `index` and this chunk.
  Index next_weights_offset(const Item& block, Index index, Index chunk, Range chunks) const {
    const auto offset = [&](Index panel, Index chunk) { return panel * panels_.panel_bytes() + chunk * chunk_bytes(); };
    if (index + 1 < block.panels.size()) return offset(index + 1, chunk);
    if (chunk + 1 < chunks.end) return offset(0, chunk + 1);
    return offset(block.next_panel - block.panels.begin, chunks.begin);
  }

  // Bytes from this box to the next one, along the innermost axis that is cut.
  Index next_box_distance(const Box& box, const Extents& strides) const {
    int axis = kAxes - 1;
    while (axis > 0 && grid_.boxes()[axis] == 1) --axis;
    return box.count[axis] * strides[axis];
  }

  // Each group of the box's rows meets its own taps, and so has its own segments.
  void run_strip(Strip& strip, const Schedule& schedule, Index chunk, Index columns, const Worker& worker) const {
    alignas(64) char initial[kMaxVectors * kVecBytes];
    for (const RowGroup& group : schedule.groups) {
      strip.segments = group.segments.data() + group.chunk_starts[chunk];
      strip.segments_end = group.segments.data() + group.chunk_starts[chunk + 1];
      // Rows that meet only padding in this chunk matter only where their sums start or end.
      if (strip.segments == strip.segments_end && strip.add_partial && !strip.output.data) continue;
      strip.initial = nullptr;
      if (worker.zero_point && !column_sums_.bytes()) {
        compensate(microkernel_, strip, columns, worker.zero_point, initial);
        strip.initial = initial;
      } else if (worker.zero_point && chunk == 0 && !group.segments.empty()) {
        column_sums_.compensate(worker.panels.packed, strip.b, worker.zero_point, initial);
        strip.initial = initial;
      }
      microkernel_.run(strip, columns, schedule.rows.data(), group.first_row, group.rows);
    }
  }

  Convolution conv_;
  Dot dot_;
  Microkernel microkernel_;
  Epilogue epilogue_;
  std::optional<Coefficients> src_zero_points_;
  Stager stager_;
  Index width_;  // Of a panel, in columns.
  Panels panels_;
  ColumnSums column_sums_;
  BoxGrid grid_;
  Scheduler scheduler_;
  bool staged_, rows_outer_;
  bool prefetch_weights_, prefetch_source_, prefetch_result_;
  ThreadGrid threads_;
  Index tap_words_, words_, chunk_words_, chunks_;
  Index splits_;  // Fewer than the grid has, where there are too few chunks.
  Route route_;
  std::optional<SplitSums> split_sums_;
  Extents a_strides_;  // Bytes between the positions of the source, as the microkernel reads it.
  Index a_step_;
  ScratchLayout layout_;
  Index stage_at_, panels_at_, partial_at_, values_at_, spare_at_, columns_at_;
};

}  // namespace

std::unique_ptr<Kernel> make_kernel(const DirectParams& params) { return std::make_unique<Direct>(params); }

}  // namespace tunery::TUNERY_ISA
