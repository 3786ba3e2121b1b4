// The header and the metadata, to bytes and back. Decoding is safe on any bytes; whether the result
// makes sense is for check_metadata.cpp to say.

#include "layout/metadata.hpp"

#include <algorithm>
#include <cstring>

#include "core/fail.hpp"
#include "core/schema.hpp"
#include "spmap_generated.h"

namespace spmap::detail {
namespace {

/// Tells a damaged spmap file from a file of another kind.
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

using Builder = flatbuffers::FlatBufferBuilder;

constexpr std::string_view kManifestFeature = "manifest";
constexpr std::string_view kUpdatesFeature = "updates";
// A writer that does not know these would leave them out of the next manifest.
constexpr std::string_view kColumnDataFeature = "column_data";
constexpr std::string_view kHintsFeature = "hints";

template <class Enum>
std::uint8_t to_byte(Enum value) {
  return static_cast<std::uint8_t>(value);
}

// Each call on a builder is a statement of its own: the order of arguments differs between
// compilers, and the bytes would with it.
auto encode_entries(Builder& builder, const std::vector<ColumnEntry>& entries) {
  std::vector<flatbuffers::Offset<fb::ColumnEntry>> encoded;
  for (const ColumnEntry& entry : entries) {
    const auto name = builder.CreateString(entry.name);
    encoded.push_back(fb::CreateColumnEntry(builder, name, entry.file));
  }
  return entries.empty() ? 0 : builder.CreateVector(encoded);
}

flatbuffers::Offset<fb::FieldFiles> encode_files(Builder& builder, const FieldFiles& files) {
  if (files == FieldFiles()) return 0;
  const auto present = encode_entries(builder, files.column_data);
  const auto at_update = encode_entries(builder, files.column_data_at_update);
  return fb::CreateFieldFiles(builder, files.values, files.first_shard, files.column_names,
                              files.category_names, present, at_update);
}

flatbuffers::Offset<fb::Field> encode_field(Builder& builder, const FieldInfo& field) {
  const FieldSchema& schema = field.schema;
  const auto name = builder.CreateString(schema.name);
  const auto shape = builder.CreateVector(schema.sample_shape);
  flatbuffers::Offset<flatbuffers::String> given_for;
  if (schema.index_base && !schema.internal.index_base_given_for.empty()) {
    given_for = builder.CreateString(schema.internal.index_base_given_for);
  }
  const auto hints = schema.hints.empty() ? 0 : builder.CreateString(schema.hints);
  const auto files = encode_files(builder, field.files);
  return fb::CreateField(builder, name, to_byte(schema.kind), to_byte(schema.dtype), shape,
                         to_byte(schema.content), to_byte(field.encoding), field.entries,
                         to_byte(size_of(field.pointer_dtype)), to_byte(size_of(field.index_dtype)),
                         field.pointers, field.indices, field.values, field.column_names,
                         field.category_names, field.open_width,
                         static_cast<std::int8_t>(schema.index_base.value_or(-1)), given_for,
                         field.column_data, hints, files);
}

flatbuffers::Offset<fb::Shard> encode_shard(Builder& builder, const ShardEntry& shard) {
  std::vector<fb::FieldShare> shares;
  shares.reserve(shard.fields.size());
  for (const FieldShare& share : shard.fields) {
    shares.emplace_back(share.entries, share.size_bytes, share.width, to_byte(share.encoding),
                        to_byte(size_of(share.index_dtype)));
  }
  const auto name = builder.CreateString(shard.name);
  const auto fields = builder.CreateVectorOfStructs(shares);
  return fb::CreateShard(builder, name, shard.samples, shard.size_bytes, shard.digest.low,
                         shard.digest.high, fields);
}

flatbuffers::Offset<fb::Update> encode_update(Builder& builder, const UpdateInfo& update) {
  std::vector<flatbuffers::Offset<fb::Shard>> files;
  files.reserve(update.side_files.size());
  for (const ShardEntry& file : update.side_files) files.push_back(encode_shard(builder, file));
  const auto list = builder.CreateVector(files);
  return fb::CreateUpdate(builder, update.shards, update.digest.low, update.digest.high, list);
}

/// Copies a buffer into Metadata. Tables may share a vector, so a small buffer could ask for far
/// more memory than its size; the copies are counted against that.
class MetadataDecoder {
 public:
  explicit MetadataDecoder(std::size_t size_bytes) : allowance_bytes_(2 * size_bytes) {}

