// A gather is plan, fetch, copy. The plan looks up where each sample lies, read/fetch.cpp makes
// those bytes readable, and read/copy_rows.cpp or codec/decode.cpp moves them into the batch.

#include "read/gather.hpp"

#include <algorithm>
#include <bit>
#include <limits>

#include "codec/packed.hpp"
#include "core/fail.hpp"
#include "core/layouts.hpp"
#include "core/prefetch.hpp"
#include "core/schema.hpp"
#include "read/copy_rows.hpp"

namespace spmap::detail {
namespace {

/// One prefetch for each lookup, this far ahead: a burst of them overflows the miss queue.
constexpr std::size_t kLookupsAhead = 24;

[[gnu::always_inline]] inline void prefetch_lookups(SampleRefs samples, std::size_t i) {
  if (i >= samples.size()) return;
  // With many shards their readers miss the cache too, and they hold the pointers' address.
  if (i + kLookupsAhead < samples.size()) prefetch(samples[i + kLookupsAhead].field);
  const auto& [field, row] = samples[i];
  if (field->mapped_pointers != nullptr) {
    prefetch(field->mapped_pointers + row * field->pointer_bytes);
  }
}

/// The extent of one sample, whose two pointers are at `pointers` unless its field is dense.
[[gnu::always_inline]] inline Extent extent_at(const SampleRef& sample, const std::byte* pointers) {
  const FieldReader& field = *sample.field;
  if (pointers == nullptr) return {static_cast<std::uint64_t>(sample.row), 1};
  return field.extent_between(pointers, pointers + field.pointer_bytes);
}

ErrorPlace place_of(SampleRefs samples, SampleNumbers numbers, std::size_t i) {
  return samples[i].field->place(numbers(static_cast<std::int64_t>(i)));
}

std::string index_fault(std::int64_t index, std::int64_t sample_size) {
  return fmt::format("index {} is out of range for a sample of size {}", index, sample_size);
}

/// Where the samples of a batch are, and where they go. It borrows this thread's buffers, so a
/// thread has only one at a time. Errors name the file, the field and the sample.
class Plan {
 public:
  Plan(SampleRefs samples, SampleNumbers numbers) : samples_(samples), numbers_(numbers) {
    thread_local struct {
      std::vector<Record> values;
      std::vector<const std::byte*> indices;
      std::vector<std::int64_t> starts;
    } buffers;
    values_ = room_in(buffers.values, samples.size());
    indices_ = room_in(buffers.indices, samples.size());
    starts_ = room_in(buffers.starts, samples.size() + 1);
    starts_[0] = 0;
    if (!plan_ready_samples()) plan_any_samples();
  }

  SampleRefs samples() const noexcept { return samples_; }
  /// These two hold addresses only for the samples that have been fetched.
  std::span<const Record> values() const noexcept { return {values_, samples_.size()}; }
  const std::byte* const* indices() const noexcept { return indices_; }
  /// Sample i goes to units `starts()[i]` to `starts()[i + 1]`, once they are counted or decoded.
  /// Until then, a packed sample counts the bytes of its record here.
  std::int64_t* starts() const noexcept { return starts_; }

  bool any_packed() const noexcept { return (forms_ & bit_of(Form::packed)) != 0; }
  bool all_packed() const noexcept { return forms_ == bit_of(Form::packed); }
  /// The end of the samples from `first` on that are stored alike, at most `end`.
  std::size_t end_of_form(std::size_t first, std::size_t end) const noexcept {
    if (std::has_single_bit(forms_)) return end;
    const Form form = samples_[first].field->form;
    while (first < end && samples_[first].field->form == form) ++first;
    return first;
  }

  /// What the packed records would hold at their file's mean density. Only before they are decoded.
  double expected_entries() const noexcept {
    return static_cast<double>(starts_[samples_.size()]) * entries_per_unit(*samples_[0].field);
  }

  /// The units of all samples. It reads the head of each packed record, which must be fetched.
  std::int64_t count_units() {
    const std::size_t count = samples_.size();
    if (!any_packed()) return starts_[count];
    std::int64_t old_start = 0;
    for (std::size_t i = 0; i < count; ++i) {
      if (i + kLookupsAhead < count) prefetch(values_[i + kLookupsAhead].data);
      std::int64_t units = starts_[i + 1] - std::exchange(old_start, starts_[i + 1]);
      if (samples_[i].field->form == Form::packed) {
        units = record_entry_count({values_[i].data, values_[i].size_bytes});
        if (units < 0) refuse_record(i);
      }
      starts_[i + 1] = starts_[i] + units;
    }
    return starts_[count];
  }

