// What unpack_blocks-inl.hpp offers, for AVX-512. A permutation reaches all 64 bytes of a load, so
// the numbers' places are computed, not looked up. Highway has no names for some of these
// instructions. This file is included once for each instruction set.

#if defined(SPMAP_CODEC_UNPACK_AVX512_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef SPMAP_CODEC_UNPACK_AVX512_INL
#undef SPMAP_CODEC_UNPACK_AVX512_INL
#else
#define SPMAP_CODEC_UNPACK_AVX512_INL
#endif

#include <array>

#include "codec/bit_stream.hpp"
#include "codec/lanes-inl.hpp"

#if HWY_TARGET == HWY_AVX3_DL
HWY_BEFORE_NAMESPACE();
namespace spmap::detail::HWY_NAMESPACE {

/// Numbers of up to 15 bits are unpacked two pairs of groups at a time.
inline constexpr std::size_t kNarrowLanes = 2 * kPairSize;
inline constexpr hn::FixedTag<std::uint16_t, kNarrowLanes> kU16;
using NarrowNumbers = hn::Vec<decltype(kU16)>;

/// The vector whose lane i is `Lane()(i)`.
template <class Tag, class Lane>
HWY_INLINE hn::Vec<Tag> constant(Tag tag, Lane /*lane*/) {
  using T = hn::TFromD<Tag>;
  alignas(64) static constexpr auto kValues = [] {
    std::array<T, 64 / sizeof(T)> values{};
    for (std::size_t i = 0; i < values.size(); ++i) values[i] = static_cast<T>(Lane()(i));
    return values;
  }();
  return hn::Load(tag, kValues.data());
}

/// The numbers that start at the bits `starts` of the 64 bytes at `at`. A number starts in one lane
/// of the load, and may reach into the next. In 16-bit lanes, only four bits of a width count.
template <class Vector>
HWY_INLINE Vector numbers_at(const std::byte* at, Vector starts, Vector widths) {
  const hn::DFromV<Vector> tag;
  constexpr std::size_t kLaneBytes = sizeof(hn::TFromV<Vector>);
  const __m512i bits = _mm512_loadu_si512(at);
  const __m512i ones = _mm512_set1_epi32(-1);
  const Vector low = hn::ShiftRight<std::countr_zero(8 * kLaneBytes)>(starts);
  const Vector high = low + hn::Set(tag, 1);
  if constexpr (kLaneBytes == 2) {
    return Vector{_mm512_shldv_epi16(_mm512_setzero_si512(), ones, widths.raw)} &
           Vector{_mm512_shrdv_epi16(_mm512_permutexvar_epi16(low.raw, bits),
                                     _mm512_permutexvar_epi16(high.raw, bits), starts.raw)};
  } else if constexpr (kLaneBytes == 4) {
    return hn::AndNot(
        Vector{_mm512_sllv_epi32(ones, widths.raw)},
        Vector{_mm512_shrdv_epi32(_mm512_permutexvar_epi32(low.raw, bits),
                                  _mm512_permutexvar_epi32(high.raw, bits), starts.raw)});
  } else {
    return hn::AndNot(
        Vector{_mm512_sllv_epi64(ones, widths.raw)},
        Vector{_mm512_shrdv_epi64(_mm512_permutexvar_epi64(low.raw, bits),
                                  _mm512_permutexvar_epi64(high.raw, bits), starts.raw)});
  }
}

/// Calls `sink.take(position, numbers)` for whole pairs of groups, so for up to 15 numbers too
/// many. Reads up to 64 bytes past the record's end.
template <bool LinearScale, class Sink>
HWY_INLINE const std::byte* unpack_pairs(const BitStream stream, Sink sink) {
  // A lane multiplies the two groups' widths by its two halves, and adds the products.
  const Numbers numbers_before = constant(
      kU32, [](std::size_t i) { return i < kGroupSize ? i : kGroupSize | (i - kGroupSize) << 16; });
  const Numbers own_group =
      constant(kU32, [](std::size_t i) { return i < kGroupSize ? 1 : 1 << 16; });
  const auto width_of = [&](unsigned code) {
    return LinearScale ? stream.scale.base + code : stream.scale.width_of(code);
  };
  const std::byte* codes = stream.codes;
  const std::byte* const codes_end = codes + width_codes_size_bytes(stream.count);
  const std::byte* at = stream.groups;
  for (std::size_t position = 0;; position += kPairSize) {
    const auto pair = static_cast<unsigned>(*codes++);
    const unsigned first = width_of(pair & 15);
    const unsigned second = width_of(pair >> 4);
    const Numbers both = hn::Set(kU32, first | second << 16);
    sink.take(position, numbers_at(at, Numbers{_mm512_madd_epi16(both.raw, numbers_before.raw)},
                                   Numbers{_mm512_madd_epi16(both.raw, own_group.raw)}));
    if (codes == codes_end) return end_of_last_pair(stream, at, first, second);
    at += first + second;
    if (at > stream.record_end) [[unlikely]]
      return nullptr;
  }
}

/// The stream's widths must not exceed kLaneWidth. `UsualWidth` makes no difference here.
template <unsigned UsualWidth, class Sink>
HWY_INLINE const std::byte* unpack_stream(const BitStream& stream, Sink sink) {
  if (stream.scale.is_linear()) [[likely]]
    return unpack_pairs<true>(stream, sink);
  return unpack_pairs<false>(stream, sink);
}

/// Calls `sink.take_wide(position, numbers)` for whole groups. Reads up to 64 bytes past the
/// record's end.
template <class Sink>
HWY_INLINE const std::byte* unpack_wide_stream(const BitStream& stream, const Sink sink) {
  return for_each_group(stream, [sink](const Group group) HWY_ATTR {
    const WideNumbers widths = hn::Set(kU64, group.width);
    const WideNumbers starts{_mm512_mul_epu32(hn::Iota(kU64, 0).raw, widths.raw)};
    sink.take_wide(group.position, numbers_at(group.bits, starts, widths));
  });
}

/// The widths of four groups, a byte each. They are also the groups' sizes in bytes.
struct FourWidths {
  std::uint32_t bytes;

