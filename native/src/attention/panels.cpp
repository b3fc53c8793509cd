// Attention for many queries, with a vector across them.
//
// Scores and results are held transposed, as [key][column] and [width][column]. Keys and values are then the
// microkernel's broadcast operand, which it reads where they lie, and the softmax never combines the lanes of a vector.
// Only queries and results are transposed, once each.
#include <cmath>

#include "attention/exponentials.h"
#include "attention/full_tiles.h"
#include "attention/mask.h"
#include "core/memory.h"
#include "core/work_queue.h"
#include "gemm/microkernel.h"
#include "isa/lanes.h"

namespace tunery::TUNERY_ISA {
namespace {

// How far a score may pass its base before the base follows. It makes rescaling rare.
constexpr float kSlack = 4;
constexpr Index kQueryBytesInL1 = 20 << 10;

// The columns of one register tile, and their running softmax.
struct Panel {
  Vec base[kMaxVectors], total_weight[kMaxVectors];
  Columns columns;
  Index index;  // In its unit.
  Index pitch;  // The columns, padded to whole vectors.
  float *queries, *sums;
  bool pending, has_sums, passed_faint;

  void restart() {
    std::fill_n(base, kMaxVectors, broadcast(kFirstBase));
    std::fill_n(total_weight, kMaxVectors, Vec{});
    pending = true;
    has_sums = passed_faint = false;
  }

