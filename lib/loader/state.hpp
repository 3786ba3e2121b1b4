#pragma once

// Whether a saved LoaderState belongs to the order that a loader has.

#include <cstdint>

#include "spmap/loader.hpp"

namespace spmap::detail {

/// Saved states hold such hashes, so this must never change. They are never 0, and a double holds
/// them exactly, as some readers of JSON need.
class StateHash {
 public:
  void add(std::uint64_t number) noexcept {
    hash_ = (hash_ ^ number) * 0x9e3779b97f4a7c15U;
    hash_ ^= hash_ >> 29U;
  }
  std::uint64_t value() const noexcept { return hash_ >> 12U | 1U; }

 private:
  std::uint64_t hash_ = 1;
};

/// See LoaderState.
struct DataIdentity {
  std::uint64_t choice;
  std::uint64_t content;
};

DataIdentity identity_of(const Dataset& data);

/// Within an epoch, the samples that remain are known only if the order is the same.
void require_same_order(const LoaderState& saved, const LoaderState& own, bool has_all_rows);

}  // namespace spmap::detail
