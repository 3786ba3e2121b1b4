// Writes a list of words in the modes that store a number for each word by a formula: raw, whole,
// scaled and float_bits. value_encoder-inl.hpp builds tables and masks on top of it.

#if defined(SPMAP_CODEC_WORD_ENCODER_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef SPMAP_CODEC_WORD_ENCODER_INL
#undef SPMAP_CODEC_WORD_ENCODER_INL
#else
#define SPMAP_CODEC_WORD_ENCODER_INL
#endif

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <type_traits>

#include "codec/find_scale-inl.hpp"
#include "codec/stream_writer-inl.hpp"
#include "codec/value_modes.hpp"
#include "core/values.hpp"

#include "codec/simd_targets.hpp"

#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace spmap::detail::HWY_NAMESPACE {

/// Some words in memory, not aligned.
template <class Bits>
struct WordList {
  const std::byte* data = nullptr;
  std::size_t count = 0;

  Bits operator[](std::size_t i) const { return word_at<Bits>(data, i); }
  std::size_t size_bytes() const { return count * sizeof(Bits); }
};

/// Chooses the mode for a list of words, then writes them. No mode takes more room than raw.
template <class Word>
class WordEncoder {
 public:
  using Bits = typename Word::Bits;

  explicit WordEncoder(DType dtype) : is_signed_(is_signed_integer(dtype)) {}

  /// Returns the size in bytes. `words` must stay valid until write(), and must not be empty.
  std::size_t plan(WordList<Bits> words, bool may_scale) {
    words_ = words;
    if constexpr (Word::kHasWholeMode) {
      if (find_least_whole() && choose(ValueMode::whole, plan_whole())) return size_bytes_;
    }
    std::size_t float_bits_size = GroupWidths::kImpossibleSize;
    if constexpr (Word::kIsFloat) float_bits_size = plan_float_bits();
    if constexpr (Word::kHasScaledMode) {
      if (may_scale && find_scale(words.data, words.count, scaled_)) {
        // Float bits are faster to read, and as short if the divisor is a power of two.
        const std::size_t size = plan_scaled();
        if (size + size / 8 < float_bits_size && choose(ValueMode::scaled, size))
          return size_bytes_;
        plan_float_bits();
      }
    }
    if (choose(ValueMode::float_bits, float_bits_size)) return size_bytes_;
    mode_ = ValueMode::raw;
    return words.size_bytes();
  }

  ValueMode mode() const { return mode_; }

  std::byte* write(std::byte* out) {
    if constexpr (Word::kHasWholeMode) {
      if (mode_ == ValueMode::whole) {
        return stream_.write(whole_numbers(), write_varint(whole_.zigzag(), out));
      }
    }
    if constexpr (Word::kHasScaledMode) {
      if (mode_ == ValueMode::scaled) {
        out = write_varint(scaled_.whole.zigzag(), write_varint(scaled_.divisor_code(), out));
        return stream_.write(scaled_numbers(), out);
      }
    }
    if constexpr (Word::kIsFloat) {
      if (mode_ == ValueMode::float_bits) {
        return stream_.write(float_bits_numbers(), float_bits_.write(out));
      }
    }
    return std::copy_n(words_.data, words_.size_bytes(), out);
  }

  /// The whole number that a word stands for, modulo 2^B; any number if it is not whole.
  static Bits whole_number_of(Bits word) {
    if constexpr (Word::kIsFloat) return static_cast<Bits>(whole_of(word).number);
    return word;
  }

 private:
  using Signed = std::make_signed_t<Bits>;
  using Float = typename Word::Float;
  static constexpr Bits kTopBit = Bits{1} << (Word::kSizeBits - 1);

  /// False if raw is as short.
  bool choose(ValueMode mode, std::size_t size_bytes) {
    mode_ = mode;
    size_bytes_ = size_bytes;
    return size_bytes < words_.size_bytes();
  }

  struct Whole {
    std::int32_t number;
    Bits lost_bits;
  };

  /// Without a branch, so that loops over it are vectorised. What int32 cannot hold becomes 0.
  static Whole whole_of(Bits word) {
    constexpr auto kLimit = std::bit_cast<Signed>(static_cast<Float>(std::int64_t{1} << 31));
    const auto is_negative = static_cast<Signed>(word >> (Word::kSizeBits - 1));
    const Signed excess = static_cast<Signed>(magnitude_of(word)) - kLimit - is_negative;
    const auto if_it_fits = static_cast<Bits>(excess >> (Word::kSizeBits - 1));
    const auto number = static_cast<std::int32_t>(std::bit_cast<Float>(word & if_it_fits));
    return {number, std::bit_cast<Bits>(static_cast<Float>(number)) ^ word};
  }

