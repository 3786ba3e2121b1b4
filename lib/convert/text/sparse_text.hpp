#pragma once

// What the importers of text share: the rules for indices, and the arrays that rows are parsed
// into.

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "convert/format.hpp"
#include "convert/text/numbers.hpp"
#include "convert/text/text_reader.hpp"

namespace spmap::detail {

/// The number of the first index, and how it is known.
struct IndexBase {
  int base = 1;
  /// No 0 has been seen so far, and one would mean that the base is 0.
  bool is_guess = false;
  /// What the format prescribes.
  std::optional<int> rule{};
};

/// The base that the options give, or else the one that the format prescribes, which is noted.
IndexBase prescribed_base(const ImportJob& job, int rule, std::string_view source = "the format");

/// The base of a format that prescribes none: 1, until an index 0 occurs in any input. One object
/// serves all inputs, on the thread that converts.
class BaseGuess {
 public:
  /// The base to read with from now on. The options and earlier data overrule the guess.
  IndexBase current(const ImportJob& job);
  /// Throws the error given to keep_fault(), if any. Otherwise has the sink shift what it has had.
  void found_zero(ImportSink& sink);
  /// The largest index that a fixed size allows from 1 is out of range from 0. Its line is gone by
  /// the time a 0 occurs, so importers read such a chunk from 0 too, and leave the error here.
  void keep_fault(const Error& error) { fault_from_zero_ = error; }
  bool has_fault() const noexcept { return fault_from_zero_.has_value(); }
  /// Call it after each input. After the last, it notes the outcome.
  void end_input(const ImportJob& job) const;

 private:
  bool is_used_ = false;
  bool has_zero_ = false;
  std::optional<Error> fault_from_zero_;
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

  /// Stands for an index 0 where the base was guessed to be 1.
  static constexpr std::int64_t kZeroAgainstGuess = -1;

  /// `size` may be kAnySize. `what` is "row index"; `source` says where the size is from.
  IndexRule(IndexBase base, std::int64_t size, std::string what, std::string_view source);

  Range range() const noexcept { return range_; }
  void set_base(IndexBase base);
  /// The index from 0, or kZeroAgainstGuess.
  std::int64_t parse(std::string_view cell) const;

 private:
  Range range_;
  bool is_guess_;
  std::string what_;
  std::string_view source_;
};

/// The cell, or what --empty puts in the place of an empty one. Without that option, an error.
std::string_view filled(std::string_view cell, EmptyCells empty);

/// The number of places in a sample of the shape that the options ask for; kAnySize if it is open.
std::int64_t wanted_sample_size(const ConvertOptions& options);
std::string_view source_of_wanted_shape(const ConvertOptions& options);

/// The rows of one chunk as they are parsed. A parser writes at a copy of the cursor, so a line
/// that the fast path gives up on leaves nothing behind.
class SparseRows {
 public:
  struct Cursor {
    std::int64_t* index;
    std::byte* value;
  };

  explicit SparseRows(const ValueParser& values) : parser_(values) {}

  void reset(std::size_t max_entries) {
    indices_.reallocate(DType::int64, max_entries + 1);
    first_index_ = indices_.as_mutable<std::int64_t>().data();
    cursor_ = {first_index_, parser_.prepare(values_, max_entries)};
    indptr_.assign(1, 0);
  }

  Cursor cursor() const { return cursor_; }
  void end_row(Cursor end) {
    cursor_ = end;
    indptr_.push_back(end.index - first_index_);
  }

  std::int64_t rows() const { return static_cast<std::int64_t>(indptr_.size()) - 1; }
  std::span<const std::int64_t> indices() const { return {first_index_, cursor_.index}; }

  /// It borrows this object's memory.
  Tensor tensor(std::int64_t width) const {
    const std::size_t count = indices().size();
    return Tensor::csr({rows(), width}, indptr_, indices_.slice(0, count),
                       parser_.finish(values_, count));
  }

 private:
  const ValueParser& parser_;
  std::vector<std::int64_t> indptr_;
  Array indices_;
  Array values_;
  std::int64_t* first_index_ = nullptr;
  Cursor cursor_{};
};

/// Whether a banner, be it a wrong one, stands before the first line of numbers. Other formats
/// refuse such a file, whose size line would pass for a header.
bool has_matrix_market_banner(const TextHead& head);

}  // namespace spmap::detail