  void fetch_all() { fetch_up_to(UINT64_MAX); }
  /// Fetches sample `first` and some after it, and returns their end. Mapped samples come a few at
  /// a time, so that what verifying brings into the CPU's cache is still there when they are
  /// copied.
  std::size_t fetch_next(std::size_t first) {
    if (first >= fetched_) fetch_up_to(32 << 10);
    return fetched_;
  }

  [[noreturn]] void refuse(std::size_t i, std::string_view cause) const {
    fail(ErrorCode::corrupt, place_of(samples_, numbers_, i), "{}", cause);
  }
  [[noreturn]] void refuse_record(std::size_t i) const {
    refuse(i, "its packed record is malformed, or has an index out of range");
  }

 private:
  static constexpr unsigned bit_of(Form form) { return 1U << static_cast<unsigned>(form); }

  /// The warm path. While every field is mapped and verified, a lookup gives the addresses, and
  /// nothing is left to fetch. False at the first field that is not.
  bool plan_ready_samples() {
    // Locals, which the stores cannot alias.
    const SampleRefs samples = samples_;
    Record* const values = values_;
    const std::byte** const indices = indices_;
    std::int64_t* const starts = starts_;
    unsigned forms = 0;
    std::uint64_t total = 0;
    for (std::size_t i = 0; i < kLookupsAhead; ++i) prefetch_lookups(samples, i);
    std::size_t i = 0;
    try {
      for (; i < samples.size(); ++i) {
        prefetch_lookups(samples, i + kLookupsAhead);
        const FieldReader& field = *samples[i].field;
        if (!field.is_ready()) [[unlikely]]
          return false;
        forms |= bit_of(field.form);
        // For a dense field, this adds 0 to null.
        const auto [first, size] =
            extent_at(samples[i], field.mapped_pointers + samples[i].row * field.pointer_bytes);
        values[i] = {field.mapped_values + first * field.unit_bytes, size * field.unit_bytes};
        indices[i] = field.mapped_indices + first * field.index_bytes;
        starts[i + 1] = static_cast<std::int64_t>(total += size);
      }
    } catch (const Error& error) {
      throw placed(place_of(samples_, numbers_, i), error);
    }
    forms_ = forms;
    fetched_ = samples.size();
    return true;
  }

  void plan_any_samples() {
    extents_ = find_extents(samples_, numbers_);
    for (std::size_t i = 0; i < samples_.size(); ++i) {
      const FieldReader& field = *samples_[i].field;
      forms_ |= bit_of(field.form);
      values_[i] = {nullptr, extents_[i].size * field.unit_bytes};
      starts_[i + 1] = starts_[i] + static_cast<std::int64_t>(extents_[i].size);
    }
  }

  /// Fetches the next samples, until `mapped_bytes` of values have come from mappings.
  void fetch_up_to(std::uint64_t mapped_bytes) try {
    std::size_t i = fetched_;
    for (std::uint64_t done = 0; i < samples_.size() && done < mapped_bytes; ++i) {
      const FieldReader& field = *samples_[i].field;
      field.for_entries(extents_[i], [&](const Block& block, auto offset, auto size_bytes) {
        fetcher_.add(block, offset, size_bytes,
                     &block == field.values ? values_[i].data : indices_[i], i);
      });
      if (field.mapped_values != nullptr) done += values_[i].size_bytes;
    }
    fetcher_.finish();
    fetched_ = i;
  } catch (const Error& error) {
    throw placed(place_of(samples_, numbers_, fetcher_.failed_label()), error);
  }

