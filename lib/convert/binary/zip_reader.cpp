#include "convert/binary/zip_reader.hpp"

#include <zlib.h>

#include <algorithm>
#include <cstring>
#include <memory>
#include <utility>

#include "core/fail.hpp"

namespace spmap::detail {
namespace {

constexpr std::size_t kZipLocalBytes = 30;
constexpr std::size_t kZipEndBytes = 22;
constexpr std::size_t kZip64LocatorBytes = 20;
constexpr std::size_t kZip64EndBytes = 56;
constexpr std::size_t kMaxZipCommentBytes = 65535;
constexpr std::size_t kMaxZipDirectoryBytes = std::size_t{4} << 20;

[[noreturn]] void refuse_zip(std::string_view place, std::string_view cause) {
  fail(ErrorCode::format, "{}: is damaged: {}", place, cause);
}

/// Takes the fields of zip records in turn.
struct ZipFields {
  std::string_view rest;
  std::string_view place;

  std::string_view take(std::size_t count) {
    if (count > rest.size()) refuse_zip(place, "a zip record is cut off");
    return std::exchange(rest, rest.substr(count)).substr(0, count);
  }
  std::uint64_t number(std::size_t size_bytes) {
    std::uint64_t number = 0;
    std::memcpy(&number, take(size_bytes).data(), size_bytes);
    return number;
  }
  void expect(std::string_view mark) {
    if (take(mark.size()) != mark) refuse_zip(place, "a zip record is not where it should be");
  }
};

void require_within(const File& file, std::uint64_t offset, std::uint64_t count,
                    std::string_view place) {
  const std::uint64_t size = file.regular_size().value_or(0);
  if (offset > size || count > size - offset) refuse_zip(place, "a part lies past the file's end");
}

std::string zip_bytes_at(const File& file, std::uint64_t offset, std::size_t count,
                         std::string_view place) {
  require_within(file, offset, count, place);
  std::string bytes(count, '\0');
  file.read_at(offset, std::as_writable_bytes(std::span(bytes)));
  return bytes;
}

struct ZipDirectory {
  std::string bytes;
  std::uint64_t members;
};

ZipDirectory find_zip_directory(const File& file, const std::string& place) {
  const std::uint64_t size = file.regular_size().value_or(0);
  const std::size_t tail_bytes =
      std::min<std::uint64_t>(size, kZip64LocatorBytes + kZipEndBytes + kMaxZipCommentBytes);
  const std::string tail = zip_bytes_at(file, size - tail_bytes, tail_bytes, place);
  const std::size_t end = tail.rfind(kZipEndMark, tail_bytes - std::min(tail_bytes, kZipEndBytes));
  if (end == std::string::npos) {
    fail(ErrorCode::format, "{}: no zip directory at its end: it is cut off, or no .npz file",
         place);
  }
  const std::string_view before =
      std::string_view(tail).substr(end - std::min(end, kZip64LocatorBytes));
  const bool is_zip64 = end >= kZip64LocatorBytes && before.starts_with(kZip64LocatorMark);
  std::string record = tail.substr(end);
  if (is_zip64) {
    record =
        zip_bytes_at(file, ZipFields{before.substr(8), place}.number(8), kZip64EndBytes, place);
  }
  ZipFields fields{record, place};
  fields.expect(is_zip64 ? kZip64EndMark : kZipEndMark);
  fields.take(is_zip64 ? 28 : 6);  // Versions and disks.
  const std::uint64_t members = fields.number(is_zip64 ? 8 : 2);
  const std::uint64_t count = fields.number(is_zip64 ? 8 : 4);
  const std::uint64_t offset = fields.number(is_zip64 ? 8 : 4);
  if (count > kMaxZipDirectoryBytes) {
    fail(ErrorCode::format, "{}: declares a zip directory of {} bytes; the limit is {}", place,
         count, kMaxZipDirectoryBytes);
  }
  return {zip_bytes_at(file, offset, count, place), members};
}

ZipMember take_zip_entry(ZipFields& fields) {
  ZipMember member;
  fields.expect(kZipEntryMark);
  fields.take(4);  // Versions.
  member.is_encrypted = (fields.number(2) & 1U) != 0;
  member.method = fields.number(2);
  fields.take(4);  // Time and date.
  member.crc = fields.number(4);
  member.stored_bytes = fields.number(4);
  member.size_bytes = fields.number(4);
  const std::size_t name_bytes = fields.number(2);
  const std::size_t extra_bytes = fields.number(2);
  const std::size_t comment_bytes = fields.number(2);
  fields.take(8);  // Disk and attributes.
  member.offset = fields.number(4);
  member.name = fields.take(name_bytes);
  for (ZipFields extras{fields.take(extra_bytes), fields.place}; extras.rest.size() >= 4;) {
    const bool is_zip64 = extras.number(2) == kZip64ExtraId;
    ZipFields extra{extras.take(extras.number(2)), fields.place};
    for (std::uint64_t* number : {&member.size_bytes, &member.stored_bytes, &member.offset}) {
      if (is_zip64 && *number == kZip64Escape) *number = extra.number(8);
    }
  }
  fields.take(comment_bytes);
  return member;
}

/// Checks the member's local header against the directory.
std::uint64_t zip_content_offset(const File& file, const ZipMember& member,
                                 std::string_view place) {
  const std::string header =
      zip_bytes_at(file, member.offset, kZipLocalBytes + member.name.size(), place);
  ZipFields fields{header, place};
  fields.expect(kZipLocalMark);
  fields.take(22);  // The directory has these too, and only there are they sure to be filled in.
  const std::size_t name_bytes = fields.number(2);
  const std::uint64_t start = member.offset + kZipLocalBytes + name_bytes + fields.number(2);
  if (fields.rest != member.name)
    refuse_zip(place, "a member has another name in the zip directory");
  require_within(file, start, member.stored_bytes, place);
  return start;
}

class FileRange final : public ByteSource {
 public:
  FileRange(const File& file, std::uint64_t offset, std::uint64_t count)
      : file_(file), offset_(offset), end_(offset + count) {}

