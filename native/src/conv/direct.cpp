// The direct algorithm, as an implicit GEMM: matmul, inner product, convolution forward and the gradient of its data.
//
// Threads form a grid over boxes of rows and panels of columns. Each walks its share in blocks; within a block, one
// chunk of one panel of the weights stays in L1 while the box's rows stream past it.
#include "conv/coefficients.h"
#include "conv/epilogue.h"
#include "conv/staging.h"
#include "conv/weights.h"
#include "geometry/thread_grid.h"

namespace tunery::TUNERY_ISA {
namespace {

// Where the panels of the weights come from.
enum class Packing { ahead, each_run, none };

class Direct : public Kernel {
 public:
  Direct(const Params& params, const Params& config)
      : conv_(params["convolution"]),
        dot_(parse_dot(config["dot"].text())),
        microkernel_(config, dot_, conv_.depthwise),
        epilogue_(conv_, params["attributes"]),
        src_zero_points_(Coefficients::optional(params["attributes"], "src_zero_points")),
        stager_(conv_.src, dot_, src_zero_points_, config),
        width_(microkernel_.width()),
        weights_(conv_, params["attributes"], width_),
        grid_(conv_.outputs(), to_extents(config["box"])),
        scheduler_(conv_, grid_),
        packing_(config["packing"].text() == "ahead"      ? Packing::ahead
                 : config["packing"].text() == "each_run" ? Packing::each_run
                                                          : Packing::none),
        staged_(config["staged"].flag()),
        fused_(epilogue_.fits_in_registers(dot_)),
        rows_outer_(config["rows_outer"].flag()),
        prefetch_weights_(config["prefetch"].text() == "weights"),
        prefetch_source_(config["prefetch"].text() == "source" && !staged_),
        panels_(ceil_div(conv_.out_channels, width_)),
        block_panels_(std::min(panels_, config["block_panels"].integer())),
        threads_(config, conv_.batch_count() * conv_.groups * grid_.count(), 1, panels_, block_panels_),
        tap_words_(ceil_div(conv_.in_channels, elements_per_word(dot_))),
        words_(tap_words_ * conv_.taps()),
        chunk_words_(config["chunk_words"].integer()),
        chunks_(ceil_div(words_, chunk_words_)),
        panel_bytes_(words_ * width_ * 4 + config["panel_padding"].integer() * kCacheLine) {
    Index matrices = conv_.groups;
    packed_strides_.resize(conv_.batch.size());
    for (std::size_t axis = conv_.batch.size(); axis-- > 0;)
      if (conv_.weights.batch_strides[axis])
        packed_strides_[axis] = std::exchange(matrices, matrices * conv_.batch[axis]);
    packed_bytes_ = packing_ == Packing::ahead ? matrices * panels_ * panel_bytes_ : 0;
    plan_addressing(config["stage_padding"].integer() * kCacheLine);
    plan_scratch();
  }

  Index packed_bytes() const override { return packed_bytes_; }
  Index scratch_bytes() const override { return threads_.scratch_bytes(layout_.size()); }

  void pack(Addresses tensors, char* packed) const override {
    if (packing_ != Packing::ahead) return;
    const Buffer slab(weights_.scratch_bytes());
    Index next = 0;
    for (Index entry = 0; entry < conv_.batch_count(); ++entry) {
      if (conv_.batch_offset(entry, packed_strides_) != next) continue;
      for (Index group = 0; group < conv_.groups; ++group, ++next)
        pack_panels(tensors, entry, group, {0, panels_}, packed + next * panels_ * panel_bytes_, slab.data());
    }
  }

  void run(Addresses tensors, const char* packed, char* scratch) const override {
    const auto start = [=](char* own) { return Worker{tensors, packed, own, unsigned_zero_point(tensors)}; };
    threads_.run(scratch, layout_.size(), start, [this](Worker& worker, const ThreadGrid::Share& own, Index item) {
      const Index inner = rows_outer_ ? own.panel_blocks : own.row_blocks, major = item / inner, minor = item % inner;
      const Index task = own.rows.begin + (rows_outer_ ? major : minor);
      const Range panels = own.panels.part(own.panel_blocks, rows_outer_ ? minor : major);
      const bool wraps = minor + 1 == inner;
      run_block(worker, task, panels, rows_outer_ == wraps ? (wraps ? own.panels.begin : panels.begin) : panels.end);
    });
  }

