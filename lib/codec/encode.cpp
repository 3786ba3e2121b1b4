// The encoder of packed records. From the bottom up: choosing the widths of a stream's groups,
// writing a stream, choosing the mode of a sample's values, and putting a record together.

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <limits>
#include <span>
#include <type_traits>
#include <vector>

#include "codec/bit_stream.hpp"
#include "codec/packed.hpp"
#include "codec/value_modes.hpp"
#include "core/values.hpp"

namespace spmap::detail {

/// The widths of the groups of a stream that is being written, and the scale that codes them.
class GroupWidths {
 public:
  /// The size of a stream that would need more than kMaxWidth bits.
  static constexpr std::size_t kImpossibleSize = std::numeric_limits<std::size_t>::max() / 2;

  /// Starts a stream of `count` numbers. The caller stores the width that each group needs.
  std::uint8_t* reset(std::size_t count) {
    count_ = count;
    const std::size_t room = 2 * width_codes_size_bytes(count);
    if (storage_.size() < room) storage_.resize(room);
    storage_[room - 1] = 0;  // The unused last code, if there is one.
    widths_ = std::span(storage_).first((count + kGroupSize - 1) / kGroupSize);
    return widths_.data();
  }

  /// Rounds the widths up to ones that have a code, and returns the stream's size in bytes.
  std::size_t choose_scale();

  const std::uint8_t* data() const { return widths_.data(); }
  std::size_t groups_size_bytes() const { return groups_size_bytes_; }
  /// Writes the scale and the codes.
  std::byte* write(std::byte* out) const;

 private:
  std::size_t sum_of_widths(WidthScale scale) const;

  std::size_t count_ = 0;
  std::vector<std::uint8_t> storage_;
  std::span<std::uint8_t> widths_;
  WidthScale scale_;
  std::size_t groups_size_bytes_ = 0;
};

std::size_t GroupWidths::choose_scale() {
  unsigned least = kMaxWidth;
  unsigned most = 0;
  std::size_t sum = 0;
  for (const unsigned width : widths_) {
    least = std::min(least, width);
    most = std::max(most, width);
    sum += width;
  }
  if (most > kMaxWidth) return kImpossibleSize;

  // The lowest scale that reaches the widest group, since decoders pick a kernel by its top.
  const unsigned last = std::max(most, kLastWidthCode);
  scale_ = {last - kLastWidthCode, last};
  if (least < scale_.base) {
    // Sixteen codes cannot span these widths: round up either the narrow groups or the wide ones.
    const WidthScale with_outliers{least, last};
    if (sum_of_widths(with_outliers) + 1 < sum_of_widths(scale_)) scale_ = with_outliers;
    sum = sum_of_widths(scale_);
    for (std::uint8_t& width : widths_) {
      width = static_cast<std::uint8_t>(scale_.width_of(scale_.code_for(width)));
    }
  }
  const std::size_t in_last_group = (count_ - 1) % kGroupSize + 1;
  groups_size_bytes_ = sum - widths_.back() + group_size_bytes(in_last_group, widths_.back());
  return (scale_.is_linear() ? 1 : 2) + width_codes_size_bytes(count_) + groups_size_bytes_;
}

std::size_t GroupWidths::sum_of_widths(WidthScale scale) const {
  std::size_t size = 0;
  for (const unsigned width : widths_) size += scale.width_of(scale.code_for(width));
  return size;
}

std::byte* GroupWidths::write(std::byte* out) const {
  const WidthScale scale = scale_;
  if (scale.is_linear()) {
    *out++ = static_cast<std::byte>(scale.base);
  } else {
    *out++ = static_cast<std::byte>(scale.base | kHasLastWidth);
    *out++ = static_cast<std::byte>(scale.last);
  }
  const std::uint8_t* const widths = widths_.data();
  const std::size_t groups = widths_.size();
  for (std::size_t i = 0; i < groups; i += 2) {
    const unsigned second = scale.code_for(widths[i + 1]);
    *out++ = static_cast<std::byte>(scale.code_for(widths[i]) | second << 4);
  }
  return out;
}

/// Writing a stream may overwrite this many bytes past its end.
inline constexpr std::size_t kStreamSlackBytes = 72;

/// Writes eight numbers as `width` bytes, and may overwrite 8 bytes more.
template <class Number>
void pack_group(const Number* numbers, unsigned width, std::byte* out) {
  const auto two = [&](std::size_t i) {
    return numbers[i] | std::uint64_t{numbers[i + 1]} << width;
  };
  if (width <= 15) {
    const std::uint64_t lower = two(0) | two(2) << 2 * width;
    const std::uint64_t upper = two(4) | two(6) << 2 * width;
    store_unaligned(lower, out);
    store_unaligned(lower >> width / 2 * 8 | upper << width % 2 * 4, out + width / 2);
    return;
  }
  std::uint64_t pending = 0;
  unsigned pending_bits = 0;
  const auto put = [&](std::uint64_t bits, unsigned size_bits) {  // At most 56.
    pending |= bits << pending_bits;
    pending_bits += size_bits;
    store_unaligned(pending, out);
    out += pending_bits / 8;
    pending >>= pending_bits & ~7U;
    pending_bits %= 8;
  };
  if (width <= 28) {
    for (std::size_t i = 0; i < kGroupSize; i += 2) put(two(i), 2 * width);
  } else if (width <= 56) {
    for (std::size_t i = 0; i < kGroupSize; ++i) put(numbers[i], width);
  } else {
    for (std::size_t i = 0; i < kGroupSize; ++i) {
      put(static_cast<std::uint32_t>(numbers[i]), 32);
      put(std::uint64_t{numbers[i]} >> 32, width - 32);
    }
  }
}

/// Writes a stream in two passes, so that its size is known before a byte is written. The numbers
/// come from `fill(first, count, numbers)` a chunk at a time, which spares a copy of a long sample.
template <class Number>
class StreamWriter {
 public:
  /// Chooses the widths for `count` numbers, at least one, and returns the stream's size in bytes.
  template <class Fill>
  std::size_t plan(std::size_t count, Fill fill) {
    count_ = count;
    std::uint8_t* width = widths_.reset(count);
    for (std::size_t first = 0; first < count; first += kChunkSize) {
      const std::size_t size = fill_chunk(first, fill);
      for (std::size_t group = 0; group < size; group += kGroupSize) {
        Number any = 0;
        for (std::size_t i = 0; i < kGroupSize; ++i) any |= chunk_[group + i];
        *width++ =
            static_cast<std::uint8_t>(std::bit_width(std::uint64_t{any} | 1) - (any == 0 ? 1 : 0));
      }
    }
    return widths_.choose_scale();
  }

