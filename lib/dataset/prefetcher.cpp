#include "dataset/prefetcher.hpp"

#include <algorithm>
#include <set>
#include <vector>

#include "core/fail.hpp"
#include "core/system_limits.hpp"
#include "core/threads.hpp"
#include "dataset/view.hpp"
#include "read/read_plan.hpp"
#include "spmap/progress.hpp"

namespace spmap::detail {
namespace {

thread_local std::uint64_t last_disk_activity = 0;

/// Collects the pages that will be needed, so that neighbours cost one hint and one read.
class NeededPages {
 public:
  void add_pointers(const FieldReader& field, std::int64_t first, std::int64_t end) {
    field.for_pointers(first, end, [this](const auto&... range) { add(lookups_, range...); });
  }
  void add_entries(const FieldReader& field, Extent extent) {
    field.for_entries(extent, [this](const auto&... range) { add(entries_, range...); });
  }

  /// A page of pointers or checksums serves hundreds of samples, so small gaps between such pages
  /// are read too. Entries are read exactly.
  void ask() {
    ask_for(lookups_, 9 * kPieceBytes);
    ask_for(entries_, 0);
  }
  /// As ask(), and starts the reads of the sources that take no hints.
  Hold hold(bool urgent) {
    ask();
    return uncached_.hold(urgent);
  }

 private:
  void add(std::vector<SourceRange>& ranges, const Block& block, std::uint64_t offset,
           std::uint64_t size_bytes) {
    if (size_bytes == 0) return;
    if (block.is_uncached()) return uncached_.add(block, offset, size_bytes);
    ranges.push_back(block.pieces_of(offset, size_bytes));
    const SourceRange checksums = block.checksums_of(offset, size_bytes);
    if (checksums.first != checksums.end) lookups_.push_back(checksums);
  }

  static void ask_for(std::vector<SourceRange>& ranges, std::uint64_t gap_bytes) {
    for_each_merged(ranges, gap_bytes, UINT64_MAX, [](SourceRange range, auto /*members*/) {
      range.source->hint(Source::Hint::will_need, range.first, range.end);
    });
    ranges.clear();
  }

