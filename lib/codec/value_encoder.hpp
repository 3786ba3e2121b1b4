#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <limits>
#include <type_traits>

#include "codec/stream_writer.hpp"
#include "codec/value_modes.hpp"
#include "core/values.hpp"

namespace spmap::detail {

/// Chooses the mode for one sample's values, then writes them. No mode takes more room than raw.
template <class Word>
class ValueEncoder {
 public:
  explicit ValueEncoder(DType dtype)
      : value_size_(size_of(dtype)),
        one_{static_cast<Bits>(bits_of_one(dtype)), 0},
        is_signed_(is_signed_integer(dtype)) {}

  /// `values` must stay valid until write(), and `count` must not be 0.
  ValueMode plan(const std::byte* values, std::size_t count) {
    values_ = values;
    size_bytes_ = count * value_size_;
    if (std::memcmp(values, values + value_size_, size_bytes_ - value_size_) == 0) {
      return std::memcmp(values, one_, value_size_) == 0 ? ValueMode::ones : ValueMode::constant;
    }
    if constexpr (Word::kHasWholeMode) {
      if (find_least_whole() && plan_whole() < size_bytes_) return ValueMode::whole;
    }
    if constexpr (Word::kIsFloat) {
      if (plan_float_bits() < size_bytes_) return ValueMode::float_bits;
    }
    return ValueMode::raw;
  }

  std::byte* write(ValueMode planned, std::byte* out) {
    if (planned == ValueMode::ones) return out;
    if constexpr (Word::kHasWholeMode) {
      if (planned == ValueMode::whole) {
        return stream_.write(whole_numbers(), write_varint(whole_.zigzag(), out));
      }
    }
    if constexpr (Word::kIsFloat) {
      if (planned == ValueMode::float_bits) {
        return stream_.write(float_bits_numbers(), float_bits_.write(out));
      }
    }
    return std::copy_n(values_, planned == ValueMode::constant ? value_size_ : size_bytes_, out);
  }

 private:
  using Bits = typename Word::Bits;
  using Signed = std::make_signed_t<Bits>;
  using Float = typename Word::Float;
  static constexpr Bits kTopBit = Bits{1} << (Word::kSizeBits - 1);

  static Bits word_at(const std::byte* values, std::size_t i) {
    return load_unaligned<Bits>(values + i * sizeof(Bits));
  }
  std::size_t word_count() const { return size_bytes_ / sizeof(Bits); }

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
    for (std::size_t i = 0; i < word_count(); ++i) {
      least = std::min(least, static_cast<Integer>(word_at(values_, i)));
    }
    return least;
  }

  /// False if a word is not a whole number that comes back bit for bit.
  bool find_least_whole() {
    if constexpr (Word::kIsFloat) {
      // The first word settles it for most samples that are not whole.
      if (whole_of(word_at(values_, 0)).lost_bits != 0) return false;
      std::int32_t least = std::numeric_limits<std::int32_t>::max();
      Bits lost_bits = 0;
      for (std::size_t i = 0; i < word_count(); ++i) {
        const Whole whole = whole_of(word_at(values_, i));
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
    return [values = values_, number_of](std::size_t first, std::size_t size, Bits* numbers) {
      for (std::size_t i = 0; i < size; ++i) numbers[i] = number_of(word_at(values, first + i));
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
    const std::size_t least_size = (std::bit_width(whole_.zigzag() | 1) + 6) / 7;
    return least_size + stream_.plan(word_count(), whole_numbers());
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
    const Bits first = word_at(values_, 0);
    Bits differing = 0;
    Signed greatest = 0;
    for (std::size_t i = 0; i < word_count(); ++i) {
      const Bits word = word_at(values_, i);
      differing |= word ^ first;
      greatest = std::max(greatest, static_cast<Signed>(magnitude_of(word)));
    }
    const bool signs_differ = (differing & kTopBit) != 0;
    const Bits shared_sign = signs_differ ? 0 : first & kTopBit;
    float_bits_.greatest = static_cast<Bits>(static_cast<Bits>(greatest) | shared_sign);
    float_bits_.shift = std::countr_zero(static_cast<Bits>(differing | kTopBit));
    float_bits_.sign_bits = signs_differ ? 1 : 0;
    return FloatBitsMode<Word>::kSizeBytes + stream_.plan(word_count(), float_bits_numbers());
  }

  std::size_t value_size_;
  Bits one_[2];
  bool is_signed_;

  const std::byte* values_ = nullptr;
  std::size_t size_bytes_ = 0;
  WholeMode<Word> whole_;
  FloatBitsMode<Word> float_bits_;
  StreamWriter<Bits> stream_;
};

}  // namespace spmap::detail
