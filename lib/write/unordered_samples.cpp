// The external sort. Entries are collected in a buffer, which is sorted by row and spilled as a
// run whenever it is full. At the end all runs are read side by side, some rows at a time. Entries
// of one row keep their input order throughout, so duplicates are summed in that order.

#include "write/unordered_samples.hpp"

#include <algorithm>
#include <bit>
#include <numeric>
#include <utility>

#include "core/fail.hpp"
#include "core/layouts.hpp"
#include "core/radix_sort.hpp"
#include "core/schema.hpp"
#include "core/threads.hpp"
#include "spmap/progress.hpp"
#include "write/row_builder.hpp"

namespace spmap::detail {

/// The kernels of the sort, for one size of coordinates and of values. They work on entries of
/// (row, index, value) that lie side by side.
class EntryFormat {
 public:
  virtual std::size_t entry_bytes() const = 0;
  virtual std::int64_t row_at(const std::byte* entries, std::size_t position) const = 0;
  /// Writes `count` entries, from `first` on.
  virtual void pack(const CheckedEntries& source, std::size_t first, std::size_t count,
                    std::byte* out) const = 0;
  /// Sorts by row and keeps the order within one. The arrays may swap places.
  virtual void sort(Array& entries, std::size_t count, Array& scratch) const = 0;
  /// Counts each entry in `counts[row - first_row]`.
  virtual void count_rows(std::span<const std::byte> entries, std::int64_t first_row,
                          std::int64_t* counts) const = 0;
  /// Moves each entry to place `next[row - first_row]++` of the indices and values of `csr`.
  virtual void scatter(std::span<const std::byte> entries, std::int64_t first_row,
                       std::int64_t* next, Tensor& csr) const = 0;

  /// Removes those of the rows below `row` from sorted entries, and returns them.
  std::span<const std::byte> take_below(std::span<const std::byte>& entries,
                                        std::int64_t row) const {
    const auto count = static_cast<std::int64_t>(entries.size() / entry_bytes());
    const std::int64_t below = first_where(0, count, [&](std::int64_t position) {
      return row_at(entries.data(), static_cast<std::size_t>(position)) >= row;
    });
    const auto taken = entries.first(static_cast<std::size_t>(below) * entry_bytes());
    entries = entries.subspan(taken.size());
    return taken;
  }

 protected:
  ~EntryFormat() = default;
};

namespace {

template <class Coordinate, class Value>
class TypedEntryFormat final : public EntryFormat {
  struct Entry {
    Coordinate row;
    Coordinate index;
    Value value;
  };

  static std::span<const Entry> as_entries(std::span<const std::byte> bytes) {
    return {reinterpret_cast<const Entry*>(bytes.data()), bytes.size() / sizeof(Entry)};
  }

 public:
  std::size_t entry_bytes() const override { return sizeof(Entry); }

  std::int64_t row_at(const std::byte* entries, std::size_t position) const override {
    return static_cast<std::int64_t>(reinterpret_cast<const Entry*>(entries)[position].row);
  }

  void pack(const CheckedEntries& source, std::size_t first, std::size_t count,
            std::byte* out) const override {
    const auto* indices = data_of<std::int64_t>(source.indices);
    const auto* values = data_of<Value>(source.values);
    auto* entry = reinterpret_cast<Entry*>(out);
    visit_index_dtype(source.coordinates.dtype(), [=, rank = source.rank, &source]<class Row>(Row) {
      const auto* rows = data_of<Row>(source.coordinates);
      for (std::size_t i = first; i < first + count; ++i) {
        entry[i - first] = {static_cast<Coordinate>(rows[i * rank]),
                            static_cast<Coordinate>(indices[i]), values[i]};
      }
    });
  }

  void sort(Array& entries, std::size_t count, Array& scratch) const override {
    const std::span all(data_of<Entry>(entries), count);
    if (std::ranges::is_sorted(all, {}, &Entry::row)) return;
    Coordinate lowest = all[0].row;
    Coordinate highest = lowest;
    for (const Entry& entry : all) {
      lowest = std::min(lowest, entry.row);
      highest = std::max(highest, entry.row);
    }
    const auto bits = static_cast<unsigned>(std::bit_width(highest - lowest));
    scratch.reallocate(DType::uint8, entries.size());
    const auto row_of = [lowest](const Entry& entry) { return entry.row - lowest; };
    if (radix_sort(std::span(mutable_data_of<Entry>(entries), count),
                   mutable_data_of<Entry>(scratch), bits, row_of)) {
      std::swap(entries, scratch);
    }
  }