  std::size_t read_some(std::span<char> into) override {
    into = into.first(std::min<std::uint64_t>(into.size(), end_ - offset_));
    file_.read_at(offset_, std::as_writable_bytes(into));
    offset_ += into.size();
    return into.size();
  }

 private:
  const File& file_;
  std::uint64_t offset_;
  std::uint64_t end_;
};

class CheckedMember final : public ByteSource {
 public:
  CheckedMember(InputStream stream, const ZipMember& member)
      : stream_(std::move(stream)), expected_bytes_(member.size_bytes), expected_crc_(member.crc) {}

  std::size_t read_some(std::span<char> into) override {
    if (into.empty()) return 0;
    const std::size_t count = stream_.read_some(into);
    crc_ = crc32_z(crc_, reinterpret_cast<const Bytef*>(into.data()), count);
    size_bytes_ += count;
    if (count == 0 && (size_bytes_ != expected_bytes_ || crc_ != expected_crc_)) {
      refuse_zip(stream_.name(), "its CRC or its size does not match");
    }
    return count;
  }

 private:
  InputStream stream_;
  std::uint64_t expected_bytes_;
  std::uint32_t expected_crc_;
  std::uint64_t size_bytes_ = 0;
  uLong crc_ = 0;
};

}  // namespace

std::vector<ZipMember> read_zip_directory(const File& file, const std::string& place) {
  const ZipDirectory directory = find_zip_directory(file, place);
  std::vector<ZipMember> members;
  for (ZipFields fields{directory.bytes, place}; !fields.rest.empty();) {
    members.push_back(take_zip_entry(fields));
    // Now, since the directory has no CRC, and names decide which members are read.
    zip_content_offset(file, members.back(), place);
  }
  // Writers without zip64 let the count wrap.
  if (static_cast<std::uint16_t>(members.size() - directory.members) != 0) {
    refuse_zip(place, "its zip directory does not have the members that it declares");
  }
  return members;
}

InputStream open_zip_member(const File& file, const ZipMember& member, const std::string& place) {
  if (member.is_encrypted || (member.method != 0 && member.method != Z_DEFLATED)) {
    fail(ErrorCode::format, "{}: is encrypted, or compressed other than by deflate", place);
  }
  const std::uint64_t start = zip_content_offset(file, member, place);
  InputStream stream(std::make_unique<FileRange>(file, start, member.stored_bytes),
                     {.file = place});
  if (member.method == Z_DEFLATED) stream = inflated(std::move(stream), DeflateFrame::none);
  return {std::make_unique<CheckedMember>(std::move(stream), member), {.file = place}};
}

}  // namespace spmap::detail
