#include "conv/staging.h"

#include "conv/boxes.h"
#include "conv/coefficients.h"
#include "gemm/microkernel.h"
#include "isa/permute.h"

namespace tunery::TUNERY_ISA {
namespace {

constexpr Index kRows = 16, kColumns = 128;

// Copies `bytes` of each row, xor `flip`, and pads them to `padded`, which is the end of their last word.
#ifdef __AVX512F__
void copy_rows(const Block& from, Index rows, Index bytes, Index padded, int flip, char* to, Index pitch) {
  const __m512i bits = _mm512_set1_epi8(char(flip));
  const Index step = from.row_stride * size_of(from.type), last = (bytes - 1) / 64 * 64;
  const __mmask64 present = _bzhi_u64(~0ull, bytes - last), stored = _bzhi_u64(~0ull, padded - last);
  for (const char* line = from.data; rows-- > 0; line += step, to += pitch) {
    for (Index at = 0; at < last; at += 64) write(to + at, read<__m512i>(line + at) ^ bits);
    _mm512_mask_storeu_epi8(to + last, stored, _mm512_maskz_loadu_epi8(present, line + last) ^ bits);
  }
}
#else
void copy_rows(const Block& from, Index rows, Index bytes, Index padded, int flip, char* to, Index pitch) {
  const Index step = from.row_stride * size_of(from.type);
  // The last piece of a row overlaps the one before.
  const auto copy_in = [&](auto piece) {
    using Piece = decltype(piece);
    Piece bits;
    std::memset(&bits, flip, sizeof bits);
    const Index last = bytes - Index(sizeof piece);
    for (const char* line = from.data; rows-- > 0; line += step, to += pitch) {
      if (padded > bytes) write<std::uint32_t>(to + padded - 4, 0x01010101u * flip);
      for (Index at = 0; at < last; at += sizeof piece) write<Piece>(to + at, read<Piece>(line + at) ^ bits);
      write<Piece>(to + last, read<Piece>(line + last) ^ bits);
    }
  };
  using Sixteen = std::uint32_t __attribute__((vector_size(16)));
  if (bytes >= 16) return copy_in(Sixteen{});
  bytes >= 4 ? copy_in(std::uint32_t{}) : copy_in(std::uint8_t{});
}
#endif

// The planes of an image in bytes become one word for each position, xor `flip`.
void join_planes(const Block& from, Index rows, Index planes, int flip, char* to) {
  for_each_vector(rows, [&](Index at, auto lanes) {
    UVec words = UVec(broadcast_int(std::int32_t(0x01010101u * flip)));
    for (Index plane = 0; plane < planes; ++plane)
      words ^= UVec(round_to_int(load<DType::u8>(from.data + plane * from.column_stride + at, lanes)))
               << 8 * int(plane);
    store(floats(to) + at, Vec(words), lanes);
  });
}

template <Dot D>
void narrow_rows(const float* from, const float* offsets, Index rows, Index columns, char* to, Index pitch) {
  for (Index row = 0; row < rows; ++row, from += kColumns, to += pitch)
    for_each_vector(columns, [&](Index at, auto lanes) {
      const Vec value = load(from + at) - load(offsets + at);
      char* const out = to + at * 4 / elements_per_word(D);
      if constexpr (D == Dot::f32) store<DType::f32>(out, value, lanes);
      if constexpr (holds_bf16(D)) store<DType::bf16>(out, value, lanes);
      if constexpr (D == Dot::s16) store_lanes<std::int16_t>(out, round_to_int(value), lanes);
      if constexpr (D == Dot::u8s8) store_lanes<std::uint8_t>(out, round_to_int(value), lanes);
    });
}

}  // namespace

Stager::Stager(const View& src, Dot dot, const std::optional<Coefficients>& zero_points, const StagingParams& params)
    : src_(src), dot_(dot), zero_points_(dot == Dot::u8s8 ? std::nullopt : zero_points) {
  if (params.spread) group_in_ = params.spread->in_channels, group_out_ = params.spread->out_channels;
  if (params.unfold) leading_padding_ = params.unfold->leading_padding, row_length_ = params.unfold->row_length;
}

void Stager::stage(Addresses tensors, char* base, const Box& box, Range channels, char* to,
                   const Extents& pitches) const {
  if (group_in_) return spread(tensors, base, box, channels, to, pitches);
  if (!row_length_) return copy(tensors, base, box, channels, to, pitches);
  base -= leading_padding_ * size_of(src_.type);
  const Index element = 4 / elements_per_word(dot_), bytes = round_up(channels.size() * element, 4);
  const auto inside = [&](Index position) {
    const Index first = (box.begin[3] + position) * src_.strides[3] - leading_padding_;
    const Index begin = std::clamp<Index>(-first, 0, channels.end);
    return Range{begin, std::clamp(row_length_ - first, begin, channels.end)};
  };
  // Windows that the edges cut go one at a time, and runs of whole ones together.
  for (Index position = 0, count; position < box.count[3]; position += count) {
    const Range present = inside(position);
    const bool whole = present.size() == channels.size();
    count = whole ? box.count[3] - position : 1;
    while (whole && inside(position + count - 1).size() != channels.size()) --count;
    Box some = box;
    some.begin[3] += position, some.count[3] = count;
    char* const out = to + position * pitches[3];
    if (present.size()) copy(tensors, base, some, present, out, pitches);
    if (whole) continue;
    for_each_position(some.count, [&](const Extents& at) {
      char* const window = out + inner(at, pitches);
      std::memmove(window + present.begin * element, window, present.size() * element);
      std::memset(window, shift(), present.begin * element);
      std::memset(window + present.end * element, shift(), bytes - present.end * element);
    });
  }
}

// Groups are no wider in than out, and a vector holds whole ones. So the source channels fit where the result's first
// row goes, and working from the last vector down overwrites none that is still needed.
void Stager::spread(Addresses tensors, char* base, const Box& box, Range columns, char* to,
                    const Extents& pitches) const {
  const Index in = group_in_, out = group_out_, row = pitches[3] / 4 / in, per_vector = kLanes / out * in;
  const Range channels{columns.begin / out * in, columns.end / out * in};
  copy(tensors, base, box, channels, to, pitches);
  IVec first_of_group;
  for (int lane = 0; lane < kLanes; ++lane) first_of_group[lane] = int(lane / out * in);
  const Index vectors = ceil_div(columns.size(), kLanes);
  for_each_position(box.count, [&](const Extents& at) {
    float* const position = floats(to + inner(at, pitches));
    for (Index v = vectors; v-- > 0;) {
      const Vec source = load(position + v * per_vector, int(std::min(per_vector, channels.size() - v * per_vector)));
      for (int i = 0; i < in; ++i) store(position + i * row + v * kLanes, permute(source, first_of_group + i));
    }
  });
}

void Stager::copy(Addresses tensors, char* base, const Box& box, Range channels, char* to,
                  const Extents& pitches) const {
  const Index per_word = elements_per_word(dot_), element = 4 / per_word;
  const Index padding = round_up(channels.size(), per_word) - channels.size();
  const auto stage_block = [&](const Block& block, Index rows, Index columns, Index offset, Index pitch, Index column) {
    char* const out = to + offset + column * element;
    const Index padded = columns + (column + columns == channels.size() ? padding : 0);
    if (dot_ == Dot::f32 && !zero_points_)
      return load_block(block, rows, columns, reinterpret_cast<float*>(out), pitch / 4);
    const bool stored_as_needed = dot_ == Dot::u8s8 || (holds_bf16(dot_) && block.type == DType::bf16);
    if (stored_as_needed && block.column_stride == 1)
      return copy_rows(block, rows, columns * element, padded * element, shift(), out, pitch);
    if (dot_ == Dot::u8s8 && block.row_stride == 1 && pitch == 4 && columns == channels.size())
      return join_planes(block, rows, columns, shift(), out);
    alignas(64) float values[kRows * kColumns], offsets[kColumns];
    // Pieces leave room for the padding after the last one.
    for (Index first = 0, width; first < columns; first += width) {
      width = std::min(columns - first, kColumns - kLanes);
      const Index stored = first + width == columns ? padded - first : width, channel = channels.begin + column + first;
      fill(offsets, stored, float(-shift()));
      if (zero_points_) load_coefficients(*zero_points_, tensors, 0, {channel, channel + width}, offsets);
      for (Index row = 0; row < rows; row += kRows) {
        const Index height = std::min(kRows, rows - row);
        for (Index r = 0; r < height; ++r)
          fill(values + r * kColumns + width / kLanes * kLanes, round_up(stored, kLanes) - width / kLanes * kLanes, 0);
        Block piece = block;
        piece.data += (row * block.row_stride + first * block.column_stride) * size_of(block.type);
        load_block(piece, height, width, values, kColumns);
        with_dot(dot_, [&](auto d) {
          narrow_rows<decltype(d)::value>(values, offsets, height, stored, out + row * pitch + first * element, pitch);
        });
      }
    }
  };
  for_each_block(src_, base, box, channels, pitches, stage_block);
}

}  // namespace tunery::TUNERY_ISA
