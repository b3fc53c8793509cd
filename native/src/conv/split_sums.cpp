#include "conv/split_sums.h"

namespace tunery::TUNERY_ISA {
namespace {

constexpr Index kLineFloats = kCacheLine / 4;
constexpr Index kMostColumns = 64, kMostPositions = 32, kItemsPerThread = 2;

}  // namespace

SplitSums::SplitSums(const Convolution& conv, const Epilogue& epilogue, Index splits, int threads, bool integers)
    : conv_(conv),
      epilogue_(epilogue),
      splits_(splits),
      threads_(threads),
      integers_(integers),
      matrices_(conv.batch_count() * conv.groups),
      strides_(dense_strides(conv.outputs(), 4 * round_up(conv.out_channels, kLineFloats))),
      matrix_bytes_(conv.outputs()[0] * strides_[0]),
      split_bytes_(4 * odd_lines(matrices_ * matrix_bytes_ / 4)),
      block_columns_(split_bytes_ >= threads * kItemsPerThread * kMostColumns * 4 ? kMostColumns : kLineFloats),
      column_blocks_(ceil_div(conv.out_channels, block_columns_)),
      grid_(small_boxes(conv.outputs(), std::clamp<Index>(matrices_ * volume(conv.outputs()) * column_blocks_ /
                                                              (kItemsPerThread * threads),
                                                          1, kMostPositions))) {
  const Index item_bytes = 4 * volume(grid_.extent()) * block_columns_;
  values_at_ = layout_.add(item_bytes);
  spare_at_ = layout_.add(item_bytes);
  columns_at_ = layout_.add(Epilogue::columns_bytes(block_columns_));
}

Index SplitSums::offset(Index matrix, const Box& box, Index column) const {
  return matrix * matrix_bytes_ + inner(box.begin, strides_) + 4 * column;
}

Output SplitSums::output(char* scratch, Index split, Index matrix, const Box& box, Index column) const {
  // Integer sums stay integers until all of them are added, since f32 would round each.
  return {scratch + split * split_bytes_ + offset(matrix, box, column), DType::f32, /*raw=*/true};
}

void SplitSums::finish(Addresses tensors, char* scratch) const {
  parallel(threads_, [&](int part) {
    char* const own = scratch + splits_ * split_bytes_ + part * layout_.size();
    const Range mine = share(items(), threads_, part);
    for (Index item = mine.begin; item < mine.end; ++item) finish_item(tensors, item, scratch, own);
  });
}

void SplitSums::add_to(Workload& workload) const {
  const Index vectors = matrices_ * volume(conv_.outputs()) * ceil_div(conv_.out_channels, kLanes);
  const double alone = workload.total;  // One thread would not have split anything.
  workload.add_shared(threads_, items(), double(splits_ * vectors) / items());
  workload.total = alone;
}

void SplitSums::finish_item(Addresses tensors, Index item, const char* sums, char* own) const {
  const Index task = item / column_blocks_, matrix = task / grid_.count();
  const Box box = grid_.box(grid_.coordinates(task % grid_.count()));
  const Index first_column = item % column_blocks_ * block_columns_;
  const Index columns = std::min(block_columns_, conv_.out_channels - first_column), width = round_up(columns, kLanes);

  float* const values = floats(own + values_at_);
  float* row = values;
  sums += offset(matrix, box, first_column);
  for_each_position(box.count, [&](const Extents& at) {
    const char* const position = sums + inner(at, strides_);
    for_each_vector(columns,
                    [&](Index column, int lanes) { store(row + column, add_splits(position + 4 * column, lanes)); });
    row += width;
  });

  const Index first_channel = matrix % conv_.groups * conv_.out_channels + first_column;
  const Range channels{first_channel, first_channel + columns};
  const Epilogue::Columns per_column = epilogue_.prepare(tensors, channels, floats(own + columns_at_));
  epilogue_.finish(tensors, matrix / conv_.groups, box, channels, per_column, values, box.count, width,
                   floats(own + spare_at_));
}

Vec SplitSums::add_splits(const char* first, int lanes) const {
  Vec sum = load<DType::f32>(first, lanes);
  for (Index split = 1; split < splits_; ++split) {
    const Vec next = load<DType::f32>(first + split * split_bytes_, lanes);
    sum = integers_ ? Vec(UVec(sum) + UVec(next)) : sum + next;
  }
  return integers_ && !epilogue_.is_raw() ? to_float(IVec(sum)) : sum;
}

}  // namespace tunery::TUNERY_ISA
