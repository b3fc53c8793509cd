// Attention for a few queries, as in decoding, with a vector along the width. Memory sets its speed.
//
// Threads share out units, and also splits of the keys. Each split leaves its own running softmax, and the thread that
// finishes a unit's last split merges them all, in a fixed order.
#include <atomic>
#include <cmath>
#include <new>

#include "attention/mask.h"
#include "attention/row_products.h"
#include "core/memory.h"
#include "eltwise/math.h"
#include "isa/convert.h"
#include "isa/lanes.h"

namespace tunery::TUNERY_ISA {
namespace {

// solvers/attention.py has the same limit.
constexpr Index kLargestBundle = 8;

// One column's running softmax over one split. Its weighted sum of values follows it in memory.
struct Running {
  Vec base;          // The same in all lanes.
  Vec total_weight;  // Spread over the lanes.

  float* sums() { return reinterpret_cast<float*>(this + 1); }
};

// Turns `count` scores, of which the first `seen` are visible, into weights, and brings `running` to the same base.
void weigh(Running& running, Index width, float* scores, Index seen, Index count) {
  Vec largest = running.base;
  for (Index at = 0; at < count; at += kLanes) {
    const Vec visible = keep_first(load(scores + at), int(seen - at), broadcast(-INFINITY));
    store(scores + at, visible);
    largest = max(visible, largest);  // NaN is passed over here, and comes through its exponential.
  }
  largest = max_of_lanes(largest);
  Vec total{};
  for (Index at = 0; at < count; at += kLanes) {
    const Vec weight = exp_bounded(load(scores + at) - largest);
    store(scores + at, weight);
    total += weight;
  }
  if (largest[0] > running.base[0]) {
    const Vec factor = exp_bounded(running.base - largest);
    for (Index at = 0; at < width; at += kLanes) store(running.sums() + at, load(running.sums() + at) * factor);
    running.total_weight *= factor;
    running.base = largest;
  }
  running.total_weight += total;
}

// A unit while one thread works on one of its splits.
struct Member {
  Unit unit;
  Columns columns;
  float* queries;
  char* state;
  bool passed_faint;
};

class AttentionRows : public Kernel {
 public:
  explicit AttentionRows(const AttentionRowsParams& params)
      : p_(params.attention),
        threads_(int(params.threads)),
        units_(p_.batch * p_.kv_heads),
        columns_(p_.group * p_.queries),
        splits_(params.splits),
        key_block_(params.key_block),
        bundle_(params.bundle),
        width_(round_up(p_.width, kLanes)),
        running_bytes_(sizeof(Running) + 4 * width_),
        state_bytes_(round_up(columns_ * running_bytes_, kCacheLine)) {
    if (columns_ > kMostColumns || bundle_ > kLargestBundle || key_block_ % kLanes)
      throw std::invalid_argument("no such blocking of attention by rows");

    ScratchLayout part;
    part.add(bundle_ * columns_ * width_ * 4);
    scores_at_ = part.add(columns_ * key_block_ * 4);
    staged_at_ = part.add(key_block_ * width_ * 4);
    part_bytes_ = part.size();

    ScratchLayout all;
    all.add(splits_ > 1 ? units_ * sizeof(Counter) : 0);
    states_at_ = all.add((splits_ > 1 ? splits_ * units_ : threads_ * bundle_) * state_bytes_);
    parts_at_ = all.add(threads_ * part_bytes_);
    scratch_bytes_ = all.size();
  }

  Index scratch_bytes() const override { return scratch_bytes_; }

  void run(Addresses tensors, const char*, char* scratch) const override {
    Counter* const finished = reinterpret_cast<Counter*>(scratch);
    for (Index unit = 0; splits_ > 1 && unit < units_; ++unit) new (finished + unit) Counter(0);
    parallel(threads_, [&](int part) {
      char* const own = scratch + parts_at_ + part * part_bytes_;
      if (width_ > p_.width) std::memset(own, 0, part_bytes_);
      const Range tasks = share(splits_ * units_, threads_, part);
      for (Index task = tasks.begin, count; task < tasks.end; task += count) {
        const Index split = task / units_, first = task % units_;
        count = std::min({bundle_, tasks.end - task, units_ - first});
        Member members[kLargestBundle];
        for (Index i = 0; i < count; ++i) {
          members[i].unit = Unit(p_, tensors, first + i);
          members[i].queries = reinterpret_cast<float*>(own) + i * columns_ * width_;
          members[i].state = scratch + states_at_ + (splits_ > 1 ? task + i : part * bundle_ + i) * state_bytes_;
          load_queries(members[i]);
        }
        run_split(members, count, split, own);
        for (Index i = 0; i < count; ++i)
          if (splits_ == 1 || finished[first + i].fetch_add(1, std::memory_order_acq_rel) == splits_ - 1)
            store_results(members[i].columns, members[i].state - split * units_ * state_bytes_);
      }
    });
  }

 private:
  using Counter = std::atomic<int>;

  Running& running(char* state, Index column) const {
    return *reinterpret_cast<Running*>(state + column * running_bytes_);
  }

  void load_queries(Member& member) const {
    member.unit.locate(0, columns_, member.columns);
    for (Index column = 0; column < columns_; ++column)
      stage(p_, {member.columns.query[column], 0}, 1, member.queries + column * width_, width_);
    for (Index at = 0; at < columns_ * width_; at += kLanes)
      store(member.queries + at, load(member.queries + at) * p_.scale);
  }

