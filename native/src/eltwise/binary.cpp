// An operation on two tensors, element by element, between any layouts and types.
//
// An operand whose rows are contiguous, or constant, is used where it lies. Any other passes through a buffer of f32
// in L1, as does a result that has post-ops.
#include "params/binary.h"

#include "gemm/store_row.h"
#include "isa/convert.h"
#include "movement/loop_nest.h"

namespace tunery::TUNERY_ISA {
namespace {

constexpr std::size_t kDst = 0, kFirstSource = 1, kFirstStepOperand = 3;

template <BinaryAlgorithm A>
TUNERY_INLINE Vec operate(Vec a, Vec b) {
  const auto truth = [](IVec holds) { return holds ? broadcast(1) : Vec{}; };
  if constexpr (A == BinaryAlgorithm::add) return a + b;
  if constexpr (A == BinaryAlgorithm::sub) return a - b;
  if constexpr (A == BinaryAlgorithm::mul) return a * b;
  if constexpr (A == BinaryAlgorithm::div) return a / b;
  if constexpr (A == BinaryAlgorithm::min) return a != a ? a : min(a, b);
  if constexpr (A == BinaryAlgorithm::max) return a != a ? a : max(a, b);
  if constexpr (A == BinaryAlgorithm::ge) return truth(a >= b);
  if constexpr (A == BinaryAlgorithm::gt) return truth(a > b);
  if constexpr (A == BinaryAlgorithm::le) return truth(a <= b);
  if constexpr (A == BinaryAlgorithm::lt) return truth(a < b);
  if constexpr (A == BinaryAlgorithm::eq) return truth(a == b);
  if constexpr (A == BinaryAlgorithm::ne) return truth(a != b);
}

// All three blocks have the type T and contiguous rows, except that one source's rows may be constant.
template <BinaryAlgorithm A, DType T>
void operate_on_rows(Block a, Block b, Index rows, Index columns, Block dst) {
  const auto each_row = [=](auto read_a, auto read_b) TUNERY_INLINE_LAMBDA {
    for (Index row = 0; row < rows; ++row) {
      const auto first = read_a(a.data + row * a.row_stride * size_of(T));
      const auto second = read_b(b.data + row * b.row_stride * size_of(T));
      char* const out = dst.data + row * dst.row_stride * size_of(T);
      for_each_vector(columns, [=](Index at, int lanes) TUNERY_INLINE_LAMBDA {
        store<T>(out + at * size_of(T), operate<A>(first(at, lanes), second(at, lanes)), lanes);
      });
    }
  };
  const auto contiguous = [](const char* row) {
    return [row](Index at, int lanes) TUNERY_INLINE_LAMBDA { return load<T>(row + at * size_of(T), lanes); };
  };
  const auto constant = [](const char* row) {
    return [value = broadcast(load<T>(row, 1)[0])](Index, int) TUNERY_INLINE_LAMBDA { return value; };
  };
  if (a.column_stride == 0) return each_row(constant, contiguous);
  if (b.column_stride == 0) return each_row(contiguous, constant);
  each_row(contiguous, contiguous);
}

using RowLoop = void (*)(Block a, Block b, Index rows, Index columns, Block dst);

// Null for a comparison in 16 bits, which is too rare to compile.
template <DType T>
RowLoop row_loop(BinaryAlgorithm algorithm) {
  using A = BinaryAlgorithm;
  if (algorithm == A::add) return operate_on_rows<A::add, T>;
  if (algorithm == A::sub) return operate_on_rows<A::sub, T>;
  if (algorithm == A::mul) return operate_on_rows<A::mul, T>;
  if (algorithm == A::div) return operate_on_rows<A::div, T>;
  if (algorithm == A::min) return operate_on_rows<A::min, T>;
  if (algorithm == A::max) return operate_on_rows<A::max, T>;
  if constexpr (T == DType::f32) {
    if (algorithm == A::ge) return operate_on_rows<A::ge, T>;
    if (algorithm == A::gt) return operate_on_rows<A::gt, T>;
    if (algorithm == A::le) return operate_on_rows<A::le, T>;
    if (algorithm == A::lt) return operate_on_rows<A::lt, T>;
    if (algorithm == A::eq) return operate_on_rows<A::eq, T>;
    if (algorithm == A::ne) return operate_on_rows<A::ne, T>;
  }
  return nullptr;
}

// a * scales[0] + b * scales[1] + offset, as quantized models add. All three blocks are u8, with contiguous rows.
void add_bytes(Block a, Block b, std::array<float, 2> scales, float offset, Index rows, Index columns, Block dst) {
  constexpr int kVectors = kLanes == 16 ? 4 : 2;
  for (; rows > 0; --rows, a.data += a.row_stride, b.data += b.row_stride, dst.data += dst.row_stride) {
    const auto sum = [=](Index at, int lanes) TUNERY_INLINE_LAMBDA {
      const Vec first = load<DType::u8>(a.data + at, lanes), second = load<DType::u8>(b.data + at, lanes);
      return fma(first, broadcast(scales[0]), second * scales[1]) + offset;
    };
    Index done = 0;
    for (; done + kVectors * kLanes <= columns; done += kVectors * kLanes) {
      Vec sums[kVectors];
      TUNERY_UNROLL for (int v = 0; v < kVectors; ++v) sums[v] = sum(done + v * kLanes, kLanes);
      store_row<DType::u8>(dst.data + done, sums, kLanes);
    }
    for_each_vector(columns - done,
                    [&](Index at, int lanes) { store<DType::u8>(dst.data + done + at, sum(done + at, lanes), lanes); });
  }
}

bool has_only_an_offset(const Tile& tile) {
  const std::vector<StepParams>& steps = tile.nest.steps;
  if (steps.size() != 1 || steps[0].activation || steps[0].combine != Combine::add) return false;
  const Block offset = tile.of(kFirstStepOperand);
  return offset.column_stride == 0 && (offset.row_stride == 0 || tile.rows == 1);
}

Block block_in(float* buffer, const Tile& tile) {
  return {DType::f32, reinterpret_cast<char*>(buffer), tile.columns, 1};
}

class Binary : public Kernel {
 public:
  explicit Binary(const BinaryParams& params)
      : threads_(int(params.threads)),
        is_sum_(params.algorithm == BinaryAlgorithm::add),
        scales_(params.scales),
        nests_(params.boxes),
        f32_loop_(row_loop<DType::f32>(params.algorithm)) {
    const DType type = params.boxes[0].operands[kDst].type;
    if (type == DType::bf16) narrow_loop_ = row_loop<DType::bf16>(params.algorithm);
    if (type == DType::f16) narrow_loop_ = row_loop<DType::f16>(params.algorithm);
  }

