#pragma once

// The hashes of the format: 64 bits for a piece, a table or the header, and 128 bits for the digest
// that identifies a file's content.

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>

namespace spmap::detail {

/// XXH3-64, with the widest vectors that the CPU has. Meanwhile it prefetches as many bytes from
/// `upcoming`, which is never dereferenced.
std::uint64_t checksum(std::span<const std::byte> bytes,
                       const std::byte* upcoming = nullptr) noexcept;

/// checksum() of bytes that come in parts.
class RunningChecksum {
 public:
  RunningChecksum();
  ~RunningChecksum();

  void add(std::span<const std::byte> bytes) noexcept;
  /// Returns the checksum of all parts, and starts a new one.
  std::uint64_t finish() noexcept;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

/// XXH3-128.
struct Digest {
  std::uint64_t low = 0;
  std::uint64_t high = 0;

  static Digest of(std::span<const std::byte> bytes) noexcept;
  /// A dataset's digest once it has one more shard.
  Digest followed_by(const Digest& shard) const noexcept;
  std::string hex() const;

  bool operator==(const Digest&) const = default;
};

}  // namespace spmap::detail
