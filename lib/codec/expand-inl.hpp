// The vector kernels of the decoder that make many entries out of few: indices out of runs, words
// out of a table, and words out of a mask and those that it lists. Highway includes this file once
// for each instruction set. The shuffles come first, and are the same for all.

#ifndef SPMAP_CODEC_EXPAND_TABLES
#define SPMAP_CODEC_EXPAND_TABLES

#include <algorithm>
#include <array>
#include <cstdint>
#include <limits>
#include <span>

#include "codec/value_modes.hpp"

namespace spmap::detail {

/// For each pattern of `Words` mask bits, the shuffle that moves the listed words to the places of
/// the set bits. A word is `Lanes` of its lanes, and the lanes of the other words are negative.
template <class Lane, std::size_t Words, std::size_t Lanes>
alignas(32) static constexpr auto kSpreadShuffles = [] {
  std::array<std::array<Lane, Words * Lanes>, 1 << Words> shuffles{};
  for (std::size_t bits = 0; bits < shuffles.size(); ++bits) {
    for (std::size_t to = 0, from = 0; to < Words * Lanes; ++to) {
      const bool is_listed = (bits >> to / Lanes & 1) != 0;
      shuffles[bits][to] = is_listed ? static_cast<Lane>(from++) : std::numeric_limits<Lane>::min();
    }
  }
  return shuffles;
}();

}  // namespace spmap::detail

#endif  // SPMAP_CODEC_EXPAND_TABLES

#if defined(SPMAP_CODEC_EXPAND_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef SPMAP_CODEC_EXPAND_INL
#undef SPMAP_CODEC_EXPAND_INL
#else
#define SPMAP_CODEC_EXPAND_INL
#endif

#include "codec/simd_targets.hpp"

#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace spmap::detail::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

/// Writes the indices of the runs between pairs of `edges`, plus `base`, and may write 16 more.
/// Returns their end, or null if that would be after `out_end`. The edges must ascend, and have
/// room for 8 more.
template <class Index>
HWY_INLINE Index* expand_runs(std::span<Index> edges, Index base, Index* out, Index* out_end) {
  // Most runs take one step, so that the loop over a run is predicted.
  constexpr std::size_t kStep = 16;
  // Loading the edges of several runs before any store is faster than taking turns.
  constexpr std::size_t kRunsAtOnce = 4;
  const hn::CappedTag<Index, kStep> tag;
  const auto offsets = hn::Iota(tag, 0) + hn::Set(tag, base);
  const auto lanes = hn::Set(tag, static_cast<Index>(hn::Lanes(tag)));
  std::fill_n(edges.data() + edges.size(), 2 * kRunsAtOnce, 0);  // Empty runs.
  for (std::size_t i = 0; i < edges.size(); i += 2 * kRunsAtOnce) {
    const Index* const pairs = edges.data() + i;
    std::array<hn::Vec<decltype(tag)>, kRunsAtOnce> firsts;
    std::array<std::size_t, kRunsAtOnce> lengths;
    std::size_t total = 0;
#pragma GCC unroll 4
    for (std::size_t run = 0; run < kRunsAtOnce; ++run) {
      firsts[run] = offsets + hn::Set(tag, pairs[2 * run]);
      lengths[run] = pairs[2 * run + 1] - pairs[2 * run];
      total += lengths[run];
    }
    if (total > static_cast<std::size_t>(out_end - out)) return nullptr;
#pragma GCC unroll 4
    for (std::size_t run = 0; run < kRunsAtOnce; ++run) {
      auto indices = firsts[run];
      std::size_t done = 0;
      do {
        for (std::size_t lane = 0; lane < kStep; lane += hn::Lanes(tag)) {
          hn::StoreU(indices, tag, out + done + lane);
          indices = indices + lanes;
        }
        done += kStep;
      } while (HWY_UNLIKELY(done < lengths[run]));
      out += lengths[run];
    }
  }
  return out;
}