  void count_rows(std::span<const std::byte> entries, std::int64_t first_row,
                  std::int64_t* counts) const override {
    for (const Entry& entry : as_entries(entries)) {
      ++counts[static_cast<std::int64_t>(entry.row) - first_row];
    }
  }

  void scatter(std::span<const std::byte> entries, std::int64_t first_row, std::int64_t* next,
               Tensor& csr) const override {
    auto* values = mutable_data_of<Value>(csr.values);
    visit_index_dtype(csr.indices.dtype(), [&]<class Index>(Index) {
      auto* indices = mutable_data_of<Index>(csr.indices);
      for (const Entry& entry : as_entries(entries)) {
        const std::int64_t place = next[static_cast<std::int64_t>(entry.row) - first_row]++;
        indices[place] = static_cast<Index>(entry.index);
        values[place] = entry.value;
      }
    });
  }
};

/// `wide` is for rows or indices that do not fit 32 bits.
const EntryFormat& entry_format_of(DType dtype, bool wide) {
  return visit_value_size(dtype, [wide]<class Value>(Value) -> const EntryFormat& {
    static constexpr TypedEntryFormat<std::uint32_t, Value> kNarrow{};
    static constexpr TypedEntryFormat<std::uint64_t, Value> kWide{};
    if (wide) return kWide;
    return kNarrow;
  });
}

}  // namespace

/// Entries in row order, in memory or spilled, read through a window that moves forward.
class SortedRun {
 public:
  SortedRun(const EntryFormat& format, Array entries)
      : format_(&format), memory_(std::move(entries)), end_(memory_.size()) {}
  SortedRun(const EntryFormat& format, SpillFile& spill, std::span<const std::byte> entries)
      : format_(&format),
        spill_(&spill),
        next_(spill.append(entries)),
        end_(next_ + entries.size()) {}

  const EntryFormat& format() const noexcept { return *format_; }
  std::size_t window_bytes() const noexcept { return window_.size(); }
  /// Of the first entry in the window; the largest number if that is empty.
  std::int64_t next_row() const {
    return window_.empty() ? kInt64Max : format_->row_at(window_.data(), 0);
  }

  /// Reads on until the window has about `window_bytes`, and all of `row` if that fits
  /// `most_bytes`. Returns the first row that it may not have whole.
  std::int64_t cover(std::int64_t row, std::size_t window_bytes, std::size_t most_bytes) {
    if (next_ == end_ && window_.empty()) memory_ = Array();
    if (next_ < end_ && window_.size() <= window_bytes / 2) refill(window_bytes);
    while (next_ < end_ && last_row() <= row && 2 * window_.size() <= most_bytes)
      refill(2 * window_.size());
    return next_ < end_ ? last_row() : kInt64Max;
  }

  /// Removes the entries of the rows below `row` from the window. They stay valid until cover().
  std::span<const std::byte> take_below(std::int64_t row) {
    return format_->take_below(window_, row);
  }

 private:
  void refill(std::size_t window_bytes) {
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

  std::int64_t last_row() const {
    return format_->row_at(window_.data(), window_.size() / format_->entry_bytes() - 1);
  }

  const EntryFormat* format_;
  Array memory_;  // The whole run, or the buffer of its window.
  const SpillFile* spill_ = nullptr;
  std::uint64_t next_ = 0;  // The offset of the first entry after the window.
  std::uint64_t end_;
  std::span<const std::byte> window_;
};

/// Takes the entries of one sparse field in any order, and gives them back by row.
class EntrySorter {
 public:
  EntrySorter(FieldSchema field, const std::filesystem::path& scratch_target,
              std::size_t memory_bytes, Duplicates duplicates)
      : field_(std::move(field)),
        duplicates_(duplicates),
        memory_bytes_(memory_bytes),
        spill_(scratch_target),
        format_(&entry_format_of(field_.dtype, false)) {}

