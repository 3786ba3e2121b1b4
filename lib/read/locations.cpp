#include "read/locations.hpp"

#include <bit>

#include "core/fail.hpp"
#include "core/prefetch.hpp"
#include "core/thread_buffer.hpp"
#include "read/piece_verifier.hpp"

namespace spmap::detail {
namespace {

/// One prefetch for each lookup, this far ahead: a burst of them overflows the miss queue.
constexpr std::size_t kLookupsAhead = 24;
constexpr std::uint64_t kVerifiedAheadBytes = 32 << 10;

[[gnu::always_inline]] inline void prefetch_lookups(SampleRefs samples, std::size_t i) {
  if (i >= samples.size()) return;
  // With many shards their readers miss the cache too, and they hold the pointers' address.
  if (i + kLookupsAhead < samples.size()) prefetch(samples[i + kLookupsAhead].field);
  const auto& [field, row] = samples[i];
  if (field->mapped_pointers != nullptr) {
    prefetch(field->mapped_pointers + row * field->pointer_bytes);
  }
}

}  // namespace

Locations::Locations(SampleRefs samples, SampleNumbers numbers, bool for_copy)
    : samples_(samples), numbers_(numbers) {
  thread_local struct {
    std::vector<Record> values;
    std::vector<const std::byte*> indices;
    std::vector<std::int64_t> starts;
  } buffers;
  values_ = room_in(buffers.values, samples.size());
  indices_ = room_in(buffers.indices, samples.size());
  starts_ = room_in(buffers.starts, samples.size() + 1);
  look_up(for_copy);
  if (has_unverified_ && (forms_ & bit_of(Form::packed)) != 0) verify(0, samples.size(), true);
}

void Locations::look_up(bool for_copy) {
  // Locals, which the stores cannot alias.
  const SampleRefs samples = samples_;
  Record* const values = values_;
  const std::byte** const indices = indices_;
  std::int64_t* const starts = starts_;
  unsigned forms = 0;
  std::uint64_t total = 0;
  starts[0] = 0;
  for (std::size_t i = 0; i < kLookupsAhead; ++i) prefetch_lookups(samples, i);
  std::size_t i = 0;
  try {
    for (; i < samples.size(); ++i) {
      prefetch_lookups(samples, i + kLookupsAhead);
      const FieldReader& field = *samples[i].field;
      forms |= bit_of(field.form);
      if (field.is_settled()) [[likely]] {
        const auto [first, size] = field.settled_extent_of(samples[i].row);
        values[i] = {field.mapped_values + first * field.unit_bytes, size * field.unit_bytes};
        indices[i] = field.mapped_indices + first * field.index_bytes;
        total += size;
      } else {
        total += look_up_unsettled(i, for_copy).size;
      }
      starts[i + 1] = static_cast<std::int64_t>(total);
    }
  } catch (const Error& error) {
    fail_within(place_of(i), error);
  }
  forms_ = forms;
}

Extent Locations::look_up_unsettled(std::size_t i, bool for_copy) {
  const FieldReader& field = *samples_[i].field;
  const Extent extent = field.extent_of(samples_[i].row, staging_);
  if (!for_copy && field.form != Form::packed) return extent;
  const auto find = [&](const BlockReader& block, std::uint64_t unit_bytes) {
    const std::uint64_t offset = extent.first * unit_bytes;
    if (block.data() == nullptr) return block.read(offset, extent.size * unit_bytes, staging_);
    has_unverified_ = true;
    return block.data() + offset;
  };
  values_[i] = {find(*field.values, field.unit_bytes), extent.size * field.unit_bytes};
  if (field.indices != nullptr) indices_[i] = find(*field.indices, field.index_bytes);
  return extent;
}

std::size_t Locations::end_of_form(std::size_t first) const noexcept {
  if (std::has_single_bit(forms_)) return samples_.size();
  std::size_t end = first;
  while (end < samples_.size() && samples_[end].field->form == samples_[first].field->form) ++end;
  return end;
}

double Locations::expected_entries() const noexcept {
  const FieldReader& field = *samples_[0].field;
  return static_cast<double>(starts_[samples_.size()]) * static_cast<double>(field.info->entries) /
         static_cast<double>(std::max<std::uint64_t>(field.pointer_end, 1));
}

std::int64_t Locations::count_units() {
  const std::size_t count = samples_.size();
  if ((forms_ & bit_of(Form::packed)) == 0) return starts_[count];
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

std::size_t Locations::verify_ahead(std::size_t first, std::size_t last) const {
  if (!has_unverified_) return last;
  std::size_t end = first;
  for (std::uint64_t size_bytes = 0; end < last && size_bytes < kVerifiedAheadBytes; ++end) {
    size_bytes += values_[end].size_bytes;
  }
  verify(first, end, false);
  return end;
}

/// Those of the samples that are packed, or else those that are not.
void Locations::verify(std::size_t first, std::size_t last, bool packed) const {
  PieceVerifier verifier;
  try {
    for (std::size_t i = first; i < last; ++i) {
      const FieldReader& field = *samples_[i].field;
      if ((field.form == Form::packed) != packed) continue;
      const auto add = [&](const BlockReader& block, const std::byte* data, std::uint64_t size) {
        if (block.is_settled() || block.data() == nullptr) return;
        verifier.add(block, static_cast<std::uint64_t>(data - block.data()), size, i);
      };
      if (field.indices != nullptr) {
        const auto entries = static_cast<std::uint64_t>(starts_[i + 1] - starts_[i]);
        add(*field.indices, indices_[i], entries * field.index_bytes);
      }
      add(*field.values, values_[i].data, values_[i].size_bytes);
    }
    verifier.finish();
  } catch (const Error& error) {
    fail_within(place_of(verifier.failed_label()), error);
  }
}

std::string Locations::place_of(std::size_t i) const {
  return fmt::format("{}: sample {}", samples_[i].field->place(),
                     numbers_(static_cast<std::int64_t>(i)));
}

void Locations::refuse(std::size_t i, std::string_view cause) const {
  fail(ErrorCode::corrupt, "{}: {}", place_of(i), cause);
}

void Locations::refuse_record(std::size_t i) const {
  refuse(i, "its packed record is malformed, or has an index out of range");
}

}  // namespace spmap::detail