/// Writes the table's word for each of `count` places, and may write 15 more, for which `places`
/// must have room. False if a place is not below `table_words`. It may read 64 words of the table.
template <class Bits>
HWY_INLINE bool look_up(std::uint32_t* places, std::size_t count, const std::byte* table,
                        std::size_t table_words, std::byte* out) {
  const hn::CappedTag<std::uint32_t, kPairSize> tag;
  constexpr std::size_t kLanes = hn::MaxLanes(tag);
  std::fill_n(places + count, kPairSize, 0);
  auto greatest = hn::Zero(tag);
  const auto places_at = [&](std::size_t first) HWY_ATTR {
    const auto lanes = hn::Load(tag, places + first);
    greatest = hn::Max(greatest, lanes);
    return lanes;
  };
  const auto are_in_table = [&]() HWY_ATTR {
    return hn::AllTrue(tag, greatest < hn::Set(tag, static_cast<std::uint32_t>(table_words)));
  };
#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3_DL
  // A short table stays in four registers, of which two bits of a place choose one.
  if constexpr (sizeof(Bits) == 4) {
    if (table_words <= 4 * kLanes) {
      const auto* const words = reinterpret_cast<const std::uint32_t*>(table);
      const std::array parts = {hn::Load(tag, words), hn::Load(tag, words + kLanes),
                                hn::Load(tag, words + 2 * kLanes),
                                hn::Load(tag, words + 3 * kLanes)};
      for (std::size_t first = 0; first < count; first += kLanes) {
        const auto lanes = places_at(first);
        // The CPU reads only the low bits of a lane's source, which IndicesFromVec would not allow.
        const decltype(hn::IndicesFromVec(tag, lanes)) sources{lanes.raw};
        const auto of = [&](std::size_t part)
                            HWY_ATTR { return hn::TableLookupLanes(parts[part], sources); };
        const auto is_odd = hn::TestBit(lanes, hn::Set(tag, kLanes));
        const auto is_late = hn::TestBit(lanes, hn::Set(tag, 2 * kLanes));
        hn::StoreU(hn::IfThenElse(is_late, hn::IfThenElse(is_odd, of(3), of(2)),
                                  hn::IfThenElse(is_odd, of(1), of(0))),
                   tag, reinterpret_cast<std::uint32_t*>(out) + first);
      }
      return are_in_table();
    }
  }
#endif
  for (std::size_t first = 0; first < count; first += kLanes) places_at(first);
  if (!are_in_table()) return false;
  // A gather instruction took twice as long as these loads on Zen 3.
  for (std::size_t first = 0; first < count; first += kGroupSize) {
    for (std::size_t i = first; i < first + kGroupSize; ++i) {
      store_unaligned(word_at<Bits>(table, places[i]), out + i * sizeof(Bits));
    }
  }
  return true;
}

/// Of the first `bits` bits. Reads up to 8 bytes past the mask's end.
HWY_INLINE std::size_t count_set_bits(const std::byte* mask, std::size_t bits) {
  std::size_t count = 0;
  for (; bits >= 64; bits -= 64, mask += 8) {
    count += hwy::PopCount(load_unaligned<std::uint64_t>(mask));
  }
  const std::uint64_t counted = (std::uint64_t{1} << bits) - 1;
  return count + hwy::PopCount(load_unaligned<std::uint64_t>(mask) & counted);
}

/// Whether words are moved as the 32-bit lanes of a whole vector. Bytes move only within 16.
template <class Bits>
inline constexpr bool kSpreadsLanes = HWY_TARGET == HWY_AVX2 && sizeof(Bits) >= 4;
/// The words that one step spreads. A shuffle takes at most those of one byte of the mask.
template <class Bits>
inline constexpr std::size_t kSpreadWords =
    HWY_TARGET == HWY_AVX3_DL
        ? std::min<std::size_t>(64 / sizeof(Bits), 32)
        : std::min<std::size_t>((kSpreadsLanes<Bits> ? 32 : 16) / sizeof(Bits), 8);

