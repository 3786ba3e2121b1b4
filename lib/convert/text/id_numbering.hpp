#pragma once

// --ids: gives each distinct id of an axis a position, in the order of first appearance.

#include <tsl/robin_map.h>

#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "convert/text/cells.hpp"
#include "convert/text/numbers.hpp"

namespace spmap::detail {

/// An id as it is written. Parsers make these on all cores, so that the one thread that numbers
/// them has little left to do.
struct Id {
  /// A short id is its own key, and is compared without a look at its text.
  static constexpr std::size_t kShortBytes = 7;

  /// Eight bytes must be readable at the start of `cell`.
  static Id in_chunk(std::string_view cell) {
    if (cell.size() > kShortBytes) return {std::hash<std::string_view>()(cell) | kLongMark, cell};
    const std::uint64_t mask = (std::uint64_t{1} << (8 * cell.size())) - 1;
    return {(load_word(cell.data()) & mask) | std::uint64_t{cell.size()} << 56U, cell};
  }

  bool operator==(const Id& other) const {
    return key == other.key && ((key & kLongMark) == 0 || text == other.text);
  }

  static constexpr std::uint64_t kLongMark = std::uint64_t{1} << 63U;
  std::uint64_t key;
  std::string_view text;
};

class IdNumbering {
 public:
  /// Starts with the ids of earlier data. If `is_closed`, there can be no others.
  void start_from(const std::vector<std::string>& names, bool is_closed);

  /// An error (format) for an id that is empty, is not text, or is new to a closed numbering.
  std::int64_t position_of(const Id& id) {
    const auto found = positions_.find(id);
    return found != positions_.end() ? found->second : add(id.text);
  }

  bool has_guessed_charset() const noexcept { return decoder_.has_guessed(); }
  std::vector<std::string> take_names() { return std::move(names_); }

 private:
  struct Hash {
    /// The table looks at the low bits alone, so all others are mixed into them.
    std::size_t operator()(const Id& id) const {
      const std::uint64_t mixed = (id.key ^ id.key >> 29U) * 0x9e3779b97f4a7c15U;
      return mixed ^ mixed >> 32U;
    }
  };

  std::int64_t add(std::string_view cell);
  Id keep(std::string_view text);

  tsl::robin_map<Id, std::int64_t, Hash> positions_;
  std::deque<std::string> spellings_;  // What the long keys refer to.
  std::vector<std::string> names_;
  NameDecoder decoder_;
  bool is_closed_ = false;
};

}  // namespace spmap::detail
