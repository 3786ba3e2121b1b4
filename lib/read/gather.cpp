// A gather makes two passes: it locates every sample, and then copies or decodes them.

#include "read/gather.hpp"

#include <algorithm>
#include <vector>

#include "core/fail.hpp"
#include "core/schema_rules.hpp"
#include "core/shape.hpp"
#include "read/copy_rows.hpp"
#include "read/piece_verifier.hpp"
#include "read/staging.hpp"

namespace spmap::detail {
namespace {

/// Lookups go a tile at a time, so that their cache misses overlap and their lines are still there.
constexpr std::size_t kTileSamples = 128;
/// One prefetch for each lookup, this far ahead: a burst of them overflows the miss queue.
constexpr std::size_t kPointersAhead = 32;
constexpr std::size_t kReadersAhead = 8;
constexpr std::uint64_t kVerifiedAheadBytes = 32 << 10;

/// Where the samples of a batch are, and where they go. Each thread keeps one.
struct Locations {
  std::vector<Record> values;
  std::vector<const std::byte*> indices;
  std::vector<std::int64_t> starts;

  void resize(std::size_t samples) {
    constexpr std::size_t kMostKept = 1 << 16;
    if (values.size() > std::max(samples, kMostKept)) *this = {};
    if (starts.size() > samples) return;
    values.resize(samples);
    indices.resize(samples);
    starts.resize(samples + 1);
  }
};

class Gather {
 public:
  Gather(SampleRefs samples, SampleNumbers numbers) : samples_(samples), numbers_(numbers) {
    thread_local Locations locations;
    locations.resize(samples.size());
    values_ = locations.values.data();
    indices_ = locations.indices.data();
    starts_ = locations.starts.data();
  }

  /// Returns the units in all. Without `for_copy`, it reads only what their number needs.
  std::int64_t locate(bool for_copy) {
    starts_[0] = 0;
    for (std::size_t i = 0; i < kPointersAhead; ++i) prefetch_pointer(i);
    for (std::size_t first = 0; first < samples_.size(); first += kTileSamples) {
      const std::size_t last = std::min(first + kTileSamples, samples_.size());
      locate_tile(first, last, for_copy);
      const bool any_packed = forms_differ_ || samples_[0].field->form == Form::packed;
      if (any_packed && has_unverified_) verify_samples(first, last, true);
      count_tile(first, last, any_packed);
    }
    return starts_[samples_.size()];
  }

  void copy(const DecodeTarget& target) {
    std::size_t form_end = forms_differ_ ? 0 : samples_.size();
    for (std::size_t first = 0, last = 0; first < samples_.size(); first = last) {
      const FieldReader& field = *samples_[first].field;
      while (form_end < samples_.size() && samples_[form_end].field->form == field.form) ++form_end;
      const bool packed = field.form == Form::packed;
      last = has_unverified_ && !packed ? verify_ahead(first, form_end) : form_end;
      const std::span<const Record> values(values_ + first, last - first);
      if (packed) {
        const std::size_t decoded = decode_records(values, starts_ + first, target);
        if (decoded != values.size()) refuse(first + decoded, kBadRecord);
      } else if (!copy_rows(
                     {field.form, values, indices_ + first, starts_ + first, field.unit_bytes},
                     target)) {
        refuse_index(first, last, target);
      }
    }
  }

  void store_pointers(DType index_dtype, Array& out) const {
    out.reallocate(index_dtype, samples_.size() + 1);
    visit_index_dtype(index_dtype, [&]<class Pointer>(Pointer) {
      std::transform(starts_, starts_ + samples_.size() + 1, mutable_data_of<Pointer>(out),
                     [](std::int64_t start) { return static_cast<Pointer>(start); });
    });
  }

 private:
  static constexpr const char* kBadRecord =
      "its packed record is malformed, or has an index out of range";

  // Always inlined, because GCC drops the calls to a function that only prefetches.
  [[gnu::always_inline]] void prefetch_pointer(std::size_t i) const {
    if (i >= samples_.size()) return;
    const auto& [field, row] = samples_[i];
    if (field->pointers == nullptr || field->pointers->data() == nullptr) return;
    __builtin_prefetch(field->pointers->data() + row * field->pointer_bytes);
  }

  /// With many shards, their readers miss the cache too, and each holds the next one's address.
  [[gnu::always_inline]] void prefetch_readers(std::size_t i) const {
    if (i + kReadersAhead >= samples_.size()) return;
    __builtin_prefetch(samples_[i + kReadersAhead].field);
    const FieldReader& field = *samples_[i].field;
    __builtin_prefetch(field.pointers);
    __builtin_prefetch(field.indices);
    __builtin_prefetch(field.values);
  }

