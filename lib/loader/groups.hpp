#pragma once

// The samples that share a value of a field, for the samplers and for Dataset::split().

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/fail.hpp"
#include "loader/order.hpp"
#include "spmap/scan.hpp"

namespace spmap::detail {

/// A table of numbers from 0 to a bound. Each takes 4 bytes if that is enough.
class NumberTable {
 public:
  NumberTable() = default;
  /// The numbers are not initialised.
  NumberTable(std::int64_t size, std::int64_t most)
      : is_narrow_(most <= UINT32_MAX),
        memory_(Array::allocate(is_narrow_ ? DType::uint32 : DType::int64, size)),
        data_(memory_.mutable_data()) {}

  std::int64_t size() const noexcept { return std::ssize(memory_); }
  std::int64_t operator[](std::int64_t i) const noexcept {
    return is_narrow_ ? static_cast<const std::uint32_t*>(data_)[i]
                      : static_cast<const std::int64_t*>(data_)[i];
  }
  void set(std::int64_t i, std::int64_t number) noexcept {
    if (is_narrow_) {
      static_cast<std::uint32_t*>(data_)[i] = static_cast<std::uint32_t>(number);
    } else {
      static_cast<std::int64_t*>(data_)[i] = number;
    }
  }
  /// Replaces each place by the number there. The cache misses overlap.
  void look_up(std::span<std::int64_t> places) const noexcept;

 private:
  bool is_narrow_ = true;
  Array memory_;
  void* data_ = nullptr;
};

/// The values of a field, numbered by first appearance.
struct Groups {
  NumberTable of_sample;
  std::vector<std::int64_t> sizes;
  /// The group of -1, which stands for a missing value if the field has category names.
  std::optional<std::int64_t> minus_one;
  /// A StateHash of `of_sample`.
  std::uint64_t hash = 0;
};

/// Reads a field of categories, integers, bools or strings. Errors name the `option`.
Groups read_groups(const Dataset& data, const std::string& field, std::string_view option);

/// The samples of each group in turn, and within a group in the dataset's order.
class Members {
 public:
  Members() = default;
  explicit Members(const Groups& groups);

  std::int64_t groups() const noexcept { return starts_.size() - 1; }
  /// Where the group lies in samples().
  Interval places(std::int64_t group) const noexcept {
    return {starts_[group], starts_[group + 1]};
  }
  const NumberTable& samples() const noexcept { return samples_; }
  /// The samples at `first_place` and the places after it.
  void fill(std::int64_t first_place, std::span<std::int64_t> out) const;
  /// The same once the group, in which these places must lie, is shuffled.
  void fill_shuffled(std::int64_t group, std::uint64_t seed, std::uint64_t epoch,
                     std::uint64_t stream, std::int64_t first_place,
                     std::span<std::int64_t> out) const;

 private:
  NumberTable starts_;
  NumberTable samples_;
};

// For reading any field that chooses samples.

/// The file and the field, for an error.
ErrorPlace place_of(const Field& field);
/// Whether each sample is a single number.
bool is_scalar(const FieldSchema& schema);
/// Throws ErrorCode::wrong_type: `option` needs `wanted`, which `field` is not.
[[noreturn]] void fail_wrong_field(const Field& field, std::string_view option,
                                   std::string_view wanted);
/// Calls `visit(first_sample, tensor)` for the chunks of one field, in order.
void scan_field(const Dataset& data, const Field& field,
                const std::function<void(std::int64_t, const Tensor&)>& visit);

}  // namespace spmap::detail
