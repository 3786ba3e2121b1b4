#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <span>

#include "layout/checksum.hpp"
#include "spmap/schema.hpp"

namespace spmap::detail {

inline constexpr std::uint64_t kFormatVersion = 1;
static_assert(std::endian::native == std::endian::little && sizeof(void*) == 8,
              "spmap maps its files as they are, so it needs a 64-bit little-endian machine");

inline constexpr std::array<std::uint8_t, 8> kMagic = {0x89, 'S', 'P', 'M', '\r', '\n', 0x1A, '\n'};
inline constexpr std::uint64_t kMaxMetadataBytes = std::uint64_t{64} << 20;

/// The first 64 bytes of a file.
struct Header {
  std::array<std::uint8_t, 8> magic = kMagic;
  std::uint64_t version = kFormatVersion;
  std::uint64_t file_size = 0;
  std::uint64_t metadata_offset = 0;
  std::uint64_t metadata_size = 0;
  Digest digest{};
  std::uint64_t header_hash = 0;

  /// What header_hash must be.
  std::uint64_t compute_hash() const noexcept;
};
static_assert(sizeof(Header) == 64);

/// Checks the first bytes, up to 64, of a file of `size_bytes`. Errors do not name the file.
Header parse_header(std::span<const std::byte> bytes, std::uint64_t size_bytes);

}  // namespace spmap::detail
