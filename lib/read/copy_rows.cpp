// The copy step of a gather for plain samples: SIMD loops that copy rows, check their indices and
// prefetch the next ones.

#include "read/copy_rows.hpp"

#include <algorithm>

#include "codec/simd_targets.hpp"
#include "core/prefetch.hpp"

// Highway includes this file once more for each instruction set. This part is the same for all.
#ifndef SPMAP_COPY_ROWS_ONCE
#define SPMAP_COPY_ROWS_ONCE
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
#endif

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "read/copy_rows.cpp"
#include <hwy/foreach_target.h>  // Before highway.h.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace spmap::detail::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

/// How far the prefetches run ahead of the copy, in the lines of one array.
constexpr std::size_t kSparseLinesAhead = 24;
constexpr std::size_t kValueLinesAhead = 32;

/// Calls `move(i)` for vectors that cover `count` lanes, at least one vector's worth, and takes a
/// step for each cache line of them. The last vectors overlap, so that no later line is touched.
template <class Lane, class Ahead, class Move>
HWY_INLINE void for_each_vector(const Lane* from, std::size_t count, std::size_t lanes,
                                Ahead& ahead, const Move& move) {
  constexpr std::size_t kLineLanes = kLineBytes / sizeof(Lane);
  const std::size_t last = std::max(count, lanes) - lanes;
  const std::size_t end =
      count + offset_in_line(reinterpret_cast<const std::byte*>(from)) / sizeof(Lane);
  std::size_t i = 0;
  do {
    ahead.step();
    for (std::size_t lane = 0; lane < kLineLanes; lane += lanes) move(std::min(i + lane, last));
    i += kLineLanes;
  } while (i < end);
}

struct NoLookahead {
  void step() const {}
};

template <class Ahead>
HWY_INLINE void copy_bytes(Record from, std::byte* to, Ahead&& ahead) {
  const hn::CappedTag<std::uint8_t, 32> tag;
  const auto* const source = reinterpret_cast<const std::uint8_t*>(from.data);
  for_each_vector(source, from.size_bytes, hn::Lanes(tag), ahead, [&](std::size_t i) HWY_ATTR {
    hn::StoreU(hn::LoadU(tag, source + i), tag, reinterpret_cast<std::uint8_t*>(to) + i);
  });
}

/// Where one row's values are, and where they go.
struct RowValues {
  Record from;
  std::byte* to;
};

/// Copies indices that keep their type. As unsigned numbers, the negative ones are the largest.
/// Unless `InStep` is 0, a value is that many times an index's size, and both share one loop, which
/// spares each row a mispredicted branch.
template <class Index, std::size_t InStep>
class IndexCopier {
 public:
  using Stored = Index;
  using Target = Index;
  /// 0 if it is known only at run time.
  static constexpr std::size_t kValueBytes = InStep * sizeof(Index);

  // An implicit constructor would not be compiled for the target.
  HWY_INLINE IndexCopier() : largest_(hn::Zero(Tag())) {}

  template <class Ahead>
  HWY_INLINE void copy(const Index* from, std::size_t count, Index* to, RowValues values,
                       Ahead& ahead) {
    const Tag tag;
    const auto is_entry = hn::FirstN(tag, std::min(count, hn::Lanes(tag)));
    for_each_vector(from, count, hn::Lanes(tag), ahead, [&](std::size_t i) HWY_ATTR {
      const auto lanes = hn::LoadU(tag, from + i);
      hn::StoreU(lanes, tag, to + i);
      largest_ = hn::Max(largest_, hn::IfThenElseZero(is_entry, lanes));
      for (std::size_t part = 0; part != InStep; ++part) {
        const std::size_t offset = i * kValueBytes + part * hn::Lanes(tag) * sizeof(Index);
        const auto* const source = reinterpret_cast<const Index*>(values.from.data + offset);
        hn::StoreU(hn::LoadU(tag, source), tag, reinterpret_cast<Index*>(values.to + offset));
      }
    });
    if constexpr (InStep == 0) copy_bytes(values.from, values.to, NoLookahead());
  }

  HWY_INLINE std::uint64_t largest() const { return hn::GetLane(hn::MaxOfLanes(Tag(), largest_)); }

 private:
  using Tag = hn::CappedTag<Index, 32 / sizeof(Index)>;
  hn::Vec<Tag> largest_;
};

/// For a shard whose indices are narrower than its dataset's.
class IndexWidener {
 public:
  using Stored = std::int32_t;
  using Target = std::int64_t;
  static constexpr std::size_t kValueBytes = 0;