  void restart(Member& member) const {
    std::memset(member.state, 0, state_bytes_);
    for (Index column = 0; column < columns_; ++column) running(member.state, column).base = broadcast(kFirstBase);
    member.passed_faint = false;
  }

  bool needs_faint_keys(const Member& member) const {
    for (Index column = 0; member.passed_faint && column < columns_; ++column)
      if (running(member.state, column).base[0] <= kOutweighsFaint) return true;
    return false;
  }

  void run_split(Member* members, Index count, Index split, char* scratch) const {
    const Index visible = members[0].columns.most_visible();
    const Range vectors = share(ceil_div(visible, kLanes), splits_, split);
    const Range keys{vectors.begin * kLanes, std::min(vectors.end * kLanes, visible)};
    pass_over_keys(members, count, keys, false, scratch);
    for (Index i = 0; i < count; ++i)
      if (needs_faint_keys(members[i])) pass_over_keys(members + i, 1, keys, true, scratch);
  }

  // Where tokens are outermost, members that take turns read one stretch of memory between them.
  void pass_over_keys(Member* members, Index count, Range keys, bool with_faint, char* scratch) const {
    for (Index i = 0; i < count; ++i) restart(members[i]);
    for (Index first = keys.begin; first < keys.end; first += key_block_) {
      const Range block{first, std::min(first + key_block_, keys.end)};
      for (Index i = 0; i < count; ++i) {
        Member& member = members[i];
        const Span span =
            p_.mask && !with_faint ? find_span(*p_.mask, member.columns, block) : Span::whole(block.size(), with_faint);
        member.passed_faint |= span.faint;
        if (span.size() == 0) continue;
        const bool is_last = i + 1 == count && block.end == keys.end;
        const Tokens next =
            i + 1 < count ? members[i + 1].unit.keys().from(first) : members[0].unit.keys().from(block.end);
        attend(member, {first + span.begin, first + span.end}, span.biased, is_last ? nullptr : next.data, scratch);
      }
    }
  }

  // Tokens are read in place unless that would pass their ends. `next`, if any, is prefetched meanwhile.
  Stream stream(Tokens tokens, Index count, Index least_count, const char* next, char* scratch) const {
    if (width_ == p_.width && count >= least_count) {
      const Index ahead =
          next ? reinterpret_cast<std::intptr_t>(next) - reinterpret_cast<std::intptr_t>(tokens.data) : 0;
      return {p_.type, tokens, count, width_, ahead};
    }
    float* const staged = reinterpret_cast<float*>(scratch + staged_at_);
    return {DType::f32, stage(p_, tokens, count, staged, width_), count, width_, 0};
  }

  void attend(Member& member, Range range, bool biased, const char* next_keys, char* scratch) const {
    const Index count = range.size();
    const Tokens keys = member.unit.keys().from(range.begin), values = member.unit.values().from(range.begin);
    const FloatRows scores{reinterpret_cast<float*>(scratch + scores_at_), key_block_};
    score_keys(stream(keys, count, kLanes, values.data, scratch), columns_, {member.queries, width_}, scores);
    for (Index column = 0; column < columns_; ++column) {
      float* const row = scores[column];
      if (biased) add_mask_to_row(*p_.mask, member.columns.mask[column], range, row);
      const Index seen = std::clamp<Index>(member.columns.visible[column] - range.begin, 0, count);
      weigh(running(member.state, column), width_, row, seen, count);
    }
    const FloatRows sums{running(member.state, 0).sums(), running_bytes_ / 4};
    add_values(stream(values, count, 1, next_keys, scratch), columns_, scores, sums);
  }

  // `state` is that of the unit's first split, and the others are merged into it.
  void store_results(const Columns& columns, char* state) const {
    for (Index column = 0; column < columns_; ++column) {
      Running& merged = running(state, column);
      float* const sums = merged.sums();
      for (Index split = 1; split < splits_; ++split) {
        Running& other = running(state + split * units_ * state_bytes_, column);
        const Vec base = max(merged.base, other.base);
        const Vec ours = exp_bounded(merged.base - base), theirs = exp_bounded(other.base - base);
        for (Index at = 0; at < width_; at += kLanes)
          store(sums + at, fma(load(sums + at), ours, load(other.sums() + at) * theirs));
        merged = {base, fma(merged.total_weight, ours, other.total_weight * theirs)};
      }
      const Vec factor = normalizer(p_, sum_of_lanes(merged.total_weight));
      for (Index at = 0; at < width_; at += kLanes) store(sums + at, load(sums + at) * factor);
      store_block(sums, width_, 1, p_.width, {p_.type, columns.dst[column], 0, 1});
    }
  }

  AttentionParams p_;
  int threads_;
  Index units_, columns_, splits_, key_block_, bundle_;
  Index width_;  // Padded to whole vectors, with zeros.
  Index running_bytes_, state_bytes_;
  Index scores_at_, staged_at_, part_bytes_, states_at_, parts_at_, scratch_bytes_;
};

}  // namespace

std::unique_ptr<Kernel> make_kernel(const AttentionRowsParams& params) {
  return std::make_unique<AttentionRows>(params);
}

}  // namespace tunery::TUNERY_ISA
