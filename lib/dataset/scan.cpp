#include "dataset/scan.hpp"

#include <algorithm>
#include <deque>

#include "core/fail.hpp"
#include "core/schema.hpp"
#include "core/threads.hpp"
#include "spmap/error.hpp"
#include "spmap/progress.hpp"

namespace spmap {
namespace detail {
namespace {

/// How far a chunk may exceed ScanOptions::chunk_bytes before it is cut again.
constexpr std::size_t kChunkTolerance = 4;

/// The bytes that one value of a field takes in a batch, with its index.
std::size_t entry_bytes_of(const FieldSchema& field, DType index_dtype) {
  return size_of(field.dtype) + (field.kind == FieldKind::sparse ? size_of(index_dtype) : 0);
}

/// Cuts the samples of a view into chunks, by the sizes that their pointers give. These are exact
/// for plain samples. Packed ones are taken to have the mean density of their file. A sample that
/// passes through steps counts as it is read, and a dense one also as it comes out.
class ChunkCutter {
 public:
  ChunkCutter(const View& view, std::size_t chunk_bytes)
      : view_(view), chunk_bytes_(static_cast<double>(chunk_bytes)) {}

  /// The end of the chunk that begins at `first`, which is where the one before ended.
  std::int64_t end_of_chunk(std::int64_t first) {
    if (first == first_sized_ + std::ssize(sizes_)) look_up_sizes(first);
    auto next = sizes_.begin() + (first - first_sized_);
    for (double total = *next++; next != sizes_.end() && total + *next <= chunk_bytes_;) {
      total += *next++;
    }
    return first_sized_ + (next - sizes_.begin());
  }

  /// As end_of_chunk(), but for any `first`, and with `end` as the only limit on the count.
  std::int64_t end_of_large_chunk(std::int64_t first, std::int64_t end) {
    double total = 0;
    for (std::int64_t sample = first; sample < end; ++sample) {
      if (sample >= first_sized_ + std::ssize(sizes_)) look_up_sizes(sample);
      total += sizes_[static_cast<std::size_t>(sample - first_sized_)];
      if (total > chunk_bytes_ && sample > first) return sample;
    }
    return end;
  }

  /// Whether the samples so far have come in the order of the files.
  bool is_in_file_order() const noexcept { return is_in_file_order_; }

 private:
  void look_up_sizes(std::int64_t first) {
    constexpr std::int64_t kMostSamples = 1 << 14;
    const auto rows = row_range(first, first + std::min(kMostSamples, view_.rows.size() - first));
    first_sized_ = first;
    sizes_.assign(rows.size(), sizeof(std::int64_t));
    try {
      for (const ViewField& field : view_.fields) {
        view_.locate(field, rows, [&](const LocatedRows& located) { add_sizes(field, located); });
      }
    } catch (const Error& error) {
      if (!concerns_data(error)) throw;
      // The chunk that holds the fault reports it in its turn. Until then, chunks are short.
      sizes_.assign(rows.size(), chunk_bytes_ / 64);
    }
  }

  void add_sizes(const ViewField& field, const LocatedRows& located) {
    is_in_file_order_ = is_in_file_order_ && std::ranges::is_sorted(located.numbers.rows);
    const auto entry_bytes = static_cast<double>(entry_bytes_of(field.schema, field.index_dtype));
    const auto size_of_sample = [&](std::size_t i) -> double& {
      return sizes_[static_cast<std::size_t>(located.places(static_cast<std::int64_t>(i)))];
    };
    if (field.schema.kind == FieldKind::dense && !field.is_stored()) {
      const double bytes = static_cast<double>(unit_size(field.schema)) * entry_bytes;
      for (std::size_t i = 0; i < located.numbers.rows.size(); ++i) size_of_sample(i) += bytes;
    }
    const std::span<const Extent> extents = find_extents(located.samples, located.numbers);
    const FieldReader* reader = nullptr;
    double unit_bytes = 0;
    for (std::size_t i = 0; i < extents.size(); ++i) {
      if (located.samples[i].field != reader) {
        reader = located.samples[i].field;
        // A record that is read takes its own size, however few entries it may hold.
        unit_bytes = std::max(1.0, entries_per_unit(*reader) * entry_bytes);
      }
      size_of_sample(i) += static_cast<double>(extents[i].size) * unit_bytes;
    }
  }

