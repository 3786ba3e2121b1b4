#include "write/sorted_run.hpp"

#include <algorithm>

#include "core/structure.hpp"

namespace spmap::detail {

std::int64_t SortedRun::cover(std::int64_t row, std::size_t window_bytes) {
  if (next_ < end_ && window_.size() <= window_bytes / 2) refill(window_bytes);
  while (next_ < end_ && last_row() <= row) refill(2 * window_.size());
  return next_ < end_ ? last_row() : kInt64Max;
}

std::span<const std::byte> SortedRun::take_below(std::int64_t row) {
  const auto count = static_cast<std::int64_t>(window_.size() / format_->entry_bytes());
  const std::int64_t below = first_where(0, count, [&](std::int64_t position) {
    return format_->row_at(window_.data(), static_cast<std::size_t>(position)) >= row;
  });
  const auto taken = window_.first(static_cast<std::size_t>(below) * format_->entry_bytes());
  window_ = window_.subspan(taken.size());
  return taken;
}

void SortedRun::refill(std::size_t window_bytes) {
  const std::size_t kept = window_.size();
  const std::size_t entry_bytes = format_->entry_bytes();
  const std::size_t added =
      std::min(end_ - next_, (window_bytes - kept) / entry_bytes * entry_bytes);
  if (spill_ == nullptr) {
    window_ = {memory_.data() + next_ - kept, kept + added};
  } else {
    Array buffer = Array::allocate(DType::uint8, kept + added);
    std::ranges::copy(window_, buffer.mutable_data());
    spill_->read(next_, {buffer.mutable_data() + kept, added});
    memory_ = std::move(buffer);
    window_ = bytes_of(memory_);
  }
  next_ += added;
}

std::int64_t SortedRun::last_row() const {
  return format_->row_at(window_.data(), window_.size() / format_->entry_bytes() - 1);
}

}  // namespace spmap::detail
