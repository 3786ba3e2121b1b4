// The vector kernels of the decoder: they unpack a stream's numbers into vectors, which a sink
// turns into indices or values. Highway includes this file once for each instruction set.

#if defined(SPMAP_CODEC_UNPACK_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef SPMAP_CODEC_UNPACK_INL
#undef SPMAP_CODEC_UNPACK_INL
#else
#define SPMAP_CODEC_UNPACK_INL
#endif

#include "codec/simd_targets.hpp"
#include "codec/unpack_steps.hpp"
#include "codec/value_modes.hpp"

#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace spmap::detail::HWY_NAMESPACE {

#if HWY_TARGET == HWY_SCALAR

template <class Index>
const std::byte* unpack_indices(const BitStream& gaps, std::uint64_t sample_size, Index* out) {
  return scalar_indices(gaps, sample_size, out);
}

template <class Mode>
const std::byte* unpack_words(const BitStream& numbers, const Mode& mode, std::byte* out) {
  return scalar_words(numbers, mode, out);
}

#else

namespace hn = hwy::HWY_NAMESPACE;

inline constexpr std::size_t kLanes = HWY_TARGET == HWY_AVX2 ? 8 : 4;
inline constexpr hn::FixedTag<std::uint32_t, kLanes> kU32;
inline constexpr hn::FixedTag<std::int32_t, kLanes> kI32;
inline constexpr hn::FixedTag<std::uint8_t, 4 * kLanes> kU8;
inline constexpr hn::FixedTag<std::uint64_t, kLanes / 2> kU64;
using Numbers = hn::Vec<decltype(kU32)>;
using WideNumbers = hn::Vec<decltype(kU64)>;

/// 16 bytes from `first` and, if a vector has room for them, 16 from `second`.
HWY_INLINE hn::Vec<decltype(kU8)> load_blocks(const std::byte* first,
                                              [[maybe_unused]] const std::byte* second) {
#if HWY_TARGET == HWY_AVX2
  const hn::Half<decltype(kU8)> half;
  return hn::Combine(kU8, hn::LoadU(half, reinterpret_cast<const std::uint8_t*>(second)),
                     hn::LoadU(half, reinterpret_cast<const std::uint8_t*>(first)));
#else
  return hn::LoadU(kU8, reinterpret_cast<const std::uint8_t*>(first));
#endif
}

/// The numbers of a group from `lane` on.
template <bool FiveBytes>
HWY_INLINE Numbers unpack_lanes(const std::byte* group, const UnpackStep& step, std::size_t lane) {
  const std::byte* const second_half = group + step.second_half;
  const auto bytes = load_blocks(lane == 0 ? group : second_half, second_half);
  const auto low = hn::TableLookupBytes(bytes, hn::Load(kU8, step.bytes + 4 * lane));
  Numbers numbers = hn::BitCast(kU32, low) >> hn::Load(kU32, step.right_shifts + lane);
  if constexpr (FiveBytes) {
    const auto high = hn::TableLookupBytes(bytes, hn::Load(kU8, step.next_bytes + 4 * lane));
    numbers = numbers | hn::BitCast(kU32, high) << hn::Load(kU32, step.left_shifts + lane);
  }
  return numbers & hn::Load(kU32, step.masks + lane);
}

/// Where a stream ends whose last pair of groups is at `at`, or null if that is after the record.
HWY_INLINE const std::byte* end_of_last_pair(const BitStream& stream, const std::byte* at,
                                             std::size_t first_width, std::size_t second_width) {
  const std::size_t left = (stream.count - 1) % kPairSize + 1;
  const std::size_t in_first = std::min(left, kGroupSize);
  at += (in_first * first_width + (left - in_first) * second_width + 7) / 8;
  return at <= stream.record_end ? at : nullptr;
}

