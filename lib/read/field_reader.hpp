#pragma once

#include <atomic>
#include <cstdint>
#include <cstring>

#include "read/block_reader.hpp"

namespace spmap::detail {

/// How a sample is stored.
enum class Form : std::uint8_t { values_only, int32_indices, int64_indices, packed };

/// Where samples lie, in the units that pointers count: entries, items, bytes of records, or for a
/// dense field, samples.
struct Extent {
  std::uint64_t first;
  std::uint64_t size;
};

/// One field of one open file.
struct alignas(64) FieldReader {
  // The first cache line has all that a lookup needs once the field is settled.
  const std::byte* mapped_pointers = nullptr;
  const std::byte* mapped_indices = nullptr;
  const std::byte* mapped_values = nullptr;
  std::uint64_t pointer_end = 0;  ///< What the last pointer must be.
  std::uint64_t unit_bytes = 0;   ///< Of `values`.
  std::uint8_t pointer_bytes = 0;
  std::uint8_t index_bytes = 0;
  Form form = Form::values_only;
  mutable bool known_settled = false;

  const BlockReader* pointers = nullptr;  ///< Null if dense.
  const BlockReader* indices = nullptr;   ///< Null unless sparse and plain.
  const BlockReader* values = nullptr;
  const Source* source = nullptr;
  const FieldInfo* info = nullptr;

  /// Whether all its blocks are mapped, with nothing left to verify.
  bool is_settled() const noexcept {
    const std::atomic_ref known(known_settled);
    if (known.load(std::memory_order_relaxed)) [[likely]]
      return true;
    const bool settled = values->is_settled() && (indices == nullptr || indices->is_settled()) &&
                         (pointers == nullptr || pointers->is_settled());
    if (settled) known.store(true, std::memory_order_relaxed);
    return settled;
  }

  std::int64_t pointer_in(const std::byte* stored) const noexcept {
    if (pointer_bytes == 4) return *reinterpret_cast<const std::int32_t*>(stored);
    return *reinterpret_cast<const std::int64_t*>(stored);
  }

  /// Verified and range-checked. Errors do not name the file.
  Extent extent_of(std::int64_t row, Staging& staging) const {
    const auto position = static_cast<std::uint64_t>(row);
    if (pointers == nullptr) return {position, 1};
    const std::byte* stored =
        pointers->read(position * pointer_bytes, 2UL * pointer_bytes, staging);
    return extent_between(pointer_in(stored), pointer_in(stored + pointer_bytes));
  }
  Extent settled_extent_of(std::int64_t row) const {
    if (mapped_pointers == nullptr) return {static_cast<std::uint64_t>(row), 1};
    const std::byte* stored = mapped_pointers + row * pointer_bytes;
    return extent_between(pointer_in(stored), pointer_in(stored + pointer_bytes));
  }
  /// The same for samples `first` to `last`, without a look at the pointers between.
  Extent extent_of(std::int64_t first, std::int64_t last, Staging& staging) const;

  Extent extent_between(std::int64_t begin, std::int64_t end) const {
    const auto first = static_cast<std::uint64_t>(begin);
    const auto last = static_cast<std::uint64_t>(end);
    if (first > last || last > pointer_end) refuse_pointers(begin, end);
    return {first, last - first};
  }

  /// "a.spmap: field 'x'"
  std::string place() const;

 private:
  [[noreturn]] void refuse_pointers(std::int64_t begin, std::int64_t end) const;
};

/// A sample of one field, in its file.
struct SampleRef {
  const FieldReader* field;
  std::int64_t row;
};

}  // namespace spmap::detail
