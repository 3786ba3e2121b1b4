#include "read/read_plan.hpp"

#include <algorithm>
#include <utility>

#include "core/threads.hpp"

namespace spmap::detail {

void ReadPlan::add(const Block& block, std::uint64_t offset, std::uint64_t size_bytes,
                   std::size_t label) {
  parts_.push_back({block.pieces_of(offset, size_bytes), &block, block.keeps(size_bytes), label});
}

/// Wide reads overlap by a piece, so that whatever is kept lies wholly in one of them.
void ReadPlan::widen_kept_parts() {
  if (std::ranges::none_of(parts_, &Part::is_to_be_kept)) return;
  std::uint64_t reads_left = HeldRanges::wide_reads_with_room();
  SourceRange wide{};
  for (Part& part : parts_) {
    if (!part.is_to_be_kept) continue;
    const Block& block = *part.block;
    if (part.source != wide.source || part.first < wide.first || part.end > wide.end) {
      if (!part.source->may_read_spare(std::min(kWideKeptBytes, block.size_bytes()))) continue;
      if (reads_left-- == 0) return;
      const std::uint64_t offset =
          (part.first - block.info_.offset) / kWideKeptBytes * kWideKeptBytes;
      wide = block.pieces_of(offset,
                             std::min(kWideKeptBytes + kPieceBytes, block.size_bytes() - offset));
    }
    part.first = std::min(part.first, wide.first);
    part.end = std::max(part.end, wide.end);
  }
}

void ReadPlan::for_each_read(const TakeRead& take) {
  constexpr std::uint64_t kMostMergedBytes = 1 << 20;
  std::ranges::sort(parts_, {},
                    [](const Part& part) { return std::pair(part.source, part.first); });
  widen_kept_parts();
  for (auto next = parts_.begin(); next != parts_.end();) {
    const auto head = next++;
    auto range = std::make_shared<HeldRange>();
    range->file = head->block->file_.held;
    range->first = head->first;
    range->end = head->end;
    range->block = head->block;
    range->is_to_be_kept = head->is_to_be_kept;
    const std::uint64_t most_bytes = head->is_to_be_kept ? kWideKeptBytes : kMostMergedBytes;
    for (; next != parts_.end() && next->block == head->block && next->first >= range->first &&
           next->first <= range->end &&
           (next->end <= range->end || range->end - range->first < most_bytes);
         ++next) {
      range->end = std::max(range->end, next->end);
      range->is_to_be_kept = range->is_to_be_kept && next->is_to_be_kept;
    }
    take(std::move(range), std::span<const Part>(head, next));
  }
}

void ReadPlan::start(HeldRange& range, bool urgent) {
  const auto [source, first, end] = range.block->bytes_of(0, range.block->size_bytes());
  range.read = source->start_read({range.first, range.end}, {first, end}, urgent);
  range.last_fork_depth = fork_depth();
}

Hold ReadPlan::hold(bool urgent) {
  if (parts_.empty()) return {};
  // Other ranges may leave with their own Hold before this one's are needed; kept ones rarely do.
  HeldRangeList found;
  {
    HeldRanges::Search search(found);
    std::erase_if(parts_, [&](const Part& part) {
      const HeldRange* const range = search.find(*part.block->file_.held, part.first, part.end);
      return range != nullptr && (!range->read || range->is_to_be_kept);
    });
  }
  HeldRangeList ranges;
  std::uint64_t room_bytes = Hold::room_bytes();
  for_each_read([&](std::shared_ptr<HeldRange> range, auto /*members*/) {
    if (range->end - range->first > room_bytes) return;
    room_bytes -= range->end - range->first;
    start(*range, urgent);
    ranges.push_back(std::move(range));
  });
  parts_.clear();
  return Hold(std::move(ranges));
}

}  // namespace spmap::detail
