// The decoder of packed records. It is safe on any bytes: a malformed record is reported, and
// nothing is read or written beyond the padding and the slack that packed.hpp promises.

#define HWY_WANT_AVX3_DL

#include <algorithm>
#include <array>
#include <cstring>

#include "codec/packed.hpp"
#include "codec/simd_targets.hpp"
#include "core/prefetch.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "codec/decode.cpp"
#include <hwy/foreach_target.h>  // Compiles this file again for each instruction set.

#include <hwy/highway.h>

#include "codec/expand-inl.hpp"
#include "codec/unpack-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace spmap::detail::HWY_NAMESPACE {
namespace {

/// A stream that is not the output itself is unpacked in slices, so that they fit on the stack.
constexpr std::size_t kSliceNumbers = 1024;

/// Fills `size_bytes` with a value of one or two words, and may write 15 words more.
template <class Bits>
HWY_INLINE void fill_values(Bits first, Bits second, std::size_t size_bytes, std::byte* out) {
  const hwy::HWY_NAMESPACE::CappedTag<Bits, 16> tag;
  auto* const words = reinterpret_cast<Bits*>(out);
  const std::size_t count = size_bytes / sizeof(Bits);
  if (first != second) [[unlikely]] {
    for (std::size_t i = 0; i < count; ++i)
      store_unaligned(i % 2 == 0 ? first : second, out + i * sizeof(Bits));
    return;
  }
  const auto lanes = Set(tag, first);
  for (std::size_t i = 0; i < count; i += kPairSize) {
    for (std::size_t lane = 0; lane < kPairSize; lane += Lanes(tag))
      StoreU(lanes, tag, words + i + lane);
  }
}

template <class Mode>
HWY_INLINE const std::byte* decode_words(const std::byte* at, const std::byte* end,
                                         std::size_t count, std::byte* out) {
  Mode mode;
  BitStream numbers;
  at = mode.read(at, end);
  if (at == nullptr || !open_stream(at, end, count, numbers)) return nullptr;
  return unpack_words(numbers, mode, out);
}

/// Decodes `count` words of a mode that may also be that of a table's words.
template <class Word>
HWY_INLINE const std::byte* decode_direct(ValueMode mode, const std::byte* at, const std::byte* end,
                                          std::size_t count, std::byte* out) {
  if (mode == ValueMode::whole) {
    if constexpr (Word::kHasWholeMode) return decode_words<WholeMode<Word>>(at, end, count, out);
  } else if (mode == ValueMode::float_bits) {
    if constexpr (Word::kIsFloat) return decode_words<FloatBitsMode<Word>>(at, end, count, out);
  } else if (mode == ValueMode::raw) {
    const std::size_t size_bytes = count * sizeof(typename Word::Bits);
    if (size_bytes > static_cast<std::size_t>(end - at)) return nullptr;
    std::memcpy(out, at, size_bytes);
    return at + size_bytes;
  }
  return nullptr;
}

template <class Word>
HWY_NOINLINE const std::byte* decode_table(const std::byte* at, const std::byte* end,
                                           std::size_t count, std::byte* out) {
  using Bits = typename Word::Bits;
  std::uint64_t table_head = 0;
  at = read_varint(at, end, table_head);
  const std::size_t table_words = table_head >> kValueModeBits;
  const auto table_mode = static_cast<ValueMode>(table_head % (1U << kValueModeBits));
  if (at == nullptr || table_words == 0 || table_words > kMaxTableWords) return nullptr;
  alignas(64) std::array<std::byte, (kMaxTableWords + kDecodeSlackEntries) * sizeof(Bits)> table;
  at = decode_direct<Word>(table_mode, at, end, table_words, table.data());
  BitStream rest;
  if (at == nullptr || !open_stream(at, end, count, rest) || rest.scale.last > kMaxPlaceWidth) {
    return nullptr;
  }
  alignas(64) std::array<std::uint32_t, kSliceNumbers + kDecodeSlackEntries> places;
  while (rest.count != 0) {
    const BitStream slice = split_off(rest, std::min(rest.count, kSliceNumbers));
    rest.groups = unpack_words(slice, WholeMode<WordType<std::uint32_t, false>>{},
                               reinterpret_cast<std::byte*>(places.data()));
    if (rest.groups == nullptr ||
        !look_up<Bits>(places.data(), slice.count, table.data(), table_words, out)) {
      return nullptr;
    }
    out += slice.count * sizeof(Bits);
  }
  return rest.groups;
}

/// The words of ValueMode::counts that are not 1. They are a stream without its codes.
template <class Word>
HWY_INLINE const std::byte* decode_counts(const std::byte* at, const std::byte* end,
                                          std::size_t count, std::byte* out) {
  if (at == end || count > kMaxCountsListed) return nullptr;
  const auto width = static_cast<unsigned>(*at++);
  if (width > kMaxCountWidth) return nullptr;
  std::array<std::byte, width_codes_size_bytes(kMaxCountsListed)> codes;
  codes.fill(static_cast<std::byte>(width * 0x11));
  const BitStream numbers{count, WidthScale{}, codes.data(), at, end};
  return unpack_words(numbers, WholeMode<Word>{kLeastCount}, out);
}

/// Decodes a record's words, or those that its mask lists.
template <class Word>
HWY_INLINE const std::byte* decode_list(ValueMode mode, const std::byte* at, const std::byte* end,
                                        std::size_t count, std::byte* out) {
  switch (mode) {
    case ValueMode::table:
      return decode_table<Word>(at, end, count, out);
    case ValueMode::counts:
      if constexpr (Word::kHasWholeMode) return decode_counts<Word>(at, end, count, out);
      return nullptr;
    case ValueMode::scaled:
      if constexpr (Word::kHasScaledMode)
        return decode_words<ScaledMode<Word>>(at, end, count, out);
      return nullptr;
    default:
      return decode_direct<Word>(mode, at, end, count, out);
  }
}

/// Decodes `count` indices that are stored as runs. The runs' edges ascend as indices do, so the
/// same kernel unpacks them, a slice at a time.
template <class Index>
HWY_NOINLINE const std::byte* decode_runs(const std::byte* at, const std::byte* end,
                                          std::size_t count, std::uint64_t sample_size,
                                          Index* out) {
  std::uint64_t runs = 0;
  BitStream rest;
  at = read_varint(at, end, runs);
  if (at == nullptr || runs == 0 || runs > count || !open_stream(at, end, 2 * runs, rest)) {
    return nullptr;
  }
  using Edge = std::make_unsigned_t<Index>;
  std::array<Edge, kSliceNumbers + kDecodeSlackEntries> edges;
  Edge* next = reinterpret_cast<Edge*>(out);
  Edge* const out_end = next + count;
  // A slice's edges count from `base`. The last edge of all may be the sample's size.
  for (std::uint64_t base = 0; rest.count != 0;) {
    const BitStream slice = split_off(rest, std::min(rest.count, kSliceNumbers));
    rest.groups = unpack_indices(slice, sample_size + 1 - base, edges.data());
    if (rest.groups == nullptr) return nullptr;
    next = expand_runs<Edge>({edges.data(), slice.count}, static_cast<Edge>(base), next, out_end);
    if (next == nullptr) return nullptr;
    base += std::uint64_t{edges[slice.count - 1]} + 1;
  }
  return next == out_end ? rest.groups : nullptr;
}

/// Decodes records whose values are made of `Word`s.
template <class Word>
class RecordDecoder {
 public:
  RecordDecoder(const DecodeTarget& target, std::size_t first_entry, std::size_t entry_limit)
      : target_(target),
        words_per_value_(words_per_value(target.dtype)),
        one_(static_cast<Bits>(bits_of_one(target.dtype))),
        entry_limit_(entry_limit),
        entry_end_(first_entry),
        values_done_(first_entry) {}

