#pragma once

#include <atomic>
#include <cstdint>
#include <cstdlib>

namespace spmap::detail {

/// The samples of one mapped field that have passed check_mapped_sample(), so that a later view of
/// one need not read its indices. It takes a bit for each sample, from their first use on. Safe on
/// any thread, and without a lock, which fork could inherit.
class CheckedSamples {
 public:
  CheckedSamples() = default;
  CheckedSamples(const CheckedSamples&) = delete;
  CheckedSamples& operator=(const CheckedSamples&) = delete;
  ~CheckedSamples() { std::free(words_.load()); }

  /// `row` must be one of the field's samples.
  bool contains(std::uint64_t row) const noexcept {
    std::uint64_t* const words = words_.load(std::memory_order_acquire);
    return words != nullptr &&
           (std::atomic_ref(words[row / 64]).load(std::memory_order_relaxed) >> (row % 64) & 1) !=
               0;
  }

  /// `samples` is the field's number of them. Without memory for the bits, it does nothing.
  void add(std::uint64_t row, std::uint64_t samples) noexcept {
    std::uint64_t* const bits = words(samples);
    if (bits == nullptr) return;
    std::atomic_ref(bits[row / 64])
        .fetch_or(std::uint64_t{1} << (row % 64), std::memory_order_relaxed);
  }

  /// The bits, for a reader that tests them itself. Null if there is no memory for them.
  std::uint64_t* words(std::uint64_t samples) noexcept {
    std::uint64_t* words = words_.load(std::memory_order_acquire);
    if (words != nullptr) return words;
    // The pages of a large calloc cost nothing until they are touched.
    auto* const zeros = static_cast<std::uint64_t*>(std::calloc(samples / 64 + 1, sizeof *words));
    if (zeros == nullptr || words_.compare_exchange_strong(words, zeros)) return zeros;
    std::free(zeros);
    return words;
  }

 private:
  std::atomic<std::uint64_t*> words_ = nullptr;
};

}  // namespace spmap::detail
