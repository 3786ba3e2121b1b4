#pragma once

// The part of the zip format that .npz needs: stored and deflated members, and zip64.
//
// Debian 12's libraries were measured in its place. libzip has no static archive, and links
// OpenSSL's libcrypto (4.7 MB) and libz.so, which the wheel must not need. libarchive links nettle,
// libxml2 and ICU. minizip 1.1 and zziplib cannot open a member that has zip64 sizes, as NumPy
// writes them past 2 GiB, and zziplib reads a member with a wrong CRC without an error.

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "convert/input/input.hpp"
#include "io/file.hpp"

namespace spmap::detail {

struct ZipMember {
  std::string name{};
  std::uint64_t offset = 0;  ///< Of its local header.
  std::uint64_t size_bytes = 0;
  std::uint64_t stored_bytes = 0;
  std::uint32_t crc = 0;
  std::uint16_t method = 0;
  bool is_encrypted = false;
};

bool starts_as_zip(std::string_view head);

/// `place` is for errors.
std::vector<ZipMember> read_zip_directory(const File& file, const ErrorPlace& place);
/// The member's content. Its size and CRC are checked at its end. `file` must outlive the stream.
InputStream open_zip_member(const File& file, const ZipMember& member, const ErrorPlace& place);

/// Writes members without compression. Their sizes are declared first, so that several can be
/// filled side by side.
class ZipWriter {
 public:
  /// `file` is empty, and must outlive the writer.
  explicit ZipWriter(const File& file) : file_(file) {}

  /// Returns the member's number.
  std::size_t add(std::string name, std::uint64_t size_bytes);
  /// Adds to the content of a member. Nothing is buffered.
  void write(std::size_t number, std::span<const std::byte> bytes);
  /// An error (corrupt) unless each member was given as many bytes as it declared.
  void finish();

 private:
  const File& file_;
  std::vector<ZipMember> members_;  // Their stored_bytes count what has been written.
  std::uint64_t end_ = 0;
};

}  // namespace spmap::detail