  /// In two's complement.
  template <class Integer>
  std::uint64_t least_word() const {
    Integer least = std::numeric_limits<Integer>::max();
    for (std::size_t i = 0; i < words_.count; ++i) {
      least = std::min(least, static_cast<Integer>(words_[i]));
    }
    return least;
  }

  /// False if a word is not a whole number that comes back bit for bit.
  bool find_least_whole() {
    if constexpr (Word::kIsFloat) {
      // The first word settles it for most samples that are not whole.
      if (whole_of(words_[0]).lost_bits != 0) return false;
      std::int32_t least = std::numeric_limits<std::int32_t>::max();
      Bits lost_bits = 0;
      for (std::size_t i = 0; i < words_.count; ++i) {
        const Whole whole = whole_of(words_[i]);
        lost_bits |= whole.lost_bits;
        least = std::min(least, whole.number);
      }
      if (lost_bits != 0) return false;
      whole_.least = static_cast<std::uint64_t>(least);
    } else {
      whole_.least = is_signed_ ? least_word<Signed>() : least_word<Bits>();
    }
    return whole_.zigzag() >> (7 * kMaxVarintBytes) == 0;
  }

  /// What StreamWriter takes its numbers from.
  template <class NumberOf>
  auto numbers_from(NumberOf number_of) const {
    return [words = words_, number_of](std::size_t first, std::size_t size, Bits* numbers) {
      for (std::size_t i = 0; i < size; ++i) numbers[i] = number_of(words[first + i]);
    };
  }

  auto whole_numbers() const {
    return numbers_from([least = static_cast<Bits>(whole_.least)](Bits word) {
      if constexpr (Word::kIsFloat) {
        word = static_cast<Bits>(static_cast<std::int32_t>(std::bit_cast<Float>(word)));
      }
      return static_cast<Bits>(word - least);
    });
  }

  std::size_t plan_whole() {
    return varint_size_bytes(whole_.zigzag()) + stream_.plan(words_.count, whole_numbers());
  }

  auto scaled_numbers() const {
    return numbers_from([mode = scaled_](Bits word) -> Bits {
      return static_cast<std::uint32_t>(numerator_of(word, mode) - mode.whole.least);
    });
  }

  std::size_t plan_scaled() {
    return varint_size_bytes(scaled_.divisor_code()) + varint_size_bytes(scaled_.whole.zigzag()) +
           stream_.plan(words_.count, scaled_numbers());
  }

  static Bits magnitude_of(Bits word) { return static_cast<Bits>(word & (kTopBit - 1)); }

  auto float_bits_numbers() const {
    return numbers_from([mode = float_bits_](Bits word) {
      const auto distance = static_cast<Bits>(magnitude_of(mode.greatest) - magnitude_of(word));
      const auto sign = static_cast<Bits>(word >> (Word::kSizeBits - 1) & mode.sign_bits);
      return static_cast<Bits>(distance >> mode.shift << mode.sign_bits | sign);
    });
  }

  std::size_t plan_float_bits() {
    const Bits first = words_[0];
    Bits differing = 0;
    Signed greatest = 0;
    for (std::size_t i = 0; i < words_.count; ++i) {
      const Bits word = words_[i];
      differing |= word ^ first;
      greatest = std::max(greatest, static_cast<Signed>(magnitude_of(word)));
    }
    const bool signs_differ = (differing & kTopBit) != 0;
    const Bits shared_sign = signs_differ ? 0 : first & kTopBit;
    float_bits_.greatest = static_cast<Bits>(static_cast<Bits>(greatest) | shared_sign);
    float_bits_.shift = std::countr_zero(static_cast<Bits>(differing | kTopBit));
    float_bits_.sign_bits = signs_differ ? 1 : 0;
    return FloatBitsMode<Word>::kSizeBytes + stream_.plan(words_.count, float_bits_numbers());
  }

  bool is_signed_;

  WordList<Bits> words_;
  ValueMode mode_ = ValueMode::raw;
  std::size_t size_bytes_ = 0;
  WholeMode<Word> whole_;
  ScaledMode<Word> scaled_;
  FloatBitsMode<Word> float_bits_;
  StreamWriter<Bits> stream_;
};

}  // namespace spmap::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // SPMAP_CODEC_WORD_ENCODER_INL