  /// One more than the largest row so far.
  std::int64_t row_count() const noexcept { return row_count_; }

  std::int64_t duplicates_summed() const noexcept { return duplicates_summed_; }

  void add(const CheckedEntries& entries) {
    const auto indices = entries.indices.as<std::int64_t>();
    std::int64_t last_row = 0;
    std::int64_t last_index = 0;
    visit_index_dtype(entries.coordinates.dtype(), [&]<class Row>(Row) {
      const auto* rows = data_of<Row>(entries.coordinates);
      for (std::size_t i = 0; i < indices.size(); ++i) {
        last_row = std::max<std::int64_t>(last_row, rows[i * entries.rank]);
        last_index = std::max(last_index, indices[i]);
      }
    });
    row_count_ = std::max(row_count_, last_row + 1);
    index_end_ = std::max(index_end_, last_index + 1);
    const bool wide = std::max(row_count_, index_end_) > std::int64_t{1} << 32;
    if (const EntryFormat& needed = entry_format_of(field_.dtype, wide); &needed != format_) {
      end_run(false);
      format_ = &needed;
    }
    // The sort needs a second buffer, and the rest of the budget is for what the caller holds.
    const std::size_t run_bytes =
        std::clamp(memory_bytes_ / 4, kLeastRunBytes, std::size_t{1} << 30);
    if (buffer_.empty()) buffer_.reallocate(DType::uint8, run_bytes);
    // The first runs are short: they sort within the cache, and never stall a parser for long.
    const std::size_t capacity =
        std::min<std::size_t>(run_bytes,
                              std::max<std::uint64_t>(spill_.size_bytes() / 32, 2 << 20)) /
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

  /// After the last add(): the next rows below `end_row`, at least one, as csr.
  Tensor next_rows(std::int64_t end_row) {
    end_run(true);
    const std::int64_t first_row = next_row_;
    // Together the windows should fit the cache, as long as each still makes a worthwhile read.
    const std::size_t runs = std::max<std::size_t>(runs_.size(), 1);
    const std::size_t wanted_bytes = std::max<std::size_t>(kCacheBytes / runs, 32 << 10);
    const std::size_t window_bytes =
        std::max(std::min(wanted_bytes, memory_bytes_ / 16 / runs), kLeastWindowBytes);
    end_row = first_row + std::min(end_row - first_row, kMostRowsAtOnce);
    const std::size_t most_bytes = memory_bytes_ / 16 / runs;
    SortedRun* const leader = lone_leader(first_row, window_bytes);
    for (SortedRun& run : runs_) {
      const std::size_t bytes =
          &run != leader ? window_bytes
                         : std::max(window_bytes, std::min(kCacheBytes, memory_bytes_ / 16));
      end_row = std::min(end_row, run.cover(first_row, bytes, most_bytes));
    }
    next_row_ = std::max(end_row, first_row + 1);
    if (end_row != first_row) return take_rows(runs_, first_row, end_row);

    // The windows cannot hold this row, so its duplicates are summed a window at a time.
    RowBuilder builder(with_sample_axis(1, sample_shape()), field_.dtype, duplicates_, first_row);
    return at_place({.field = field_.name}, [&] {
      for (SortedRun& run : runs_) {
        for (bool has_more = true; has_more;) {
          has_more = run.cover(first_row, window_bytes, 0) == first_row;
          const Tensor part = take_rows({&run, 1}, first_row, first_row + 1);
          builder.add(part.indices, part.values);
        }
      }
      Tensor row = builder.finish();
      duplicates_summed_ += builder.duplicates_summed();
      row.indices = copy_of(row.indices);
      row.values = copy_of(row.values);
      return row;
    });
  }

 private:
  static constexpr std::size_t kLeastRunBytes = 16 << 10;
  static constexpr std::size_t kLeastWindowBytes = 4 << 10;
  static constexpr std::size_t kCacheBytes = 2 << 20;
  static constexpr std::size_t kLeastTileEntries = 1 << 13;
  static constexpr std::int64_t kMostRowsAtOnce = 1 << 18;

  /// Entries that came nearly in row order make runs that follow one another. The one whose turn it
  /// is may then have the room of all. Null if several runs have `row`, or another has that room.
  SortedRun* lone_leader(std::int64_t row, std::size_t window_bytes) {
    SortedRun* leader = nullptr;
    for (SortedRun& run : runs_) {
      if (run.next_row() > row && run.window_bytes() <= window_bytes) continue;
      if (leader != nullptr) return nullptr;
      leader = &run;
    }
    return leader;
  }

  /// What the windows of `runs` have of these rows.
  Tensor take_rows(std::span<SortedRun> runs, std::int64_t first_row, std::int64_t end_row) const {
    // A counting sort over the runs, oldest first. Row i is counted at i + 1, which the scatter
    // then moves from the row's start to its end.
    Tensor csr = Tensor::csr(with_sample_axis(end_row - first_row, sample_shape()), {}, {}, {});
    csr.indptr.reallocate(DType::int64, static_cast<std::size_t>(csr.samples()) + 1);
    const auto pointers = csr.indptr.as_mutable<std::int64_t>();
    std::ranges::fill(pointers, 0);
    std::vector<std::span<const std::byte>> parts;
    std::size_t entries = 0;
    for (SortedRun& run : runs) {
      parts.push_back(run.take_below(end_row));
      run.format().count_rows(parts.back(), first_row, &pointers[1]);
      entries += parts.back().size() / run.format().entry_bytes();
    }
    std::exclusive_scan(pointers.begin(), pointers.end(), pointers.begin(), std::int64_t{0});
    csr.indices.reallocate(index_dtype_for(product(inner_sizes(csr.shape))), entries);
    csr.values.reallocate(field_.dtype, entries);
    // All runs fill a few rows at a time, whose entries then stay in the core's own cache.
    const std::size_t tile_entries = std::max(kLeastTileEntries, 128 * runs.size());
    const std::int64_t tile_rows =
        csr.samples() / static_cast<std::int64_t>(entries / tile_entries + 1) + 1;
    for (std::int64_t row = first_row; row < end_row;) {
      row += std::min(tile_rows, end_row - row);
      for (std::size_t i = 0; i < runs.size(); ++i) {
        const EntryFormat& format = runs[i].format();
        format.scatter(format.take_below(parts[i], row), first_row, &pointers[1], csr);
      }
    }
    return csr;
  }

  /// The last run stays in memory, so a small field never touches the disk.
  void end_run(bool is_last) {
    if (buffered_entries_ != 0) {
      format_->sort(buffer_, buffered_entries_, scratch_);
      Array entries =
          buffer_.slice(0, std::exchange(buffered_entries_, 0) * format_->entry_bytes());
      if (is_last) {
        runs_.emplace_back(*format_, std::move(entries));
      } else {
        runs_.emplace_back(*format_, spill_, bytes_of(entries));
      }
    }
    if (is_last) buffer_ = scratch_ = Array();
  }

  Shape sample_shape() const {
    Shape shape = field_.sample_shape;
    if (grows(field_)) shape[0] = least_width(field_, index_end_);
    return shape;
  }

  FieldSchema field_;
  Duplicates duplicates_;
  std::int64_t duplicates_summed_ = 0;
  std::size_t memory_bytes_;
  SpillFile spill_;
  const EntryFormat* format_;
  Array buffer_;
  Array scratch_;
  std::size_t buffered_entries_ = 0;
  std::vector<SortedRun> runs_;
  std::int64_t row_count_ = 0;
  std::int64_t index_end_ = 0;
  std::int64_t next_row_ = 0;
};

UnorderedSamples::UnorderedSamples(const WritePlan& plan)
    : plan_(plan), spool_(plan.scratch_target) {
  const WriteOptions& options = plan.options;
  for (const std::string& name : options.unordered_fields) {
    const FieldSchema* field = find_field(options.schema, name);
    if (field != nullptr && field->kind == FieldKind::sparse) continue;
    fail(ErrorCode::invalid_argument, "the unordered field {} must be a sparse field of the schema",
         in_quotes(name));
  }
  for (const FieldSchema& field : options.schema) {
    const bool unordered = std::ranges::count(options.unordered_fields, field.name) != 0;
    (unordered ? unordered_fields_ : ordered_fields_).push_back(field);
  }
  for (const FieldSchema& field : unordered_fields_) {
    sorters_.push_back(std::make_unique<EntrySorter>(
        field, plan.scratch_target, options.memory_bytes / unordered_fields_.size(),
        options.duplicates));
  }
}

UnorderedSamples::~UnorderedSamples() = default;

void UnorderedSamples::add_batch(const EncodedBatch& batch) {
  Batch rows;
  for (std::size_t i = 0; i < batch.size(); ++i) {
    rows.fields.emplace_back(ordered_fields_[i].name, batch[i].rows);
  }
  spool_.push(rows);
}

CheckedEntries UnorderedSamples::check_entries(std::string_view field, const Array& coordinates,
                                               const Array& values) const {
  const FieldSchema* schema = find_field(unordered_fields_, field);
  if (schema == nullptr) {
    fail(ErrorCode::unknown_field, "{} is not an unordered field; those are {}", in_quotes(field),
         names_text(unordered_fields_));
  }
  try {
    const Shape bounds =
        with_sample_axis(plan_.options.samples.value_or(kAnySize), schema->sample_shape);
    Tensor entries = Tensor::coo(Shape(bounds.size(), 1), coordinates, values);
    check_structure(entries);
    Array indices = flatten_coordinates(coordinates, bounds, {});
    cast_tensor(entries, schema->dtype, {});
    return {static_cast<std::size_t>(schema - unordered_fields_.data()), bounds.size(), coordinates,
            std::move(indices), std::move(entries.values)};
  } catch (const Error& error) {
    throw placed({.field = schema->name}, error);
  }
}

void UnorderedSamples::add_entries(const CheckedEntries& entries) {
  if (!entries.values.empty()) sorters_[entries.field]->add(entries);
}

std::int64_t UnorderedSamples::least_samples() const {
  std::int64_t samples = 0;
  for (const auto& sorter : sorters_) samples = std::max(samples, sorter->row_count());
  return samples;
}

std::int64_t UnorderedSamples::duplicates_summed() const {
  std::int64_t count = 0;
  for (const auto& sorter : sorters_) count += sorter->duplicates_summed();
  return count;
}

Batch UnorderedSamples::join_from(std::int64_t first, std::int64_t samples) {
  supplies_.resize(sorters_.size() + (ordered_fields_.empty() ? 0 : 1));
  std::int64_t end = samples;
  for (std::size_t i = 0; i < supplies_.size(); ++i) {
    Supply& supply = supplies_[i];
    if (supply.end == first) {
      supply.batch.fields.clear();
      if (i < sorters_.size()) {
        supply.batch.fields.emplace_back(unordered_fields_[i].name,
                                         sorters_[i]->next_rows(samples));
      } else {
        spool_.pop(supply.batch);
      }
      supply.first = std::exchange(supply.end, first + supply.batch.samples());
    }
    end = std::min(end, supply.end);
  }
  Batch joined;
  for (const Supply& supply : supplies_) {
    std::ranges::move(slice_samples(supply.batch, first - supply.first, end - supply.first).fields,
                      std::back_inserter(joined.fields));
  }
  return joined;
}

void UnorderedSamples::replay(std::int64_t samples, const std::function<void(const Batch&)>& take) {
  Batch next = samples == 0 ? Batch() : join_from(0, samples);
  std::int64_t done = 0;
  // The next batch is merged on another thread while this one is written.
  OrderedTasks merger(
      1, [&](std::int64_t /*task*/) { next = join_from(done, samples); }, /*consumer_works=*/false);
  while (done < samples) {
    const Batch current = std::exchange(next, {});
    done += current.samples();
    const bool worth_a_thread = done < samples && plan_.options.threads > 1 &&
                                size_bytes_of(current, 0, current.samples()) >= 512U << 10U;
    if (worth_a_thread) merger.add();
    take(current);
    if (worth_a_thread) {
      merger.finish_next();
    } else if (done < samples) {
      next = join_from(done, samples);
    }
    ProgressScope::report(
        {"sorting", static_cast<std::uint64_t>(done), static_cast<std::uint64_t>(samples)});
  }
}

}  // namespace spmap::detail