  Metadata decode(const fb::Metadata& root) {
    Metadata metadata{.samples = root.samples(),
                      .has_sample_axis = root.has_sample_axis(),
                      .piece_bytes = root.piece_size(),
                      .tables_offset = root.tables_offset()};
    read_features(root, metadata);
    if (root.attributes() != nullptr) metadata.attributes = text(*root.attributes());
    if (root.fields()->size() > kMaxFields) {
      fail(ErrorCode::corrupt, "the metadata has {} fields; the limit is {}", root.fields()->size(),
           kMaxFields);
    }
    metadata.fields.reserve(root.fields()->size());
    for (const fb::Field* field : *root.fields()) metadata.fields.push_back(decode(*field));
    for (const fb::Block& block : copy(*root.blocks())) {
      metadata.blocks.push_back({block.offset(), block.size(), block.table_hash()});
    }
    if (metadata.is_manifest && root.shards() != nullptr) {
      for (const fb::Shard* shard : *root.shards()) metadata.shards.push_back(decode(*shard));
    }
    if (metadata.update.has_value() != (root.update() != nullptr)) {
      fail(ErrorCode::corrupt, "the metadata has an update or its feature, but not both");
    }
    if (metadata.update) metadata.update = decode(*root.update());
    return metadata;
  }

 private:
  static void read_features(const fb::Metadata& root, Metadata& metadata) {
    if (root.required_features() == nullptr) return;
    for (const flatbuffers::String* feature : *root.required_features()) {
      const std::string_view name(feature->c_str(), feature->size());
      const auto* const known = std::ranges::find(kRecordFeatureNames, name);
      if (name == kManifestFeature) {
        metadata.is_manifest = true;
      } else if (name == kUpdatesFeature) {
        metadata.update.emplace();
      } else if (known != kRecordFeatureNames.end()) {
        metadata.record_features |= 1U << (known - kRecordFeatureNames.begin());
      } else if (name != kColumnDataFeature && name != kHintsFeature) {
        fail(ErrorCode::unsupported, "it needs the feature {}; a newer spmap is needed",
             in_quotes(name));
      }
    }
  }

  static DType index_dtype(std::uint8_t size_bytes) {
    if (size_bytes == 4) return DType::int32;
    if (size_bytes == 8) return DType::int64;
    fail(ErrorCode::corrupt, "the metadata gives an index size of {}; expected 4 or 8", size_bytes);
  }

  void spend(std::size_t size_bytes) {
    if (size_bytes > allowance_bytes_) fail(ErrorCode::corrupt, "the metadata overlaps itself");
    allowance_bytes_ -= size_bytes;
  }

  std::string text(const flatbuffers::String& stored) {
    spend(stored.size());
    return stored.str();
  }

  // The verifier does not check that 8-byte elements are aligned, so they are copied as bytes.
  template <class Stored, class Element = std::remove_const_t<std::remove_pointer_t<Stored>>>
  std::vector<Element> copy(const flatbuffers::Vector<Stored>& stored) {
    spend(stored.size() * sizeof(Element));
    std::vector<Element> elements(stored.size());
    std::copy_n(stored.Data(), elements.size() * sizeof(Element),
                reinterpret_cast<std::uint8_t*>(elements.data()));
    return elements;
  }

  FieldInfo decode(const fb::Field& field) {
    FieldSchema schema{.name = text(*field.name()),
                       .kind = static_cast<FieldKind>(field.kind()),
                       .dtype = static_cast<DType>(field.dtype()),
                       .sample_shape = copy(*field.sample_shape()),
                       .content = static_cast<Content>(field.content())};
    if (field.index_base() != -1) schema.index_base = field.index_base();
    if (const auto* format = field.index_base_given_for())
      schema.internal.index_base_given_for = text(*format);
    if (field.hints() != nullptr) schema.hints = text(*field.hints());
    return {.schema = std::move(schema),
            .open_width = field.open_width(),
            .encoding = static_cast<Encoding>(field.encoding()),
            .entries = field.entries(),
            .pointer_dtype = index_dtype(field.pointer_size()),
            .index_dtype = index_dtype(field.index_size()),
            .pointers = field.pointers(),
            .indices = field.indices(),
            .values = field.values(),
            .column_names = field.column_names(),
            .category_names = field.category_names(),
            .column_data = field.column_data(),
            .files = field.files() == nullptr ? FieldFiles() : decode(*field.files())};
  }

  FieldFiles decode(const fb::FieldFiles& files) {
    return {
        files.values(),         files.first_shard(),         files.column_names(),
        files.category_names(), decode(files.column_data()), decode(files.column_data_at_update())};
  }

  std::vector<ColumnEntry> decode(
      const flatbuffers::Vector<flatbuffers::Offset<fb::ColumnEntry>>* stored) {
    std::vector<ColumnEntry> entries;
    if (stored == nullptr) return entries;
    spend(stored->size() * sizeof(FileNumber));
    for (const fb::ColumnEntry* entry : *stored) {
      entries.push_back({text(*entry->name()), entry->file()});
    }
    return entries;
  }

  UpdateInfo decode(const fb::Update& stored) {
    UpdateInfo update{stored.shards(), {stored.digest_low(), stored.digest_high()}};
    for (const fb::Shard* file : *stored.side_files()) update.side_files.push_back(decode(*file));
    return update;
  }

