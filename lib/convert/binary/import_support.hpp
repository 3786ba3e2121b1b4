#pragma once

// What the importers of binary formats share: the bound on one sample's memory, the plan of a
// tensor, and buffers for entries and text labels.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "convert/format.hpp"
#include "convert/input/input.hpp"

namespace spmap::detail {

/// How many items of `item_bytes` fit in `budget_bytes`; at least one.
constexpr std::int64_t items_within(std::uint64_t budget_bytes, std::uint64_t item_bytes) {
  return static_cast<std::int64_t>(
      std::max<std::uint64_t>(budget_bytes / std::max<std::uint64_t>(item_bytes, 1), 1));
}

/// The most bytes of one sample or record that are held at once.
std::int64_t max_sample_bytes(const ConvertOptions& options);
/// An error unless `count` items are within max_sample_bytes(). `what` names them: "row 3".
void require_in_memory(const ConvertOptions& options, std::uint64_t count, std::size_t item_bytes,
                       const ErrorPlace& place, std::string_view what);

/// "'a', 'b', 'c'", cut short if there are many; "none" if there are none.
std::string name_list(std::span<const std::string> names);

/// The plan of a tensor whose sizes are declared or kAnySize. One of rank 1 has no sample axis.
ImportPlan plan_for_tensor(const Shape& shape, DType dtype, const ErrorPlace& place);

/// Collects some of an array's entries under new coordinates.
class EntryBuffer {
 public:
  void add(std::int64_t row, std::int64_t column, const Array& values, std::size_t position);
  /// Passes the entries on, and forgets them.
  void flush(ImportSink& sink);

 private:
  std::vector<std::int64_t> coordinates_;
  std::vector<std::byte> values_;
  DType dtype_ = DType::float64;
};

/// Numbers text labels in the order in which they first occur.
class LabelCodes {
 public:
  std::int32_t code_of(const std::string& label, const ErrorPlace& place);
  /// Call it before each batch that uses the codes.
  void tell(ImportSink& sink);

 private:
  std::unordered_map<std::string, std::int32_t> codes_;
  std::vector<std::string> names_;
  std::size_t told_ = 0;
};

}  // namespace spmap::detail
