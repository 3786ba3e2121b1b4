#include "layout/metadata.hpp"

#include <algorithm>
#include <cstring>

#include "core/fail.hpp"

namespace spmap::detail {
namespace {

[[noreturn]] void refuse_magic(Header header, std::span<const std::byte> bytes) {
  const bool starts_like_ours = std::memcmp(&header.magic[1], &kMagic[1], 3) == 0;
  header.magic = kMagic;
  if (header.compute_hash() == header.header_hash) {
    fail(ErrorCode::corrupt, "the header is damaged: its magic number has changed");
  }
  if (starts_like_ours && bytes.size() == sizeof(Header)) {
    fail(ErrorCode::corrupt, "the header is damaged, as by a transfer in text mode");
  }
  const std::string_view start(reinterpret_cast<const char*>(bytes.data()),
                               std::min(bytes.size(), kMagic.size()));
  fail(ErrorCode::format,
       "not an spmap file: it starts with {}; `spmap convert` reads other formats",
       in_quotes(start));
}

}  // namespace

std::uint64_t Header::compute_hash() const noexcept {
  return checksum({reinterpret_cast<const std::byte*>(this), offsetof(Header, header_hash)});
}

Header parse_header(std::span<const std::byte> bytes, std::uint64_t size_bytes) {
  if (bytes.empty()) fail(ErrorCode::format, "not an spmap file: it is empty");
  Header header;
  std::memcpy(&header, bytes.data(), bytes.size());
  if (header.magic != kMagic) refuse_magic(header, bytes);
  if (bytes.size() < sizeof(Header)) {
    fail(ErrorCode::corrupt, "the file is truncated: it ends at byte {}, within the header",
         bytes.size());
  }
  if (header.compute_hash() != header.header_hash) {
    fail(ErrorCode::corrupt, "the header is damaged: its checksum does not match");
  }
  if (header.version > kFormatVersion) {
    fail(ErrorCode::unsupported,
         "it has format version {}, but this spmap reads up to {}; "
         "a newer spmap is needed",
         header.version, kFormatVersion);
  }
  if (header.version == 0) fail(ErrorCode::corrupt, "the header gives format version 0");
  if (header.file_size > size_bytes) {
    fail(ErrorCode::corrupt, "the file is truncated: it has {} of its {} bytes", size_bytes,
         header.file_size);
  }
  if (header.metadata_size > kMaxMetadataBytes) {
    fail(ErrorCode::corrupt, "the header gives {} bytes of metadata; the limit is {}",
         header.metadata_size, kMaxMetadataBytes);
  }
  if (header.metadata_offset < sizeof(Header) || header.metadata_offset % 8 != 0 ||
      header.metadata_offset > header.file_size ||
      header.metadata_size != header.file_size - header.metadata_offset) {
    fail(ErrorCode::corrupt, "the header puts {} bytes of metadata at byte {} of {}",
         header.metadata_size, header.metadata_offset, header.file_size);
  }
  return header;
}

}  // namespace spmap::detail