  ShardEntry decode(const fb::Shard& shard) {
    ShardEntry entry{.name = text(*shard.name()),
                     .samples = shard.samples(),
                     .size_bytes = shard.size(),
                     .digest = {shard.digest_low(), shard.digest_high()}};
    for (const fb::FieldShare& share : copy(*shard.fields())) {
      entry.fields.push_back({share.entries(), share.size(), share.width(),
                              static_cast<Encoding>(share.encoding()),
                              index_dtype(share.index_size())});
    }
    return entry;
  }

  std::size_t allowance_bytes_;
};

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

Schema Metadata::schema() const {
  Schema result;
  result.reserve(fields.size());
  for (const FieldInfo& field : fields) result.push_back(field.schema);
  return result;
}

const FieldInfo* Metadata::find(std::string_view field) const noexcept {
  const auto found = std::ranges::find_if(
      fields, [field](const FieldInfo& candidate) { return candidate.schema.name == field; });
  return found == fields.end() ? nullptr : &*found;
}

FieldShare Metadata::share_of(const FieldInfo& field) const {
  FieldShare share{field.entries, 0, width_of(field.schema), field.encoding, field.index_dtype};
  for (const BlockNumber block : {field.pointers, field.indices, field.values, field.column_names,
                                  field.category_names, field.column_data}) {
    if (block != kNoBlock) share.size_bytes += blocks[static_cast<std::size_t>(block)].size_bytes;
  }
  return share;
}

Digest Metadata::dataset_digest() const {
  Digest digest = update ? update->digest : Digest();
  for (const ShardEntry& shard : std::span(shards).subspan(update ? update->shards : 0)) {
    digest = digest.followed_by(shard.digest);
  }
  return digest;
}

std::vector<std::string_view> required_features(const Metadata& metadata) {
  std::vector<std::string_view> features;
  const auto any_field = [&](const auto& has) {
    return metadata.is_manifest && std::ranges::any_of(metadata.fields, has);
  };
  if (metadata.is_manifest) features.push_back(kManifestFeature);
  if (metadata.update) features.push_back(kUpdatesFeature);
  if (any_field([](const FieldInfo& field) { return field.column_data != kNoBlock; })) {
    features.push_back(kColumnDataFeature);
  }
  const auto needs_hints = [](const FieldInfo& field) {
    // Calls that release 1 had give these two, and it reads what they write.
    constexpr const char* kOptional = R"({"nullable":null,"stale_columns":null})";
    return !field.schema.hints.empty() && !patch_attributes(field.schema.hints, kOptional).empty();
  };
  if (any_field(needs_hints)) features.push_back(kHintsFeature);
  for (std::size_t bit = 0; bit < kRecordFeatureNames.size(); ++bit) {
    if ((metadata.record_features >> bit & 1) != 0) features.push_back(kRecordFeatureNames[bit]);
  }
  return features;
}

std::vector<std::byte> encode_metadata(const Metadata& metadata) {
  Builder builder;
  std::vector<flatbuffers::Offset<fb::Field>> fields;
  std::vector<flatbuffers::Offset<fb::Shard>> shards;
  std::vector<flatbuffers::Offset<flatbuffers::String>> features;
  std::vector<fb::Block> blocks;
  for (const FieldInfo& field : metadata.fields) fields.push_back(encode_field(builder, field));
  for (const ShardEntry& shard : metadata.shards) shards.push_back(encode_shard(builder, shard));
  for (const BlockInfo& block : metadata.blocks) {
    blocks.emplace_back(block.offset, block.size_bytes, block.table_hash);
  }
  for (const std::string_view feature : required_features(metadata)) {
    features.push_back(builder.CreateString(std::string(feature)));
  }
  const auto feature_list = builder.CreateVector(features);
  const auto field_list = builder.CreateVector(fields);
  const auto block_list = builder.CreateVectorOfStructs(blocks);
  const auto shard_list = metadata.is_manifest ? builder.CreateVector(shards) : 0;
  const auto attributes =
      metadata.attributes.empty() ? 0 : builder.CreateString(metadata.attributes);
  const auto update = metadata.update ? encode_update(builder, *metadata.update) : 0;
  builder.Finish(fb::CreateMetadata(
      builder, feature_list, metadata.samples, metadata.has_sample_axis, field_list, block_list,
      metadata.piece_bytes, metadata.tables_offset, attributes, shard_list, update));
  const auto* bytes = reinterpret_cast<const std::byte*>(builder.GetBufferPointer());
  return {bytes, bytes + builder.GetSize()};
}

Metadata decode_metadata(std::span<const std::byte> bytes) {
  flatbuffers::Verifier verifier(reinterpret_cast<const std::uint8_t*>(bytes.data()), bytes.size());
  if (bytes.size() < 8 || !fb::VerifyMetadataBuffer(verifier)) {
    fail(ErrorCode::corrupt, "the metadata is not a valid FlatBuffers buffer");
  }
  return MetadataDecoder(bytes.size()).decode(*fb::GetMetadata(bytes.data()));
}

}  // namespace spmap::detail
