// The direct algorithm on AMX: matmul, inner product, convolution forward and the gradient of its data.
//
// Threads form a grid over boxes of rows, panels of columns and splits of the input channels. A box is staged once,
// into L2. Then one chunk of one panel stays in L1 while the box's rows pass by it.
#include "amx/panels.h"
#include "amx/source.h"
#include "conv/epilogue.h"
#include "conv/split_sums.h"
#include "core/memory.h"
#include "geometry/thread_grid.h"

namespace tunery::TUNERY_ISA {
namespace amx {
namespace {

class Direct : public Kernel {
 public:
  explicit Direct(const AmxParams& params)
      : conv_(params.convolution),
        microkernel_(params.unit),
        product_(params.unit.product),
        epilogue_(conv_, params.attributes),
        zero_point_(params.attributes.src_zero_points),
        window_(params.source == Source::folded ? conv_.axes[3].kernel : 1),
        channel_blocks_(ceil_div(window_ * conv_.in_channels, terms_per_step(product_))),
        splits_(params.grid.splits),
        lattice_(conv_, params.box, window_ > 1, channel_blocks_, a_step_bytes(product_)),
        stager_(conv_, lattice_, product_, window_),
        packer_(conv_, params.attributes, product_, window_),
        staged_(params.source != Source::in_place),
        ahead_(params.packing == Packing::ahead),
        rows_outer_(params.rows_outer),
        prefetch_(params.prefetch && ahead_),
        block_panels_(std::min(packer_.count(), params.block_panels)),
        chunk_steps_(params.chunk_steps),
        threads_(params.threads, params.grid, conv_.batch_count() * conv_.groups * lattice_.grid().count(), 1,
                 packer_.count(), block_panels_),
        matrices_(conv_.groups),
        matrix_strides_(conv_.batch.size()) {
    for (std::size_t axis = conv_.batch.size(); axis-- > 0;)
      if (conv_.weights.batch_strides[axis])
        matrix_strides_[axis] = std::exchange(matrices_, matrices_ * conv_.batch[axis]);
    if (splits_ > channel_blocks_ || (splits_ > 1 && window_ > 1)) throw std::invalid_argument("too many splits");
    if (splits_ > 1) split_sums_.emplace(conv_, epilogue_, splits_, threads_.threads(), is_integer(product_));
    plan_addressing();
    plan_scratch();
  }

  Index packed_bytes() const override { return ahead_ ? matrices_ * packer_.count() * packer_.panel_bytes() : 0; }
  Index scratch_bytes() const override {
    return threads_.scratch_bytes(layout_.size()) + (split_sums_ ? split_sums_->scratch_bytes() : 0);
  }

  void pack(Addresses tensors, char* packed) const override {
    if (!ahead_) return;
    const int parts = packing_parts(packed_bytes());
    const Buffer scratch(parts * packer_.scratch_bytes());
    parallel(parts, [&](int part) {
      const Range items = share(matrices_ * packer_.count(), parts, part);
      for (Index item = items.begin; item < items.end; ++item)
        pack_panel(tensors, item, packed + item * packer_.panel_bytes(),
                   scratch.data() + part * packer_.scratch_bytes());
    });
  }

  void run(Addresses tensors, const char* packed, char* scratch) const override {
    const int zero_point = zero_point_ ? int(load_scalar(zero_point_->type, tensors[zero_point_->slot])) : 0;
    char* const shared = scratch + threads_.scratch_bytes(layout_.size());
    const auto start = [=](char* own) {
      return Worker{Microkernel::Tiles(microkernel_), tensors, packed, own, shared, zero_point};
    };
    threads_.run(scratch, layout_.size(), start, [this](Worker& worker, const ThreadGrid::Share& own, Index item) {
      if (rows_outer_) {
        const Range block = own.panels.part(own.panel_blocks, item % own.panel_blocks);
        const Index next = block.end < own.panels.end ? block.end : own.panels.begin;
        run_block(worker, own.rows.begin + item / own.panel_blocks, own.split, block, next);
      } else {
        const Range block = own.panels.part(own.panel_blocks, item / own.row_blocks);
        const Index task = own.rows.begin + item % own.row_blocks;
        run_block(worker, task, own.split, block, task + 1 < own.rows.end ? block.begin : block.end);
      }
    });
    if (split_sums_) split_sums_->finish(tensors, shared);
  }

