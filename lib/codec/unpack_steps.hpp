#pragma once

// For each width, the shuffles and shifts with which unpack_blocks-inl.hpp moves the numbers of a
// group into the lanes of a vector. They are the same for every instruction set.

#include <algorithm>
#include <array>
#include <cstdint>

#include "codec/bit_stream.hpp"

namespace spmap::detail {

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

/// Up to this width, every number of a group lies within two bytes.
inline constexpr unsigned kMaxTwoByteWidth = 10;

/// How to move both groups of a pair into the 16-bit lanes of one vector, which halves the work on
/// narrow numbers. The first block of 16 bytes gets the first half of each group, and the second
/// block, loaded from `second_half`, the rest. Multiplying stands in for shifts by lane.
struct alignas(128) PairStep {
  std::uint8_t bytes[2 * kPairSize];
  std::uint16_t left_factors[kPairSize];   ///< Move a number to the top of its lane.
  std::uint16_t right_factors[kPairSize];  ///< Move it from there into the product's high half.
  std::size_t size_bytes;
  std::size_t second_half;
  std::uint8_t first_width;
  std::uint8_t second_width;
  bool is_narrow;  ///< Otherwise only the size and the widths are valid.
};

/// For a byte of width codes whose base is 0.
constexpr PairStep pair_step_for(unsigned codes) {
  const unsigned widths[] = {codes % 16, codes / 16};
  PairStep step{};
  step.size_bytes = widths[0] + widths[1];
  step.second_half = widths[0] / 2;
  step.first_width = static_cast<std::uint8_t>(widths[0]);
  step.second_width = static_cast<std::uint8_t>(widths[1]);
  step.is_narrow = std::max(widths[0], widths[1]) <= kMaxTwoByteWidth;
  for (unsigned lane = 0; lane < kPairSize && step.is_narrow; ++lane) {
    const unsigned block = lane / 8;
    const unsigned group = lane / 4 % 2;
    const unsigned width = widths[group];
    const unsigned bit =
        8 * (group * widths[0] - block * (widths[0] / 2)) + (4 * block + lane % 4) * width;
    step.bytes[2 * lane] = static_cast<std::uint8_t>(bit / 8);
    step.bytes[2 * lane + 1] = static_cast<std::uint8_t>(std::min(bit / 8 + 1, 15U));
    step.left_factors[lane] = static_cast<std::uint16_t>(1U << (16 - width - bit % 8));
    step.right_factors[lane] = static_cast<std::uint16_t>(1U << width);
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
inline constexpr auto kPairSteps = steps_up_to<255>(pair_step_for);

}  // namespace spmap::detail
