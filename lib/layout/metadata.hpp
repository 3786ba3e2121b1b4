#pragma once

// Everything in a file but its samples, as plain structs: the header, the metadata of
// format/spmap.fbs, the lists of names and the attributes. format/SPEC.md has the bytes. Only
// metadata.cpp sees FlatBuffers. No error here names the file, which the caller adds.

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "codec/features.hpp"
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

/// Checks the first bytes, up to 64, of a file of `size_bytes`.
Header parse_header(std::span<const std::byte> bytes, std::uint64_t size_bytes);

}  // namespace spmap::detail

namespace spmap::detail {

inline constexpr std::uint64_t kPieceBytes = 4096;
/// A position in Metadata::blocks.
using BlockNumber = std::int64_t;
inline constexpr BlockNumber kNoBlock = -1;
/// At least this much of a file follows every block, so kernels may read past a block's end.
inline constexpr std::uint64_t kBytesAfterBlocks = 64;

constexpr std::uint64_t block_alignment(std::uint64_t size_bytes) {
  return size_bytes < 4096 ? 64 : 4096;
}

struct BlockInfo {
  std::uint64_t offset = 0;
  std::uint64_t size_bytes = 0;
  std::uint64_t table_hash = 0;  ///< The checksum of the checksums of its pieces.
};

/// A position in UpdateInfo::side_files.
using FileNumber = std::int64_t;
inline constexpr FileNumber kNoFile = -1;

struct ColumnEntry {
  std::string name{};
  FileNumber file = kNoFile;

  bool operator==(const ColumnEntry&) const = default;
};

/// What a field of an updated dataset has in side files.
struct FieldFiles {
  FileNumber values = kNoFile;  ///< It holds the samples of the shards before `first_shard`.
  std::int64_t first_shard = 0;
  FileNumber column_names = kNoFile;
  FileNumber category_names = kNoFile;
  std::vector<ColumnEntry> column_data{};
  /// For opening the dataset as it was before the appends that have followed the last update.
  std::vector<ColumnEntry> column_data_at_update{};

  bool operator==(const FieldFiles&) const = default;
};

struct FieldInfo {
  FieldSchema schema{};
  bool open_width = false;  ///< The first size came from the data, so appends may grow it.
  Encoding encoding = Encoding::plain;
  std::int64_t entries = 0;
  DType pointer_dtype = DType::int32;
  DType index_dtype = DType::int32;
  BlockNumber pointers = kNoBlock;
  BlockNumber indices = kNoBlock;
  BlockNumber values = kNoBlock;
  BlockNumber column_names = kNoBlock;
  BlockNumber category_names = kNoBlock;
  BlockNumber column_data = kNoBlock;  ///< See dataset/column_data.hpp.
  FieldFiles files{};

  /// In a manifest, whether that shard holds the field's present values.
  bool is_in_shard(std::size_t shard) const noexcept {
    return static_cast<std::int64_t>(shard) >= files.first_shard;
  }
};

inline bool has_column_data(const FieldInfo& field) noexcept {
  return field.column_data != kNoBlock || !field.files.column_data.empty();
}

/// What one shard holds of one field.
struct FieldShare {
  std::int64_t entries = 0;
  std::uint64_t size_bytes = 0;
  std::int64_t width = 0;
  Encoding encoding = Encoding::plain;
  DType index_dtype = DType::int32;

  bool operator==(const FieldShare&) const = default;
};

/// One line of a manifest.
struct ShardEntry {
  std::string name{};
  std::int64_t samples = 0;
  std::uint64_t size_bytes = 0;
  Digest digest{};
  std::vector<FieldShare> fields{};
};

/// What a manifest has from the dataset's first update on.
struct UpdateInfo {
  /// The number of shards, and the dataset's digest, right after the last update.
  std::int64_t shards = 0;
  Digest digest{};
  std::vector<ShardEntry> side_files{};
};

struct Metadata {
  std::int64_t samples = 0;
  bool has_sample_axis = true;
  std::vector<FieldInfo> fields{};
  std::vector<BlockInfo> blocks{};
  std::uint64_t piece_bytes = kPieceBytes;
  std::uint64_t tables_offset = 0;
  std::string attributes{};  ///< Empty for none.
  bool is_manifest = false;
  std::vector<ShardEntry> shards{};
  /// What its packed records need. A manifest has those of all its shards, so that a reader that
  /// lacks one fails when it opens the dataset, and not in mid-epoch.
  RecordFeatures record_features = 0;
  std::optional<UpdateInfo> update{};

  Schema schema() const;
  /// Null if there is no such field.
  const FieldInfo* find(std::string_view field) const noexcept;
  FieldShare share_of(const FieldInfo& field) const;
  std::span<const ShardEntry> side_files() const noexcept {
    return update ? update->side_files : std::span<const ShardEntry>();
  }
  /// The manifest must list it.
  const ShardEntry& side_file(FileNumber file) const noexcept {
    return side_files()[static_cast<std::size_t>(file)];
  }
  /// Of the dataset that a manifest describes.
  Digest dataset_digest() const;
  std::uint64_t piece_count(const BlockInfo& block) const noexcept {
    return (block.size_bytes + piece_bytes - 1) / piece_bytes;
  }
};

/// What a reader must know for this file.
std::vector<std::string_view> required_features(const Metadata& metadata);

/// It checks nothing, so that tests can make wrong files.
std::vector<std::byte> encode_metadata(const Metadata& metadata);
/// `bytes` must be 8-byte aligned.
Metadata decode_metadata(std::span<const std::byte> bytes);

/// An error (corrupt) unless the metadata obeys format/SPEC.md, so that every block has its place
/// in the file and the size that its field needs.
void check_metadata(const Metadata& metadata, const Header& header);

using Names = std::vector<std::string>;

/// The names that go with one field.
struct FieldNames {
  Names columns{};
  Names categories{};
};

std::vector<std::byte> encode_names(const Names& names);
/// A malformed block is an error (corrupt).
Names decode_names(std::span<const std::byte> block);

/// Takes the longer of two lists, one of which must start with the other: otherwise the same number
/// would mean two things. `what` is "column" or "category".
void merge_names(Names& names, const Names& other, std::string_view what);

/// An error (invalid_argument) unless `json` is empty or a JSON object within the limits.
void check_attributes(std::string_view json);

/// The keys of both checked objects; those of `added` win.
std::string merge_attributes(const std::string& existing, const std::string& added);
/// The same, but a key that is null in `changes` is removed. Empty if no key is left.
std::string patch_attributes(const std::string& existing, const std::string& changes);

}  // namespace spmap::detail