  // Counts vector instructions' worth of time.
  Workload workload() const override {
    Workload workload = threads_.workload([&](const ThreadGrid::Share& own) {
      const BoxGrid& grid = lattice_.grid();
      double steps = 0;
      for (Index task = own.rows.begin; task < own.rows.end; ++task)
        for (Index phase = 0; phase < Index(lattice_.phases().size()); ++phase)
          steps += lattice_.slots(grid.box(grid.coordinates(task % grid.count())), phase).size() / kTileRows *
                   steps_of(phase, own.split).size();
      return steps * ceil_div(packer_.columns(own.panels).size(), kWidth / 2) * instructions_per_step();
    });
    if (split_sums_) split_sums_->add_to(workload);
    return workload;
  }

 private:
  // One thread's tiles and scratch, and what that holds from the block before.
  struct Worker {
    Microkernel::Tiles tiles;
    Addresses tensors;
    const char* packed;
    char* scratch;
    char* shared_scratch;
    int zero_point;
    Index staged_box = -1, packed_panel = -1;
    Epilogue::Columns columns{};
  };

  // Of one tile of sums. A product of tiles takes 16 cycles, in which two vector instructions could start each.
  Index instructions_per_step() const { return 32 * planes(product_) * (planes(product_) + 1) / 2; }

  // Whether finished sums pass through a box of f32 in the thread's scratch.
  bool has_long_epilogue() const { return !split_sums_ && !epilogue_.is_short(); }

  Range blocks_of(Index split) const { return share(channel_blocks_, splits_, split); }

  // A phase's steps go through all of its taps for each block of channels in turn.
  Range steps_of(Index phase, Index split) const {
    const Index taps = Index(lattice_.phases()[phase].steps.size()) / channel_blocks_;
    return {blocks_of(split).begin * taps, blocks_of(split).end * taps};
  }

  void plan_addressing() {
    if (!staged_) lattice_.read_in_place(conv_.src.strides[0] * size_of(conv_.src.type));
    const Extents c_strides = split_sums_ ? split_sums_->strides() : conv_.dst.byte_strides();
    lattice_.build(has_long_epilogue() ? std::nullopt : std::optional(c_strides), kSumsPitch);
  }

  void plan_scratch() {
    const Index box_bytes = has_long_epilogue() ? volume(lattice_.grid().extent()) * kSumsPitch : 0;
    stage_at_ = layout_.add(staged_ ? lattice_.bytes() : 0);
    panels_at_ = layout_.add(ahead_ ? 0 : block_panels_ * packer_.panel_bytes());
    buffer_at_ = layout_.add(std::max(stager_.scratch_bytes(), ahead_ ? 0 : packer_.scratch_bytes()));
    partial_at_ = layout_.add(lattice_.most_slots() * kSumsPitch);
    values_at_ = layout_.add(box_bytes);
    spare_at_ = layout_.add(box_bytes);
    columns_at_ = layout_.add(Epilogue::columns_bytes(block_panels_ * kWidth));
  }

  // `index` counts the panels of all distinct matrices.
  void pack_panel(Addresses tensors, Index index, char* to, char* scratch) const {
    const Index matrix = index / packer_.count();
    Index offset = 0;
    for (std::size_t axis = 0; axis < conv_.batch.size(); ++axis)
      if (matrix_strides_[axis])
        offset += matrix / matrix_strides_[axis] % conv_.batch[axis] * conv_.weights.batch_strides[axis];
    packer_.pack(tensors, offset, matrix % conv_.groups, index % packer_.count(), to, scratch);
  }