 private:
  // One thread's scratch, and what it holds from the block before.
  struct Worker {
    Addresses tensors;
    const char* packed;
    char* scratch;
    Index zero_point;
    Index staged_task = -1, packed_panel = -1;
    Epilogue::Columns columns{};
  };

  void plan_addressing(Index stage_padding) {
    Addressing addressing{{}, 4, {}, width_ * 4, tap_words_, chunk_words_};
    const Index position_bytes = 4 * tap_words_ * (conv_.depthwise ? block_panels_ * width_ : 1) + stage_padding;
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
    const Index own_panels = packing_ == Packing::each_run ? block_panels_ : packing_ == Packing::none;
    stage_at_ = layout_.add(staged_ ? scheduler_.input_extent()[0] * a_strides_[0] : 0);
    panels_at_ = layout_.add(own_panels * panel_bytes_);
    slab_at_ = layout_.add(own_panels ? weights_.scratch_bytes() : 0);
    partial_at_ = layout_.add(chunks_ > 1 ? block_panels_ * box_bytes : 0);
    values_at_ = layout_.add(fused_ ? 0 : box_bytes);
    spare_at_ = layout_.add(fused_ ? 0 : box_bytes);
    columns_at_ = layout_.add(Epilogue::columns_bytes(block_panels_ * width_));
  }

  Range columns_of(Range panels) const {
    return {panels.begin * width_, std::min(panels.end * width_, conv_.out_channels)};
  }

  void pack_panels(Addresses tensors, Index entry, Index group, Range panels, char* to, char* slab) const {
    for (Index panel = panels.begin; panel < panels.end; ++panel, to += panel_bytes_)
      weights_.pack(tensors, conv_.batch_offset(entry, conv_.weights.batch_strides), group,
                    columns_of({panel, panel + 1}), dot_, to, floats(slab));
  }

  // The first row of the box, staged if need be.
  const char* source(Worker& worker, Index task, Index entry, const Box& inputs, Range channels) const {
    char* const base = conv_.src.base(worker.tensors, conv_.batch_offset(entry, conv_.src.batch_strides));
    if (!staged_) return base + inner(inputs.begin, a_strides_) + channels.begin * size_of(conv_.src.type);
    if (std::exchange(worker.staged_task, task) != task || conv_.depthwise)
      stager_.stage(worker.tensors, base, inputs, channels, worker.scratch + stage_at_, a_strides_);
    return worker.scratch + stage_at_;
  }

  // The block's first panel, packed if need be. Without packing, only a panel that ends inside a vector is.
  const char* packed_panels(Worker& worker, Index entry, Index group, Range panels) const {
    const Index first = (conv_.batch_offset(entry, packed_strides_) + group) * panels_ + panels.begin;
    if (packing_ == Packing::ahead) return worker.packed + first * panel_bytes_;
    if (packing_ == Packing::none) panels.begin = panels.end - (columns_of(panels).size() % kLanes != 0);
    if (std::exchange(worker.packed_panel, first) != first)
      pack_panels(worker.tensors, entry, group, panels, worker.scratch + panels_at_, worker.scratch + slab_at_);
    return worker.scratch + panels_at_;
  }

  void select_panel(Strip& strip, const Worker& worker, Index entry, Index group, const char* packed, Index index,
                    Range columns) const {
    const WeightsView& view = conv_.weights;
    if (packing_ == Packing::none && columns.size() % kLanes == 0) {
      const Index offset = conv_.batch_offset(entry, view.batch_strides) + group * view.group_stride + columns.begin;
      strip.b = worker.tensors[view.slot] + 4 * offset;
      strip.b_step = 4 * view.in_stride;
    } else {
      strip.b = packed + (packing_ == Packing::none ? 0 : index * panel_bytes_);
      strip.b_step = 4 * round_up(columns.size(), kLanes);
    }
  }