  /// Puts the record's entries after those of the last. False if it is malformed or has no room.
  /// It calls `midway()` between the indices and the values.
  template <class Midway>
  HWY_INLINE bool decode(Record record, Midway midway) {
    if (record.size_bytes == 0) return true;
    const std::byte* const end = record.data + record.size_bytes;
    const std::size_t start = entry_end_;
    RecordHead head;
    const std::byte* at = read_head(record.data, end, head);
    if (at == nullptr || head.count > entry_limit_ - start) return false;
    at = target_.index_dtype == DType::int32 ? decode_indices<std::int32_t>(head, at, end, start)
                                             : decode_indices<std::int64_t>(head, at, end, start);
    midway();
    entry_end_ += head.count;
    if (head.mode == ValueMode::ones) return at == end && !head.has_mask;
    fill_ones_up_to(start);
    values_done_ = entry_end_;
    return at != nullptr && decode_values(head, at, end, start) == end;
  }

  std::size_t entry_end() const { return entry_end_; }

  /// The values of a run of ones records are left until its end, and then filled in one loop.
  HWY_INLINE void fill_ones_up_to(std::size_t entry) {
    if (entry == values_done_) return;
    const std::size_t value_size = words_per_value_ * sizeof(Bits);
    fill_values<Bits>(one_, words_per_value_ == 1 ? one_ : 0, (entry - values_done_) * value_size,
                      target_.values + values_done_ * value_size);
  }