  const char* weights(Worker& worker, Index entry, Index group, Range panels) const {
    const Index first = (conv_.batch_offset(entry, matrix_strides_) + group) * packer_.count() + panels.begin;
    if (ahead_) return worker.packed + first * packer_.panel_bytes();
    char* const own = worker.scratch + panels_at_;
    if (std::exchange(worker.packed_panel, first) != first)
      for (Index index = 0; index < panels.size(); ++index)
        pack_panel(worker.tensors, first + index, own + index * packer_.panel_bytes(), worker.scratch + buffer_at_);
    return own;
  }

  // Padding holds the zero point where a byte can, so that all rows make up for it alike.
  bool pads_with(int zero_point) const {
    return zero_point == (product_ == Product::s8s8 ? std::int8_t(zero_point) : std::uint8_t(zero_point));
  }

  const char* source(Worker& worker, Index task, Index split, Index entry, Index group, const Box& outputs) const {
    char* const base = conv_.src.base(worker.tensors, conv_.batch_offset(entry, conv_.src.batch_strides));
    const Index first_channel = group * conv_.in_channels;
    if (!staged_) return base + outputs.begin[0] * lattice_.row_pitch() + first_channel * size_of(conv_.src.type);
    const Index box = task * splits_ + split, terms = terms_per_step(product_);
    const Range blocks = blocks_of(split);
    const Range channels{first_channel + blocks.begin * terms,
                         first_channel + std::min(blocks.end * terms, conv_.in_channels)};
    if (std::exchange(worker.staged_box, box) != box)
      stager_.stage(base, channels, outputs, pads_with(worker.zero_point) ? worker.zero_point : 0,
                    worker.scratch + stage_at_ + blocks.begin * lattice_.block_pitch(),
                    floats(worker.scratch + buffer_at_));
    return worker.scratch + stage_at_;
  }

  // `next_panel` is the first that the thread will need afterwards.
  void run_block(Worker& worker, Index task, Index split, Range panels, Index next_panel) const {
    const BoxGrid& grid = lattice_.grid();
    const Index matrix = task / grid.count(), entry = matrix / conv_.groups, group = matrix % conv_.groups;
    const Box outputs = grid.box(grid.coordinates(task % grid.count()));
    const Index first_channel = group * conv_.out_channels;
    const Range block = packer_.columns(panels);
    if (!split_sums_ && worker.columns.first != first_channel + block.begin)
      worker.columns = epilogue_.prepare(worker.tensors, {first_channel + block.begin, first_channel + block.end},
                                         floats(worker.scratch + columns_at_));
    float* const values = floats(worker.scratch + values_at_);
    Strip strip{};
    strip.a = source(worker, task, split, entry, group, outputs);
    strip.b = weights(worker, entry, group, panels);
    strip.row_pitch = lattice_.row_pitch();
    strip.partial = worker.scratch + partial_at_;
    for (Index panel = panels.begin; panel < panels.end; ++panel, strip.b += packer_.panel_bytes()) {
      const Range columns = packer_.columns({panel, panel + 1});
      const Range channels{first_channel + columns.begin, first_channel + columns.end};
      const Output output =
          split_sums_           ? split_sums_->output(worker.shared_scratch, split, matrix, outputs, columns.begin)
          : has_long_epilogue() ? epilogue_.to_scratch(values)
                                : epilogue_.to_dst(worker.tensors, entry, outputs, worker.columns, channels.begin);
      const Index to_next = panel + 1 < panels.end ? 1 : next_panel - panel;
      const int zero_point = split == 0 ? worker.zero_point : 0;  // One split makes up for it in all channels.
      run_panel(strip, output, outputs, columns.size(), split, zero_point, to_next * packer_.panel_bytes());
      if (has_long_epilogue())
        epilogue_.finish(worker.tensors, entry, outputs, channels, worker.columns, values, outputs.count, kWidth,
                         floats(worker.scratch + spare_at_));
    }
  }

