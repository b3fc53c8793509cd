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
constexpr Index kLargestBundle = 32;
// Keys that share one step of the running softmax, at the least.
constexpr Index kLeastBlock = 128;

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
  Tokens keys, values;
  Columns columns;
  float *queries, *scores;
  char* state;
  Range span;  // Of the current block's keys, those that it attends to.
  bool biased, passed_faint;
};

class AttentionRows : public Kernel {
 public:
  explicit AttentionRows(const AttentionRowsParams& params)
      : p_(params.attention),
        threads_(int(params.threads)),
        units_(p_.batch * p_.kv_heads),
        columns_(p_.group * p_.queries),
        splits_(params.splits),
        turn_(round_up(params.key_block, kLanes)),
        block_(round_up(kLeastBlock, turn_)),
        scores_pitch_(block_ + kLanes),
        bundle_(params.bundle),
        width_(round_up(p_.width, kLanes)),
        running_bytes_(sizeof(Running) + 4 * width_),
        state_bytes_(round_up(columns_ * running_bytes_, kCacheLine)) {
    if (columns_ > kMostColumns || bundle_ > kLargestBundle)
      throw std::invalid_argument("no such blocking of attention by rows");

    ScratchLayout part;
    part.add(bundle_ * columns_ * width_ * 4);
    scores_at_ = part.add(bundle_ * columns_ * scores_pitch_ * 4);
    staged_at_ = part.add(turn_ * width_ * 4);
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
          members[i].scores = reinterpret_cast<float*>(own + scores_at_) + i * columns_ * scores_pitch_;
          members[i].queries = reinterpret_cast<float*>(own) + i * columns_ * width_;
          members[i].state = scratch + states_at_ + (splits_ > 1 ? task + i : part * bundle_ + i) * state_bytes_;
          open(members[i], Unit(p_, tensors, first + i));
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

  void open(Member& member, const Unit& unit) const {
    member.keys = unit.keys(), member.values = unit.values();
    unit.locate(0, columns_, member.columns);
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

  void pass_over_keys(Member* members, Index count, Range keys, bool with_faint, char* scratch) const {
    Member* const end = members + count;
    for (Member* member = members; member != end; ++member) restart(*member);
    for (Index first = keys.begin; first < keys.end; first += block_) {
      const Range block{first, std::min(first + block_, keys.end)};
      for (Member* member = members; member != end; ++member) {
        const Span span = p_.mask && !with_faint ? find_span(*p_.mask, member->columns, block)
                                                 : Span::whole(block.size(), with_faint);
        member->passed_faint |= span.faint;
        member->biased = span.biased;
        member->span = {first + span.begin, first + span.end};
      }
      attend(members, count, block, block.end < keys.end ? block.end : block.begin, scratch);
    }
  }

  void attend(Member* members, Index count, Range block, Index next_block, char* scratch) const {
    const auto scores_of = [&](const Member& member, Range keys) {
      return FloatRows{member.scores + (keys.begin - member.span.begin), scores_pitch_};
    };
    in_turns(members, count, block, &Member::keys, &Member::values, block.begin,
             [&](Member& member, Range keys, Prefetcher& ahead) {
               score_keys(stream(member.keys, keys, kLanes, scratch), columns_, {member.queries, width_},
                          scores_of(member, keys), ahead);
             });
    for (Member* member = members; member != members + count; ++member)
      for (Index column = 0; column < columns_ && member->span.size() > 0; ++column) {
        const Range span = member->span;
        float* const row = member->scores + column * scores_pitch_;
        if (member->biased) add_mask_to_row(*p_.mask, member->columns.mask[column], span, row);
        const Index seen = std::clamp<Index>(member->columns.visible[column] - span.begin, 0, span.size());
        weigh(running(member->state, column), width_, row, seen, span.size());
      }
    in_turns(members, count, block, &Member::values, &Member::keys, next_block,
             [&](Member& member, Range keys, Prefetcher& ahead) {
               const FloatRows sums{running(member.state, 0).sums(), running_bytes_ / 4};
               add_values(stream(member.values, keys, 1, scratch), columns_, scores_of(member, keys), sums, ahead);
             });
  }

  // Calls body(member, keys, prefetcher) for a few tokens of each member in turn. Where tokens are outermost, that
  // reads one stretch of memory, while the next is prefetched. After the last comes `then`, from the token `then_at`.
  template <class Body>
  void in_turns(Member* members, Index count, Range block, Tokens Member::* read, Tokens Member::* then, Index then_at,
                const Body& body) const {
    const Index row_bytes = p_.width * size_of(p_.type);
    const bool side_by_side = (members[count - 1].*read).data - (members[0].*read).data == (count - 1) * row_bytes;
    for (Index first = block.begin, end; first < block.end; first = end) {
      end = std::min(first + turn_, block.end);
      Prefetcher ahead;
      for (Member* member = members; member != members + count; ++member) {
        if (member == members || !side_by_side)
          ahead = {end < block.end ? (member->*read).from(end) : (member->*then).from(then_at),
                   (side_by_side ? count : 1) * row_bytes};
        const Range keys{std::max(first, member->span.begin), std::min(end, member->span.end)};
        if (keys.size() > 0) body(*member, keys, ahead);
      }
    }
  }

  // Tokens are read in place unless that would pass their ends.
  Stream stream(Tokens all, Range keys, Index least_count, char* scratch) const {
    const Tokens tokens = all.from(keys.begin);
    if (width_ == p_.width && keys.size() >= least_count) return {p_.type, tokens, keys.size(), width_};
    float* const staged = reinterpret_cast<float*>(scratch + staged_at_);
    return {DType::f32, stage(p_, tokens, keys.size(), staged, width_), keys.size(), width_};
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
  Index units_, columns_, splits_, turn_, block_, scores_pitch_, bundle_;
  Index width_;  // Padded to whole vectors, with zeros.
  Index running_bytes_, state_bytes_;
  Index scores_at_, staged_at_, part_bytes_, states_at_, parts_at_, scratch_bytes_;
};

}  // namespace

std::unique_ptr<Kernel> make_kernel(const AttentionRowsParams& params) {
  return std::make_unique<AttentionRows>(params);
}

}  // namespace tunery::TUNERY_ISA
