// Writing a stream of bit_stream.hpp: choosing the widths of its groups, and packing them.

#if defined(SPMAP_CODEC_STREAM_WRITER_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef SPMAP_CODEC_STREAM_WRITER_INL
#undef SPMAP_CODEC_STREAM_WRITER_INL
#else
#define SPMAP_CODEC_STREAM_WRITER_INL
#endif

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <span>
#include <vector>

#include "codec/bit_stream.hpp"

#include "codec/simd_targets.hpp"

#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace spmap::detail::HWY_NAMESPACE {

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

inline std::size_t GroupWidths::choose_scale() {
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

inline std::size_t GroupWidths::sum_of_widths(WidthScale scale) const {
  std::size_t size = 0;
  for (const unsigned width : widths_) size += scale.width_of(scale.code_for(width));
  return size;
}

inline std::byte* GroupWidths::write(std::byte* out) const {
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

}  // namespace spmap::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // SPMAP_CODEC_STREAM_WRITER_INL
