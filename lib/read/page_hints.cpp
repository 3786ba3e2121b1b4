#include "read/page_hints.hpp"

#include <algorithm>
#include <tuple>
#include <vector>

#include "core/threads.hpp"
#include "read/piece_verifier.hpp"
#include "read/staging.hpp"

namespace spmap::detail {
namespace {

thread_local std::uint64_t last_disk_activity = 0;

/// Calls `take(block, offset, size_bytes)` for the pointers of some samples.
template <class Take>
void for_pointer_range(const FieldReader& field, std::int64_t first, std::int64_t last,
                       const Take& take) {
  if (field.pointers == nullptr) return;
  take(*field.pointers, static_cast<std::uint64_t>(first) * field.pointer_bytes,
       static_cast<std::uint64_t>(last - first + 1) * field.pointer_bytes);
}

/// The same for their indices and values.
template <class Take>
void for_data_ranges(const FieldReader& field, Extent extent, const Take& take) {
  take(*field.values, extent.first * field.unit_bytes, extent.size * field.unit_bytes);
  if (field.indices == nullptr) return;
  take(*field.indices, extent.first * field.index_bytes, extent.size * field.index_bytes);
}

/// Collects ranges, so that those which lie close together cost one system call and one read.
class PageRequests {
 public:
  explicit PageRequests(std::uint64_t bridged_pages) : bridged_pages_(bridged_pages) {}

  void add(const ByteRange& range) {
    if (range.first != range.end && range.source->is_file()) ranges_.push_back(range);
  }

  void submit() {
    std::sort(ranges_.begin(), ranges_.end(), [](const ByteRange& left, const ByteRange& right) {
      return std::tie(left.source, left.first) < std::tie(right.source, right.first);
    });
    for (auto next = ranges_.begin(); next != ranges_.end();) {
      ByteRange merged = *next;
      for (; next != ranges_.end() && next->source == merged.source &&
             next->first / kPieceBytes <= (merged.end - 1) / kPieceBytes + 1 + bridged_pages_;
           ++next) {
        merged.end = std::max(merged.end, next->end);
      }
      merged.source->fetch(merged.first, merged.end - merged.first);
    }
    ranges_.clear();
  }

 private:
  std::uint64_t bridged_pages_;
  std::vector<ByteRange> ranges_;
};

/// A page of pointers or checksums serves hundreds of samples, so small gaps between such pages are
/// read too. Data is read exactly.
struct SampleRequests {
  PageRequests lookups{8};
  PageRequests data{0};