 private:
  using Bits = typename Word::Bits;

  template <class Index>
  HWY_INLINE const std::byte* decode_indices(RecordHead head, const std::byte* at,
                                             const std::byte* end, std::size_t start) const {
    const auto sample_size = static_cast<std::uint64_t>(target_.sample_size);
    Index* const out = reinterpret_cast<Index*>(target_.indices) + start;
    if (head.has_runs) return decode_runs(at, end, head.count, sample_size, out);
    BitStream gaps;
    if (!open_stream(at, end, head.count, gaps)) return nullptr;
    return unpack_indices(gaps, sample_size, out);
  }

  HWY_INLINE const std::byte* decode_values(RecordHead head, const std::byte* at,
                                            const std::byte* end, std::size_t start) const {
    const std::size_t value_size = words_per_value_ * sizeof(Bits);
    const std::size_t words = head.count * words_per_value_;
    const auto left = static_cast<std::size_t>(end - at);
    std::byte* const out = target_.values + start * value_size;
    if (head.mode == ValueMode::constant) {
      if (left != value_size || head.has_mask) return nullptr;
      fill_values(load_unaligned<Bits>(at), load_unaligned<Bits>(end - sizeof(Bits)),
                  words * sizeof(Bits), out);
      return end;
    }

    const std::byte* mask = nullptr;
    Bits usual = one_;
    std::size_t listed = words;
    if (head.has_mask || head.mode == ValueMode::counts) {
      if (head.has_mask && head.mode == ValueMode::counts) return nullptr;
      const std::size_t usual_size = head.has_mask ? sizeof(Bits) : 0;
      if (left < usual_size + mask_size_bytes(words)) return nullptr;
      if (head.has_mask) usual = load_unaligned<Bits>(at);
      mask = at + usual_size;
      at = mask + mask_size_bytes(words);
      listed = count_set_bits(mask, words);
      if (listed == 0) return nullptr;
    }
    // Listed words go to the end of the sample's place, from where they are spread over it.
    at = decode_list<Word>(head.mode, at, end, listed, out + (words - listed) * sizeof(Bits));
    if (mask != nullptr && at != nullptr) expand_mask(mask, usual, listed, words, out);
    return at;
  }