  /// From two bytes of codes, of which the second may lie after the stream's last.
  HWY_INLINE explicit FourWidths(const std::byte* codes)
      : bytes(_pdep_u32(load_unaligned<std::uint16_t>(codes), 0x0f0f0f0f)) {}

  /// Where each group starts, a byte each.
  HWY_INLINE std::uint32_t starts() const { return bytes * 0x01010100; }
  HWY_INLINE std::size_t size_bytes() const { return bytes * 0x01010101 >> 24; }
  /// The bytes that the numbers up to `last` take.
  HWY_INLINE std::size_t size_bytes_through(std::size_t last) const {
    const std::size_t shift = last / kGroupSize * 8;
    return (starts() >> shift & 0xff) +
           group_size_bytes(last % kGroupSize + 1, bytes >> shift & 0xff);
  }

  HWY_INLINE NarrowNumbers unpack(const std::byte* at) const {
    // Each lane gets its group's width and start, and weighs them to find its first bit.
    const auto own_bytes =
        constant(kU8, [](std::size_t i) { return i / 2 / kGroupSize + i % 2 * 4; });
    const auto weights =
        constant(kU8, [](std::size_t i) { return i % 2 == 0 ? i / 2 % kGroupSize : 8; });
    const auto all = hn::BitCast(kU8, hn::Set(kU64, std::uint64_t{starts()} << 32 | bytes));
    const auto own = hn::TableLookupBytes(all, own_bytes);
    return numbers_at(at, NarrowNumbers{_mm512_maddubs_epi16(own.raw, weights.raw)},
                      hn::BitCast(kU16, own));
  }
};

HWY_INLINE Numbers first_pair_of(NarrowNumbers numbers) {
  return hn::PromoteTo(kU32, hn::LowerHalf(hn::Half<decltype(kU16)>(), numbers));
}
HWY_INLINE Numbers second_pair_of(NarrowNumbers numbers) {
  return hn::PromoteTo(kU32, hn::UpperHalf(hn::Half<decltype(kU16)>(), numbers));
}

/// A sink may have a faster way for narrow numbers.
template <class Sink>
HWY_INLINE void give_narrow(Sink& sink, std::size_t position, NarrowNumbers numbers) {
  if constexpr (requires { sink.take_narrow(position, numbers); }) {
    sink.take_narrow(position, numbers);
  } else {
    sink.take(position, first_pair_of(numbers));
    sink.take(position + kPairSize, second_pair_of(numbers));
  }
}

/// As unpack_pairs(), for a stream with the widths 0 to 15. It gives up to 31 numbers too many.
template <class Sink>
HWY_INLINE const std::byte* unpack_narrow_pairs(const BitStream stream, Sink sink) {
  const std::byte* at = stream.groups;
  FourWidths widths(stream.codes);
  // The sink stays a step behind. Its long chain then does not wait for the loads.
  NarrowNumbers numbers = widths.unpack(at);
  std::size_t position = 0;
  for (; position + kNarrowLanes < stream.count; position += kNarrowLanes) {
    at += widths.size_bytes();
    if (at > stream.record_end) [[unlikely]]
      return nullptr;
    widths = FourWidths(stream.codes + (position + kNarrowLanes) / kPairSize);
    const NarrowNumbers next = widths.unpack(at);
    give_narrow(sink, position, numbers);
    numbers = next;
  }
  give_narrow(sink, position, numbers);
  at += widths.size_bytes_through(stream.count - 1 - position);
  return at <= stream.record_end ? at : nullptr;
}

/// Sums gaps to indices, modulo 2^32.
template <class Index>
struct IndexSink {
  std::byte* out;
  Numbers least = hn::Iota(kU32, 0);  ///< The next indices, if all their gaps are 0.

