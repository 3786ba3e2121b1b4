#include "read/held_ranges.hpp"

#include <algorithm>
#include <utility>

#include "core/threads.hpp"
#include "io/system_calls.hpp"
#include "layout/metadata.hpp"

namespace spmap::detail {
namespace {

constexpr unsigned kStretchShift = 16;

/// What all files share. Use it under mutex(), and never destroy a range there, since its memory
/// takes other locks.
struct AllRanges {
  std::list<std::shared_ptr<HeldRange>> kept;  // Oldest first.
  std::uint64_t kept_bytes = 0;
  std::uint64_t held_bytes = 0;
  std::uint64_t searches = 0;

  static std::mutex& mutex() { return process_mutex<AllRanges>(); }
  static AllRanges& get() {
    static AllRanges* all = nullptr;  // Never destroyed, since files may outlive static objects.
    if (all == nullptr) all = new AllRanges();
    return *all;
  }
};

/// The limits follow the available memory, so many processes that read at once each take less.
std::uint64_t memory_to_share_bytes() {
  const std::uint64_t available = system_calls().recent_available_memory_bytes();
  return available != 0 ? available : std::uint64_t{1} << 30;
}

std::uint64_t most_kept_bytes() {
  return std::min(memory_to_share_bytes() / 32, std::uint64_t{1} << 30);
}

}  // namespace

HeldRanges::Search::Search(HeldRangeList& found)
    : lock_(AllRanges::mutex()), found_(found), number_(++AllRanges::get().searches) {}

HeldRange* HeldRanges::Search::find(const HeldRanges& file, std::uint64_t first,
                                    std::uint64_t end) {
  if (last_ != nullptr && last_->file == &file && last_->first <= first && end <= last_->end) {
    return last_;
  }
  const Entry* const entry = file.find(first, end);
  if (entry == nullptr) return nullptr;
  last_ = entry->range.get();
  if (std::exchange(last_->last_search, number_) != number_) found_.push_back(entry->range);
  return last_;
}

const HeldRanges::Entry* HeldRanges::find(std::uint64_t first, std::uint64_t end) const noexcept {
  if (by_stretch_.empty()) return nullptr;
  const std::uint64_t stretch = first >> kStretchShift;
  const Entry* unverified = nullptr;
  // equal_range() would walk to the end of the stretch first.
  const std::size_t bucket = by_stretch_.bucket(stretch);
  for (auto next = by_stretch_.begin(bucket); next != by_stretch_.end(bucket); ++next) {
    const Entry& entry = next->second;
    if (first < entry.first || end > entry.end) continue;
    const HeldRange& range = *entry.range;
    if (range.read && range.started_at_fork_depth != fork_depth()) continue;
    if (range.bytes.load(std::memory_order_relaxed) != nullptr) return &entry;
    if (!range.has_failed) unverified = &entry;
  }
  return unverified;
}

void HeldRanges::list(const std::shared_ptr<HeldRange>& range) {
  const std::uint64_t last = (range->end - 1) >> kStretchShift;
  for (std::uint64_t stretch = range->first >> kStretchShift; stretch <= last; ++stretch) {
    by_stretch_.emplace(stretch, Entry{range->first, range->end, range});
  }
}

void HeldRanges::unlist(const HeldRange& range) noexcept {
  const std::uint64_t last = (range.end - 1) >> kStretchShift;
  for (std::uint64_t stretch = range.first >> kStretchShift; stretch <= last; ++stretch) {
    const auto [begin, end] = by_stretch_.equal_range(stretch);
    const auto found = std::find_if(
        begin, end, [&](const auto& listed) { return listed.second.range.get() == &range; });
    if (found != end) by_stretch_.erase(found);
  }
}

HeldRanges::~HeldRanges() {
  if (!has_kept_) return;
  const std::lock_guard lock(AllRanges::mutex());
  AllRanges& all = AllRanges::get();
  for (const auto& [stretch, entry] : by_stretch_) {
    if (entry.range->read || stretch != entry.first >> kStretchShift) continue;
    all.kept_bytes -= entry.end - entry.first;
    all.kept.erase(entry.range->place_in_cache);
  }
}

void HeldRanges::keep(std::uint64_t first, std::span<const std::byte> bytes) {
  const std::uint64_t most_bytes = most_kept_bytes();
  if (bytes.size() > most_bytes) return;
  // A plain allocation, since the pool's size classes would waste up to a quarter.
  std::shared_ptr<std::byte[]> memory(new std::byte[bytes.size() + kBytesAfterBlocks]);
  std::fill_n(std::ranges::copy(bytes, memory.get()).out, kBytesAfterBlocks, std::byte{});
  const auto range = std::make_shared<HeldRange>();
  range->file = this;
  range->first = first;
  range->end = first + bytes.size();
  range->bytes = memory.get();
  range->copy = std::move(memory);

  std::list<std::shared_ptr<HeldRange>> displaced;
  const std::lock_guard lock(AllRanges::mutex());
  AllRanges& all = AllRanges::get();
  const auto [begin, end] = by_stretch_.equal_range(first >> kStretchShift);
  const auto has_it = [&](const auto& listed) {
    const Entry& entry = listed.second;
    return !entry.range->read && entry.first <= first && entry.end >= range->end;
  };
  if (std::any_of(begin, end, has_it)) return;
  while (all.kept_bytes + bytes.size() > most_bytes) {
    const HeldRange& oldest = *all.kept.front();
    oldest.file->unlist(oldest);
    all.kept_bytes -= oldest.end - oldest.first;
    displaced.splice(displaced.end(), all.kept, all.kept.begin());
  }
  range->place_in_cache = all.kept.insert(all.kept.end(), range);
  try {
    list(range);
  } catch (...) {
    unlist(*range);
    all.kept.pop_back();
    throw;
  }
  all.kept_bytes += bytes.size();
  has_kept_ = true;
}

std::uint64_t HeldRanges::room_to_keep_bytes() {
  const std::uint64_t most_bytes = most_kept_bytes();
  const std::lock_guard lock(AllRanges::mutex());
  return most_bytes - std::min(most_bytes, AllRanges::get().kept_bytes);
}

// Delegating, so that the destructor takes back what was listed before an exception.
Hold::Hold(HeldRangeList ranges) : Hold() {
  if (ranges.empty()) return;
  const std::lock_guard lock(AllRanges::mutex());
  AllRanges& all = AllRanges::get();
  ranges_ = std::move(ranges);
  for (const auto& range : ranges_) all.held_bytes += range->end - range->first;
  for (const auto& range : ranges_) range->file->list(range);
}

Hold& Hold::operator=(Hold&& other) noexcept {
  const Hold old(std::move(*this));
  ranges_ = std::exchange(other.ranges_, {});
  return *this;
}

Hold::~Hold() {
  if (ranges_.empty()) return;
  const std::lock_guard lock(AllRanges::mutex());
  for (const auto& range : ranges_) {
    AllRanges::get().held_bytes -= range->end - range->first;
    range->file->unlist(*range);
  }
}

void Hold::add(Hold other) {
  ranges_.insert(ranges_.end(), other.ranges_.begin(), other.ranges_.end());
  other.ranges_.clear();
}

std::uint64_t Hold::room_bytes() {
  const std::uint64_t most_bytes = memory_to_share_bytes() / 4;
  const std::lock_guard lock(AllRanges::mutex());
  return most_bytes - std::min(most_bytes, AllRanges::get().held_bytes);
}

}  // namespace spmap::detail
