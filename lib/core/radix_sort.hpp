#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <numeric>
#include <span>
#include <utility>

#include "core/prefetch.hpp"

namespace spmap::detail {

inline constexpr unsigned kMostDigitBits = 11;

/// Turns `places`, one for each value of a digit of the keys, into where the items with that digit
/// begin in sorted order.
template <class Item, class Key>
void find_digit_starts(std::span<Item> items, unsigned shift, std::span<std::size_t> places,
                       const Key key) {
  std::ranges::fill(places, 0);
  for (const Item& item : items) ++places[key(item) >> shift & (places.size() - 1)];
  std::exclusive_scan(places.begin(), places.end(), places.begin(), std::size_t{0});
}

/// Moves the items to `target` in the order of one digit of their keys, which is stable. `ends` has
/// a counter for each value of the digit, and gets the end of its items.
template <class Item, class Key>
void distribute(std::span<Item> items, Item* target, unsigned shift, std::span<std::size_t> ends,
                const Key key) {
  find_digit_starts(items, shift, ends, key);
  // The processor cannot foresee this many streams of writes.
  constexpr std::ptrdiff_t kAheadBytes = kLineBytes;
  for (const Item& item : items) {
    Item* const place = target + ends[key(item) >> shift & (ends.size() - 1)]++;
    prefetch(place, kAheadBytes);
    *place = item;
  }
}

/// Sorts by the low `bits` bits of `key(item)`, stably and in linear time. `scratch` is as long as
/// `items`. Returns whether the result is there.
template <class Item, class Key>
bool radix_sort(std::span<Item> items, Item* scratch, unsigned bits, const Key& key) {
  std::array<std::size_t, 1U << kMostDigitBits> counters;  // NOLINT(*-member-init): filled on use.
  // The highest digit first cuts a large array into parts whose other passes stay in the cache.
  if (items.size_bytes() > 2U << 20U && bits > 2 * kMostDigitBits) {
    constexpr unsigned kTopBits = 8;
    const std::span ends(counters.data(), 1U << kTopBits);
    distribute(items, scratch, bits - kTopBits, ends, key);
    std::size_t first = 0;
    for (const std::size_t end : ends) {
      const std::span part(scratch + first, end - first);
      if (!radix_sort(part, items.data() + first, bits - kTopBits, key)) {
        std::ranges::copy(part, items.data() + first);
      }
      first = end;
    }
    return false;
  }
  // More counters than items would cost more than another pass.
  const auto most_bits = std::clamp<unsigned>(std::bit_width(items.size()), 4, kMostDigitBits);
  const unsigned passes = (bits + most_bits - 1) / most_bits;
  const unsigned digit_bits = passes == 0 ? 0 : (bits + passes - 1) / passes;
  for (unsigned pass = 0; pass < passes; ++pass) {
    distribute(items, scratch, pass * digit_bits, {counters.data(), 1U << digit_bits}, key);
    items = {std::exchange(scratch, items.data()), items.size()};
  }
  return passes % 2 == 1;
}

}  // namespace spmap::detail
