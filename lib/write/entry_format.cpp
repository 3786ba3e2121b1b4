#include "write/entry_format.hpp"

#include <algorithm>
#include <bit>
#include <numeric>
#include <vector>

#include "core/structure.hpp"
#include "core/values.hpp"

namespace spmap::detail {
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

  void pack(const EntryArrays& source, std::size_t first, std::size_t count,
            std::byte* out) const override {
    const auto* indices = data_of<std::int64_t>(source.indices);
    const auto* values = data_of<Value>(source.values);
    auto* entry = reinterpret_cast<Entry*>(out);
    for (std::size_t i = first; i < first + count; ++i) {
      const auto row = integer_at(source.coordinates, static_cast<std::int64_t>(i * source.rank));
      *entry++ = {static_cast<Coordinate>(row), static_cast<Coordinate>(indices[i]), values[i]};
    }
  }

  // A radix sort from the lowest digit up, which is stable and linear.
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
    const unsigned passes = (bits + 10) / 11;
    const unsigned digit_bits = (bits + passes - 1) / passes;
    scratch.reallocate(DType::uint8, entries.size());
    for (unsigned shift = 0; shift < bits; shift += digit_bits) {
      const auto digit = [=](const Entry& entry) {
        return (entry.row - lowest) >> shift & ((1U << digit_bits) - 1);
      };
      const std::span source(data_of<Entry>(entries), count);
      std::vector<std::size_t> next(std::size_t{1} << digit_bits);
      for (const Entry& entry : source) ++next[digit(entry)];
      std::exclusive_scan(next.begin(), next.end(), next.begin(), std::size_t{0});
      auto* target = mutable_data_of<Entry>(scratch);
      for (const Entry& entry : source) target[next[digit(entry)]++] = entry;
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

}  // namespace

const EntryFormat& EntryFormat::of(DType dtype, bool wide) {
  return visit_value_size(dtype, [wide]<class Value>(Value) -> const EntryFormat& {
    static constexpr TypedEntryFormat<std::uint32_t, Value> kNarrow{};
    static constexpr TypedEntryFormat<std::uint64_t, Value> kWide{};
    if (wide) return kWide;
    return kNarrow;
  });
}

}  // namespace spmap::detail