  /// Writes the stream that was planned last, and returns its end.
  template <class Fill>
  std::byte* write(Fill fill, std::byte* out) {
    out = widths_.write(out);
    std::byte* const end = out + widths_.groups_size_bytes();
    const std::uint8_t* widths = widths_.data();
    for (std::size_t first = 0; first < count_; first += kChunkSize) {
      const std::size_t size = count_ <= kChunkSize ? count_ : fill_chunk(first, fill);
      for (std::size_t group = 0; group < size; group += kGroupSize) {
        const unsigned width = *widths++;
        pack_group(&chunk_[group], width, out);
        out += width;
      }
    }
    return end;
  }

 private:
  static constexpr std::size_t kChunkSize = 2048;

  /// Returns the chunk's size. Its last group is filled up with zeros.
  template <class Fill>
  std::size_t fill_chunk(std::size_t first, Fill fill) {
    const std::size_t size = std::min(kChunkSize, count_ - first);
    fill(first, size, chunk_.data());
    std::fill_n(&chunk_[size], kGroupSize, Number{0});
    return size;
  }

  std::size_t count_ = 0;
  GroupWidths widths_;
  std::array<Number, kChunkSize + kGroupSize> chunk_;
};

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

namespace {

template <class Index>
class GapEncoder {
 public:
  std::byte* write(const Index* indices, std::size_t count, std::byte* out) {
    const auto fill = [indices](std::size_t first, std::size_t size, Gap* gaps) {
      const Index* const from = indices + first;
      gaps[0] = static_cast<Gap>(first == 0 ? from[0] : from[0] - from[-1] - 1);
      for (std::size_t i = 1; i < size; ++i) gaps[i] = static_cast<Gap>(from[i] - from[i - 1] - 1);
    };
    stream_.plan(count, fill);
    return stream_.write(fill, out);
  }

 private:
  using Gap = std::make_unsigned_t<Index>;
  StreamWriter<Gap> stream_;
};

template <class Index, class Word>
void encode_records_of(const Tensor& rows, std::size_t first, std::size_t end, std::byte* out,
                       std::int64_t* ends) {
  const auto indptr = rows.indptr.as<std::int64_t>();
  const auto* const indices = reinterpret_cast<const Index*>(rows.indices.data());
  const std::size_t value_size = size_of(rows.dtype());
  GapEncoder<Index> gaps;
  ValueEncoder<Word> values(rows.dtype());
  std::byte* at = out;
  for (std::size_t sample = first; sample < end; ++sample) {
    const auto start = static_cast<std::size_t>(indptr[sample]);
    const auto count = static_cast<std::size_t>(indptr[sample + 1]) - start;
    if (count != 0) {
      const ValueMode mode = values.plan(rows.values.data() + start * value_size, count);
      at = write_head({count, mode}, at);
      at = gaps.write(indices + start, count, at);
      at = values.write(mode, at);
    }
    ends[sample - first] = at - out;
  }
}

}  // namespace

std::size_t max_records_size(std::size_t samples, std::size_t entries, DType dtype) noexcept {
  // The head, the width scale, and the rounding up of width codes and gaps to whole bytes.
  constexpr std::size_t kPerSample = kMaxVarintBytes + 2 + 2;
  constexpr std::size_t kPerGap = 8;  // 63 bits, and half a bit of width code.
  return samples * kPerSample + entries * (kPerGap + size_of(dtype)) + kStreamSlackBytes;
}

void encode_records(const Tensor& rows, std::size_t first, std::size_t end, std::byte* out,
                    std::int64_t* ends) {
  visit_index_dtype(rows.indices.dtype(), [&]<class Index>(Index) {
    visit_word_type(rows.dtype(), [&]<class Word>(Word) {
      encode_records_of<Index, Word>(rows, first, end, out, ends);
    });
  });
}

}  // namespace spmap::detail