  SampleRefs samples_;
  SampleNumbers numbers_;
  Record* values_;
  const std::byte** indices_;
  std::int64_t* starts_;
  unsigned forms_ = 0;
  std::span<const Extent> extents_;  // Empty on the warm path.
  Fetcher fetcher_;
  std::size_t fetched_ = 0;
};

DecodeTarget make_target(const FieldSchema& schema, DType index_dtype, std::int64_t units,
                         Tensor& out) {
  const bool sparse = schema.kind == FieldKind::sparse;
  const auto room = static_cast<std::size_t>(units * values_per_unit(schema)) + kDecodeSlackEntries;
  DecodeTarget target{schema.dtype, index_dtype, sparse ? unit_size(schema) : 0, nullptr, nullptr};
  out.values.reallocate(schema.dtype, room);
  target.values = out.values.mutable_data();
  if (sparse) {
    out.indices.reallocate(index_dtype, room);
    target.indices = out.indices.mutable_data();
  }
  return target;
}

/// Decodes into buffers of a guessed size, since counting first would wait for each record with
/// nothing else to do. False if a guess would not pay or was too small, or a record is malformed.
bool decode_uncounted(Plan& plan, const FieldSchema& schema, DType index_dtype,
                      std::int64_t most_values, Tensor& out) {
  constexpr std::size_t kLeastSamples = 16;
  constexpr double kMargin = 1.2;
  constexpr double kMostEntries = 1 << 24;
  const std::size_t samples = plan.samples().size();
  if (samples < kLeastSamples) return false;
  const double guess = plan.expected_entries() * kMargin;
  if (guess > std::min(kMostEntries, static_cast<double>(most_values))) return false;
  const auto room = static_cast<std::int64_t>(guess);
  const DecodeTarget target = make_target(schema, index_dtype, room, out);
  if (decode_records(plan.values(), plan.starts(), room, target) != samples) return false;
  // The caller may keep the batch, and with it all that was guessed.
  if (const std::int64_t entries = plan.starts()[samples]; entries < room / 2) {
    out.indices = copy_of(out.indices.slice(0, static_cast<std::size_t>(entries)));
    out.values = copy_of(out.values.slice(0, static_cast<std::size_t>(entries)));
  }
  return true;
}

[[noreturn]] void refuse_index(Plan& plan, std::size_t i, std::size_t end,
                               const DecodeTarget& target) {
  const std::int64_t* const starts = plan.starts();
  const Array copied =
      Array::borrow(target.index_dtype, target.indices, static_cast<std::size_t>(starts[end]));
  std::int64_t entry = starts[i];
  const auto in_range = [&](std::int64_t index) {
    return index >= 0 && index < target.sample_size;
  };
  while (entry + 1 < starts[end] && in_range(integer_at(copied, entry))) ++entry;
  while (starts[i + 1] <= entry) ++i;
  plan.refuse(i, index_fault(integer_at(copied, entry), target.sample_size));
}

void decode_counted(Plan& plan, std::size_t first, std::size_t end, const DecodeTarget& target) {
  const std::int64_t limit = plan.starts()[end];
  const std::size_t stop = first + decode_records(plan.values().subspan(first, end - first),
                                                  plan.starts() + first, limit, target);
  // The last start moves only if the mapped bytes have changed since they were counted.
  if (stop != end || plan.starts()[end] != limit) plan.refuse_record(std::min(stop, end - 1));
}

void copy_plain(Plan& plan, std::size_t first, std::size_t end, const DecodeTarget& target) {
  const FieldReader& field = *plan.samples()[first].field;
  for (std::size_t stop = 0; first < end; first = stop) {
    stop = std::min(end, plan.fetch_next(first));
    const PlainRows rows{field.form, plan.values().subspan(first, stop - first),
                         plan.indices() + first, plan.starts() + first, field.unit_bytes};
    if (!copy_rows(rows, target)) refuse_index(plan, first, stop, target);
  }
}

void copy_counted(Plan& plan, std::size_t first, std::size_t last_end, const DecodeTarget& target) {
  for (std::size_t end = 0; first < last_end; first = end) {
    end = plan.end_of_form(first, last_end);
    const bool packed = plan.samples()[first].field->form == Form::packed;
    (packed ? decode_counted : copy_plain)(plan, first, end, target);
  }
}

void check_index_range(const std::byte* stored, std::uint64_t count, DType index_dtype,
                       std::int64_t sample_size) {
  visit_index_dtype(index_dtype, [&]<class Index>(Index) {
    using Bits = std::make_unsigned_t<Index>;
    const std::span indices(reinterpret_cast<const Index*>(stored), count);
    const auto last = static_cast<Bits>(
        std::min<std::int64_t>(sample_size - 1, std::numeric_limits<Index>::max()));
    // An index below 0 or above the last sets the sign bit. Unlike min and max, this vectorises on
    // any CPU.
    Bits signs = 0;
    for (const Index index : indices)
      signs |= static_cast<Bits>(index) | (last - static_cast<Bits>(index));
    if (static_cast<Index>(signs) >= 0) return;
    const auto [lowest, highest] = std::ranges::minmax(indices);
    fail(ErrorCode::corrupt, "{}", index_fault(lowest < 0 ? lowest : highest, sample_size));
  });
}

}  // namespace

std::span<const Extent> find_extents(SampleRefs samples, SampleNumbers numbers) {
  thread_local struct {
    std::vector<const std::byte*> pointers;
    std::vector<Extent> extents;
  } buffers;
  const std::byte** const pointers = room_in(buffers.pointers, samples.size());
  Extent* const extents = room_in(buffers.extents, samples.size());
  Fetcher fetcher;
  try {
    for (std::size_t i = 0; i < samples.size(); ++i) {
      prefetch_lookups(samples, i + kLookupsAhead);
      const SampleRef& sample = samples[i];
      pointers[i] = nullptr;
      sample.field->for_pointers(
          sample.row, sample.row + 1,
          [&](const Block& block, auto... range) { fetcher.add(block, range..., pointers[i], i); });
    }
    fetcher.finish();
  } catch (const Error& error) {
    throw placed(place_of(samples, numbers, fetcher.failed_label()), error);
  }
  std::size_t i = 0;
  try {
    for (; i < samples.size(); ++i) extents[i] = extent_at(samples[i], pointers[i]);
  } catch (const Error& error) {
    throw placed(place_of(samples, numbers, i), error);
  }
  return {extents, samples.size()};
}

double entries_per_unit(const FieldReader& field) noexcept {
  if (field.form != Form::packed) return static_cast<double>(values_per_unit(field.info->schema));
  return static_cast<double>(field.info->entries) /
         static_cast<double>(std::max<std::uint64_t>(field.pointer_end, 1));
}

bool gather_samples(SampleRefs samples, const FieldSchema& schema, DType index_dtype,
                    SampleNumbers numbers, Tensor& out, std::int64_t most_values) {
  Plan plan(samples, numbers);
  if (plan.any_packed()) plan.fetch_all();  // Only its record tells the size of a packed sample.
  if (!plan.all_packed() || !decode_uncounted(plan, schema, index_dtype, most_values, out)) {
    const std::int64_t units = plan.count_units();
    if (units * values_per_unit(schema) > most_values) return false;
    if (units > kInt32Max) index_dtype = DType::int64;
    copy_counted(plan, 0, samples.size(), make_target(schema, index_dtype, units, out));
  }

  finish_tensor({plan.starts(), samples.size() + 1}, schema, index_dtype, index_dtype, out);
  return true;
}

bool gather_in_groups(SampleRefs samples, const FieldSchema& schema, DType index_dtype,
                      SampleNumbers numbers, Tensor& group, const std::function<bool()>& take) {
  Plan plan(samples, numbers);
  if (plan.any_packed()) plan.fetch_all();
  plan.count_units();
  std::int64_t* const starts = plan.starts();
  const std::int64_t group_units =
      kGroupValues / std::max<std::int64_t>(values_per_unit(schema), 1);
  for (std::size_t first = 0, end = 0; first < samples.size(); first = end) {
    // Each group is copied to the start of the arrays.
    const std::int64_t base = std::exchange(starts[first], 0);
    do {
      starts[++end] -= base;
    } while (end < samples.size() && starts[end + 1] - base <= group_units);
    copy_counted(plan, first, end, make_target(schema, index_dtype, starts[end], group));
    finish_tensor({starts + first, end - first + 1}, schema, index_dtype, DType::int64, group);
    if (!take()) return false;
    starts[end] += base;
  }
  return true;
}

std::int64_t count_values(SampleRefs samples, const FieldSchema& schema, SampleNumbers numbers) {
  Plan plan(samples, numbers);
  if (plan.any_packed()) plan.fetch_all();
  return plan.count_units() * values_per_unit(schema);
}

Extent check_mapped_sample(const SampleRef& sample, std::int64_t sample_size) try {
  const FieldReader& field = *sample.field;
  const Extent extent = field.extent_of(sample.row, sample.row + 1);
  Fetcher fetcher;
  field.for_entries(extent, [&](const Block& block, auto offset, auto size_bytes) {
    const std::byte* const stored = fetcher.fetch(block, offset, size_bytes);
    if (&block != field.indices) return;
    check_index_range(stored, extent.size, field.info->index_dtype, sample_size);
  });
  return extent;
} catch (const Error& error) {
  throw placed(sample.field->place(sample.row), error);
}

}  // namespace spmap::detail
