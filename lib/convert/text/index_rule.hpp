#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "convert/format.hpp"
#include "convert/input/input.hpp"

namespace spmap::detail {

/// The number of the first index, and how it is known.
struct IndexBase {
  int base = 1;
  /// No 0 has been seen so far, and one would mean that the base is 0.
  bool is_guess = false;

  /// From the options, else from `format_rule`, else from the findings. Noted unless it was given.
  static IndexBase of(const ImportJob& job, std::optional<int> format_rule);
};

/// The indices that one axis takes.
class IndexRule {
 public:
  struct Range {
    std::uint64_t base;
    std::uint64_t size;

    /// The fast path: false if parse() must look at the index.
    bool accepts(std::uint64_t written, std::int64_t& index) const {
      index = static_cast<std::int64_t>(written - base);
      return written - base < size;
    }
  };

  /// `size` may be kAnySize. `what` is "row index"; `source` says where the size is from.
  IndexRule(IndexBase base, std::int64_t size, std::string what, std::string_view source);

  Range range() const noexcept { return range_; }
  /// The index from 0. May throw StartOver.
  std::int64_t parse(std::string_view cell) const;

 private:
  Range range_;
  bool is_guess_;
  std::string what_;
  std::string_view source_;
};

/// The number of places in a sample of the shape that the options ask for; kAnySize if it is open.
std::int64_t wanted_sample_size(const ConvertOptions& options);
std::string_view source_of_wanted_shape(const ConvertOptions& options);

}  // namespace spmap::detail
