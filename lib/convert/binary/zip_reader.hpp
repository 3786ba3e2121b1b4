#pragma once

// The little of the zip format that .npz needs. Debian's minizip cannot read zip64, which NumPy
// writes past 2 GiB, and libzip and libarchive would bring a TLS library into the wheel.

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "convert/input/input.hpp"
#include "io/file.hpp"

namespace spmap::detail {

inline constexpr std::string_view kZipLocalMark = "PK\3\4";
inline constexpr std::string_view kZipEntryMark = "PK\1\2";
inline constexpr std::string_view kZipEndMark = "PK\5\6";
inline constexpr std::string_view kZip64EndMark = "PK\6\6";
inline constexpr std::string_view kZip64LocatorMark = "PK\6\7";
/// A 32-bit size or offset that stands for one in the zip64 extra field.
inline constexpr std::uint32_t kZip64Escape = 0xFFFFFFFF;
inline constexpr std::uint16_t kZip64ExtraId = 1;

struct ZipMember {
  std::string name{};
  std::uint64_t offset = 0;  ///< Of its local header.
  std::uint64_t size_bytes = 0;
  std::uint64_t stored_bytes = 0;
  std::uint32_t crc = 0;
  std::uint16_t method = 0;
  bool is_encrypted = false;
};

/// `place` starts the messages of errors.
std::vector<ZipMember> read_zip_directory(const File& file, const std::string& place);
/// The member's content. Its size and CRC are checked at its end. `file` must outlive the stream.
InputStream open_zip_member(const File& file, const ZipMember& member, const std::string& place);

}  // namespace spmap::detail
