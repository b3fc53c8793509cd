// The direct algorithm, as an implicit GEMM: matmul, inner product, convolution forward and the gradient of its data.
//
// Threads form a grid over boxes of rows and panels of columns. Each walks its share in blocks; within a block, one
// chunk of one panel of the weights stays in L1 while the box's rows stream past it.
#include "params/direct.h"
#include "conv/epilogue.h"
#include "conv/panels.h"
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
        grid_(conv_.outputs(), params.box),
        scheduler_(conv_, grid_),
        staged_(params.staged),
        fused_(epilogue_.fits_in_registers(dot_)),
        rows_outer_(params.rows_outer),
        prefetch_weights_(params.prefetch == Prefetch::weights),
        prefetch_source_(params.prefetch == Prefetch::source && !staged_),
        threads_(params.threads, params.grid, conv_.batch_count() * conv_.groups * grid_.count(), 1, panels_.count(),
                 panels_.per_block()),
        tap_words_(ceil_div(conv_.in_channels, elements_per_word(dot_))),
        words_(tap_words_ * conv_.taps()),
        chunk_words_(params.chunk_words),
        chunks_(ceil_div(words_, chunk_words_)) {
    plan_addressing(params.staging.padding_lines * kCacheLine);
    plan_scratch();
  }

  Index packed_bytes() const override { return panels_.packed_bytes(); }
  Index scratch_bytes() const override { return threads_.scratch_bytes(layout_.size()); }

  void pack(Addresses tensors, char* packed) const override { panels_.pack_ahead(tensors, packed); }

  void run(Addresses tensors, const char* packed, char* scratch) const override {
    const Index zero_point = dot_ == Dot::u8s8 ? unsigned_zero_point(conv_.src, src_zero_points_, tensors) : 0;
    const auto start = [=](char* own) { return Worker{tensors, own, zero_point, {packed, own + panels_at_}}; };
    threads_.run(scratch, layout_.size(), start, [this](Worker& worker, const ThreadGrid::Share& own, Index item) {
      if (rows_outer_) {
        const Range block = own.panels.part(own.panel_blocks, item % own.panel_blocks);
        const Index next = block.end < own.panels.end ? block.end : own.panels.begin;
        run_block(worker, own.rows.begin + item / own.panel_blocks, block, next);
      } else {
        const Range block = own.panels.part(own.panel_blocks, item / own.row_blocks);
        const Index task = own.rows.begin + item % own.row_blocks;
        run_block(worker, task, block, task + 1 < own.rows.end ? block.begin : block.end);
      }
    });
  }

 private:
  // One thread's scratch, and what it holds from the block before.
  struct Worker {
    Addresses tensors;
    char* scratch;
    Index zero_point;
    Panels::Cache panels;
    Index staged_task = -1;
    Epilogue::Columns columns{};
  };

  void plan_addressing(Index stage_padding) {
    Addressing addressing{{}, 4, {}, width_ * 4, tap_words_, chunk_words_};
    const Index position_bytes = 4 * tap_words_ * (conv_.depthwise ? panels_.per_block() * width_ : 1) + stage_padding;
    for (int axis = 0; axis < kAxes; ++axis) a_strides_[axis] = conv_.src.strides[axis] * size_of(conv_.src.type);
    if (staged_) a_strides_ = dense_strides(scheduler_.input_extent(), position_bytes);
    if (conv_.depthwise)
      addressing.a_step = tap_words_ > 1 ? position_bytes / tap_words_ : a_strides_[3] * conv_.axes[3].dilation;
    addressing.a_strides = a_strides_;
    a_step_ = addressing.a_step;
    if (fused_) {
      addressing.c_strides = conv_.dst.strides;
      for (Index& stride : *addressing.c_strides) stride *= size_of(conv_.dst.type);
    }
    scheduler_.build(addressing);
  }

  void plan_scratch() {
    const Index box_bytes = volume(grid_.extent()) * width_ * 4;
    stage_at_ = layout_.add(staged_ ? scheduler_.input_extent()[0] * a_strides_[0] : 0);
    panels_at_ = layout_.add(panels_.scratch_bytes());
    partial_at_ = layout_.add(chunks_ > 1 ? panels_.per_block() * box_bytes : 0);
    values_at_ = layout_.add(fused_ ? 0 : box_bytes);
    spare_at_ = layout_.add(fused_ ? 0 : box_bytes);
    columns_at_ = layout_.add(Epilogue::columns_bytes(panels_.per_block() * width_));
  }

  // The first row of the box, staged if need be.
  const char* source(Worker& worker, Index task, Index entry, const Box& inputs, Range channels) const {
    char* const base = conv_.src.base(worker.tensors, conv_.batch_offset(entry, conv_.src.batch_strides));
    if (!staged_) return base + inner(inputs.begin, a_strides_) + channels.begin * size_of(conv_.src.type);
    if (std::exchange(worker.staged_task, task) != task || conv_.depthwise)
      stager_.stage(worker.tensors, base, inputs, channels, worker.scratch + stage_at_, a_strides_);
    return worker.scratch + stage_at_;
  }

  // `next_panel` is the first that the thread will need afterwards.
  void run_block(Worker& worker, Index task_index, Range panels, Index next_panel) const {
    const Index matrix = task_index / grid_.count(), entry = matrix / conv_.groups, group = matrix % conv_.groups;
    const Scheduler::Task task = scheduler_.task(task_index % grid_.count());
    const Range block = panels_.columns(panels);
    const Index first_channel = group * conv_.out_channels;
    const Range in_channels =
        conv_.depthwise ? block : Range{group * conv_.in_channels, (group + 1) * conv_.in_channels};
    const char* const a = source(worker, task_index, entry, task.inputs, in_channels);
    const Panels::Fetched weights = panels_.fetch(worker.tensors, entry, group, panels, worker.panels);
    if (worker.columns.first != first_channel + block.begin)
      worker.columns = epilogue_.prepare(worker.tensors, {first_channel + block.begin, first_channel + block.end},
                                         floats(worker.scratch + columns_at_));
    float* const values = floats(worker.scratch + values_at_);
    const Index rows = Index(task.schedule->rows.size()), tiles = microkernel_.tiles(rows);
    const Index chunk_bytes = chunk_words_ * width_ * 4;
    Strip strip{};
    strip.a_step = a_step_;
    strip.prefetch_over(&strip, 0, 1);
    if (prefetch_source_) {
      const Index bytes = next_box_distance(task);
      strip.prefetch_over(a + bytes, bytes, tiles * words_ * panels.size());
    }
    for (Index chunk = 0; chunk < chunks_; ++chunk) {
      const bool last = chunk + 1 == chunks_;
      for (Index index = 0; index < panels.size(); ++index) {
        const Range columns = panels_.columns({panels.begin + index, panels.begin + index + 1});
        const Range channels{first_channel + columns.begin, first_channel + columns.end};
        panels_.select(weights, index, columns.size(), strip);
        strip.a = a + (conv_.depthwise ? index * width_ * 4 : 0);
        strip.partial = worker.scratch + partial_at_ + (chunks_ > 1 ? index * rows * width_ * 4 : 0);
        strip.add_partial = chunk > 0;
        if (last)
          strip.output = fused_ ? epilogue_.to_dst(worker.tensors, entry, task.outputs, worker.columns, channels.begin)
                                : epilogue_.to_scratch(values);
        if (prefetch_weights_) {
          const Index next = index + 1 < panels.size() ? (index + 1) * panels_.panel_bytes() + chunk * chunk_bytes
                             : last                    ? (next_panel - panels.begin) * panels_.panel_bytes()
                                                       : (chunk + 1) * chunk_bytes;
          strip.prefetch_over(weights.packed + next, chunk_bytes, tiles * chunk_words_);
        }
        run_strip(strip, *task.schedule, chunk, columns.size(), worker.zero_point);
        if (last && !fused_)
          epilogue_.finish(worker.tensors, entry, task.outputs, channels, worker.columns, values, task.outputs.count,
                           width_, floats(worker.scratch + spare_at_));
      }
    }
  }

  // Bytes from this box's inputs to the next one's, along the innermost axis that is cut.
  Index next_box_distance(const Scheduler::Task& task) const {
    int axis = kAxes - 1;
    while (axis > 0 && grid_.boxes()[axis] == 1) --axis;
    return task.inputs.count[axis] * a_strides_[axis];
  }

  void run_strip(Strip& strip, const Schedule& schedule, Index chunk, Index columns, Index zero_point) const {
    alignas(64) char initial[kMaxVectors * kVecBytes];
    for (const RowGroup& group : schedule.groups) {
      strip.segments = group.segments.data() + group.chunk_starts[chunk];
      strip.segments_end = group.segments.data() + group.chunk_starts[chunk + 1];
      if (strip.segments == strip.segments_end && strip.add_partial && !strip.output.data) continue;
      if (zero_point) {
        compensate(microkernel_, strip, columns, zero_point, initial);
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
  Index width_;
  Panels panels_;
  BoxGrid grid_;
  Scheduler scheduler_;
  bool staged_, fused_, rows_outer_;
  bool prefetch_weights_, prefetch_source_;
  ThreadGrid threads_;
  Index tap_words_, words_, chunk_words_, chunks_;
  Extents a_strides_;
  Index a_step_;
  ScratchLayout layout_;
  Index stage_at_, panels_at_, partial_at_, values_at_, spare_at_, columns_at_;
};

}  // namespace

std::unique_ptr<Kernel> make_kernel(const DirectParams& params) { return std::make_unique<Direct>(params); }

}  // namespace tunery::TUNERY_ISA
