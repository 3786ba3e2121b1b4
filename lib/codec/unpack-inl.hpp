// Turns a stream into indices or values. The instruction set's kernel unpacks its numbers into
// vectors, and a sink makes words of them. Highway includes this file once for each instruction
// set.

#if defined(SPMAP_CODEC_UNPACK_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef SPMAP_CODEC_UNPACK_INL
#undef SPMAP_CODEC_UNPACK_INL
#else
#define SPMAP_CODEC_UNPACK_INL
#endif

#include "codec/unpack_avx512-inl.hpp"
#include "codec/unpack_blocks-inl.hpp"
#include "codec/value_modes.hpp"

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
#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3_DL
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
