#pragma once

// The orders that depend on the data: those of LoaderOptions::weights, balance and within.

#include <cstdint>
#include <memory>
#include <vector>

#include "loader/order.hpp"
#include "spmap/loader.hpp"

namespace spmap::detail {

/// The tables that all epochs of a loader share. It is immutable, and so safe on any thread and
/// after fork.
class Sampler {
 public:
  Sampler(const Sampler&) = delete;
  Sampler& operator=(const Sampler&) = delete;
  virtual ~Sampler() = default;

  /// As Order::length().
  std::int64_t length() const noexcept { return length_; }
  /// For LoaderState::sampler.
  std::uint64_t hash() const noexcept { return hash_; }
  /// As Order::fill(), in that epoch. With `within`, the positions must be those of one batch.
  virtual void fill(std::uint64_t seed, std::uint64_t epoch, Interval positions,
                    std::vector<std::int64_t>& rows) const = 0;

 protected:
  Sampler() = default;

  // The constructor of each sampler sets these.
  std::int64_t length_ = 0;
  std::uint64_t hash_ = 0;
};

/// The option that makes a loader draw with replacement, or null.
inline const char* drawing_option(const LoaderOptions& options) noexcept {
  if (!options.balance.empty()) return "balance";
  return std::holds_alternative<std::monostate>(options.weights) ? nullptr : "weights";
}

/// Reads the fields that the options name. Null if they ask for no sampler, and an error if they
/// contradict each other or the data. Their batch_size and world_size must be at least 1.
std::shared_ptr<const Sampler> make_sampler(const Dataset& data, const LoaderOptions& options);

}  // namespace spmap::detail
