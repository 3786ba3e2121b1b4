#pragma once

// The pseudo-random numbers and permutations behind every shuffle, draw and split. Their values are
// frozen, and are the same on every machine: see format/ORDER.md.

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

namespace spmap::detail {

inline constexpr std::uint64_t kSplitMixStep = 0x9e3779b97f4a7c15;

/// One step of SplitMix64.
constexpr std::uint64_t split_mix(std::uint64_t x) noexcept {
  x += kSplitMixStep;
  x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9;
  x = (x ^ (x >> 27)) * 0x94d049bb133111eb;
  return x ^ (x >> 31);
}

constexpr std::uint64_t stream_key(std::uint64_t seed, std::uint64_t epoch,
                                   std::uint64_t stream) noexcept {
  return split_mix(split_mix(split_mix(seed) ^ epoch) ^ stream);
}

/// A keyed sequence of 64-bit words, of which any is found in O(1).
class RandomWords {
 public:
  RandomWords(std::uint64_t seed, std::uint64_t epoch, std::uint64_t stream) noexcept
      : key_(stream_key(seed, epoch, stream)) {}

  std::uint64_t at(std::uint64_t position) const noexcept {
    return split_mix(key_ + position * kSplitMixStep);
  }

 private:
  std::uint64_t key_;
};

/// The number from 0 to `end` - 1 that a random word chooses.
constexpr std::int64_t below(std::uint64_t word, std::int64_t end) noexcept {
  return static_cast<std::int64_t>(__uint128_t{word} * static_cast<std::uint64_t>(end) >> 64U);
}

/// A keyed permutation of 0 to size - 1, computed for each position in O(1) memory.
class Permutation {
 public:
  /// `size` is at most 2^63. Permutations that differ in any argument are independent.
  Permutation(std::uint64_t size, std::uint64_t seed, std::uint64_t epoch,
              std::uint64_t stream = 0);

  /// The values at `first_position` and the positions after it, which must be less than the size.
  void fill(std::uint64_t first_position, std::span<std::int64_t> out) const;
  /// One value. Many are several times faster through fill().
  std::int64_t at(std::uint64_t position) const;

 private:
  static constexpr std::size_t kMaxRounds = 12;

  void fill_chunk(std::uint64_t first_position, std::span<std::int64_t> out) const;

  std::uint64_t size_;
  int high_bits_;
  int low_bits_;
  std::size_t rounds_;
  std::array<std::uint32_t, kMaxRounds> keys_{};
};

/// As Permutation::fill(), for groups, of which there may be millions of tiny ones. A Permutation
/// of a few numbers takes microseconds, so up to 256 are shuffled in another way.
void fill_group_shuffle(std::int64_t size, std::uint64_t seed, std::uint64_t epoch,
                        std::uint64_t stream, std::int64_t first_position,
                        std::span<std::int64_t> out);

}  // namespace spmap::detail
