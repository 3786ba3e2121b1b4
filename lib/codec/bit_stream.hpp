#pragma once

// A stream: unsigned numbers, bit-packed in groups of eight with a 4-bit width code for each group.
// Here are its layout and the plain way to read it; unpack-inl.hpp has the fast way.

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>

#include "codec/packed.hpp"

namespace spmap::detail {

static_assert(std::endian::native == std::endian::little);

inline constexpr unsigned kMaxWidth = 63;
/// Up to these widths, every number of a group lies within four or eight bytes.
inline constexpr unsigned kMaxFourByteWidth = 26;
inline constexpr unsigned kMaxEightByteWidth = 58;
/// The widest numbers that are unpacked into 32-bit lanes.
inline constexpr unsigned kLaneWidth = 32;
inline constexpr unsigned kLastWidthCode = 15;
/// In a stream's first byte: the next byte is the width of the last code.
inline constexpr unsigned kHasLastWidth = 0x80;
/// Writing a stream may overwrite this many bytes past its end.
inline constexpr std::size_t kStreamSlackBytes = 72;

template <class T>
T load_unaligned(const std::byte* at) noexcept {
  T value;
  std::memcpy(&value, at, sizeof(T));
  return value;
}

template <class T>
std::byte* store_unaligned(T value, std::byte* out) noexcept {
  std::memcpy(out, &value, sizeof(T));
  return out + sizeof(T);
}

constexpr std::size_t group_size_bytes(std::size_t numbers, unsigned width) {
  return (numbers * width + 7) / 8;
}
constexpr std::size_t width_codes_size_bytes(std::size_t numbers) {
  return (numbers + kPairSize - 1) / kPairSize;
}

/// What a stream's width codes stand for.
struct WidthScale {
  unsigned base = 0;
  unsigned last = kLastWidthCode;  ///< No code stands for more.

  unsigned width_of(unsigned code) const { return code == kLastWidthCode ? last : base + code; }
  bool is_linear() const { return last == base + kLastWidthCode; }
  /// The code of the least width that is enough.
  unsigned code_for(unsigned width) const {
    return std::min(std::max(width, base) - base, kLastWidthCode);
  }
};

/// A stream whose width codes lie within the record. Its groups have yet to be checked.
struct BitStream {
  std::size_t count = 0;
  WidthScale scale;
  const std::byte* codes = nullptr;
  const std::byte* groups = nullptr;
  const std::byte* record_end = nullptr;
};

/// False if the stream is malformed.
inline bool open_stream(const std::byte* at, const std::byte* end, std::size_t count,
                        BitStream& stream) noexcept {
  if (end - at < 2) return false;
  const auto first = static_cast<unsigned>(*at++);
  WidthScale scale{first, first + kLastWidthCode};
  if (first >= kHasLastWidth) [[unlikely]] {
    scale = {first - kHasLastWidth, static_cast<unsigned>(*at++)};
    if (scale.last < scale.base + kLastWidthCode) return false;
  }
  const std::size_t codes_size = width_codes_size_bytes(count);
  if (scale.last > kMaxWidth || codes_size > static_cast<std::size_t>(end - at)) return false;
  stream = {count, scale, at, at + codes_size, end};
  return true;
}

/// Takes the first `count` numbers, a multiple of kPairSize unless they are the last, off `rest`.
/// The caller sets `rest.groups` to where they end.
inline BitStream split_off(BitStream& rest, std::size_t count) noexcept {
  BitStream first = rest;
  first.count = count;
  rest.count -= count;
  rest.codes += count / kPairSize;
  return first;
}

/// Where a stream ends whose last pair of groups is at `at`, or null if that is after the record.
[[gnu::always_inline]] inline const std::byte* end_of_last_pair(const BitStream& stream,
                                                                const std::byte* at,
                                                                std::size_t first_width,
                                                                std::size_t second_width) {
  const std::size_t left = (stream.count - 1) % kPairSize + 1;
  const std::size_t in_first = std::min(left, kGroupSize);
  at += (in_first * first_width + (left - in_first) * second_width + 7) / 8;
  return at <= stream.record_end ? at : nullptr;
}

struct Group {
  std::size_t position;  ///< Of its first number in the stream.
  std::size_t count;
  unsigned width;
  const std::byte* bits;
};

/// Calls `visit(group)` for each group that lies within the record. Always inlined, so that it
/// takes on the instruction set of its caller.
template <class Visit>
[[gnu::always_inline]] inline const std::byte* for_each_group(const BitStream stream, Visit visit) {
  const std::byte* at = stream.groups;
  for (std::size_t first = 0; first < stream.count; first += kGroupSize) {
    const auto codes = static_cast<unsigned>(stream.codes[first / kPairSize]);
    const unsigned width = stream.scale.width_of(codes >> (first % kPairSize / 2) & 15);
    const std::size_t count = std::min(kGroupSize, stream.count - first);
    const std::size_t size = group_size_bytes(count, width);
    if (size > static_cast<std::size_t>(stream.record_end - at)) return nullptr;
    visit(Group{first, count, width, at});
    at += size;
  }
  return at;
}

}  // namespace spmap::detail

// The rest decodes any stream without vectors: for the widest numbers, and CPUs with no kernel.

namespace spmap::detail {

/// Calls `take(position, number)` for each number. Reads up to 9 bytes past the record's end.
template <class Take>
const std::byte* read_stream(const BitStream& stream, Take take) noexcept {
  return for_each_group(stream, [&](const Group group) {
    const std::uint64_t mask = (std::uint64_t{1} << group.width) - 1;
    for (std::size_t i = 0, bit = 0; i < group.count; ++i, bit += group.width) {
      const std::byte* const at = group.bits + bit / 8;
      std::uint64_t bits = load_unaligned<std::uint64_t>(at) >> (bit % 8);
      if (group.width > kMaxEightByteWidth)
        bits |= load_unaligned<std::uint64_t>(at + 1) << (8 - bit % 8);
      take(group.position + i, bits & mask);
    }
  });
}

/// Null also if an index is not below `sample_size`.
template <class Index>
const std::byte* scalar_indices(BitStream gaps, std::uint64_t sample_size, Index* out) noexcept {
  std::uint64_t next = 0;
  bool in_range = true;
  const std::byte* end = read_stream(gaps, [&](std::size_t i, std::uint64_t gap) {
    // Both terms are below 2^63, so the sum cannot wrap before an index is out of range.
    const std::uint64_t index = next + gap;
    in_range &= index < sample_size;
    out[i] = static_cast<Index>(index);
    next = index + 1;
  });
  return in_range ? end : nullptr;
}

template <class Mode>
const std::byte* scalar_words(BitStream numbers, Mode mode, std::byte* out) noexcept {
  return read_stream(numbers, [=](std::size_t i, std::uint64_t number) {
    store_unaligned(mode.word_of(number), out + i * sizeof(typename Mode::Bits));
  });
}

}  // namespace spmap::detail