/// Calls `sink.take(position, numbers)` for whole pairs of groups, so for up to 15 numbers too
/// many. Reads up to 64 bytes past the record's end.
template <bool FiveBytes, bool LinearScale, class Sink>
HWY_INLINE const std::byte* unpack_pairs(const BitStream stream, Sink sink) {
  const UnpackStep* const steps = &kUnpackSteps[stream.scale.base];
  const auto step_of = [&](std::size_t code) -> const UnpackStep& {
    return LinearScale || code != kLastWidthCode ? steps[code] : kUnpackSteps[stream.scale.last];
  };
  const std::byte* codes = stream.codes;
  const std::byte* const codes_end = codes + width_codes_size_bytes(stream.count);
  const std::byte* at = stream.groups;
  for (std::size_t position = 0;; position += kPairSize) {
    const auto pair = static_cast<std::size_t>(*codes++);
    const UnpackStep& first = step_of(pair & 15);
    const UnpackStep& second = step_of(pair >> 4);
    for (std::size_t lane = 0; lane < kGroupSize; lane += kLanes) {
      sink.take(position + lane, unpack_lanes<FiveBytes>(at, first, lane));
    }
    for (std::size_t lane = 0; lane < kGroupSize; lane += kLanes) {
      sink.take(position + kGroupSize + lane,
                unpack_lanes<FiveBytes>(at + first.width, second, lane));
    }
    if (codes == codes_end) return end_of_last_pair(stream, at, first.width, second.width);
    at += first.width + second.width;
    if (at > stream.record_end) [[unlikely]]
      return nullptr;
  }
}

#if HWY_TARGET == HWY_AVX2
inline constexpr hn::FixedTag<std::uint16_t, kPairSize> kU16;
/// Numbers 0 to 3 and 8 to 11 of a pair, then 4 to 7 and 12 to 15.
using PairNumbers = hn::Vec<decltype(kU16)>;

HWY_INLINE Numbers first_group_of(PairNumbers pair) {
  return hn::BitCast(kU32, hn::InterleaveLower(kU16, pair, hn::Zero(kU16)));
}
HWY_INLINE Numbers second_group_of(PairNumbers pair) {
  return hn::BitCast(kU32, hn::InterleaveUpper(kU16, pair, hn::Zero(kU16)));
}

HWY_INLINE PairNumbers unpack_pair(const std::byte* at, const PairStep& step) {
  const auto bytes =
      hn::TableLookupBytes(load_blocks(at, at + step.second_half), hn::Load(kU8, step.bytes));
  return hn::MulHigh(hn::BitCast(kU16, bytes) * hn::Load(kU16, step.left_factors),
                     hn::Load(kU16, step.right_factors));
}

/// A sink may have a faster way for a whole pair.
template <class Sink>
HWY_INLINE void give_pair(Sink& sink, std::size_t position, PairNumbers numbers) {
  if constexpr (requires { sink.take_pair(position, numbers); }) {
    sink.take_pair(position, numbers);
  } else {
    sink.take(position, first_group_of(numbers));
    sink.take(position + kGroupSize, second_group_of(numbers));
  }
}

/// As unpack_pairs(), for a stream with the widths 0 to 15 of which few exceed kMaxTwoByteWidth.
template <class Sink>
HWY_INLINE const std::byte* unpack_narrow_pairs(const BitStream stream, Sink sink) {
  const auto* codes = reinterpret_cast<const std::uint8_t*>(stream.codes);
  const std::uint8_t* const last_codes = codes + width_codes_size_bytes(stream.count) - 1;
  const std::byte* at = stream.groups;
  for (std::size_t position = 0;; position += kPairSize, ++codes) {
    const PairStep* step = &kPairSteps[*codes];
    if (step->is_narrow) [[likely]] {
      // The sink stays a pair behind. Its long chain of steps then does not wait for the loads,
      // and the CPU overlaps more pairs.
      PairNumbers numbers = unpack_pair(at, *step);
      for (; codes != last_codes; position += kPairSize, ++codes) {
        const PairStep& next = kPairSteps[codes[1]];
        if (!next.is_narrow) [[unlikely]]
          break;
        at += step->size_bytes;
        if (at > stream.record_end) [[unlikely]]
          return nullptr;
        step = &next;
        const PairNumbers next_numbers = unpack_pair(at, next);
        give_pair(sink, position, numbers);
        numbers = next_numbers;
      }
      give_pair(sink, position, numbers);
    } else {
      sink.take(position, unpack_lanes<false>(at, kUnpackSteps[step->first_width], 0));
      sink.take(position + kGroupSize,
                unpack_lanes<false>(at + step->first_width, kUnpackSteps[step->second_width], 0));
    }
    if (codes == last_codes) {
      return end_of_last_pair(stream, at, step->first_width, step->second_width);
    }
    at += step->size_bytes;
    if (at > stream.record_end) [[unlikely]]
      return nullptr;
  }
}
#endif

/// The stream's widths must not exceed kLaneWidth. Those up to `UsualWidth` are the fastest.
template <unsigned UsualWidth, class Sink>
HWY_INLINE const std::byte* unpack_stream(const BitStream& stream, Sink sink) {
  if (stream.scale.is_linear() && stream.scale.last <= UsualWidth) [[likely]] {
    return unpack_pairs<(UsualWidth > kMaxFourByteWidth), true>(stream, sink);
  }
  return unpack_pairs<true, false>(stream, sink);
}

