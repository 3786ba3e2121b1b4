// Unpacks a stream's numbers, and sums gaps to indices, with vectors of up to 256 bits. Their byte
// shuffles stay within blocks of 16 bytes. Highway includes this file once for each instruction
// set.

#if defined(SPMAP_CODEC_UNPACK_BLOCKS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef SPMAP_CODEC_UNPACK_BLOCKS_INL
#undef SPMAP_CODEC_UNPACK_BLOCKS_INL
#else
#define SPMAP_CODEC_UNPACK_BLOCKS_INL
#endif

#include "codec/lanes-inl.hpp"
#include "codec/unpack_steps.hpp"

#if HWY_TARGET != HWY_SCALAR && HWY_TARGET != HWY_AVX3_DL
HWY_BEFORE_NAMESPACE();
namespace spmap::detail::HWY_NAMESPACE {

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

}  // namespace spmap::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif

#endif  // SPMAP_CODEC_UNPACK_BLOCKS_INL