  DecodeTarget target_;
  std::size_t words_per_value_;
  Bits one_;
  std::size_t entry_limit_;
  std::size_t entry_end_;
  std::size_t values_done_;
};

/// Prefetches the same number of cache lines for each record, since a loop over each one's own size
/// would be mispredicted. The hardware's prefetcher follows a long record from there.
class RecordPrefetcher {
 public:
  explicit RecordPrefetcher(std::span<const Record> records) : records_(records) {
    const auto sampled = records.first(std::min<std::size_t>(records.size(), 16));
    for (const Record& record : sampled) reach_bytes_ = std::max(reach_bytes_, record.size_bytes);
    reach_bytes_ = std::min(reach_bytes_ + kOverreadBytes, 2 * kBurstBytes);
    // What is fetched further ahead of long records leaves the cache before it is needed.
    const bool are_long = reach_bytes_ > kBurstBytes;
    records_ahead_ = are_long ? 2 : 16;
    heads_at_once_ = are_long ? 4 : 64;
    prefetch_heads(0, records_ahead_);
    for (std::size_t i = 0; i < records_ahead_; ++i) prefetch_lines(i, 0, reach_bytes_);
  }

  HWY_INLINE void start_of(std::size_t i) const {
    const std::size_t next = i + records_ahead_;
    if ((i & (heads_at_once_ - 1)) == 0) prefetch_heads(next, next + heads_at_once_);
    prefetch_lines(next, 0, std::min(reach_bytes_, kBurstBytes));
  }

  HWY_INLINE void middle_of(std::size_t i) const {
    if (reach_bytes_ > kBurstBytes) prefetch_lines(i + records_ahead_, kBurstBytes, reach_bytes_);
  }

 private:
  /// The last load of a record reaches about this far past its end, and waits for that line too.
  static constexpr std::size_t kOverreadBytes = HWY_TARGET == HWY_AVX3_DL ? 63 : 15;
  /// A longer burst fills the core's queue of misses, and the decoding then waits for it.
  static constexpr std::size_t kBurstBytes = 896;

  /// A prefetch that misses the TLB holds up the decoding, but not the prefetches right after it.
  HWY_INLINE void prefetch_heads(std::size_t first, std::size_t end) const {
    for (std::size_t i = first; i < std::min(end, records_.size()); ++i) {
      prefetch(records_[i].data);
    }
  }

  /// The lines after the one at `first_byte` of record i.
  HWY_INLINE void prefetch_lines(std::size_t i, std::size_t first_byte,
                                 std::size_t end_byte) const {
    if (i >= records_.size()) return;
    const Record record = records_[i];
    for (std::size_t offset = first_byte; offset < end_byte; offset += kLineBytes) {
      prefetch(record.data, static_cast<std::ptrdiff_t>(
                                std::min(offset + kLineBytes, record.size_bytes + kOverreadBytes)));
    }
  }

  std::span<const Record> records_;
  std::size_t reach_bytes_ = 0;
  std::size_t records_ahead_;
  std::size_t heads_at_once_;  // A power of two.
};

template <class Word>
HWY_NOINLINE std::size_t decode_records_of(std::span<const Record> records, std::int64_t* starts,
                                           std::int64_t entry_limit, const DecodeTarget& target) {
  const RecordPrefetcher prefetcher(records);
  RecordDecoder<Word> decoder(target, static_cast<std::size_t>(starts[0]),
                              static_cast<std::size_t>(entry_limit));
  std::size_t i = 0;
  for (; i < records.size(); ++i) {
    prefetcher.start_of(i);
    if (!decoder.decode(records[i], [&]() HWY_ATTR { prefetcher.middle_of(i); })) break;
    starts[i + 1] = static_cast<std::int64_t>(decoder.entry_end());
  }
  decoder.fill_ones_up_to(decoder.entry_end());
  return i;
}

std::size_t decode_for_target(std::span<const Record> records, std::int64_t* starts,
                              std::int64_t entry_limit, const DecodeTarget& target) {
  return visit_word_type(target.dtype, [&]<class Word>(Word) {
    return decode_records_of<Word>(records, starts, entry_limit, target);
  });
}

}  // namespace
}  // namespace spmap::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace spmap::detail {

HWY_EXPORT(decode_for_target);

std::size_t decode_records(std::span<const Record> records, std::int64_t* starts,
                           std::int64_t entry_limit, const DecodeTarget& target) noexcept {
  const NearestRounding rounding;
  return HWY_DYNAMIC_DISPATCH(decode_for_target)(records, starts, entry_limit, target);
}

}  // namespace spmap::detail
#endif