  template <class Ahead>
  HWY_INLINE void copy(const Stored* from, std::size_t count, Target* to, RowValues values,
                       Ahead& ahead) {
    ahead.advance(lines_of({reinterpret_cast<const std::byte*>(from), count * sizeof(Stored)}));
    for (std::size_t i = 0; i < count; ++i) {
      const Target index = from[i];
      largest_ = std::max(largest_, static_cast<std::uint64_t>(index));
      to[i] = index;
    }
    copy_bytes(values.from, values.to, NoLookahead());
  }

  std::uint64_t largest() const { return largest_; }

 private:
  std::uint64_t largest_ = 0;
};

// Here and below, `rows` is a copy, which the stores cannot alias.
template <class Copier>
bool copy_sparse_rows(const PlainRows rows, const DecodeTarget& target) {
  using Stored = typename Copier::Stored;
  const std::size_t value_bytes = Copier::kValueBytes != 0 ? Copier::kValueBytes : rows.unit_bytes;
  const auto count_of = [&rows](std::size_t i) {
    return static_cast<std::size_t>(rows.starts[i + 1] - rows.starts[i]);
  };
  const auto indices_of = [&](std::size_t i) {
    return Record{rows.indices[i], count_of(i) * sizeof(Stored)};
  };
  const auto prefetch_values = [&](std::size_t i, std::ptrdiff_t index_offset) {
    const auto scale = static_cast<std::ptrdiff_t>(value_bytes);
    const std::ptrdiff_t offset = index_offset * scale / std::ptrdiff_t{sizeof(Stored)};
    for (std::size_t part = 0; part < value_bytes; part += sizeof(Stored)) {
      prefetch(rows.values[i].data,
               offset + static_cast<std::ptrdiff_t>(part / sizeof(Stored) * kLineBytes));
    }
  };
  Lookahead ahead(rows.values.size(), kSparseLinesAhead, indices_of, prefetch_values);
  auto* const indices = reinterpret_cast<typename Copier::Target*>(target.indices);
  std::byte* const values = target.values;
  Copier copier;
  for (std::size_t i = 0; i < rows.values.size(); ++i) {
    const auto start = static_cast<std::size_t>(rows.starts[i]);
    copier.copy(reinterpret_cast<const Stored*>(rows.indices[i]), count_of(i), indices + start,
                {rows.values[i], values + start * value_bytes}, ahead);
  }
  const bool has_entries = rows.starts[rows.values.size()] != rows.starts[0];
  return !has_entries || copier.largest() < static_cast<std::uint64_t>(target.sample_size);
}

void copy_value_rows(const PlainRows rows, std::byte* values) {
  Lookahead ahead(rows.values.size(), kValueLinesAhead,
                  [&rows](std::size_t i) { return rows.values[i]; });
  for (std::size_t i = 0; i < rows.values.size(); ++i) {
    const auto start = static_cast<std::size_t>(rows.starts[i]);
    copy_bytes(rows.values[i], values + start * rows.unit_bytes, ahead);
  }
}

template <class Index>
bool copy_rows_with(const PlainRows& rows, const DecodeTarget& target) {
  if (rows.unit_bytes == sizeof(Index))
    return copy_sparse_rows<IndexCopier<Index, 1>>(rows, target);
  if (rows.unit_bytes == 2 * sizeof(Index))
    return copy_sparse_rows<IndexCopier<Index, 2>>(rows, target);
  return copy_sparse_rows<IndexCopier<Index, 0>>(rows, target);
}

bool copy_plain_rows(const PlainRows& rows, const DecodeTarget& target) {
  if (rows.values.empty()) return true;
  if (rows.form == Form::int64_indices) return copy_rows_with<std::uint64_t>(rows, target);
  if (rows.form == Form::int32_indices) {
    return target.index_dtype == DType::int32 ? copy_rows_with<std::uint32_t>(rows, target)
                                              : copy_sparse_rows<IndexWidener>(rows, target);
  }
  copy_value_rows(rows, target.values);
  return true;
}

}  // namespace
}  // namespace spmap::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace spmap::detail {

HWY_EXPORT(copy_plain_rows);

bool copy_rows(const PlainRows& rows, const DecodeTarget& target) noexcept {
  return HWY_DYNAMIC_DISPATCH(copy_plain_rows)(rows, target);
}

}  // namespace spmap::detail
#endif
