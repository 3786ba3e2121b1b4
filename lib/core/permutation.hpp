#pragma once

// The pseudo-random permutation behind every shuffle and split.

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

namespace spmap::detail {

/// A keyed permutation of 0 to size - 1, computed for each position in O(1) memory. Its values are
/// frozen, and are the same on every machine: see format/ORDER.md.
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

}  // namespace spmap::detail