  std::vector<SourceRange> lookups_;
  std::vector<SourceRange> entries_;
  ReadPlan uncached_;
};

/// The read that follows a hint reports what is wrong.
template <class Hint>
void ignoring_errors(const Hint& hint) noexcept {
  try {
    hint();
  } catch (const std::exception&) {
    return;
  }
}

/// As ignoring_errors(), but for those that the read would not meet, or only after another wait.
template <class Hint>
void ignoring_faults(const Hint& hint) {
  try {
    hint();
  } catch (const Error& error) {
    if (!concerns_data(error)) throw;
  } catch (const std::bad_alloc&) {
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

/// Waits for the samples' mapped pieces that are new, and verifies them.
void touch_samples(SampleRefs samples) {
  Fetcher fetcher;
  const std::byte* unused = nullptr;
  for (const auto& [field, row] : samples) {
    if (field->mapped_values == nullptr) continue;
    field->for_entries(field->extent_of(row, row + 1),
                       [&](const auto&... range) { fetcher.add(range..., unused); });
  }
  fetcher.finish();
}

/// Asks for the entries a group of samples at a time, while later pointers are still on their way.
/// With `touches`, each group is verified while the disk reads the next ones.
void fetch_in_file_order(SampleRefs samples, bool touches) {
  constexpr std::size_t kGroupSamples = 32;
  constexpr std::size_t kTouchLag = 2 * kGroupSamples;
  const auto group_at = [&](std::size_t first) {
    first = std::min(first, samples.size());
    return samples.subspan(first, std::min(kGroupSamples, samples.size() - first));
  };
  NeededPages pages;
  for (const auto& [field, row] : samples) pages.add_pointers(*field, row, row + 1);
  pages.ask();
  for (std::size_t first = 0; first < samples.size() + kTouchLag; first += kGroupSamples) {
    const SampleRefs group = group_at(first);
    const std::span<const Extent> extents = find_extents(group, {});
    for (std::size_t i = 0; i < group.size(); ++i) pages.add_entries(*group[i].field, extents[i]);
    pages.ask();
    if (touches && first >= kTouchLag) touch_samples(group_at(first - kTouchLag));
  }
}

/// With `touches` the caller is waiting. A request and its page fault take the CPU longer than they
/// take a solid-state disk, so a second thread then does half of them.
void fetch_in_rounds(SampleRefs samples, bool touches) noexcept {
  constexpr std::size_t kRoundSamples = 4096;
  constexpr std::size_t kLeastSharedSamples = 128;
  const ProgressScope silence(nullptr);  // What a report throws would be lost here.
  ignoring_errors([&] {
    for (std::size_t first = 0; first < samples.size(); first += kRoundSamples) {
      const SampleRefs rest =
          samples.subspan(first, std::min(kRoundSamples, samples.size() - first));
      std::vector round(rest.begin(), rest.end());
      // A gather reads all that it needs of an uncached source at once anyway.
      std::erase_if(round,
                    [](const SampleRef& sample) { return sample.field->values->is_uncached(); });
      std::ranges::sort(
          round, {}, [](const SampleRef& sample) { return std::pair(sample.field, sample.row); });
      const std::size_t parts = touches && round.size() >= kLeastSharedSamples ? 2 : 1;
      parallel_for(parts, parts == 1 ? 1 : thread_count(0), [&](std::size_t part) {
        const std::size_t begin = round.size() * part / parts;
        const std::size_t end = round.size() * (part + 1) / parts;
        fetch_in_file_order(SampleRefs(round).subspan(begin, end - begin), touches);
      });
    }
  });
}

/// Calls `hint(reader, first, end)` for each stretch of a file that holds some of these samples.
template <class Hint>
void visit_stretches(const Dataset& data, std::int64_t first, std::int64_t end, const Hint& hint) {
  // A subset's gaps this small cost less to read than to leave out.
  constexpr std::int64_t kBridgedSamples = 16;
  const View& view = ViewAccess::view(data);
  if (first < 0 || end > view.rows.size()) return;
  ignoring_faults([&] {
    for (const ViewField& field : view.fields) {
      view.for_each_stretch(field, first, end, kBridgedSamples, hint);
    }
  });
}

template <class Hint>
void for_each_stretch(const Dataset& data, std::int64_t first, std::int64_t end,
                      const Hint& hint) noexcept {
  ignoring_errors([&] { visit_stretches(data, first, end, hint); });
}

/// Finding some samples of each range opens nearly all their shards together.
void open_shards_of(const View& view,
                    std::span<const std::pair<std::int64_t, std::int64_t>> ranges) {
  constexpr std::int64_t kProbesPerRange = 16;
  std::vector<std::int64_t> rows;
  for (const auto& [first, end] : ranges) {
    if (first < 0 || first >= end || end > view.rows.size()) continue;
    for (std::int64_t row = first; row < end; row += (end - first) / kProbesPerRange + 1) {
      rows.push_back(row);
    }
    rows.push_back(end - 1);
  }
  for (const ViewField& field : view.fields) {
    ignoring_faults([&] { view.locate(field, rows, [](const LocatedRows& /*located*/) {}); });
  }
}

/// Calls `take` for each part of each field that is read from files.
template <class Take>
void for_each_stored_part(const Dataset& data, const Take& take) {
  for (const ViewField& field : ViewAccess::view(data).fields) {
    for (const FieldPart& part : field.parts) {
      if (part.set) take(part);
    }
  }
}

void ask_for_pointers(const FieldReader& field, std::int64_t first, std::int64_t end) {
  NeededPages pages;
  pages.add_pointers(field, first, end);
  pages.ask();
}

void give_hint(Source::Hint hint, const SourceRange& range) {
  if (range.first != range.end) range.source->hint(hint, range.first, range.end);
}

}  // namespace

void DiskWaitDetector::fetch_ahead(SampleRefs samples) noexcept {
  const std::uint64_t activity = thread_disk_activity();
  fetch_in_rounds(samples, false);
  if (thread_disk_activity() != activity && credit_ < kFetchedAhead) credit_ = kFetchedAhead;
}

void DiskWaitDetector::check_slow_gather() noexcept {
  const std::uint64_t activity = thread_disk_activity();
  // The thread may have read something else since, so the next gather looks more closely.
  if (std::exchange(last_disk_activity, activity) != activity) credit_ = kUnknown;
}

std::uint64_t DiskWaitDetector::fetch_for_gather(SampleRefs samples) const noexcept {
  const std::uint64_t activity = thread_disk_activity();
  // The kernel's own read-ahead suits a scan.
  if (is_one_run(samples)) return activity;
  const std::size_t probed = std::min<std::size_t>(samples.size(), 16);
  const bool waited = credit_ == kGatherWaited;
  if (!waited) fetch_in_rounds(samples.first(probed), false);
  if (waited || (probed < samples.size() && thread_disk_activity() != activity)) {
    fetch_in_rounds(samples.subspan(waited ? 0 : probed), true);
  }
  return activity;
}

void DiskWaitDetector::note_gather(std::uint64_t activity_before) noexcept {
  last_disk_activity = thread_disk_activity();
  credit_ = last_disk_activity != activity_before ? kGatherWaited : std::max(credit_ - 1, kWarm);
}

bool Prefetcher::is_cold() const noexcept {
  bool is_cold = false;
  for_each_stored_part(data_, [&](const FieldPart& part) {
    is_cold = is_cold || part.set->disk_waits(part.position).is_cold();
  });
  return is_cold;
}

std::uint64_t Prefetcher::size_bytes() const noexcept {
  std::uint64_t size_bytes = 0;
  for_each_stored_part(data_,
                       [&](const FieldPart& part) { size_bytes += part.stored().size_bytes; });
  return size_bytes;
}

bool Prefetcher::fits_in_memory() const { return size_bytes() <= available_memory_bytes() / 2; }

void Prefetcher::fetch_rows(Rows rows) const noexcept {
  ignoring_errors([&] {
    const View& view = ViewAccess::view(data_);
    view.check_rows(rows);
    for (const ViewField& field : view.fields) {
      view.locate(field, rows, [](const LocatedRows& located) {
        if (located.samples.empty()) return;
        DiskWaitDetector& waits = located.part->set->disk_waits(located.part->position);
        if (waits.is_cold()) waits.fetch_ahead(located.samples);
      });
    }
  });
}

void Prefetcher::fetch_pointers(std::int64_t first, std::int64_t end) const noexcept {
  for_each_stretch(data_, first, end, ask_for_pointers);
}

void Prefetcher::fetch(std::int64_t first, std::int64_t end) const noexcept {
  for_each_stretch(data_, first, end, [](const FieldReader& field, auto start, auto stop) {
    ask_for_pointers(field, start, stop);
    NeededPages pages;
    pages.add_entries(field, field.extent_of(start, stop));
    pages.ask();
  });
}

void Prefetcher::prepare(std::int64_t first, std::int64_t end) const noexcept {
  const auto map_and_verify = [](const Block& block, std::uint64_t offset, std::uint64_t size) {
    give_hint(Source::Hint::map_now, block.bytes_of(offset, size));
    Fetcher().fetch(block, offset, size);
  };
  for_each_stretch(data_, first, end, [&](const FieldReader& field, auto start, auto stop) {
    if (field.mapped_values == nullptr) return;  // Nothing of a read would be kept.
    field.for_pointers(start, stop, map_and_verify);
    field.for_entries(field.extent_of(start, stop), map_and_verify);
  });
}

void Prefetcher::release(std::int64_t first, std::int64_t end, bool evict) const noexcept {
  const auto release = [evict](const Block& block, std::uint64_t offset, std::uint64_t size) {
    give_hint(evict ? Source::Hint::evict : Source::Hint::release, block.bytes_of(offset, size));
    give_hint(Source::Hint::release, block.checksums_of(offset, size));
  };
  for_each_stretch(data_, first, end, [&](const FieldReader& field, auto start, auto stop) {
    if (field.values->is_uncached()) return;
    field.for_entries(field.extent_of(start, stop), release);
    field.for_pointers(start, stop, release);
  });
}

bool Prefetcher::is_uncached() const noexcept {
  bool is_uncached = false;
  for_each_stored_part(
      data_, [&](const FieldPart& part) { is_uncached = is_uncached || part.set->is_uncached(); });
  return is_uncached;
}

bool Prefetcher::is_remote() const noexcept {
  bool is_remote = false;
  for_each_stored_part(
      data_, [&](const FieldPart& part) { is_remote = is_remote || part.set->is_remote(); });
  return is_remote;
}

std::vector<std::shared_ptr<const void>> Prefetcher::expect_whole_read() const {
  const View& view = ViewAccess::view(data_);
  if (!is_remote() || view.rows.size() < view.set->samples() / 2) return {};
  std::set<const Shard*> shards;
  std::set<RemoteReader*> readers;
  std::uint64_t file_bytes = 0;
  for (const auto& set : view.sets()) {
    for (const auto& shard : set->contents().shards) {
      if (shard->is_remote() && shards.insert(shard.get()).second) {
        file_bytes += shard->info().size_bytes;
      }
    }
    for (const auto& origin : set->contents().origins) readers.insert(origin->remote.get());
  }
  readers.erase(nullptr);
  const bool needs_all_blocks = size_bytes() >= file_bytes - file_bytes / 4;
  std::vector<std::shared_ptr<const void>> expectations;
  expectations.reserve(readers.size());
  for (RemoteReader* const reader : readers) {
    expectations.push_back(
        reader->expect_whole_reads(needs_all_blocks ? file_bytes : size_bytes(), needs_all_blocks));
  }
  return expectations;
}

// A stretch must wait for its pointers, which takes a store as long as megabytes do.
std::int64_t Prefetcher::stretch_samples() const noexcept {
  return samples_in(is_remote() ? 8 << 20 : 1 << 20);
}

Hold Prefetcher::hold_rows(Rows rows) const {
  Hold held;
  ignoring_faults([&] {
    const View& view = ViewAccess::view(data_);
    view.check_rows(rows);
    NeededPages pages;
    for (const ViewField& field : view.fields) {
      view.locate(field, rows, [&](const LocatedRows& located) {
        const std::span<const Extent> extents = find_extents(located.samples, {});
        for (std::size_t i = 0; i < extents.size(); ++i)
          pages.add_entries(*located.samples[i].field, extents[i]);
      });
    }
    held = pages.hold(false);
  });
  return held;
}

Hold Prefetcher::hold(std::span<const std::pair<std::int64_t, std::int64_t>> ranges) const {
  Hold held;
  ignoring_faults([&] {
    if (is_remote()) open_shards_of(ViewAccess::view(data_), ranges);
    NeededPages pages;
    for (const auto& [first, end] : ranges) {
      visit_stretches(data_, first, end, [&](const FieldReader& field, auto start, auto stop) {
        pages.add_pointers(field, start, stop);
      });
    }
    held = pages.hold(true);
    Fetcher::verify_held(held.ranges());
    for (const auto& [first, end] : ranges) {
      visit_stretches(data_, first, end, [&](const FieldReader& field, auto start, auto stop) {
        pages.add_entries(field, field.extent_of(start, stop));
      });
    }
    held.add(pages.hold(false));
  });
  return held;
}

std::int64_t Prefetcher::samples_in(std::uint64_t size_bytes) const noexcept {
  const auto samples = static_cast<double>(ViewAccess::view(data_).set->samples());
  const double share = static_cast<double>(size_bytes) /
                       static_cast<double>(std::max(this->size_bytes(), size_bytes));
  return static_cast<std::int64_t>(std::clamp(share * samples, 1.0, 0x1p40));
}

std::uint64_t mean_plain_sample_bytes(const Dataset& data) noexcept {
  const View& view = ViewAccess::view(data);
  __uint128_t total_bytes = 0;
  const auto samples = static_cast<std::uint64_t>(std::max<std::int64_t>(view.set->samples(), 1));
  for (const ViewField& field : view.fields) {
    __uint128_t field_bytes = 0;
    for (const FieldPart& part : field.parts) {
      if (!part.set) continue;
      const FieldInfo& stored = part.stored().info;
      const std::size_t index_bytes = stored.schema.kind == FieldKind::sparse ? 4 : 0;
      field_bytes +=
          static_cast<__uint128_t>(stored.entries) * (size_of(stored.schema.dtype) + index_bytes);
    }
    // A field that was assigned may come from files with another number of samples.
    const auto own_samples =
        static_cast<std::uint64_t>(std::max<std::int64_t>(field.parts.back().end, 1));
    total_bytes += own_samples == samples ? field_bytes : field_bytes / own_samples * samples;
  }
  return static_cast<std::uint64_t>(std::clamp<__uint128_t>(total_bytes / samples, 1, UINT64_MAX));
}

}  // namespace spmap::detail