  template <int Lanes>
  static HWY_INLINE Numbers add_lower(Numbers sums) {
    return sums + Numbers{_mm512_alignr_epi32(sums.raw, _mm512_setzero_si512(), kLanes - Lanes)};
  }

  HWY_INLINE void take(std::size_t position, Numbers gaps) {
    const Numbers sums = add_lower<8>(add_lower<4>(add_lower<2>(add_lower<1>(gaps))));
    store_indices<Index>(least + sums, out, position);
    const Numbers total{_mm512_permutexvar_epi32(hn::Set(kU32, kLanes - 1).raw, sums.raw)};
    least = least + hn::Set(kU32, kLanes) + total;
  }
};

/// Sums gaps to indices in 16 bits. An index that is too large stays at kTooLarge, as do all after
/// it, so the range check of the last one finds it.
template <class Index>
struct NarrowIndexSink {
  static constexpr std::uint64_t kTooLarge = 0xffff;

  std::byte* out;
  NarrowNumbers least = hn::Iota(kU16, 0);  ///< The next indices, if all their gaps are 0.

  /// Each second stretch of `Lanes` goes on from the one before it.
  template <std::size_t Lanes>
  static HWY_INLINE NarrowNumbers join(NarrowNumbers sums) {
    constexpr std::uint32_t kSecondStretches = ~(0xffffffffU / ((1U << Lanes) + 1));
    const auto before = constant(kU16, [](std::size_t i) { return i / Lanes * Lanes - 1; });
    return hn::SaturatedAdd(sums, NarrowNumbers{_mm512_maskz_permutexvar_epi16(
                                      kSecondStretches, before.raw, sums.raw)});
  }

  HWY_INLINE void take_narrow(std::size_t position, NarrowNumbers sums) {
    // Up to eight lanes, shifts and byte shuffles are faster than join().
    sums = hn::SaturatedAdd(sums, hn::BitCast(kU16, hn::ShiftLeft<16>(hn::BitCast(kU64, sums))));
    sums = hn::SaturatedAdd(sums, hn::BitCast(kU16, hn::ShiftLeft<32>(hn::BitCast(kU64, sums))));
    const auto fourth = constant(kU8, [](std::size_t i) { return i % 16 < 8 ? 0x80 : 6 + i % 2; });
    sums = hn::SaturatedAdd(
        sums, hn::BitCast(kU16, hn::TableLookupBytesOr0(hn::BitCast(kU8, sums), fourth)));
    sums = join<16>(join<8>(sums));
    const NarrowNumbers indices = hn::SaturatedAdd(least, sums);
    store_indices<Index>(first_pair_of(indices), out, position);
    store_indices<Index>(second_pair_of(indices), out, position + kPairSize);
    const NarrowNumbers total{
        _mm512_permutexvar_epi16(hn::Set(kU16, kNarrowLanes - 1).raw, sums.raw)};
    least = hn::SaturatedAdd(hn::SaturatedAdd(least, hn::Set(kU16, kNarrowLanes)), total);
  }
};

template <class Index>
HWY_INLINE const std::byte* sum_gaps(const BitStream& gaps, std::uint64_t sample_size,
                                     std::byte* out) {
  if (gaps.scale.last == kLastWidthCode && sample_size <= NarrowIndexSink<Index>::kTooLarge) {
    return unpack_narrow_pairs(gaps, NarrowIndexSink<Index>{out});
  }
  return unpack_stream<kMaxFourByteWidth>(gaps, IndexSink<Index>{out});
}

}  // namespace spmap::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif

#endif  // SPMAP_CODEC_UNPACK_AVX512_INL