  const View& view_;
  double chunk_bytes_;
  std::int64_t first_sized_ = 0;
  std::vector<double> sizes_;
  bool is_in_file_order_ = true;
};

/// Keeps reads in flight ahead of a scan of uncached files. A chunk alone is too small for that.
class HeldStretches {
 public:
  HeldStretches(const Prefetcher& prefetcher, std::int64_t samples)
      : prefetcher_(prefetcher), samples_(samples), stretch_(prefetcher.stretch_samples()) {}

  /// Before the chunk that ends at `end` is queued.
  void hold_past(std::int64_t end) {
    while (held_end_ < samples_ && held_end_ - end < kStretchesAhead * stretch_) {
      const std::pair range(held_end_, held_end_ + std::min(stretch_, samples_ - held_end_));
      held_end_ = range.second;
      holds_.emplace_back(held_end_, prefetcher_.hold({&range, 1}));
    }
  }
  void release_up_to(std::int64_t end) {
    while (!holds_.empty() && holds_.front().first <= end) holds_.pop_front();
  }

 private:
  static constexpr std::int64_t kStretchesAhead = 8;

  const Prefetcher& prefetcher_;
  std::int64_t samples_;
  std::int64_t stretch_;
  std::int64_t held_end_ = 0;
  std::deque<std::pair<std::int64_t, Hold>> holds_;
};

/// Does a range that `work` has declined in smaller parts, on the calling thread.
void work_in_parts(const RangeWorker& work, std::int64_t first, std::int64_t end, Batch& batch) {
  const std::int64_t step = (end - first + 7) / 8;
  for (; first < end; first += step) {
    const std::int64_t stop = std::min(first + step, end);
    if (const ChunkFinish finish = work(first, stop, batch)) {
      finish();
    } else {
      work_in_parts(work, first, stop, batch);
    }
  }
}

}  // namespace

void scan_ranges(const Dataset& data, const RangeWorker& work, const ScanOptions& options,
                 bool reads_entries) {
  // Unmapping costs system calls, and page faults for later readers. So it is done in large steps,
  // and for little data not at all.
  constexpr std::size_t kReleasedBytes = 16 << 20;
  struct Slot {
    std::int64_t first = 0;
    std::int64_t end = 0;
    Batch batch;
    ChunkFinish finish;
  };
  if (data.size() == 0) return;
  const Prefetcher prefetcher(data);
  const auto whole_read =
      reads_entries ? prefetcher.expect_whole_read() : std::vector<std::shared_ptr<const void>>();
  HeldStretches stretches(prefetcher, data.size());
  ChunkCutter cutter(ViewAccess::view(data), options.chunk_bytes);
  const auto gives_hints = [&] { return reads_entries && cutter.is_in_file_order(); };
  // One chunk is not worth a thread.
  const int threads = cutter.end_of_chunk(0) == data.size() ? 1 : thread_count(options.threads);
  std::vector<Slot> slots(2 * static_cast<std::size_t>(threads));
  const auto slot_of = [&slots](std::int64_t task) -> Slot& {
    return slots[static_cast<std::size_t>(task) % slots.size()];
  };
  OrderedTasks tasks(threads, [&](std::int64_t task) {
    Slot& slot = slot_of(task);
    slot.finish = work(slot.first, slot.end, slot.batch);
  });

  std::int64_t queued = 0;
  std::int64_t released = 0;
  std::size_t held_bytes = 0;
  do {
    while (queued < data.size() && tasks.pending() < std::ssize(slots)) {
      Slot& slot = slot_of(tasks.added());
      slot.first = queued;
      slot.end = queued = cutter.end_of_chunk(queued);
      if (gives_hints() && prefetcher.is_uncached()) {
        stretches.hold_past(slot.end);
      } else if (gives_hints() && prefetcher.is_cold()) {
        prefetcher.fetch(slot.first, slot.end);
      }
      tasks.add();
    }
    Slot& slot = slot_of(tasks.finished());
    tasks.finish_next();
    if (slot.finish) {
      std::exchange(slot.finish, nullptr)();
    } else {
      work_in_parts(work, slot.first, slot.end, slot.batch);
    }
    stretches.release_up_to(slot.end);
    held_bytes += options.chunk_bytes;
    if (gives_hints() && !options.keep_mapped &&
        (held_bytes > kReleasedBytes || (slot.end == data.size() && released > 0))) {
      prefetcher.release(std::exchange(released, slot.end), slot.end, false);
      held_bytes = 0;
    }
  } while (queued < data.size() || tasks.pending() > 0);
}

bool gather_chunk(const View& view, std::int64_t first, std::int64_t end,
                  const ScanOptions& options, Batch& batch) {
  const std::vector<std::int64_t> rows = row_range(first, end);
  std::size_t room_bytes = std::min(options.chunk_bytes, SIZE_MAX / 16) * kChunkTolerance;
  batch.fields.resize(view.fields.size());
  for (std::size_t i = 0; i < view.fields.size(); ++i) {
    const ViewField& field = view.fields[i];
    auto& [name, tensor] = batch.fields[i];
    name = field.schema.name;
    const auto format = options.formats.find(name);
    const std::size_t entry_bytes = entry_bytes_of(field.schema, field.index_dtype);
    if (!view.gather(
            field, rows, format == options.formats.end() ? TensorFormat() : format->second, tensor,
            rows.size() == 1 ? kInt64Max : static_cast<std::int64_t>(room_bytes / entry_bytes))) {
      return false;
    }
    const bool was_made_dense =
        field.schema.kind == FieldKind::sparse && tensor.layout == Layout::dense;
    if (!was_made_dense) room_bytes -= std::min(room_bytes, tensor.values.size() * entry_bytes);
  }
  return true;
}

std::int64_t end_of_samples(const Dataset& data, std::int64_t first, std::int64_t end,
                            std::size_t size_bytes) {
  const View& view = ViewAccess::view(data);
  if (first < 0 || first >= end || end > view.rows.size()) {
    fail(ErrorCode::invalid_argument, "there are no samples {}:{}", first, end);
  }
  return ChunkCutter(view, size_bytes).end_of_large_chunk(first, end);
}

void report_samples(std::string_view activity, std::int64_t done, std::int64_t total) {
  ProgressScope::report(
      {activity, static_cast<std::uint64_t>(done), static_cast<std::uint64_t>(total)});
}

}  // namespace detail

void parallel_scan(const Dataset& data, const ChunkWorker& work, const ScanOptions& options) {
  using namespace detail;
  const View& view = ViewAccess::view(data);
  for (const auto& [name, format] : options.formats) view.position_of(name);
  const auto gather_and_work = [&](std::int64_t first, std::int64_t end,
                                   Batch& batch) -> ChunkFinish {
    if (!gather_chunk(view, first, end, options, batch)) return nullptr;
    return [&, end, finish = work(first, batch)] {
      if (finish) finish();
      report_samples(options.activity, end, data.size());
    };
  };
  scan_ranges(data, gather_and_work, options);
}

void scan(const Dataset& data, const ChunkVisitor& visit, const ScanOptions& options) {
  const auto visit_in_turn = [&visit](std::int64_t first, const Batch& batch) {
    return [&visit, first, &batch] { visit(first, batch); };
  };
  parallel_scan(data, visit_in_turn, options);
}

}  // namespace spmap