  void locate_tile(std::size_t i, std::size_t last, bool for_copy) {
    const Form first_form = samples_[0].field->form;
    const bool many_files = samples_[i].field != samples_[last - 1].field;
    bool forms_differ = false;
    try {
      for (; i < last; ++i) {
        if (many_files) prefetch_readers(i + kPointersAhead + kReadersAhead);
        prefetch_pointer(i + kPointersAhead);
        const FieldReader& field = *samples_[i].field;
        const auto [first, size] = field.extent_of(samples_[i].row, staging_);
        starts_[i + 1] = static_cast<std::int64_t>(size);
        forms_differ |= field.form != first_form;
        if (!for_copy && field.form != Form::packed) continue;
        const std::uint64_t size_bytes = size * field.unit_bytes;
        values_[i] = {find(*field.values, first * field.unit_bytes, size_bytes), size_bytes};
        if (field.indices == nullptr) {
          __builtin_prefetch(values_[i].data);
          continue;
        }
        indices_[i] = find(*field.indices, first * field.index_bytes, size * field.index_bytes);
      }
    } catch (const Error& error) {
      fail_within(place_of(i), error);
    }
    forms_differ_ |= forms_differ;
  }

  /// As BlockReader::read(), but it leaves a mapped range to verify_samples().
  const std::byte* find(const BlockReader& block, std::uint64_t offset, std::uint64_t size_bytes) {
    if (block.is_settled()) return block.data() + offset;
    if (block.data() == nullptr) return block.read(offset, size_bytes, staging_);
    has_unverified_ = true;
    return block.data() + offset;
  }

  /// Verifies those of the samples that are packed, or else those that are not.
  void verify_samples(std::size_t first, std::size_t last, bool packed) const {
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

  /// Verifies as many plain samples as the cache holds until they are copied. Returns their end.
  std::size_t verify_ahead(std::size_t first, std::size_t last) const {
    std::size_t end = first;
    for (std::uint64_t size_bytes = 0; end < last && size_bytes < kVerifiedAheadBytes; ++end) {
      size_bytes += values_[end].size_bytes;
    }
    verify_samples(first, end, false);
    return end;
  }

  void count_tile(std::size_t first, std::size_t last, bool any_packed) {
    std::int64_t total = starts_[first];
    for (std::size_t i = first; i < last; ++i) {
      std::int64_t count = starts_[i + 1];
      if (any_packed && samples_[i].field->form == Form::packed) {
        count = record_entry_count({values_[i].data, values_[i].size_bytes});
        if (count < 0) refuse(i, kBadRecord);
      }
      starts_[i + 1] = total += count;
    }
  }

  std::string place_of(std::size_t i) const {
    return fmt::format("{}: sample {}", samples_[i].field->place(),
                       numbers_(static_cast<std::int64_t>(i)));
  }

  [[noreturn]] void refuse(std::size_t i, std::string_view cause) const {
    fail(ErrorCode::corrupt, "{}: {}", place_of(i), cause);
  }

  [[noreturn]] void refuse_index(std::size_t i, std::size_t last,
                                 const DecodeTarget& target) const {
    const Array copied =
        Array::borrow(target.index_dtype, target.indices, static_cast<std::size_t>(starts_[last]));
    std::int64_t entry = starts_[i];
    const auto in_range = [&](std::int64_t index) {
      return index >= 0 && index < target.sample_size;
    };
    while (entry + 1 < starts_[last] && in_range(integer_at(copied, entry))) ++entry;
    while (starts_[i + 1] <= entry) ++i;
    refuse(i, fmt::format("index {} is out of range for a sample of size {}",
                          integer_at(copied, entry), target.sample_size));
  }

  SampleRefs samples_;
  SampleNumbers numbers_;
  Staging staging_;
  Record* values_;
  const std::byte** indices_;
  std::int64_t* starts_;
  bool forms_differ_ = false;
  bool has_unverified_ = false;
};

/// The values in each of a field's units.
std::int64_t values_per_unit(const FieldSchema& schema) {
  return schema.kind == FieldKind::sparse ? 1 : unit_size(schema);
}

}  // namespace

void gather_samples(SampleRefs samples, const FieldSchema& schema, DType index_dtype,
                    SampleNumbers numbers, Tensor& out) {
  const bool sparse = schema.kind == FieldKind::sparse;
  Gather gather(samples, numbers);
  const std::int64_t units = gather.locate(true);
  const auto count = static_cast<std::size_t>(units * values_per_unit(schema));
  if (units > kInt32Max) index_dtype = DType::int64;

  DecodeTarget target{schema.dtype, index_dtype, sparse ? unit_size(schema) : 0, nullptr, nullptr};
  out.values.reallocate(schema.dtype, count + kDecodeSlackEntries);
  target.values = out.values.mutable_data();
  if (sparse) {
    out.indices.reallocate(index_dtype, count + kDecodeSlackEntries);
    target.indices = out.indices.mutable_data();
  }
  gather.copy(target);
  out.values.reallocate(schema.dtype, count);
  if (sparse) {
    out.indices.reallocate(index_dtype, count);
  } else {
    out.indices = Array();
  }
  if (schema.kind == FieldKind::dense) {
    out.layout = Layout::dense;
    out.indptr = Array();
  } else {
    out.layout = sparse ? Layout::csr : Layout::ragged;
    gather.store_pointers(index_dtype, out.indptr);
  }
  out.shape.resize(schema.sample_shape.size() + 1);
  out.shape[0] = std::ssize(samples);
  std::ranges::copy(schema.sample_shape, out.shape.begin() + 1);
}

std::int64_t count_values(SampleRefs samples, const FieldSchema& schema, SampleNumbers numbers) {
  return Gather(samples, numbers).locate(false) * values_per_unit(schema);
}

}  // namespace spmap::detail