  void run_block(Worker& worker, Index task_index, Range panels, Index next_panel) const {
    const Index matrix = task_index / grid_.count(), entry = matrix / conv_.groups, group = matrix % conv_.groups;
    const Scheduler::Task task = scheduler_.task(task_index % grid_.count());
    const Range block = columns_of(panels);
    const Index first_channel = group * conv_.out_channels;
    const Range in_channels =
        conv_.depthwise ? block : Range{group * conv_.in_channels, (group + 1) * conv_.in_channels};
    const char* const a = source(worker, task_index, entry, task.inputs, in_channels);
    const char* const packed = packed_panels(worker, entry, group, panels);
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
        const Range columns = columns_of({panels.begin + index, panels.begin + index + 1});
        const Range channels{first_channel + columns.begin, first_channel + columns.end};
        select_panel(strip, worker, entry, group, packed, index, columns);
        strip.a = a + (conv_.depthwise ? index * width_ * 4 : 0);
        strip.partial = worker.scratch + partial_at_ + (chunks_ > 1 ? index * rows * width_ * 4 : 0);
        strip.add_partial = chunk > 0;
        if (last)
          strip.output = fused_ ? epilogue_.to_dst(worker.tensors, entry, task.outputs, worker.columns, channels.begin)
                                : epilogue_.to_scratch(values);
        if (prefetch_weights_) {
          const Index next = index + 1 < panels.size() ? (index + 1) * panel_bytes_ + chunk * chunk_bytes
                             : last                    ? (next_panel - panels.begin) * panel_bytes_
                                                       : (chunk + 1) * chunk_bytes;
          strip.prefetch_over(packed + next, chunk_bytes, tiles * chunk_words_);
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
        compensate(strip, columns, zero_point, initial);
        strip.initial = initial;
      }
      microkernel_.run(strip, columns, schedule.rows.data(), group.first_row, group.rows);
    }
  }

  // What VNNI, which takes the source as it is stored (s8 plus 128), has yet to subtract from it.
  Index unsigned_zero_point(Addresses tensors) const {
    if (dot_ != Dot::u8s8) return 0;
    const Index given =
        src_zero_points_ ? Index(load_scalar(src_zero_points_->type, tensors[src_zero_points_->slot])) : 0;
    return given + (conv_.src.type == DType::s8 ? 128 : 0);
  }

  // Gives -zero_point times the sum of the weights that the strip's segments meet, by multiplying with a row of ones.
  void compensate(const Strip& strip, Index columns, Index zero_point, char* to) const {
    const std::uint32_t ones = 0x01010101;
    const Row row{};
    Segment segment;
    Strip sums{reinterpret_cast<const char*>(&ones), strip.b, 0, strip.b_step, &segment, &segment + 1};
    sums.partial = to;
    sums.add_partial = true;
    sums.prefetch_over(to, 0, 1);
    std::memset(to, 0, kMaxVectors * kVecBytes);
    for (const Segment* from = strip.segments; from != strip.segments_end; ++from) {
      segment = {0, from->b, from->words};
      microkernel_.run(sums, columns, &row, 0, 1);
    }
    for (int v = 0; v < kMaxVectors; ++v)
      write(to + v * kVecBytes, read<UVec>(to + v * kVecBytes) * std::uint32_t(-zero_point));
  }

  Convolution conv_;
  Dot dot_;
  Microkernel microkernel_;
  Epilogue epilogue_;
  std::optional<Coefficients> src_zero_points_;
  Stager stager_;
  Index width_;
  WeightsReader weights_;
  BoxGrid grid_;
  Scheduler scheduler_;
  Packing packing_;
  bool staged_, fused_, rows_outer_;
  bool prefetch_weights_, prefetch_source_;
  Index panels_, block_panels_;
  ThreadGrid threads_;
  Index tap_words_, words_, chunk_words_, chunks_, panel_bytes_, packed_bytes_;
  std::vector<Index> packed_strides_;  // Matrices of packed weights per step of each batch axis.
  Extents a_strides_;
  Index a_step_;
  ScratchLayout layout_;
  Index stage_at_, panels_at_, slab_at_, partial_at_, values_at_, spare_at_, columns_at_;
};

}  // namespace

std::unique_ptr<Kernel> make_direct(const Params& params) { return std::make_unique<Direct>(params, params["config"]); }

}  // namespace tunery::TUNERY_ISA
