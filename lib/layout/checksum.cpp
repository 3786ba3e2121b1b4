#include "layout/checksum.hpp"

#include <fmt/core.h>

#include <array>

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace spmap::detail {

#ifdef __x86_64__
std::uint64_t hash_avx2(const void* data, std::size_t size_bytes, const void* upcoming) noexcept;
std::uint64_t hash_avx512(const void* data, std::size_t size_bytes, const void* upcoming) noexcept;
#endif

std::uint64_t checksum(std::span<const std::byte> bytes,
                       [[maybe_unused]] const std::byte* upcoming) noexcept {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx512f")) return hash_avx512(bytes.data(), bytes.size(), upcoming);
  if (__builtin_cpu_supports("avx2")) return hash_avx2(bytes.data(), bytes.size(), upcoming);
#endif
  return XXH3_64bits(bytes.data(), bytes.size());
}

struct RunningChecksum::State {
  XXH3_state_t xxh3;
};

RunningChecksum::RunningChecksum() : state_(std::make_unique<State>()) {
  XXH3_64bits_reset(&state_->xxh3);
}

RunningChecksum::~RunningChecksum() = default;

void RunningChecksum::add(std::span<const std::byte> bytes) noexcept {
  XXH3_64bits_update(&state_->xxh3, bytes.data(), bytes.size());
}

std::uint64_t RunningChecksum::finish() noexcept {
  const std::uint64_t result = XXH3_64bits_digest(&state_->xxh3);
  XXH3_64bits_reset(&state_->xxh3);
  return result;
}

Digest Digest::of(std::span<const std::byte> bytes) noexcept {
  const XXH128_hash_t hash = XXH3_128bits(bytes.data(), bytes.size());
  return {hash.low64, hash.high64};
}

Digest Digest::followed_by(const Digest& shard) const noexcept {
  const std::array<std::uint64_t, 4> words = {low, high, shard.low, shard.high};
  return of(std::as_bytes(std::span(words)));
}

std::string Digest::hex() const { return fmt::format("{:016x}{:016x}", high, low); }

}  // namespace spmap::detail
