#pragma once

// Drawing in proportion to weights, in O(1) and in integers. format/ORDER.md freezes the result.

#include <cstdint>
#include <span>

#include "core/permutation.hpp"
#include "spmap/loader.hpp"

namespace spmap::detail {

/// A float64 copy of LoaderOptions::weights, which must be set. An error unless there is one for
/// each sample, all are finite and none is negative, and of any samples some can be drawn.
Array read_weights(const Dataset& data, const LoaderOptions& options);

/// Turns such weights into int64 units in nearly the same proportions, in the same memory, which it
/// shares. Only 0 becomes 0, and the sum is below 2^61.
Array to_units(Array weights);

/// Walker's alias table. Each item has a slot, and all slots hold equally many units: some of the
/// slot's own item, and the rest of one other, its alias. It borrows its memory, 8 bytes an item.
class AliasTable {
 public:
  AliasTable() = default;
  /// Turns `units`, whose sum is from 1 to 2^61, into the slots.
  explicit AliasTable(std::span<std::int64_t> units);

  /// The item that a random word chooses.
  std::int64_t draw(std::uint64_t word) const noexcept {
    const std::int64_t own = below(word, size_);
    const std::int64_t slot = ~slots_[own];
    // What is left of the word after choosing the slot chooses one of its units.
    const std::int64_t unit = below(word * size_, slot_units_);
    const std::int64_t alias = slot & ((std::int64_t{1} << alias_bits_) - 1);
    // A branch would be mispredicted half the time.
    return alias ^ ((alias ^ own) & -static_cast<std::int64_t>(unit < slot >> alias_bits_));
  }
  /// The items that `words` choose at `first` and the positions after it.
  void fill(const RandomWords& words, std::int64_t first, std::span<std::int64_t> out) const;

 private:
  /// Each has its own item's units above its alias, inverted.
  const std::int64_t* slots_ = nullptr;
  std::int64_t size_ = 0;
  std::int64_t slot_units_ = 0;
  int alias_bits_ = 0;
};

}  // namespace spmap::detail