  auto adding_to(PageRequests& pieces) {
    return
        [this, &pieces](const BlockReader& block, std::uint64_t offset, std::uint64_t size_bytes) {
          pieces.add(block.pieces_of(offset, size_bytes));
          lookups.add(block.checksums_of(offset, size_bytes));
        };
  }
  void add_pointers(const FieldReader& field, std::int64_t first, std::int64_t last) {
    for_pointer_range(field, first, last, adding_to(lookups));
  }
  void add_data(const FieldReader& field, Extent extent) {
    for_data_ranges(field, extent, adding_to(data));
  }
};

template <class Hint>
void ignoring_errors(const Hint& hint) noexcept {
  try {
    hint();
  } catch (const std::exception&) {
    return;
  }
}

bool is_one_run(SampleRefs samples) {
  const auto breaks_run = [](const SampleRef& left, const SampleRef& right) {
    return left.field == right.field && left.row + 1 != right.row;
  };
  return samples.size() > 1 && samples.front().field == samples.back().field &&
         samples.back().row - samples.front().row + 1 == std::ssize(samples) &&
         std::ranges::adjacent_find(samples, breaks_run) == samples.end();
}

/// Verifies those of the samples' mapped pieces that are new, waiting for them if need be.
void touch_samples(SampleRefs samples, Staging& staging) {
  PieceVerifier verifier;
  const auto touch = [&](const BlockReader& block, std::uint64_t offset, std::uint64_t size_bytes) {
    if (!block.is_settled()) verifier.add(block, offset, size_bytes);
  };
  for (const auto& [field, row] : samples) {
    if (field->mapped_values == nullptr) continue;
    for_data_ranges(*field, field->extent_of(row, staging), touch);
  }
  verifier.finish();
}

/// Asks for the data a group at a time, while later pointers are still on their way. With
/// `touches`, each group is verified while the disk reads the next ones.
void fetch_in_file_order(SampleRefs samples, bool touches) {
  constexpr std::size_t kGroupSamples = 32;
  constexpr std::size_t kTouchLag = 2 * kGroupSamples;
  const auto group_at = [&](std::size_t first) {
    first = std::min(first, samples.size());
    return samples.subspan(first, std::min(kGroupSamples, samples.size() - first));
  };
  SampleRequests requests;
  for (const auto& [field, row] : samples) requests.add_pointers(*field, row, row + 1);
  requests.lookups.submit();
  Staging staging;
  for (std::size_t first = 0; first < samples.size() + kTouchLag; first += kGroupSamples) {
    for (const auto& [field, row] : group_at(first)) {
      requests.add_data(*field, field->extent_of(row, staging));
    }
    requests.lookups.submit();
    requests.data.submit();
    if (touches && first >= kTouchLag) touch_samples(group_at(first - kTouchLag), staging);
  }
}

/// With `touches` the caller is waiting. A request and its page fault take the CPU longer than they
/// take a solid-state disk, so a second thread then does half of them.
void fetch_in_rounds(SampleRefs samples, bool touches) noexcept {
  constexpr std::size_t kRoundSamples = 4096;
  constexpr std::size_t kLeastSharedSamples = 128;
  ignoring_errors([&] {
    for (std::size_t first = 0; first < samples.size(); first += kRoundSamples) {
      const SampleRefs rest =
          samples.subspan(first, std::min(kRoundSamples, samples.size() - first));
      std::vector round(rest.begin(), rest.end());
      std::ranges::sort(round, {}, [](const SampleRef& sample) {
        return std::pair(sample.field->source, sample.row);
      });
      const std::size_t parts = touches && round.size() >= kLeastSharedSamples ? 2 : 1;
      parallel_for(parts, parts == 1 ? 1 : thread_count(0), [&](std::size_t part) {
        const std::size_t begin = round.size() * part / parts;
        const std::size_t end = round.size() * (part + 1) / parts;
        fetch_in_file_order(SampleRefs(round).subspan(begin, end - begin), touches);
      });
    }
  });
}

}  // namespace

void fetch_samples(SampleRefs samples) noexcept { fetch_in_rounds(samples, false); }

void fetch_pointer_range(const FieldReader& field, std::int64_t first, std::int64_t last) noexcept {
  ignoring_errors([&] {
    SampleRequests requests;
    requests.add_pointers(field, first, last);
    requests.lookups.submit();
  });
}

void fetch_sample_range(const FieldReader& field, std::int64_t first, std::int64_t last) noexcept {
  fetch_pointer_range(field, first, last);
  ignoring_errors([&] {
    SampleRequests requests;
    Staging staging;
    requests.add_data(field, field.extent_of(first, last, staging));
    requests.data.submit();
    requests.lookups.submit();
  });
}

void release_sample_range(const FieldReader& field, std::int64_t first, std::int64_t last,
                          bool evict) noexcept {
  const auto release = [evict](const BlockReader& block, std::uint64_t offset,
                               std::uint64_t size_bytes) {
    block.source().release(block.file_offset() + offset, size_bytes, evict);
    const ByteRange checksums = block.checksums_of(offset, size_bytes);
    block.source().release(checksums.first, checksums.end - checksums.first, false);
  };
  ignoring_errors([&] {
    Staging staging;
    for_data_ranges(field, field.extent_of(first, last, staging), release);
    for_pointer_range(field, first, last, release);
  });
}

void ColdWatch::fetch_ahead(SampleRefs samples) noexcept {
  const std::uint64_t activity = thread_disk_activity();
  fetch_samples(samples);
  if (thread_disk_activity() != activity && credit_ < kFetchedAhead) credit_ = kFetchedAhead;
}

void ColdWatch::check_slow_gather() noexcept {
  const std::uint64_t activity = thread_disk_activity();
  // The thread may have read something else since, so the next gather looks more closely.
  if (std::exchange(last_disk_activity, activity) != activity) credit_ = kUnknown;
}

std::uint64_t ColdWatch::fetch_for_gather(SampleRefs samples) const noexcept {
  const std::uint64_t activity = thread_disk_activity();
  // The kernel's own read-ahead suits a scan.
  if (is_one_run(samples)) return activity;
  const std::size_t probed = std::min<std::size_t>(samples.size(), 16);
  const bool waited = credit_ == kGatherWaited;
  if (!waited) fetch_samples(samples.first(probed));
  if (waited || (probed < samples.size() && thread_disk_activity() != activity)) {
    fetch_in_rounds(samples.subspan(waited ? 0 : probed), true);
  }
  return activity;
}

void ColdWatch::note_gather(std::uint64_t activity_before) noexcept {
  last_disk_activity = thread_disk_activity();
  credit_ = last_disk_activity != activity_before ? kGatherWaited : std::max(credit_ - 1, kWarm);
}

}  // namespace spmap::detail