  Index scratch_bytes() const override { return threads_ * 2 * nests_.buffer_floats() * 4; }

  void run(Addresses tensors, const char*, char* scratch) const override {
    parallel(threads_, [&](int part) {
      float* const values = reinterpret_cast<float*>(scratch) + part * 2 * nests_.buffer_floats();
      nests_.for_each_tile(tensors, threads_, part,
                           [&](const Tile& tile) { run_tile(tile, values, values + nests_.buffer_floats()); });
    });
  }

 private:
  void run_tile(const Tile& tile, float* values, float* spare) const {
    const Block dst = tile.of(kDst);
    Block a = tile.of(kFirstSource), b = tile.of(kFirstSource + 1);
    const auto is_bytes = [](const Block& block) { return block.type == DType::u8 && block.column_stride == 1; };
    if (is_sum_ && is_bytes(a) && is_bytes(b) && is_bytes(dst) && has_only_an_offset(tile)) {
      const Block offset = tile.of(kFirstStepOperand);
      return add_bytes(a, b, {scale_of(tile, 0), scale_of(tile, 1)}, load_scalar(offset.type, offset.data), tile.rows,
                       tile.columns, dst);
    }
    const bool dst_is_ready = dst.column_stride == 1 && tile.nest.steps.empty();
    const bool a_is_ready = !scales_[0].slot && a.column_stride <= 1;
    const bool b_is_ready = !scales_[1].slot && b.column_stride <= 1 && (a.column_stride || b.column_stride);
    if (narrow_loop_ && dst_is_ready && a_is_ready && b_is_ready && a.type == dst.type && b.type == dst.type)
      return narrow_loop_(a, b, tile.rows, tile.columns, dst);

    if (!a_is_ready || a.type != DType::f32) a = load_source(tile, 0, values);
    if (!b_is_ready || b.type != DType::f32) b = load_source(tile, 1, spare);
    if (dst_is_ready && dst.type == DType::f32) return f32_loop_(a, b, tile.rows, tile.columns, dst);

    if (a.data != reinterpret_cast<char*>(values)) tile.clear_spare_lanes(values);
    f32_loop_(a, b, tile.rows, tile.columns, block_in(values, tile));
    tile.apply_steps(kFirstStepOperand, values, spare);
    store_block(values, tile.columns, tile.rows, tile.columns, dst);
  }

  float scale_of(const Tile& tile, int source) const {
    const SourceScaleParams& scale = scales_[source];
    return scale.slot ? load_scalar(scale.type, tile.tensors[*scale.slot]) : 1;
  }

  Block load_source(const Tile& tile, int source, float* buffer) const {
    tile.load(kFirstSource + source, buffer);
    if (scales_[source].slot) {
      const float factor = scale_of(tile, source);
      for (Index at = 0; at < tile.floats(); at += kLanes) write(buffer + at, read<Vec>(buffer + at) * factor);
    }
    return block_in(buffer, tile);
  }

  int threads_;
  bool is_sum_;
  std::array<SourceScaleParams, 2> scales_;
  LoopNests nests_;
  RowLoop f32_loop_, narrow_loop_ = nullptr;
};

}  // namespace

std::unique_ptr<Kernel> make_kernel(const BinaryParams& params) { return std::make_unique<Binary>(params); }

}  // namespace tunery::TUNERY_ISA