  bool needs_faint_keys() const {
    if (!passed_faint) return false;
    Vec least = base[0];
    for (Index v = 1; v < pitch / kLanes; ++v) least = min(least, base[v]);
    return -max_of_lanes(-least)[0] <= kOutweighsFaint;
  }
};

template <DType T>
void load_queries(const AttentionParams& params, Panel& panel) {
  const Index pitch = panel.pitch, width = params.width;
  const Vec scale = broadcast(params.scale);
  for (Index column = 0; column < pitch; column += kLanes)
    for (Index at = 0; at < width; at += kLanes) {
      const char* const* const rows = panel.columns.query + column;
      Vec square[kLanes];
      if (at + kLanes <= width) {
        TUNERY_UNROLL for (int i = 0; i < kLanes; ++i) square[i] = load<T>(rows[i] + at * size_of(T));
      } else {
        Vec edge[kLanes];
        for (int i = 0; i < kLanes; ++i) edge[i] = load<T>(rows[i] + at * size_of(T), int(width - at));
        TUNERY_UNROLL for (int i = 0; i < kLanes; ++i) square[i] = edge[i];
      }
      transpose(square);
      float* const to = panel.queries + at * pitch + column;
      TUNERY_UNROLL for (int i = 0; i < kLanes; ++i) store(to + i * pitch, square[i] * scale);
    }
}

template <DType T>
void store_results(const AttentionParams& params, const Panel& panel) {
  const Index pitch = panel.pitch, width = params.width;
  std::fill(panel.sums + (panel.has_sums ? width * pitch : 0), panel.sums + round_up(width, kLanes) * pitch, 0.f);
  for (Index column = 0; column < pitch; column += kLanes) {
    const Vec factor = normalizer(params, panel.total_weight[column / kLanes]);
    const int count = int(std::min<Index>(kLanes, panel.columns.count - column));
    char* const* const rows = panel.columns.dst + column;
    for (Index at = 0; at < width; at += kLanes) {
      const float* const from = panel.sums + at * pitch + column;
      Vec square[kLanes], results[kLanes];
      TUNERY_UNROLL for (int i = 0; i < kLanes; ++i) square[i] = load(from + i * pitch) * factor;
      transpose(square);
      TUNERY_UNROLL for (int i = 0; i < kLanes; ++i) results[i] = square[i];
      const int lanes = int(std::min<Index>(kLanes, width - at));
      for (int i = 0; i < count; ++i) store<T>(rows[i] + at * size_of(T), results[i], lanes);
    }
  }
}

// NaN is passed over here, and comes through its exponential.
TUNERY_INLINE Vec largest_score(const float* scores, Index keys, Index pitch, Vec least) {
  Vec largest[4] = {least, least, least, least};
  for (; keys >= 4; keys -= 4, scores += 4 * pitch)
    TUNERY_UNROLL for (int i = 0; i < 4; ++i) largest[i] = max(load(scores + i * pitch), largest[i]);
  for (; keys > 0; --keys, scores += pitch) largest[0] = max(load(scores), largest[0]);
  return max(max(largest[0], largest[1]), max(largest[2], largest[3]));
}

// Turns one vector's scores into weights, and brings its running sums to the same base.
void weigh(Panel& panel, Index vector, Range keys, Index width, float* scores) {
  const Index pitch = panel.pitch;
  const IVec visible = read<IVec>(panel.columns.visible + vector * kLanes);
  const Index seen = std::clamp<Index>(visible[kLanes - 1] - keys.begin, 0, keys.size());
  for (Index key = std::max<Index>(visible[0] - keys.begin, 0); key < seen; ++key) {
    float* const at = scores + key * pitch;
    store(at, visible > std::int32_t(keys.begin + key) ? load(at) : broadcast(-INFINITY));
  }
  for (Index key = seen; key < keys.size(); ++key) store(scores + key * pitch, Vec{});

  Vec base = panel.base[vector];
  const Vec largest = largest_score(scores, seen, pitch, base);
  if (!panel.has_sums) {
    base = largest;
  } else if (max_of_lanes(largest > base + kSlack ? broadcast(1) : Vec{})[0] > 0) {
    const Vec factor = exp_bounded(base - largest);
    float* const sums = panel.sums + vector * kLanes;
    for (Index at = 0; at < width * pitch; at += pitch) store(sums + at, load(sums + at) * factor);
    panel.total_weight[vector] *= factor;
    base = largest;
  }
  Vec total{};
  float* at = scores;
  const auto weigh_next = [&](auto count) TUNERY_INLINE_LAMBDA {
    constexpr int kCount = count;
    Vec weights[kCount];
    TUNERY_UNROLL for (int i = 0; i < kCount; ++i) weights[i] = load(at + i * pitch) - base;
    exponentiate(weights);
    TUNERY_UNROLL for (int i = 0; i < kCount; ++i, at += pitch) {
      store(at, weights[i]);
      total += weights[i];
    }
  };
  for (Index turns = seen / 4; turns > 0; --turns) weigh_next(std::integral_constant<int, 4>{});
  for (Index turns = seen % 4; turns > 0; --turns) weigh_next(std::integral_constant<int, 1>{});
  panel.base[vector] = base;
  panel.total_weight[vector] += total;
}

class AttentionPanels : public Kernel {
 public:
  explicit AttentionPanels(const AttentionPanelsParams& params)
      : p_(params.attention),
        microkernel_(params.tile, Dot::f32, false),
        threads_(int(params.threads)),
        key_block_(params.key_block),
        key_blocks_(ceil_div(p_.keys, key_block_)),
        panels_(ceil_div(p_.group * p_.queries, microkernel_.width())),
        passes_(ceil_div(panels_, params.panels)),
        staged_pitch_(params.staging || p_.type != DType::f32 ? odd_lines(p_.width) : 0),
        panel_floats_(round_up(p_.width, kLanes) * microkernel_.width()),
        width_chunk_(ceil_div(p_.width, ceil_div(4 * p_.width * microkernel_.width(), kQueryBytesInL1))) {
    for (Index key = 0; key < key_block_; ++key)
      key_rows_.push_back({key * (staged_pitch_ ? 4 * staged_pitch_ : p_.key.token), 0});
    for (Index at = 0; at < p_.width; ++at) value_rows_.push_back({4 * at, 0});

    ScratchLayout part;
    part.add(params.panels * sizeof(Panel));
    operands_at_ = part.add(params.panels * 2 * panel_floats_ * 4);
    scores_at_ = part.add(key_block_ * microkernel_.width() * 4);
    staged_at_ = part.add(2 * key_block_ * staged_pitch_ * 4);
    part_bytes_ = part.size();

    // A mask with a row for each query is costly to search, so units that share one also share what was found.
    if (p_.mask && p_.mask->rows.token) {
      const Index masks = (p_.mask->rows.batch ? p_.batch : 1) * (p_.mask->rows.head ? p_.kv_heads : 1);
      if (masks < p_.batch * p_.kv_heads) shared_spans_ = masks * panels_ * key_blocks_;
    }
    ScratchLayout all;
    all.add(WorkQueue::scratch_bytes(threads_));
    spans_at_ = all.add(shared_spans_ * sizeof(Span));
    parts_at_ = all.add(threads_ * part_bytes_);
    scratch_bytes_ = all.size();
  }