  // The next panel lies `to_next` bytes on.
  void run_panel(Strip& strip, const Output& output, const Box& outputs, Index columns, Index split, int zero_point,
                 Index to_next) const {
    alignas(64) char initial[kSumsPitch];
    const char* next = strip.b + to_next + blocks_of(split).begin * lattice_.taps() * b_step_bytes(product_);
    for (Index phase = 0; phase < Index(lattice_.phases().size()); ++phase) {
      const std::vector<Segment>& steps = lattice_.phases()[phase].steps;
      const std::vector<Row>& rows = lattice_.slots(outputs, phase);
      const Range own = steps_of(phase, split);
      const Index slots = Index(rows.size()), chunks = std::max<Index>(1, ceil_div(own.size(), chunk_steps_));
      strip.add_partial = zero_point && !pads_with(zero_point) && staged_;
      strip.initial = zero_point && !strip.add_partial ? initial : nullptr;
      if (strip.initial) compensate(strip.b, phase, std::nullopt, zero_point, initial);
      if (strip.add_partial) compensate_each_row(strip, outputs, phase, zero_point);
      for (Index chunk = 0; chunk < chunks; ++chunk, strip.add_partial = true) {
        const Range some = own.part(chunks, chunk);
        strip.segments = steps.data() + some.begin, strip.segments_end = steps.data() + some.end;
        strip.output = chunk + 1 == chunks ? output : Output{};
        const Index bytes = prefetch_ ? some.size() * b_step_bytes(product_) : 0;
        Microkernel::prefetch(strip, slots, std::exchange(next, next + bytes), bytes);
        microkernel_.run(strip, columns, rows.data(), slots);
      }
    }
  }

  // Writes -zero_point times the weights of a phase's taps: of all, or of those that meet an input at `position`.
  void compensate(const char* panel, Index phase, const std::optional<Extents>& position, int zero_point,
                  char* to) const {
    UVec sums[kWidth / kLanes] = {};
    Index index = 0;
    for_each_position(conv_.kernel(), [&](const Extents& tap) {
      const char* const own = packer_.tap_sums(panel, index++);
      for (int axis = 0; axis < kAxes; ++axis) {
        const Axis& along = conv_.axes[axis];
        const Index at =
            along.origin(position.value_or(lattice_.phases()[phase].first)[axis]) + tap[axis] * along.dilation;
        if (along.divisor > 1 && at % along.divisor) return;
        if (position && (at < 0 || at >= along.input * along.divisor)) return;
      }
      for (int v = 0; v < kWidth / kLanes; ++v) sums[v] += read<UVec>(own + v * kVecBytes);
    });
    for (int v = 0; v < kWidth / kLanes; ++v) write(to + v * kVecBytes, sums[v] * std::uint32_t(-zero_point));
  }

  void compensate_each_row(const Strip& strip, const Box& outputs, Index phase, int zero_point) const {
    char* to = strip.partial;
    for (const Row& row : lattice_.slots(outputs, phase)) {
      Extents position = lattice_.position(row, phase);
      for (int axis = 0; axis < kAxes; ++axis) position[axis] += outputs.begin[axis];
      compensate(strip.b, phase, position, zero_point, std::exchange(to, to + kSumsPitch));
    }
  }

  Convolution conv_;
  Microkernel microkernel_;
  Product product_;
  Epilogue epilogue_;
  std::optional<Coefficients> zero_point_;
  Index window_, channel_blocks_, splits_;
  Lattice lattice_;
  SourceStager stager_;
  PanelPacker packer_;
  bool staged_, ahead_, rows_outer_, prefetch_;
  Index block_panels_, chunk_steps_;
  ThreadGrid threads_;
  std::optional<SplitSums> split_sums_;
  Index matrices_;
  std::vector<Index> matrix_strides_;  // Distinct matrices of weights per step of each batch axis.
  ScratchLayout layout_;
  Index stage_at_, panels_at_, buffer_at_, partial_at_, values_at_, spare_at_, columns_at_;
};

}  // namespace
}  // namespace amx

std::unique_ptr<Kernel> make_kernel(const AmxParams& params) { return std::make_unique<amx::Direct>(params); }

}  // namespace tunery::TUNERY_ISA
