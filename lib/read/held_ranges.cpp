#include "read/held_ranges.hpp"

#include <malloc.h>

#include <algorithm>
#include <bit>
#include <utility>

#include "core/threads.hpp"
#include "io/sector_memory.hpp"
#include "io/system_calls.hpp"
#include "layout/metadata.hpp"

namespace spmap::detail {
namespace {

/// What all files share. Use it under mutex(), and never destroy a range there, since its memory
/// takes other locks.
struct AllRanges {
  std::list<std::shared_ptr<HeldRange>> kept;  // Oldest first.
  std::uint64_t kept_bytes = 0;
  std::uint64_t untrimmed_bytes = 0;  // Freed by closing files, since malloc was last trimmed.
  std::uint64_t held_bytes = 0;  // Without those of a parent process, whose memory is not here.
  std::uint64_t held_at_fork_depth = 0;
  std::uint64_t searches = 0;

  static std::mutex& mutex() { return process_mutex<AllRanges>(); }
  static AllRanges& get() {
    static AllRanges* all = nullptr;  // Never destroyed, since files may outlive static objects.
    if (all == nullptr) all = new AllRanges();
    if (std::exchange(all->held_at_fork_depth, fork_depth()) != fork_depth()) all->held_bytes = 0;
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
    : lock_(AllRanges::mutex()),
      found_(found),
      number_(++AllRanges::get().searches),
      fork_depth_(fork_depth()) {}

void HeldRanges::Search::add_found(HeldRange& range) {
  found_.push_back(range.shared_from_this());
  range.last_search = number_;
}

void HeldRanges::insert(const Entry& entry) noexcept {
  std::size_t slot = home_of(entry.stretch);
  while (table_[slot].range != nullptr) slot = after(slot);
  table_[slot] = entry;
}

void HeldRanges::list(HeldRange& range) {
  const std::uint64_t first = range.first >> kStretchShift;
  const std::uint64_t end = ((range.end - 1) >> kStretchShift) + 1;
  const std::size_t entries = entries_ + (end - first);
  if (2 * entries > table_.size()) {
    for (const Entry& entry :
         std::exchange(table_, std::vector<Entry>(std::bit_ceil(2 * entries)))) {
      if (entry.range != nullptr) insert(entry);
    }
  }
  for (std::uint64_t stretch = first; stretch < end; ++stretch)
    insert({stretch, range.first, range.end, &range});
  entries_ = entries;
}

void HeldRanges::unlist(const HeldRange& range) noexcept {
  const std::uint64_t last = (range.end - 1) >> kStretchShift;
  for (std::uint64_t stretch = range.first >> kStretchShift; stretch <= last; ++stretch) {
    std::size_t slot = home_of(stretch);
    while (table_[slot].range != &range || table_[slot].stretch != stretch) slot = after(slot);
    // An entry that was pushed past the freed slot moves into it, and frees its own.
    const std::size_t mask = table_.size() - 1;
    for (std::size_t next = after(slot); table_[next].range != nullptr; next = after(next)) {
      if (((next - home_of(table_[next].stretch)) & mask) < ((next - slot) & mask)) continue;
      table_[std::exchange(slot, next)] = table_[next];
    }
    table_[slot] = {};
    --entries_;
  }
}

HeldRanges::~HeldRanges() {
  constexpr std::uint64_t kTrimBytes = 64 << 20;
  if (!has_kept_) return;
  std::list<std::shared_ptr<HeldRange>> dropped;
  std::unique_lock lock(AllRanges::mutex());
  AllRanges& all = AllRanges::get();
  for (const auto& [stretch, first, end, range] : table_) {
    if (range == nullptr || !range->copy || stretch != first >> kStretchShift) continue;
    all.kept_bytes -= end - first;
    all.untrimmed_bytes += end - first;
    dropped.splice(dropped.end(), all.kept, range->place_in_cache);
  }
  if (all.untrimmed_bytes < kTrimBytes) return;
  all.untrimmed_bytes = 0;
  lock.unlock();
  dropped.clear();
#ifdef __GLIBC__
  malloc_trim(0);  // Otherwise the process would stay as large as the cache ever was.
#endif
}

void HeldRanges::keep(std::uint64_t first, std::span<const std::byte> bytes) {
  const std::uint64_t most_bytes = most_kept_bytes();
  if (bytes.size() > most_bytes) return;
  std::list<std::shared_ptr<HeldRange>> added{std::make_shared<HeldRange>()};
  HeldRange& range = *added.front();
  // A plain allocation, since the pool's size classes would waste up to a quarter.
  auto copy = std::make_unique<std::byte[]>(bytes.size() + kBytesAfterBlocks);
  std::ranges::copy(bytes, copy.get());
  range.first = first;
  range.end = first + bytes.size();
  range.bytes = copy.get();
  range.file = this;
  range.copy = std::move(copy);
  range.place_in_cache = added.begin();

  std::list<std::shared_ptr<HeldRange>> displaced;
  const std::lock_guard lock(AllRanges::mutex());
  AllRanges& all = AllRanges::get();
  const auto has_it = [&](const Entry& entry) {
    return entry.first <= first && entry.end >= range.end && entry.range->copy &&
           !entry.range->has_failed;
  };
  if (any_listed_at(first, has_it)) return;
  while (all.kept_bytes + bytes.size() > most_bytes) {
    const HeldRange& oldest = *all.kept.front();
    oldest.file->unlist(oldest);
    all.kept_bytes -= oldest.end - oldest.first;
    displaced.splice(displaced.end(), all.kept, all.kept.begin());
  }
  list(range);
  all.kept.splice(all.kept.end(), added);
  all.kept_bytes += bytes.size();
  has_kept_ = true;
}

void HeldRanges::disown(std::uint64_t first, std::uint64_t end) const {
  HeldRangeList found;
  Search search(found);
  while (HeldRange* const range = search.find(*this, first, end)) range->has_failed = true;
}

std::uint64_t HeldRanges::wide_reads_with_room() {
  const std::uint64_t most_bytes = most_kept_bytes();
  const std::lock_guard lock(AllRanges::mutex());
  return (most_bytes - std::min(most_bytes, AllRanges::get().kept_bytes)) / (2 * kWideKeptBytes);
}

// Delegating, so that the destructor takes back what was listed before an exception.
Hold::Hold(HeldRangeList ranges) : Hold() {
  if (ranges.empty()) return;
  ranges_.reserve(ranges.size());
  const std::lock_guard lock(AllRanges::mutex());
  AllRanges& all = AllRanges::get();
  for (std::shared_ptr<HeldRange>& range : ranges) {
    range->file->list(*range);
    all.held_bytes += range->end - range->first;
    ranges_.push_back(std::move(range));
  }
}

Hold& Hold::operator=(Hold&& other) noexcept {
  const Hold old(std::move(*this));
  ranges_ = std::exchange(other.ranges_, {});
  return *this;
}

Hold::~Hold() {
  if (ranges_.empty()) return;
  const std::lock_guard lock(AllRanges::mutex());
  AllRanges& all = AllRanges::get();
  for (const auto& range : ranges_) {
    if (range->last_fork_depth == all.held_at_fork_depth)
      all.held_bytes -= range->end - range->first;
    range->file->unlist(*range);
  }
}

void Hold::add(Hold other) {
  ranges_.insert(ranges_.end(), other.ranges_.begin(), other.ranges_.end());
  other.ranges_.clear();
}

std::uint64_t Hold::room_bytes() {
  const std::uint64_t most_bytes = memory_to_share_bytes() / 4;
  // Small ranges that are held while many others come and go each pin a chunk of their own.
  const std::uint64_t pinned_bytes = pinned_sector_bytes();
  const std::lock_guard lock(AllRanges::mutex());
  return most_bytes - std::min(most_bytes, std::max(AllRanges::get().held_bytes, pinned_bytes));
}

}  // namespace spmap::detail