/// Calls `sink.take_wide(position, numbers)` for whole groups. Reads up to 59 bytes past the
/// record's end. The stream's widths must not exceed kMaxEightByteWidth.
template <class Sink>
HWY_INLINE const std::byte* unpack_wide_stream(const BitStream& stream, const Sink sink) {
  return for_each_group(stream, [sink](const Group group) HWY_ATTR {
    const WideUnpackStep& step = kWideUnpackSteps[group.width];
    for (std::size_t lane = 0; lane < kGroupSize; lane += kLanes / 2) {
      const auto bytes = load_blocks(group.bits + step.block_starts[lane / 2],
                                     group.bits + step.block_starts[lane / 2 | 1]);
      const auto lanes = hn::TableLookupBytes(bytes, hn::Load(kU8, step.bytes + 8 * lane));
      const auto numbers = hn::BitCast(kU64, lanes) >> hn::Load(kU64, step.right_shifts + lane);
      sink.take_wide(group.position + lane, numbers & hn::Set(kU64, step.mask));
    }
  });
}

/// Stores each lane as a T of at most 32 bits.
template <class T>
HWY_INLINE void store_narrow(Numbers lanes, std::byte* out, std::size_t position) {
  const hn::Rebind<T, decltype(kU32)> tag;
  if constexpr (sizeof(T) == 4) {
    hn::StoreU(lanes, tag, reinterpret_cast<T*>(out) + position);
  } else {
    hn::StoreU(hn::TruncateTo(tag, lanes), tag, reinterpret_cast<T*>(out) + position);
  }
}

/// Half `Half` of the lanes, as the 64-bit type of `tag`.
template <int Half, class Tag, class Vector>
HWY_INLINE hn::Vec<Tag> widen(Tag tag, Vector lanes) {
  const hn::Half<hn::DFromV<Vector> > half;
  return hn::PromoteTo(tag, Half == 0 ? hn::LowerHalf(half, lanes) : hn::UpperHalf(half, lanes));
}

template <class Vector>
HWY_INLINE void store_wide(Vector lanes, std::byte* out, std::size_t position) {
  hn::StoreU(hn::BitCast(kU64, lanes), kU64, reinterpret_cast<std::uint64_t*>(out) + position);
}

template <class Index>
HWY_INLINE void store_indices(Numbers indices, std::byte* out, std::size_t position) {
  if constexpr (sizeof(Index) == 4) {
    store_narrow<std::uint32_t>(indices, out, position);
  } else {
    store_wide(widen<0>(kU64, indices), out, position);
    store_wide(widen<1>(kU64, indices), out, position + kLanes / 2);
  }
}

/// Sums gaps to indices, modulo 2^32.
template <class Index>
struct IndexSink {
  std::byte* out;
  Numbers indices;       ///< The latest ones; at first -1.
  Numbers block_totals;  ///< Of the latest steps, for each block of four lanes.

  HWY_INLINE explicit IndexSink(std::byte* first_index)
      : out(first_index), indices(hn::Set(kU32, ~0U)), block_totals(hn::Zero(kU32)) {}

  HWY_INLINE void take(std::size_t position, Numbers gaps) {
    Numbers sums = gaps + hn::Set(kU32, 1);
    sums = sums + hn::ShiftLeftLanes<1>(kU32, sums);
    sums = sums + hn::ShiftLeftLanes<2>(kU32, sums);
#if HWY_TARGET == HWY_AVX2
    // Each block goes on from the same block of the last vector, so it adds the block in between.
    const Numbers totals = hn::Broadcast<3>(sums);
    sums = sums + hn::ConcatLowerUpper(kU32, totals, block_totals);
    block_totals = totals;
#endif
    indices = hn::Broadcast<3>(indices) + sums;
    store_indices<Index>(indices, out, position);
  }
};

#if HWY_TARGET == HWY_AVX2
/// Sums gaps to indices, modulo 2^32, mostly a pair of groups at a time.
template <class Index>
struct NarrowIndexSink {
  std::byte* out;
  Numbers latest = hn::Set(kU32, ~0U);  ///< The latest index, in every lane.

  HWY_INLINE void take(std::size_t position, Numbers gaps) {
    IndexSink<Index> group(out);
    group.indices = latest;
    group.take(position, gaps);
    latest = hn::Broadcast<3>(hn::ConcatUpperUpper(kU32, group.indices, group.indices));
  }

