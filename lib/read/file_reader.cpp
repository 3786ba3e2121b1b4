#include "read/file_reader.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <bit>
#include <new>

#include "codec/packed.hpp"
#include "core/fail.hpp"
#include "core/schema.hpp"
#include "remote/remote_reader.hpp"
#include "remote/scope.hpp"

namespace spmap::detail {
namespace {

static_assert(kRecordPaddingBytes <= kBytesAfterBlocks);

/// Many words get pages of their own, which cost nothing until they are touched. So opening takes
/// the same time for a file of any size.
std::shared_ptr<std::uint64_t> allocate_zeroed_words(std::size_t count) {
  const std::size_t size_bytes = count * sizeof(std::uint64_t);
  if (size_bytes <= std::size_t{64} << 10) {
    return {new std::uint64_t[count](), std::default_delete<std::uint64_t[]>()};
  }
  void* words = mmap(nullptr, size_bytes, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (words == MAP_FAILED) throw std::bad_alloc();
  return {static_cast<std::uint64_t*>(words),
          [size_bytes](void* data) { munmap(data, size_bytes); }};
}

}  // namespace

Extent FieldReader::extent_of(std::int64_t first, std::int64_t end) const {
  const auto first_row = static_cast<std::uint64_t>(first);
  const auto end_row = static_cast<std::uint64_t>(end);
  if (pointers == nullptr) return {first_row, end_row - first_row};
  if (pointers->is_ready()) {
    return extent_between(mapped_pointers + first_row * pointer_bytes,
                          mapped_pointers + end_row * pointer_bytes);
  }
  const std::byte* stored[2] = {};
  Fetcher fetcher;
  fetcher.add(*pointers, first_row * pointer_bytes, pointer_bytes, stored[0]);
  fetcher.add(*pointers, end_row * pointer_bytes, pointer_bytes, stored[1]);
  fetcher.finish();
  return extent_between(stored[0], stored[1]);
}

void FieldReader::refuse_pointers(std::uint64_t first, std::uint64_t end) const {
  const auto from = static_cast<std::int64_t>(first);
  const auto to = static_cast<std::int64_t>(end);
  if (from > to) fail(ErrorCode::corrupt, "the row pointers go down, from {} to {}", from, to);
  fail(ErrorCode::corrupt, "the row pointers {} and {} are out of range; expected 0 to {}", from,
       to, pointer_end);
}

FileReader::FileReader(const std::filesystem::path& path, std::string name,
                       const Source::Access& access, bool verify) {
  if (const RemoteOptions* const remote = remote_options_for(path, {})) {
    source_ = std::make_shared<RemoteReader>(*remote)->open(path, access.allows_tail);
    read_metadata(*source_);
  } else {
    source_ = open_source(path, std::move(name), access,
                          [&](const Source& unmapped) { read_metadata(unmapped); });
  }
  find_tail(access.allows_tail);
  set_up_blocks(verify);
}

FileReader::FileReader(std::shared_ptr<const Source> source, bool allows_tail, bool verify)
    : FileReader(std::move(source), verify) {
  find_tail(allows_tail);
}

void FileReader::find_tail(bool is_allowed) {
  tail_bytes_ = source_->size_bytes() - header_.file_size;
  if (!is_allowed) at_place({.file = name()}, [&] { require_no_tail(); });
}

FileReader::FileReader(std::shared_ptr<const Source> source, bool verify)
    : source_(std::move(source)) {
  read_metadata(*source_);
  set_up_blocks(verify);
}

std::shared_ptr<const FileReader> FileReader::reopen_unverified() const {
  return reopen(source_->is_remote() ? source_->without_cache() : source_, true);
}

std::unique_ptr<const FileReader> FileReader::reopen_direct() const {
  // A private image may have been changed, and then differs from its file.
  const bool may = source_->location() != nullptr && !source_->is_writable();
  const std::shared_ptr<const Source> direct = may ? direct_source(source_, false, true) : nullptr;
  return reopen(direct ? direct : source_, verifies_);
}

std::unique_ptr<const FileReader> FileReader::reopen(std::shared_ptr<const Source> source,
                                                     bool verify) const {
  auto reader = std::make_unique<const FileReader>(std::move(source), verify);
  if (reader->header_.digest != header_.digest) {
    fail(ErrorCode::corrupt, {.file = name()}, "the file was changed after it was opened");
  }
  return reader;
}

void FileReader::require_no_tail() const {
  if (tail_bytes_ == 0) return;
  fail(ErrorCode::corrupt,
       "there are {} bytes after the file's end at byte {}; `spmap convert --skip-damaged` copies "
       "the samples without them",
       tail_bytes_, header_.file_size);
}

void FileReader::read_metadata(const Source& source) try {
  std::vector<std::byte> bytes(std::min<std::uint64_t>(source.size_bytes(), sizeof(Header)));
  source.read(0, bytes);
  header_ = parse_header(bytes, source.size_bytes());
  bytes.resize(header_.metadata_size);
  source.read(header_.metadata_offset, bytes);
  while (Digest::of(bytes) != header_.digest) {
    if (!source.distrust(std::array{ByteRange{header_.metadata_offset, header_.file_size}})) {
      fail(ErrorCode::corrupt, "the metadata is damaged: its checksum does not match");
    }
    source.read(header_.metadata_offset, bytes);
  }
  metadata_ = decode_metadata(bytes);
  check_metadata(metadata_, header_);
} catch (const Error& error) {
  throw placed({.file = source.name()}, error);
}

void FileReader::set_up_blocks(bool verify) {
  // Only the checksums tell a store's bytes from those of a later version, or of a bad cache.
  verifies_ = verify = verify || source_->is_remote();
  const bool has_bits = verify && source_->mapping() != nullptr;
  const auto words_for = [&](const BlockInfo& block) {
    return has_bits ? (metadata_.piece_count(block) + 63) / 64 : 0;
  };
  std::uint64_t words = 0;
  for (const BlockInfo& block : metadata_.blocks) words += words_for(block);
  if (has_bits) verified_bits_ = allocate_zeroed_words(words);

  const Block::File file{
      source_.get(), &header_, static_cast<unsigned>(std::countr_zero(metadata_.piece_bytes)),
      verify,        &held_,   metadata_.samples};
  std::uint64_t table_offset = metadata_.tables_offset;
  std::uint64_t* bits = verified_bits_.get();
  for (const BlockInfo& block : metadata_.blocks) {
    blocks_.emplace_back(file, block, table_offset, bits);
    table_offset += metadata_.piece_count(block) * sizeof(std::uint64_t);
    bits += words_for(block);
  }
  if (metadata_.is_manifest) return;
  fields_.reserve(metadata_.fields.size());
  for (const FieldInfo& info : metadata_.fields) fields_.push_back(make_field_reader(info));
}

FieldReader FileReader::make_field_reader(const FieldInfo& info) const {
  const FieldSchema& schema = info.schema;
  FieldReader field;
  field.info = &info;
  field.values = &block(info.values);
  if (info.pointers != kNoBlock) {
    field.pointers = &block(info.pointers);
    field.pointer_bytes = static_cast<std::uint8_t>(size_of(info.pointer_dtype));
    field.mapped_pointers = field.pointers->mapped();
  }
  if (info.encoding == Encoding::packed) {
    field.form = Form::packed;
    field.unit_bytes = 1;
    field.pointer_end = field.values->size_bytes() - kRecordPaddingBytes;
  } else if (schema.kind == FieldKind::sparse) {
    field.form = info.index_dtype == DType::int32 ? Form::int32_indices : Form::int64_indices;
    field.indices = &block(info.indices);
    field.index_bytes = static_cast<std::uint8_t>(size_of(info.index_dtype));
    field.unit_bytes = size_of(schema.dtype);
    field.pointer_end = static_cast<std::uint64_t>(info.entries);
  } else {
    const std::int64_t unit = unit_size(schema);
    field.unit_bytes = static_cast<std::uint64_t>(unit) * size_of(schema.dtype);
    field.pointer_end = static_cast<std::uint64_t>(unit == 0 ? 0 : info.entries / unit);
  }
  if (field.indices != nullptr) field.mapped_indices = field.indices->mapped();
  field.mapped_values = field.values->mapped();
  return field;
}

const FieldReader& FileReader::field(std::string_view name) const {
  return fields_.at(static_cast<std::size_t>(metadata_.find(name) - metadata_.fields.data()));
}

Names FileReader::read_names(const FieldInfo& field, BlockNumber number) const {
  if (number == kNoBlock) return {};
  const char* const part = number == field.column_names ? "its column names" : "its category names";
  return at_place({.file = name(), .field = field.schema.name, .part = part}, [&] {
    Fetcher fetcher;
    const Block& names = block(number);
    return decode_names({fetcher.fetch(names, 0, names.size_bytes()), names.size_bytes()});
  });
}

FieldNames FileReader::read_names(const FieldInfo& field) const {
  return {read_names(field, field.column_names), read_names(field, field.category_names)};
}

}  // namespace spmap::detail