  Index scratch_bytes() const override { return scratch_bytes_; }

  void run(Addresses tensors, const char*, char* scratch) const override {
    const auto tasks_of = [&](int part) { return share(p_.batch * p_.kv_heads * passes_, threads_, part); };
    const WorkQueue queue(scratch, threads_, true, [&](int part) { return tasks_of(part).size(); });
    auto* const spans = reinterpret_cast<std::atomic<Span>*>(scratch + spans_at_);
    for (Index index = 0; index < shared_spans_; ++index) new (spans + index) std::atomic<Span>(Span{});
    parallel(threads_, [&](int part) {
      queue.drain(part, tasks_of(part).size(), [&](int owner, Index item) {
        const Index task = tasks_of(owner).begin + item, turn = task % passes_;
        // Under a causal limit late queries cost the most. Taking from both ends evens out the threads' shares.
        const Index pass = turn % 2 ? turn / 2 : passes_ - 1 - turn / 2;
        run_task(Unit(p_, tensors, task / passes_), share(panels_, passes_, pass), spans,
                 scratch + parts_at_ + part * part_bytes_);
      });
    });
  }

 private:
  void run_task(const Unit& unit, Range indices, std::atomic<Span>* spans, char* scratch) const {
    Panel *const begin = reinterpret_cast<Panel*>(scratch), *const end = begin + indices.size();
    for (Panel* panel = begin; panel != end; ++panel) {
      panel->index = indices.begin + (panel - begin);
      const Index first = panel->index * microkernel_.width();
      unit.locate(first, std::min(microkernel_.width(), p_.group * p_.queries - first), panel->columns);
      panel->pitch = round_up(panel->columns.count, kLanes);
      panel->queries = floats(scratch + operands_at_) + (panel - begin) * 2 * panel_floats_;
      panel->sums = panel->queries + panel_floats_;
      panel->restart();
      with_float_dtype(p_.type, [&](auto tag) { load_queries<decltype(tag)::value>(p_, *panel); });
    }
    pass_over_keys(unit, begin, end, scratch, [&](const Panel& panel, Index block, Range keys) {
      return p_.mask ? span_of(unit, panel, block, keys, spans) : Span::whole(keys.size(), false);
    });
    bool again = false;
    for (Panel* panel = begin; panel != end; ++panel) {
      panel->pending = false;
      if (panel->needs_faint_keys()) panel->restart(), again = true;
    }
    if (again)
      pass_over_keys(unit, begin, end, scratch,
                     [](const Panel&, Index, Range keys) { return Span::whole(keys.size(), true); });
    for (const Panel* panel = begin; panel != end; ++panel)
      with_float_dtype(p_.type, [&](auto tag) { store_results<decltype(tag)::value>(p_, *panel); });
  }

  // Threads that race here find the same span.
  Span span_of(const Unit& unit, const Panel& panel, Index block, Range keys, std::atomic<Span>* spans) const {
    if (!shared_spans_) return find_span(*p_.mask, panel.columns, keys);
    const Index item = p_.mask->rows.batch ? unit.item() : 0;
    const Index mask = p_.mask->rows.head ? item * p_.kv_heads + unit.head() : item;
    std::atomic<Span>& shared = spans[(mask * panels_ + panel.index) * key_blocks_ + block];
    Span span = shared.load(std::memory_order_relaxed);
    if (!span.known) shared.store(span = find_span(*p_.mask, panel.columns, keys), std::memory_order_relaxed);
    return span;
  }