  HWY_INLINE void take_pair(std::size_t position, PairNumbers gaps) {
    // Sums within each quarter of the pair. The product adds a lane to its neighbour.
    const auto twos = hn::BitCast(kU32, gaps + hn::Set(kU16, 1)) * hn::Set(kU32, 0x10001);
    const auto second_twice =
        hn::BitCast(kU8, hn::Set(kU64, 0x0302'0302'8080'8080)) + quarter_starts();
    auto sums = hn::BitCast(kU16, twos) +
                hn::BitCast(kU16, hn::TableLookupBytesOr0(hn::BitCast(kU8, twos), second_twice));
    const auto last_of_each = hn::BitCast(kU8, hn::Set(kU16, 0x0706)) + quarter_starts();
    const auto quarters =
        hn::BitCast(kU16, hn::TableLookupBytes(hn::BitCast(kU8, sums), last_of_each));
    // The second half of a group goes on from its first, and the second group from the first.
    const auto other_halves = hn::SwapAdjacentBlocks(quarters);
    const auto groups = quarters + other_halves;
    sums = sums + hn::ConcatUpperLower(kU16, other_halves, hn::Zero(kU16));
    const Numbers between = latest + first_group_of(groups);
    store_indices<Index>(latest + first_group_of(sums), out, position);
    store_indices<Index>(between + second_group_of(sums), out, position + kGroupSize);
    latest = between + second_group_of(groups);
  }

  /// For each byte, where its quarter starts within its block.
  static HWY_INLINE hn::Vec<decltype(kU8)> quarter_starts() {
    return hn::Iota(kU8, 0) & hn::Set(kU8, 8);
  }
};
#endif

/// Turns numbers into words as Mode::word_of() does.
template <class Mode>
struct WordSink;

template <class Word>
struct WordSink<WholeMode<Word> > {
  static constexpr bool kTakesWide = Word::kSizeBits == 64 && !Word::kIsFloat;
  static constexpr unsigned kUsualWidth = kMaxFourByteWidth;

  WholeMode<Word> mode;
  std::byte* out;

  HWY_INLINE void take_wide(std::size_t position, WideNumbers numbers) const {
    store_wide(hn::Set(kU64, mode.least) + numbers, out, position);
  }

  HWY_INLINE void take(std::size_t position, Numbers numbers) const {
    const Numbers wholes = numbers + hn::Set(kU32, static_cast<std::uint32_t>(mode.least));
    if constexpr (kTakesWide) {
      take_wide(position, widen<0>(kU64, numbers));
      take_wide(position + kLanes / 2, widen<1>(kU64, numbers));
    } else if constexpr (Word::kSizeBits == 64) {
      const hn::Repartition<double, decltype(kU64)> doubles;
      store_wide(widen<0>(doubles, hn::BitCast(kI32, wholes)), out, position);
      store_wide(widen<1>(doubles, hn::BitCast(kI32, wholes)), out, position + kLanes / 2);
    } else if constexpr (Word::kIsFloat) {
      const auto floats =
          hn::ConvertTo(hn::Rebind<float, decltype(kU32)>(), hn::BitCast(kI32, wholes));
      store_narrow<std::uint32_t>(hn::BitCast(kU32, floats), out, position);
    } else {
      store_narrow<typename Word::Bits>(wholes, out, position);
    }
  }
};

template <class Word>
struct WordSink<ScaledMode<Word> > {
  static constexpr bool kTakesWide = false;
  static constexpr unsigned kUsualWidth = kMaxFourByteWidth;

  ScaledMode<Word> mode;
  std::byte* out;
  typename Word::Float factor = mode.factor();
  typename Word::Float denominator = mode.denominator();

  HWY_INLINE void take(std::size_t position, Numbers numbers) const {
    const hn::Repartition<typename Word::Float, decltype(kU32)> floats;
    const auto scale = [&](auto wholes) HWY_ATTR {
      return wholes * hn::Set(floats, factor) / hn::Set(floats, denominator);
    };
    const auto least = static_cast<std::uint32_t>(mode.whole.least);
    const auto wholes = hn::BitCast(kI32, numbers + hn::Set(kU32, least));
    if constexpr (Word::kSizeBits == 64) {
      store_wide(scale(widen<0>(floats, wholes)), out, position);
      store_wide(scale(widen<1>(floats, wholes)), out, position + kLanes / 2);
    } else {
      store_narrow<std::uint32_t>(hn::BitCast(kU32, scale(hn::ConvertTo(floats, wholes))), out,
                                  position);
    }
  }
};

template <class Word>
struct WordSink<FloatBitsMode<Word> > {
  static constexpr bool kTakesWide = Word::kSizeBits == 64;
  /// The widths of float32 lie on both sides of kMaxFourByteWidth: a choice would be mispredicted.
  static constexpr unsigned kUsualWidth = kLaneWidth;

  FloatBitsMode<Word> mode;
  std::byte* out;

  template <class Tag>
  HWY_INLINE hn::Vec<Tag> words_of(Tag tag, hn::Vec<Tag> numbers) const {
    if ((mode.shift | mode.sign_bits) == 0) return hn::Set(tag, mode.greatest) - numbers;
    const auto steps = hn::ShiftRightSame(numbers, static_cast<int>(mode.sign_bits));
    const auto distances = hn::ShiftLeftSame(steps, static_cast<int>(mode.shift));
    const auto signs = hn::ShiftLeft<Word::kSizeBits - 1>(numbers & hn::Set(tag, mode.sign_bits));
    return (hn::Set(tag, mode.greatest) - distances) ^ signs;
  }

  HWY_INLINE void take_wide(std::size_t position, WideNumbers numbers) const {
    store_wide(words_of(kU64, numbers), out, position);
  }

  HWY_INLINE void take(std::size_t position, Numbers numbers) const {
    if constexpr (kTakesWide) {
      take_wide(position, widen<0>(kU64, numbers));
      take_wide(position + kLanes / 2, widen<1>(kU64, numbers));
    } else {
      store_narrow<typename Word::Bits>(words_of(kU32, numbers), out, position);
    }
  }
};

template <class Index>
bool ascend_as_uint32(const Index* indices, std::size_t count) {
  unsigned descents = 0;
  for (std::size_t i = 1; i < count; ++i) {
    descents |=
        static_cast<std::uint32_t>(indices[i]) <= static_cast<std::uint32_t>(indices[i - 1]);
  }
  return descents == 0;
}

template <class Index>
HWY_INLINE const std::byte* sum_gaps(const BitStream& gaps,
                                     [[maybe_unused]] std::uint64_t sample_size, std::byte* out) {
#if HWY_TARGET == HWY_AVX2
  // With a larger mean gap, the choice between narrow and wide pairs would be mispredicted.
  constexpr std::uint64_t kMostMeanGap = 128;
  if (gaps.scale.last == kLastWidthCode && sample_size / kMostMeanGap < gaps.count) {
    return unpack_narrow_pairs(gaps, NarrowIndexSink<Index>{out});
  }
#endif
  return unpack_stream<kMaxFourByteWidth>(gaps, IndexSink<Index>(out));
}

/// Null also if an index is not below `sample_size`.
template <class Index>
HWY_INLINE const std::byte* unpack_indices(const BitStream& gaps, std::uint64_t sample_size,
                                           Index* out) {
  constexpr std::uint64_t kLaneValues = std::uint64_t{1} << 32;
  if (gaps.scale.last > kLaneWidth || sample_size > kLaneValues) [[unlikely]] {
    return scalar_indices(gaps, sample_size, out);
  }
  const std::byte* const end =
      sum_gaps<Index>(gaps, sample_size, reinterpret_cast<std::byte*>(out));
  if (end == nullptr) return nullptr;
  // Indices ascend unless their sum wrapped, so only the last one needs the range check.
  const bool may_wrap = gaps.count > kLaneValues >> gaps.scale.last;
  if (may_wrap && !ascend_as_uint32(out, gaps.count)) return nullptr;
  return static_cast<std::uint32_t>(out[gaps.count - 1]) < sample_size ? end : nullptr;
}

template <class Mode>
HWY_INLINE const std::byte* unpack_words(const BitStream& numbers, const Mode& mode,
                                         std::byte* out) {
  using Sink = WordSink<Mode>;
#if HWY_TARGET == HWY_AVX2
  if constexpr (Sink::kUsualWidth != kLaneWidth) {
    if (numbers.scale.last == kLastWidthCode) return unpack_narrow_pairs(numbers, Sink{mode, out});
  }
#endif
  if (numbers.scale.last <= kLaneWidth)
    return unpack_stream<Sink::kUsualWidth>(numbers, Sink{mode, out});
  if constexpr (Sink::kTakesWide) {
    if (numbers.scale.last <= kMaxEightByteWidth)
      return unpack_wide_stream(numbers, Sink{mode, out});
  }
  return scalar_words(numbers, mode, out);
}

#endif  // HWY_TARGET == HWY_SCALAR

}  // namespace spmap::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // SPMAP_CODEC_UNPACK_INL
