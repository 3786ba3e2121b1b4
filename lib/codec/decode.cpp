// The decoder of packed records. It is safe on any bytes: a malformed record is reported, and
// nothing is read or written beyond the padding and the slack that packed.hpp promises.

#include <algorithm>
#include <cstring>

#include "codec/packed.hpp"
#include "codec/simd_targets.hpp"
#include "core/prefetch.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "codec/decode.cpp"
#include <hwy/foreach_target.h>  // Compiles this file again for each instruction set.

#include <hwy/highway.h>

#include "codec/unpack-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace spmap::detail::HWY_NAMESPACE {
namespace {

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
  HWY_INLINE bool decode(Record record) {
    if (record.size_bytes == 0) return true;
    const std::byte* const end = record.data + record.size_bytes;
    const std::size_t start = entry_end_;
    RecordHead head;
    BitStream gaps;
    const std::byte* at = read_head(record.data, end, head);
    if (at == nullptr || head.count > entry_limit_ - start ||
        !open_stream(at, end, head.count, gaps)) {
      return false;
    }
    at = decode_indices(gaps, start);
    entry_end_ += head.count;
    if (head.mode == ValueMode::ones) return at == end;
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

  HWY_INLINE const std::byte* decode_indices(const BitStream& gaps, std::size_t start) const {
    const auto sample_size = static_cast<std::uint64_t>(target_.sample_size);
    if (target_.index_dtype == DType::int32) {
      return unpack_indices(gaps, sample_size,
                            reinterpret_cast<std::int32_t*>(target_.indices) + start);
    }
    return unpack_indices(gaps, sample_size,
                          reinterpret_cast<std::int64_t*>(target_.indices) + start);
  }

  HWY_INLINE const std::byte* decode_values(RecordHead head, const std::byte* at,
                                            const std::byte* end, std::size_t start) const {
    const std::size_t value_size = words_per_value_ * sizeof(Bits);
    const std::size_t size_bytes = head.count * value_size;
    const std::size_t words = head.count * words_per_value_;
    const auto left = static_cast<std::size_t>(end - at);
    std::byte* const out = target_.values + start * value_size;
    switch (head.mode) {
      case ValueMode::raw:
        if (left != size_bytes) return nullptr;
        std::memcpy(out, at, size_bytes);
        return end;
      case ValueMode::constant:
        if (left != value_size) return nullptr;
        fill_values(load_unaligned<Bits>(at), load_unaligned<Bits>(end - sizeof(Bits)), size_bytes,
                    out);
        return end;
      case ValueMode::whole:
        if constexpr (Word::kHasWholeMode)
          return decode_words<WholeMode<Word>>(at, end, words, out);
        break;
      case ValueMode::float_bits:
        if constexpr (Word::kIsFloat) return decode_words<FloatBitsMode<Word>>(at, end, words, out);
        break;
      default:
        break;
    }
    return nullptr;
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
    reach_bytes_ = std::min(reach_bytes_, kMaxReachBytes);
    prefetch_heads(0, kRecordsAhead);
    for (std::size_t i = 0; i < kRecordsAhead; ++i) prefetch_rest(i);
  }

  HWY_INLINE void look_ahead_of(std::size_t i) const {
    const std::size_t next = i + kRecordsAhead;
    if (i % kHeadsAtOnce == 0) prefetch_heads(next, next + kHeadsAtOnce);
    prefetch_rest(next);
  }

 private:
  static constexpr std::size_t kRecordsAhead = 8;
  static constexpr std::size_t kHeadsAtOnce = 64;
  static constexpr std::size_t kMaxReachBytes = 1024;

  /// A prefetch that misses the TLB holds up the decoding, but not the prefetches right after it.
  HWY_INLINE void prefetch_heads(std::size_t first, std::size_t end) const {
    for (std::size_t i = first; i < std::min(end, records_.size()); ++i) {
      prefetch(records_[i].data);
    }
  }

  HWY_INLINE void prefetch_rest(std::size_t i) const {
    if (i >= records_.size()) return;
    const Record record = records_[i];
    for (std::size_t offset = kLineBytes; offset < reach_bytes_ + kLineBytes;
         offset += kLineBytes) {
      prefetch(record.data, static_cast<std::ptrdiff_t>(std::min(offset, record.size_bytes)));
    }
  }

  std::span<const Record> records_;
  std::size_t reach_bytes_ = 0;
};

template <class Word>
HWY_NOINLINE std::size_t decode_records_of(std::span<const Record> records, std::int64_t* starts,
                                           std::int64_t entry_limit, const DecodeTarget& target) {
  const RecordPrefetcher prefetcher(records);
  RecordDecoder<Word> decoder(target, static_cast<std::size_t>(starts[0]),
                              static_cast<std::size_t>(entry_limit));
  std::size_t i = 0;
  for (; i < records.size(); ++i) {
    prefetcher.look_ahead_of(i);
    if (!decoder.decode(records[i])) break;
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
  return HWY_DYNAMIC_DISPATCH(decode_for_target)(records, starts, entry_limit, target);
}

}  // namespace spmap::detail
#endif