  template <class FindSpan>
  void pass_over_keys(const Unit& unit, Panel* begin, Panel* end, char* scratch, const FindSpan& find) const {
    const Index visible = end[-1].columns.most_visible();
    for (Index block = 0, first = 0; first < visible; ++block, first += key_block_) {
      const Index count = std::min(key_block_, visible - first);
      Tokens keys = unit.keys().from(first), values = unit.values().from(first);
      const Index next = std::min(key_block_, visible - first - count);
      Lookahead ahead(keys.from(next ? count : 0), values.from(next ? count : 0), next, p_.width * size_of(p_.type),
                      2 * count * p_.width * (end - begin));
      bool unstaged = staged_pitch_ > 0;
      for (Panel* panel = begin; panel != end; ++panel) {
        const Index last = std::min(first + count, panel->columns.most_visible());
        if (!panel->pending || last <= first) continue;
        const Span span = find(*panel, block, Range{first, last});
        panel->passed_faint |= span.faint;
        if (span.size() == 0) continue;
        if (std::exchange(unstaged, false)) {
          float* const staged = floats(scratch + staged_at_);
          keys = stage(p_, keys, count, staged, staged_pitch_);
          values = stage(p_, values, count, staged + key_block_ * staged_pitch_, staged_pitch_);
        }
        attend(*panel, {first + span.begin, first + span.end}, span.biased, keys.from(span.begin),
               values.from(span.begin), floats(scratch + scores_at_), ahead);
      }
    }
  }

  void attend(Panel& panel, Range range, bool biased, Tokens keys, Tokens values, float* scores,
              Lookahead& ahead) const {
    for (Index at = 0; at < p_.width; at += width_chunk_)
      multiply<true>({keys.data + 4 * at, keys.pitch}, range.size(), std::min(width_chunk_, p_.width - at),
                     panel.queries + at * panel.pitch, panel.pitch, scores, at > 0, ahead);
    if (biased) add_mask_to_panel(*p_.mask, panel.columns, range, scores, panel.pitch);
    for (Index vector = 0; vector < panel.pitch / kLanes; ++vector)
      weigh(panel, vector, range, p_.width, scores + vector * kLanes);
    multiply<false>(values, p_.width, range.size(), scores, panel.pitch, panel.sums,
                    std::exchange(panel.has_sums, true), ahead);
  }

  // c = a * b, or c += a * b, where b and c have `pitch` columns. Keys are the rows of a, and values its columns.
  template <bool AreKeys>
  void multiply(Tokens a, Index rows, Index depth, const float* b, Index pitch, float* c, bool add,
                Lookahead& ahead) const {
    const Index done =
        pitch == kFullPitch ? multiply_full_tiles<AreKeys>(a.data, a.pitch, rows, depth, b, c, add, ahead) : 0;
    if (done == rows) return;
    const Segment all{0, 0, depth};
    Strip strip{a.data, reinterpret_cast<const char*>(b), AreKeys ? 4 : a.pitch, 4 * pitch, &all, &all + 1};
    strip.partial = reinterpret_cast<char*>(c);
    strip.add_partial = add;
    strip.prefetch = reinterpret_cast<std::uintptr_t>(b);  // Prefetching an unmapped address is slow.
    microkernel_.run(strip, pitch, (AreKeys ? key_rows_ : value_rows_).data(), done, rows - done);
  }

  AttentionParams p_;
  Microkernel microkernel_;
  int threads_;
  Index key_block_, key_blocks_;
  Index panels_, passes_;  // Of each unit. A pass over the keys is a task.
  Index staged_pitch_;     // 0 if keys and values are read in place.
  Index panel_floats_;
  Index width_chunk_;  // Of a panel's queries, which stays in L1 while a block's keys pass.
  std::vector<Row> key_rows_, value_rows_;
  Index shared_spans_ = 0;
  Index operands_at_, scores_at_, staged_at_, part_bytes_, spans_at_, parts_at_, scratch_bytes_;
};

}  // namespace

std::unique_ptr<Kernel> make_kernel(const AttentionPanelsParams& params) {
  return std::make_unique<AttentionPanels>(params);
}

}  // namespace tunery::TUNERY_ISA
