#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "codec/packed.hpp"
#include "core/prefetch.hpp"

namespace spmap::detail {

inline std::size_t offset_in_line(const std::byte* address) {
  return reinterpret_cast<std::uintptr_t>(address) % kLineBytes;
}

/// The cache lines that a record touches. An empty one counts as a byte.
inline std::size_t lines_of(Record record) {
  return (offset_in_line(record.data) + std::max<std::size_t>(record.size_bytes, 1) - 1) /
             kLineBytes +
         1;
}

struct NothingBeside {
  void operator()(std::size_t /*record*/, std::ptrdiff_t /*offset*/) const {}
};

/// Prefetches the lines of `record_at(0)` to `record_at(count - 1)`, one for each step. A reader
/// that takes a step for each line that it reads keeps a constant number of misses in flight.
/// Bursts would stall it on a full miss queue, and then leave that queue empty.
///
/// `beside(record, offset)` may prefetch what is read along with that line.
template <class RecordAt, class Beside = NothingBeside>
class Lookahead {
 public:
  /// `count` must not be 0.
  [[gnu::always_inline]] Lookahead(std::size_t count, std::size_t lines_ahead, RecordAt record_at,
                                   Beside beside = {})
      : record_at_(record_at), beside_(beside), last_(count - 1) {
    begin(0);
    advance(lines_ahead);
  }

  [[gnu::always_inline]] void step() {
    prefetch(record_.data, offset_);
    beside_(position_, offset_);
    offset_ += kLineBytes;
    if (offset_ >= static_cast<std::ptrdiff_t>(record_.size_bytes)) {
      begin(std::min(position_ + 1, last_));
    }
  }

  [[gnu::always_inline]] void advance(std::size_t lines) {
    for (; lines != 0; --lines) step();
  }

 private:
  [[gnu::always_inline]] void begin(std::size_t position) {
    position_ = position;
    record_ = record_at_(position);
    offset_ = -static_cast<std::ptrdiff_t>(offset_in_line(record_.data));
  }

  RecordAt record_at_;
  Beside beside_;
  std::size_t last_;
  std::size_t position_ = 0;
  Record record_{};
  std::ptrdiff_t offset_ = 0;  // Of the next line, from the record's start.
};

}  // namespace spmap::detail
