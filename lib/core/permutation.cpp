#include "core/permutation.hpp"

#include <algorithm>
#include <bit>
#include <numeric>

namespace spmap::detail {
namespace {

constexpr std::size_t kFeistelChunk = 256;
constexpr std::size_t kFeistelLanes = 8;

/// Chris Wellons's "lowbias32" integer hash.
[[gnu::always_inline]] inline std::uint32_t feistel_hash(std::uint32_t x) {
  x = (x ^ (x >> 16)) * 0x7feb352dU;
  x = (x ^ (x >> 15)) * 0x846ca68bU;
  return x ^ (x >> 16);
}

std::uint32_t feistel_mask(int bits) {
  return static_cast<std::uint32_t>((std::uint64_t{1} << bits) - 1);
}

/// Numbers on their way through the network, as halves in separate arrays so that it vectorises.
struct FeistelHalves {
  alignas(32) std::array<std::uint32_t, kFeistelChunk> high;
  alignas(32) std::array<std::uint32_t, kFeistelChunk> low;
  std::uint32_t high_mask;
  std::uint32_t low_mask;
};

[[gnu::always_inline]] inline void feistel_rounds(FeistelHalves& halves, std::size_t count,
                                                  std::span<const std::uint32_t> keys) {
  const std::size_t padded = (count + kFeistelLanes - 1) / kFeistelLanes * kFeistelLanes;
  const std::uint32_t high_mask = halves.high_mask;
  const std::uint32_t low_mask = halves.low_mask;
  for (std::size_t round = 0; round < keys.size(); round += 2) {
    const std::uint32_t high_key = keys[round];
    const std::uint32_t low_key = keys[round + 1];
    for (std::size_t i = 0; i < padded; ++i) {
      halves.high[i] = (halves.high[i] + feistel_hash(halves.low[i] ^ high_key)) & high_mask;
    }
    for (std::size_t i = 0; i < padded; ++i) {
      halves.low[i] = (halves.low[i] + feistel_hash(halves.high[i] ^ low_key)) & low_mask;
    }
  }
}

#ifdef __x86_64__
// SSE2 has no 32-bit vector multiplication.
[[gnu::target("avx2")]] void feistel_rounds_avx2(FeistelHalves& halves, std::size_t count,
                                                 std::span<const std::uint32_t> keys) {
  feistel_rounds(halves, count, keys);
}
#endif

void run_feistel(FeistelHalves& halves, std::size_t count, std::span<const std::uint32_t> keys) {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx2")) {
    feistel_rounds_avx2(halves, count, keys);
    return;
  }
#endif
  feistel_rounds(halves, count, keys);
}

}  // namespace

Permutation::Permutation(std::uint64_t size, std::uint64_t seed, std::uint64_t epoch,
                         std::uint64_t stream)
    : size_(size) {
  // Narrow halves collide often, so small sizes get a wider domain and more rounds.
  const int bits = size <= 256 ? 8 : static_cast<int>(std::bit_width(size - 1));
  high_bits_ = bits / 2;
  low_bits_ = bits - high_bits_;
  rounds_ = bits < 16 ? kMaxRounds : 8;

  std::uint64_t state = split_mix(stream_key(seed, epoch, stream) ^ size);
  for (std::uint32_t& key : std::span(keys_).first(rounds_)) {
    state = split_mix(state);
    key = static_cast<std::uint32_t>(state >> 32);
  }
}

void Permutation::fill(std::uint64_t first_position, std::span<std::int64_t> out) const {
  for (std::size_t done = 0; done < out.size(); done += kFeistelChunk) {
    fill_chunk(first_position + done,
               out.subspan(done, std::min(kFeistelChunk, out.size() - done)));
  }
}

std::int64_t Permutation::at(std::uint64_t position) const {
  auto high = static_cast<std::uint32_t>(position >> low_bits_);
  auto low = static_cast<std::uint32_t>(position) & feistel_mask(low_bits_);
  do {
    for (std::size_t round = 0; round < rounds_; round += 2) {
      high = (high + feistel_hash(low ^ keys_[round])) & feistel_mask(high_bits_);
      low = (low + feistel_hash(high ^ keys_[round + 1])) & feistel_mask(low_bits_);
    }
    position = std::uint64_t{high} << low_bits_ | low;
  } while (position >= size_);
  return static_cast<std::int64_t>(position);
}

void Permutation::fill_chunk(std::uint64_t first_position, std::span<std::int64_t> out) const {
  FeistelHalves halves;
  halves.high_mask = feistel_mask(high_bits_);
  halves.low_mask = feistel_mask(low_bits_);
  std::array<std::uint32_t, kFeistelChunk> places;
  const std::uint64_t size = size_;
  const int low_bits = low_bits_;

  std::size_t pending = out.size();
  const std::size_t padded = (pending + kFeistelLanes - 1) / kFeistelLanes * kFeistelLanes;
  for (std::size_t i = 0; i < padded; ++i) {
    halves.high[i] = static_cast<std::uint32_t>((first_position + i) >> low_bits);
    halves.low[i] = static_cast<std::uint32_t>(first_position + i) & halves.low_mask;
    places[i] = static_cast<std::uint32_t>(i);
  }
  // Cycle walking: numbers that land beyond the size move to the front, and go through again.
  while (pending != 0) {
    run_feistel(halves, pending, std::span(keys_).first(rounds_));
    std::size_t beyond = 0;
    for (std::size_t i = 0; i < pending; ++i) {
      const std::uint64_t value = (std::uint64_t{halves.high[i]} << low_bits) | halves.low[i];
      out[places[i]] = static_cast<std::int64_t>(value);
      halves.high[beyond] = halves.high[i];
      halves.low[beyond] = halves.low[i];
      places[beyond] = places[i];
      beyond += value >= size ? 1 : 0;
    }
    pending = beyond;
  }
}

void fill_group_shuffle(std::int64_t size, std::uint64_t seed, std::uint64_t epoch,
                        std::uint64_t stream, std::int64_t first_position,
                        std::span<std::int64_t> out) {
  std::array<std::uint8_t, 256> values;
  if (size > std::ssize(values)) {
    Permutation(size, seed, epoch, stream).fill(first_position, out);
    return;
  }
  // Fisher and Yates's shuffle, as far as it is needed.
  const RandomWords words(seed, epoch, stream);
  std::iota(values.begin(), values.end(), std::uint8_t{0});
  const std::int64_t end = first_position + std::ssize(out);
  for (std::int64_t i = 0; i < end; ++i) {
    std::swap(values[i], values[i + below(words.at(i), size - i)]);
  }
  std::copy(values.begin() + first_position, values.begin() + end, out.begin());
}

}  // namespace spmap::detail
