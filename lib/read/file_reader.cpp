#include "read/file_reader.hpp"

#include <algorithm>
#include <bit>

#include "codec/packed.hpp"
#include "core/fail.hpp"
#include "core/schema.hpp"
#include "io/mapping.hpp"
#include "read/staging.hpp"

namespace spmap::detail {

static_assert(kRecordPaddingBytes <= kBytesAfterBlocks);

FileReader::FileReader(std::shared_ptr<Source> source, const Source::Access& access, bool verify)
    : source_(std::move(source)) {
  read_metadata();
  source_->settle(access);
  set_up_blocks(verify);
  if (metadata_.is_manifest) return;
  fields_.reserve(metadata_.fields.size());
  for (const FieldInfo& info : metadata_.fields) fields_.push_back(make_field_reader(info));
}

std::unique_ptr<FileReader> FileReader::afresh() const {
  auto reader = std::make_unique<FileReader>(source_, Source::Access(), true);
  if (reader->header_.digest != header_.digest) {
    fail(ErrorCode::corrupt, "{}: the file was changed after it was opened", name());
  }
  return reader;
}

void FileReader::read_metadata() {
  const auto naming_the_file = [this](const auto& step) {
    try {
      step();
    } catch (const Error& error) {
      fail_within(name(), error);
    }
  };
  std::vector<std::byte> bytes(std::min<std::uint64_t>(source_->size_bytes(), sizeof(Header)));
  source_->read(0, bytes);
  naming_the_file([&] { header_ = parse_header(bytes, source_->size_bytes()); });
  if (source_->is_file() && source_->size_bytes() != header_.file_size) {
    fail(ErrorCode::corrupt, "{}: there are {} bytes after the file's end at byte {}", name(),
         source_->size_bytes() - header_.file_size, header_.file_size);
  }
  bytes.resize(header_.metadata_size);
  source_->read(header_.metadata_offset, bytes);
  naming_the_file([&] {
    if (Digest::of(bytes) != header_.digest) {
      fail(ErrorCode::corrupt, "the metadata is damaged: its checksum does not match");
    }
    metadata_ = decode_metadata(bytes);
    check_metadata(metadata_, header_);
  });
}

void FileReader::set_up_blocks(bool verify) {
  const auto words_for = [this](const BlockInfo& block) {
    return (metadata_.piece_count(block) + 63) / 64;
  };
  std::uint64_t words = 0;
  for (const BlockInfo& block : metadata_.blocks) words += words_for(block);
  if (verify) verified_bits_ = allocate_zeroed_words(words);
  BlockReader::Setup setup{source_.get(),
                           {},
                           metadata_.tables_offset,
                           static_cast<unsigned>(std::countr_zero(metadata_.piece_bytes)),
                           verified_bits_.get()};
  for (const BlockInfo& block : metadata_.blocks) {
    setup.info = block;
    blocks_.emplace_back(setup);
    setup.table_offset += metadata_.piece_count(block) * 8;
    if (verify) setup.verified_bits += words_for(block);
  }
}

FieldReader FileReader::make_field_reader(const FieldInfo& info) const {
  const FieldSchema& schema = info.schema;
  FieldReader field;
  field.source = source_.get();
  field.info = &info;
  field.values = &block(info.values);
  field.pointer_bytes = static_cast<std::uint8_t>(size_of(info.pointer_dtype));
  if (info.pointers != kNoBlock) field.pointers = &block(info.pointers);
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
  if (field.pointers != nullptr) field.mapped_pointers = field.pointers->data();
  if (field.indices != nullptr) field.mapped_indices = field.indices->data();
  field.mapped_values = field.values->data();
  return field;
}

const FieldReader& FileReader::field(std::string_view name) const {
  return fields_.at(static_cast<std::size_t>(metadata_.find(name) - metadata_.fields.data()));
}

Names FileReader::read_names(const FieldInfo& field, BlockNumber number) const {
  if (number == kNoBlock) return {};
  try {
    Staging staging;
    const BlockReader& names = block(number);
    return decode_names({names.read(0, names.size_bytes(), staging), names.size_bytes()});
  } catch (const Error& error) {
    fail_within(fmt::format("{}: field {}: its {} names", name(), in_quotes(field.schema.name),
                            number == field.column_names ? "column" : "category"),
                error);
  }
}

FieldNames FileReader::read_names(const FieldInfo& field) const {
  return {read_names(field, field.column_names), read_names(field, field.category_names)};
}

}  // namespace spmap::detail
