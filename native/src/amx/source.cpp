#include "amx/source.h"

#include "amx/operands.h"
#include "conv/boxes.h"
#include "conv/coefficients.h"

namespace tunery::TUNERY_ISA::amx {
namespace {

// What passes through f32 scratch at a time.
constexpr Index kPositions = 16, kChannels = 128, kWindows = 64;

// Fewer than a row's bytes, and zeros after them.
TUNERY_INLINE void copy_padded(const char* from, Index bytes, char* to) {
#ifdef __AVX512F__
  write(to, _mm512_maskz_loadu_epi8(_bzhi_u64(~0ull, bytes), from));
#else
  std::memset(to, 0, kRowBytes);
  std::memcpy(to, from, bytes);
#endif
}

void copy_rows(const char* from, Index pitch, Index count, Index bytes, char* to, Index block_pitch) {
  for (; count > 0; --count, from += pitch, to += kRowBytes) {
    Index at = 0;
    char* out = to;
    for (; at + kRowBytes <= bytes; at += kRowBytes, out += block_pitch)
      TUNERY_UNROLL for (int v = 0; v < kRowBytes; v += kVecBytes) write(out + v, read<Vec>(from + at + v));
    if (at < bytes) copy_padded(from + at, bytes - at, out);
  }
}

}  // namespace

SourceStager::SourceStager(const Convolution& conv, const Lattice& lattice, Product product, Index window)
    : conv_(conv),
      lattice_(lattice),
      product_(product),
      window_(window),
      unit_(a_step_bytes(product)),
      strided_(conv.src) {
  while (window == 1 && axis_ > 0 && lattice.counts()[axis_] == 1) --axis_;
  strided_.strides[axis_] *= conv.axes[axis_].stride;
}

Index SourceStager::scratch_bytes() const {
  if (window_ == 1) return 4 * kPositions * kChannels;
  return 4 * round_up(((kWindows - 1) * conv_.axes[3].stride + window_) * conv_.in_channels, kLanes);
}

void SourceStager::stage(char* base, Range channels, const Box& outputs, int padding, char* to, float* scratch) const {
  const Job job{channels, padding, scratch};
  Extents lines = lattice_.counts();
  const Index length = std::exchange(lines[axis_], 1), used = volume(lattice_.counts()) * unit_;
  for (Index phase = 0; phase < lattice_.input_phases(); ++phase, to += lattice_.phase_pitch()) {
    const Extents first = lattice_.first_inputs(outputs, phase);
    for_each_position(lines, [&](const Extents& at) {
      char* const line = to + inner(at, lattice_.pitches());
      Index offset = 0;
      for (int axis = 0; axis < kAxes; ++axis) {
        if (axis == axis_) continue;
        const Index input = first[axis] + at[axis] * conv_.axes[axis].stride;
        if (input < 0 || input >= conv_.axes[axis].input) return pad(job, line, length * unit_);
        offset += input * conv_.src.strides[axis];
      }
      char* const inputs = base + offset * size_of(conv_.src.type);
      window_ > 1 ? stage_windows(job, inputs, first[axis_], line) : stage_line(job, inputs, first[axis_], line);
    });
    pad(job, to + used, lattice_.phase_pitch() - used);
  }
}

void SourceStager::stage_line(const Job& job, char* base, Index first, char* to) const {
  const Axis& along = conv_.axes[axis_];
  const Index length = lattice_.counts()[axis_];
  const auto first_at = [&](Index input) {
    return std::clamp<Index>(ceil_div(input - first, along.stride), 0, length);
  };
  const Range inside{first_at(0), first_at(along.input)};
  pad(job, to, inside.begin * unit_);
  if (inside.size())
    copy(job, base + (first + inside.begin * along.stride) * conv_.src.strides[axis_] * size_of(conv_.src.type),
         inside.size(), to + inside.begin * unit_);
  pad(job, to + inside.end * unit_, (length - inside.end) * unit_);
}

// In a dense copy of the line, each window is one run.
void SourceStager::stage_windows(const Job& job, char* base, Index first, char* to) const {
  const Axis& along = conv_.axes[3];
  const Index channels = conv_.in_channels, length = lattice_.counts()[3];
  const float zero = product_ == Product::s8s8 ? std::int8_t(job.padding) : std::uint8_t(job.padding);
  for (Index done = 0; done < length; done += kWindows) {
    const Index count = std::min(kWindows, length - done);
    const Box reach{{0, 0, 0, first + done * along.stride}, {1, 1, 1, (count - 1) * along.stride + window_}};
    const Box inside = clipped(reach, {1, 1, 1, along.input});
    if (inside.count != reach.count) fill(job.scratch, reach.count[3] * channels, zero);
    if (inside.count[3])
      load_box(conv_.src, base, inside, job.channels, job.scratch + (inside.begin[3] - reach.begin[3]) * channels,
               {0, 0, 0, channels});
    write_rows(product_, job.scratch, along.stride * channels, count, window_ * channels, to + done * unit_,
               lattice_.block_pitch());
  }
}

void SourceStager::copy(const Job& job, char* base, Index count, char* to) const {
  const DType type = strided_.type;
  const Index stride = strided_.strides[axis_], block_pitch = lattice_.block_pitch();
  if (strided_.channels_adjacent()) {
    char* const from = base + job.channels.begin * size_of(type);
    if (is_integer(product_) || (product_ == Product::bf16 && type == DType::bf16))
      return copy_rows(from, stride * size_of(type), count, job.channels.size() * size_of(type), to, block_pitch);
    if (type == DType::f32)
      return write_rows(product_, floats(from), stride, count, job.channels.size(), to, block_pitch);
  }
  Box some{{}, {1, 1, 1, 1}};
  for (Index done = 0; done < job.channels.size(); done += kChannels) {
    const Range channels{job.channels.begin + done, std::min(job.channels.begin + done + kChannels, job.channels.end)};
    for (Index position = 0; position < count; position += kPositions) {
      some.begin[axis_] = position, some.count[axis_] = std::min(kPositions, count - position);
      load_box(strided_, base, some, channels, job.scratch, dense_strides(some.count, kChannels));
      write_rows(product_, job.scratch, kChannels, some.count[axis_], channels.size(),
                 to + done / terms_per_step(product_) * block_pitch + position * unit_, block_pitch);
    }
  }
}

void SourceStager::pad(const Job& job, char* to, Index bytes) const {
  const UVec words = UVec{} + 0x01010101u * std::uint8_t(job.padding);
  const Index blocks = ceil_div(window_ * job.channels.size(), terms_per_step(product_));
  for (Index block = 0; block < blocks && bytes; ++block, to += lattice_.block_pitch())
    for (Index at = 0; at < bytes; at += kVecBytes) write(to + at, words);
}

}  // namespace tunery::TUNERY_ISA::amx
