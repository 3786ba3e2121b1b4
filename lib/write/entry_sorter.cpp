#include "write/entry_sorter.hpp"

#include <algorithm>
#include <numeric>

#include "core/schema.hpp"
#include "core/structure.hpp"

namespace spmap::detail {
namespace {

constexpr std::size_t kLeastRunBytes = 16 << 10;
constexpr std::size_t kLeastWindowBytes = 4 << 10;
constexpr std::int64_t kMostRowsAtOnce = 1 << 18;

}  // namespace

EntrySorter::EntrySorter(FieldSchema field, const std::filesystem::path& scratch_target,
                         std::size_t memory_bytes)
    : field_(std::move(field)),
      memory_bytes_(memory_bytes),
      spill_(scratch_target),
      format_(&EntryFormat::of(field_.dtype, false)) {}

void EntrySorter::add(const EntryArrays& entries) {
  const auto indices = entries.indices.as<std::int64_t>();
  for (std::size_t i = 0; i < indices.size(); ++i) {
    const auto row = integer_at(entries.coordinates, static_cast<std::int64_t>(i * entries.rank));
    row_count_ = std::max(row_count_, row + 1);
    index_end_ = std::max(index_end_, indices[i] + 1);
  }
  const bool wide = std::max(row_count_, index_end_) > std::int64_t{1} << 32;
  if (const EntryFormat& needed = EntryFormat::of(field_.dtype, wide); &needed != format_) {
    end_run(false);
    format_ = &needed;
  }
  // The sort needs a second buffer, and the rest of the budget is for what the caller holds.
  const std::size_t run_bytes = std::clamp(memory_bytes_ / 4, kLeastRunBytes, std::size_t{1} << 30);
  if (buffer_.empty()) buffer_.reallocate(DType::uint8, run_bytes);
  // The first runs are short: they sort within the cache, and never stall a parser for long.
  const std::size_t capacity =
      std::min<std::size_t>(run_bytes, std::max<std::uint64_t>(spill_.size_bytes() / 32, 2 << 20)) /
      format_->entry_bytes();
  for (std::size_t done = 0; done < indices.size();) {
    if (buffered_entries_ == capacity) end_run(false);
    const std::size_t count = std::min(indices.size() - done, capacity - buffered_entries_);
    format_->pack(entries, done, count,
                  buffer_.mutable_data() + buffered_entries_ * format_->entry_bytes());
    buffered_entries_ += count;
    done += count;
  }
}

void EntrySorter::end_run(bool is_last) {
  if (buffered_entries_ != 0) {
    format_->sort(buffer_, buffered_entries_, scratch_);
    Array entries = buffer_.slice(0, std::exchange(buffered_entries_, 0) * format_->entry_bytes());
    if (is_last) {
      runs_.emplace_back(*format_, std::move(entries));
    } else {
      runs_.emplace_back(*format_, spill_, bytes_of(entries));
    }
  }
  if (is_last) buffer_ = scratch_ = Array();
}

Shape EntrySorter::sample_shape() const {
  Shape shape = field_.sample_shape;
  if (grows(field_))
    shape[0] = index_end_ == 0 ? 0 : (index_end_ - 1) / product(inner_sizes(shape)) + 1;
  return shape;
}

Tensor EntrySorter::next_rows(std::int64_t end_row) {
  end_run(true);
  const std::int64_t first_row = next_row_;
  // Together the windows should fit the cache, as long as each still makes a worthwhile read.
  const std::size_t runs = std::max<std::size_t>(runs_.size(), 1);
  const std::size_t wanted_bytes = std::max<std::size_t>((2 << 20) / runs, 32 << 10);
  const std::size_t window_bytes =
      std::max(std::min(wanted_bytes, memory_bytes_ / 16 / runs), kLeastWindowBytes);
  end_row = first_row + std::min(end_row - first_row, kMostRowsAtOnce);
  for (SortedRun& run : runs_) end_row = std::min(end_row, run.cover(first_row, window_bytes));
  next_row_ = end_row;

  // A counting sort over the runs, oldest first. Row i is counted at i + 1, which the scatter then
  // moves from the row's start to its end.
  Tensor csr = Tensor::csr(with_sample_axis(end_row - first_row, sample_shape()), {}, {}, {});
  csr.indptr.reallocate(DType::int64, static_cast<std::size_t>(csr.samples()) + 1);
  const auto pointers = csr.indptr.as_mutable<std::int64_t>();
  std::ranges::fill(pointers, 0);
  std::vector<std::span<const std::byte>> parts;
  std::size_t entries = 0;
  for (SortedRun& run : runs_) {
    parts.push_back(run.take_below(end_row));
    run.format().count_rows(parts.back(), first_row, &pointers[1]);
    entries += parts.back().size() / run.format().entry_bytes();
  }
  std::exclusive_scan(pointers.begin(), pointers.end(), pointers.begin(), std::int64_t{0});
  csr.indices.reallocate(index_dtype_for(product(inner_sizes(csr.shape))), entries);
  csr.values.reallocate(field_.dtype, entries);
  for (std::size_t i = 0; i < runs_.size(); ++i) {
    runs_[i].format().scatter(parts[i], first_row, &pointers[1], csr);
  }
  return csr;
}

}  // namespace spmap::detail