/// Writes kSpreadWords words: for a set bit the next one at `from`, and otherwise `usual`. `from`
/// may overlap `out`.
template <class Bits>
HWY_INLINE void spread_words(std::size_t bits, Bits usual, const std::byte* from, std::byte* out) {
  constexpr std::size_t kWords = kSpreadWords<Bits>;
#if HWY_TARGET == HWY_SCALAR
  for (std::size_t i = 0; i < kWords; ++i, bits >>= 1) {
    out = store_unaligned((bits & 1) != 0 ? load_unaligned<Bits>(from) : usual, out);
    from += (bits & 1) * sizeof(Bits);
  }
#elif HWY_TARGET == HWY_AVX3_DL
  const hn::FixedTag<Bits, kWords> words;
  const auto usuals = hn::Set(words, usual).raw;
  auto spread = hn::LoadU(words, reinterpret_cast<const Bits*>(from));
  if constexpr (sizeof(Bits) == 1) spread.raw = _mm256_mask_expand_epi8(usuals, bits, spread.raw);
  if constexpr (sizeof(Bits) == 2) spread.raw = _mm512_mask_expand_epi16(usuals, bits, spread.raw);
  if constexpr (sizeof(Bits) == 4) spread.raw = _mm512_mask_expand_epi32(usuals, bits, spread.raw);
  if constexpr (sizeof(Bits) == 8) spread.raw = _mm512_mask_expand_epi64(usuals, bits, spread.raw);
  hn::StoreU(spread, words, reinterpret_cast<Bits*>(out));
#else
  using Lane = std::conditional_t<kSpreadsLanes<Bits>, std::int32_t, std::int8_t>;
  const hn::FixedTag<Bits, kWords> words;
  const hn::Repartition<Lane, decltype(words)> lanes;
  const auto usuals = hn::BitCast(lanes, hn::Set(words, usual));
  const auto listed = hn::LoadU(lanes, reinterpret_cast<const Lane*>(from));
  const auto shuffle =
      hn::Load(lanes, kSpreadShuffles<Lane, kWords, sizeof(Bits) / sizeof(Lane)>[bits].data());
  if constexpr (kSpreadsLanes<Bits>) {
    // AVX2 reads only the low bits of a lane's source, which IndicesFromVec would not allow.
    const decltype(hn::IndicesFromVec(lanes, shuffle)) sources{shuffle.raw};
    hn::StoreU(hn::IfNegativeThenElse(shuffle, usuals, hn::TableLookupLanes(listed, sources)),
               lanes, reinterpret_cast<Lane*>(out));
  } else {
    // The shuffle leaves zeros, which the second XOR makes the usual word.
    hn::StoreU(hn::TableLookupBytesOr0(listed ^ usuals, shuffle) ^ usuals, lanes,
               reinterpret_cast<Lane*>(out));
  }
#endif
}

/// Spreads the last `listed` of the `count` words at `out` to the places of the mask's set bits,
/// and fills the others with `usual`. No word is overwritten before it is read, since a listed word
/// never lies before its place. It may read and write 32 words more.
template <class Bits>
HWY_INLINE void expand_mask(const std::byte* mask, Bits usual, std::size_t listed,
                            std::size_t count, std::byte* out) {
  constexpr std::size_t kWords = kSpreadWords<Bits>;
  constexpr std::size_t kAllBits = (std::size_t{1} << kWords) - 1;
  const std::byte* const end = out + count * sizeof(Bits);
  const std::byte* from = end - listed * sizeof(Bits);
  for (; out < end; mask += 4) {
#pragma GCC unroll 16
    for (std::size_t word = 0; word < 32; word += kWords, out += kWords * sizeof(Bits)) {
      const std::size_t bits =
          load_unaligned<std::uint32_t>(mask + word / 8) >> word % 8 & kAllBits;
      spread_words(bits, usual, from, out);
      from += hwy::PopCount(bits) * sizeof(Bits);
    }
    // A mapped mask may have been written over since its bits were counted.
    from = std::min(from, end);
  }
}

}  // namespace spmap::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // SPMAP_CODEC_EXPAND_INL
