// Reads and writes the records of a zip file. zip.hpp says why no library does it.

#include "convert/binary/zip.hpp"

#include <isa-l/crc.h>

#include <algorithm>
#include <cstring>
#include <memory>
#include <utility>

#include "core/fail.hpp"

namespace spmap::detail {
namespace {

constexpr std::string_view kZipLocalMark = "PK\3\4";
constexpr std::string_view kZipEntryMark = "PK\1\2";
constexpr std::string_view kZipEndMark = "PK\5\6";
constexpr std::string_view kZip64EndMark = "PK\6\6";
constexpr std::string_view kZip64LocatorMark = "PK\6\7";
/// A 32-bit size or offset that stands for one in the zip64 extra field.
constexpr std::uint32_t kZip64Escape = 0xFFFFFFFF;
constexpr std::uint16_t kZip64ExtraId = 1;

constexpr unsigned kZip64Version = 45;
constexpr unsigned kZipUtf8Flag = 1U << 11U;
/// 1 January 1980, as NumPy has it, so that the same data gives the same file.
constexpr unsigned kZipFirstDate = (1U << 5U) | 1U;

constexpr std::uint16_t kZipStored = 0;
constexpr std::uint16_t kZipDeflated = 8;

constexpr std::size_t kZipLocalBytes = 30;
constexpr std::size_t kZip64SizesBytes = 16;
constexpr std::size_t kZipEndBytes = 22;
constexpr std::size_t kZip64LocatorBytes = 20;
constexpr std::size_t kZip64EndBytes = 56;
constexpr std::size_t kMaxZipCommentBytes = 65535;
constexpr std::size_t kMaxZipDirectoryBytes = std::size_t{4} << 20;

[[noreturn]] void refuse_zip(const ErrorPlace& place, std::string_view cause) {
  fail(ErrorCode::format, place, "is damaged: {}", cause);
}

/// Takes the fields of zip records in turn.
struct ZipFields {
  std::string_view rest;
  const ErrorPlace& place;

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
                    const ErrorPlace& place) {
  const std::uint64_t size = file.regular_size().value_or(0);
  if (offset > size || count > size - offset) refuse_zip(place, "a part lies past the file's end");
}

std::string zip_bytes_at(const File& file, std::uint64_t offset, std::size_t count,
                         const ErrorPlace& place) {
  require_within(file, offset, count, place);
  std::string bytes(count, '\0');
  file.read_at(offset, std::as_writable_bytes(std::span(bytes)));
  return bytes;
}

struct ZipDirectory {
  std::string bytes;
  std::uint64_t members;
};

ZipDirectory find_zip_directory(const File& file, const ErrorPlace& place) {
  const std::uint64_t size = file.regular_size().value_or(0);
  const std::size_t tail_bytes =
      std::min<std::uint64_t>(size, kZip64LocatorBytes + kZipEndBytes + kMaxZipCommentBytes);
  const std::string tail = zip_bytes_at(file, size - tail_bytes, tail_bytes, place);
  const std::size_t end = tail.rfind(kZipEndMark, tail_bytes - std::min(tail_bytes, kZipEndBytes));
  if (end == std::string::npos) {
    fail(ErrorCode::format, place, "no zip directory at its end: it is cut off, or no .npz file");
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
    fail(ErrorCode::format, place, "declares a zip directory of {} bytes; the limit is {}", count,
         kMaxZipDirectoryBytes);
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

/// Where the content starts. Checks the member's local header against the directory.
std::uint64_t zip_content_offset(const File& file, const ZipMember& member,
                                 const ErrorPlace& place) {
  const std::string header =
      zip_bytes_at(file, member.offset, kZipLocalBytes + member.name.size(), place);
  ZipFields fields{header, place};
  fields.expect(kZipLocalMark);
  fields.take(22);  // The sizes and the CRC, which a streaming writer puts only in the directory.
  const std::size_t name_bytes = fields.number(2);
  const std::uint64_t start = member.offset + kZipLocalBytes + name_bytes + fields.number(2);
  if (fields.rest != member.name) {
    refuse_zip(place, "a member has another name in the zip directory");
  }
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
    crc_ = crc32_gzip_refl(crc_, reinterpret_cast<const unsigned char*>(into.data()), count);
    size_bytes_ += count;
    if (count == 0 && (size_bytes_ != expected_bytes_ || crc_ != expected_crc_)) {
      refuse_zip(stream_.place(), "its CRC or its size does not match");
    }
    return count;
  }

 private:
  InputStream stream_;
  std::uint64_t expected_bytes_;
  std::uint32_t expected_crc_;
  std::uint64_t size_bytes_ = 0;
  std::uint32_t crc_ = 0;
};

/// Puts together the fields of a zip record, which are little-endian.
struct ZipRecord {
  std::string bytes;

  ZipRecord& put(std::size_t size_bytes, std::uint64_t number) {
    bytes.append(reinterpret_cast<const char*>(&number), size_bytes);
    return *this;
  }
};

/// A member's local header, or its entry in the directory. Both are always zip64, so that large
/// files take no path that small ones do not.
std::string zip_member_record(const ZipMember& member, bool is_entry) {
  const std::size_t wide_bytes = kZip64SizesBytes + (is_entry ? sizeof member.offset : 0);
  ZipRecord record{std::string(is_entry ? kZipEntryMark : kZipLocalMark)};
  if (is_entry) record.put(2, kZip64Version);
  record.put(2, kZip64Version)
      .put(2, kZipUtf8Flag)
      .put(2, kZipStored)
      .put(2, 0)
      .put(2, kZipFirstDate);
  record.put(4, member.crc).put(4, kZip64Escape).put(4, kZip64Escape);
  record.put(2, member.name.size()).put(2, 4 + wide_bytes);
  if (is_entry) record.put(2, 0).put(8, 0).put(4, kZip64Escape);
  record.bytes += member.name;
  record.put(2, kZip64ExtraId)
      .put(2, wide_bytes)
      .put(8, member.size_bytes)
      .put(8, member.size_bytes);
  if (is_entry) record.put(8, member.offset);
  return record.bytes;
}

std::string zip_end_records(std::uint64_t members, std::uint64_t offset, std::uint64_t size_bytes) {
  constexpr std::uint64_t kRestOfZip64EndBytes = 44;
  ZipRecord record{std::string(kZip64EndMark)};
  record.put(8, kRestOfZip64EndBytes).put(2, kZip64Version).put(2, kZip64Version).put(8, 0);
  record.put(8, members).put(8, members).put(8, size_bytes).put(8, offset);
  record.bytes += kZip64LocatorMark;
  record.put(4, 0).put(8, offset + size_bytes).put(4, 1);
  record.bytes += kZipEndMark;
  record.put(4, 0)
      .put(2, members)
      .put(2, members)
      .put(4, size_bytes)
      .put(4, kZip64Escape)
      .put(2, 0);
  return record.bytes;
}

std::uint64_t written_content_offset(const ZipMember& member) {
  return member.offset + kZipLocalBytes + member.name.size() + 4 + kZip64SizesBytes;
}

}  // namespace

bool starts_as_zip(std::string_view head) {
  return head.starts_with(kZipLocalMark) || head.starts_with(kZipEndMark);
}

std::vector<ZipMember> read_zip_directory(const File& file, const ErrorPlace& place) {
  const ZipDirectory directory = find_zip_directory(file, place);
  std::vector<ZipMember> members;
  for (ZipFields fields{directory.bytes, place}; !fields.rest.empty();) {
    members.push_back(take_zip_entry(fields));
    // Checked at once, since the directory has no CRC and the names decide which members are read.
    zip_content_offset(file, members.back(), place);
  }
  // Writers without zip64 let the count wrap.
  if (static_cast<std::uint16_t>(members.size() - directory.members) != 0) {
    refuse_zip(place, "its zip directory does not have the members that it declares");
  }
  return members;
}

InputStream open_zip_member(const File& file, const ZipMember& member, const ErrorPlace& place) {
  if (member.is_encrypted || (member.method != kZipStored && member.method != kZipDeflated)) {
    fail(ErrorCode::format, place, "is encrypted, or compressed other than by deflate");
  }
  const std::uint64_t start = zip_content_offset(file, member, place);
  InputStream stream(std::make_unique<FileRange>(file, start, member.stored_bytes), place);
  if (member.method == kZipDeflated) stream = inflated(std::move(stream), DeflateFrame::none);
  return {std::make_unique<CheckedMember>(std::move(stream), member), place};
}

std::size_t ZipWriter::add(std::string name, std::uint64_t size_bytes) {
  members_.push_back({.name = std::move(name), .offset = end_, .size_bytes = size_bytes});
  end_ = written_content_offset(members_.back()) + size_bytes;
  return members_.size() - 1;
}

void ZipWriter::write(std::size_t number, std::span<const std::byte> bytes) {
  if (bytes.empty()) return;
  ZipMember& member = members_[number];
  file_.write_at(written_content_offset(member) + member.stored_bytes, bytes);
  member.stored_bytes += bytes.size();
  member.crc = crc32_gzip_refl(member.crc, reinterpret_cast<const unsigned char*>(bytes.data()),
                               bytes.size());
}

void ZipWriter::finish() {
  std::string directory;
  for (const ZipMember& member : members_) {
    if (member.stored_bytes != member.size_bytes) {
      fail(ErrorCode::corrupt, {.file = file_.name(), .part = "member " + in_quotes(member.name)},
           "the input gave {} bytes for it, but declared {}", member.stored_bytes,
           member.size_bytes);
    }
    const std::string header = zip_member_record(member, false);
    file_.write_at(member.offset, std::as_bytes(std::span(header)));
    directory += zip_member_record(member, true);
  }
  directory += zip_end_records(members_.size(), end_, directory.size());
  file_.write_at(end_, std::as_bytes(std::span(directory)));
}

}  // namespace spmap::detail
