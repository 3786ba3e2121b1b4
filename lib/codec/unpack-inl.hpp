// The vector kernels of the decoder: they unpack a stream's numbers into vectors, which a sink
// turns into indices or values. Highway includes this file once for each instruction set. The
// tables come first, and are the same for all.

#ifndef SPMAP_CODEC_UNPACK_TABLES
#define SPMAP_CODEC_UNPACK_TABLES

#include <algorithm>
#include <array>
#include <cstdint>

#include "codec/bit_stream.hpp"
#include "codec/value_modes.hpp"

namespace spmap::detail {

inline constexpr unsigned kLaneWidth = 32;

/// How to move a group's numbers into 32-bit lanes. Each half of the group is loaded as 16 bytes,
/// the second from byte width / 2, since byte shuffles do not cross 16-byte blocks.
/// The size is a power of two, so that a width code becomes an address in one shift.
struct alignas(256) UnpackStep {
  std::uint8_t bytes[4 * kGroupSize];
  std::uint32_t right_shifts[kGroupSize];
  std::uint32_t masks[kGroupSize];
  // The same, one byte further on, for numbers that reach into a fifth byte.
  std::uint8_t next_bytes[4 * kGroupSize];
  std::uint32_t left_shifts[kGroupSize];
  std::size_t width;
  std::size_t second_half;
};

constexpr UnpackStep unpack_step_for(unsigned width) {
  UnpackStep step{};
  step.width = width;
  step.second_half = width / 2;
  for (unsigned lane = 0; lane < kGroupSize; ++lane) {
    const unsigned bit = lane * width - (lane < 4 ? 0 : width / 2 * 8);
    for (unsigned i = 0; i < 4; ++i) {
      step.bytes[4 * lane + i] = static_cast<std::uint8_t>(bit / 8 + i);
      step.next_bytes[4 * lane + i] = static_cast<std::uint8_t>(std::min(bit / 8 + i + 1, 15U));
    }
    step.right_shifts[lane] = bit % 8;
    step.left_shifts[lane] = 8 - bit % 8;
    step.masks[lane] = static_cast<std::uint32_t>((std::uint64_t{1} << width) - 1);
  }
  return step;
}

/// The same for 64-bit lanes: every two numbers are loaded as 16 bytes, from their own start.
struct alignas(32) WideUnpackStep {
  std::uint8_t bytes[8 * kGroupSize];
  std::uint64_t right_shifts[kGroupSize];
  std::uint64_t mask;
  std::uint8_t block_starts[kGroupSize / 2];
};

constexpr WideUnpackStep wide_unpack_step_for(unsigned width) {
  WideUnpackStep step{};
  step.mask = (std::uint64_t{1} << width) - 1;
  for (unsigned lane = 0; lane < kGroupSize; ++lane) {
    const unsigned block_start = (lane - lane % 2) * width / 8;
    const unsigned bit = lane * width - 8 * block_start;
    step.block_starts[lane / 2] = static_cast<std::uint8_t>(block_start);
    for (unsigned i = 0; i < 8; ++i)
      step.bytes[8 * lane + i] = static_cast<std::uint8_t>(bit / 8 + i);
    step.right_shifts[lane] = bit % 8;
  }
  return step;
}

template <unsigned MaxWidth, class Step>
constexpr auto steps_up_to(Step (*step_for)(unsigned)) {
  std::array<Step, MaxWidth + 1> steps{};
  for (unsigned width = 0; width <= MaxWidth; ++width) steps[width] = step_for(width);
  return steps;
}

inline constexpr auto kUnpackSteps = steps_up_to<kLaneWidth>(unpack_step_for);
inline constexpr auto kWideUnpackSteps = steps_up_to<kMaxEightByteWidth>(wide_unpack_step_for);

}  // namespace spmap::detail

#endif  // SPMAP_CODEC_UNPACK_TABLES

#if defined(SPMAP_CODEC_UNPACK_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef SPMAP_CODEC_UNPACK_INL
#undef SPMAP_CODEC_UNPACK_INL
#else
#define SPMAP_CODEC_UNPACK_INL
#endif

#include "codec/simd_targets.hpp"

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

/// Calls `sink.take(position, numbers)` for whole pairs of groups, so for up to 15 numbers too
/// many. Reads up to 64 bytes past the record's end.
template <bool FiveBytes, bool LinearScale, class Sink>
HWY_INLINE const std::byte* unpack_pairs(const BitStream stream, Sink sink) {
  const UnpackStep* const steps = &kUnpackSteps[stream.scale.base];
  const auto step_of = [&](std::size_t code) -> const UnpackStep& {
    return LinearScale || code != kLastWidthCode ? steps[code] : kUnpackSteps[stream.scale.last];
  };
  const std::byte* codes = stream.codes;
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
    if (codes == stream.groups) {
      const std::size_t left = (stream.count - 1) % kPairSize + 1;
      const std::size_t in_first = std::min(left, kGroupSize);
      at += (in_first * first.width + (left - in_first) * second.width + 7) / 8;
      return at <= stream.record_end ? at : nullptr;
    }
    at += first.width + second.width;
    if (at > stream.record_end) [[unlikely]]
      return nullptr;
  }
}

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
    if constexpr (sizeof(Index) == 4) {
      store_narrow<std::uint32_t>(indices, out, position);
    } else {
      store_wide(widen<0>(kU64, indices), out, position);
      store_wide(widen<1>(kU64, indices), out, position + kLanes / 2);
    }
  }
};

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

/// Null also if an index is not below `sample_size`.
template <class Index>
HWY_INLINE const std::byte* unpack_indices(const BitStream& gaps, std::uint64_t sample_size,
                                           Index* out) {
  constexpr std::uint64_t kLaneValues = std::uint64_t{1} << 32;
  if (gaps.scale.last > kLaneWidth || sample_size > kLaneValues) [[unlikely]] {
    return scalar_indices(gaps, sample_size, out);
  }
  const std::byte* const end =
      unpack_stream<kMaxFourByteWidth>(gaps, IndexSink<Index>(reinterpret_cast<std::byte*>(out)));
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
