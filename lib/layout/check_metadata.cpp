// The rules of format/SPEC.md for decoded metadata. A reader relies on them for the bounds of every
// block, and the writer applies them to its own file before publishing it.

#include <algorithm>

#include "codec/packed.hpp"
#include "core/fail.hpp"
#include "core/schema.hpp"
#include "core/structure.hpp"
#include "layout/check_manifest.hpp"

namespace spmap::detail {
namespace {

constexpr ErrorCode kCorrupt = ErrorCode::corrupt;

void check_block_places(const Metadata& metadata, const Header& header) {
  if (!std::has_single_bit(metadata.piece_bytes) || metadata.piece_bytes < 512 ||
      metadata.piece_bytes > 1U << 20U) {
    fail(kCorrupt, "the piece size is {}; expected a power of two from 512 to 2^20",
         metadata.piece_bytes);
  }
  const std::uint64_t tables = metadata.tables_offset;
  if (tables < sizeof(Header) || tables % 8 != 0 || tables > header.metadata_offset ||
      header.file_size - tables < kBytesAfterBlocks) {
    fail(kCorrupt, "the checksum tables cannot start at byte {}", tables);
  }
  std::uint64_t end = sizeof(Header);
  std::uint64_t pieces = 0;
  for (std::size_t i = 0; i < metadata.blocks.size(); ++i) {
    const BlockInfo& block = metadata.blocks[i];
    if (block.offset < end) fail(kCorrupt, "block {} overlaps what comes before it", i);
    if (block.offset > tables || block.size_bytes > tables - block.offset) {
      fail(kCorrupt, "block {} ({} bytes at byte {}) lies outside the file's blocks", i,
           block.size_bytes, block.offset);
    }
    if (block.offset % block_alignment(block.size_bytes) != 0) {
      fail(kCorrupt, "block {} is not aligned: it starts at byte {}", i, block.offset);
    }
    end = block.offset + block.size_bytes;
    pieces += metadata.piece_count(block);
  }
  if (pieces * 8 != header.metadata_offset - tables) {
    fail(kCorrupt, "the checksum tables have {} bytes, but there are {} pieces",
         header.metadata_offset - tables, pieces);
  }
}

/// Hands each block to at most one purpose.
class BlockClaims {
 public:
  explicit BlockClaims(const Metadata& metadata)
      : blocks_(metadata.blocks), taken_(metadata.blocks.size()) {}

  /// Returns the block's size.
  std::uint64_t claim(BlockNumber block, std::string_view role) {
    const auto position = static_cast<std::size_t>(block);
    if (position >= blocks_.size()) fail(kCorrupt, "its {} block {} does not exist", role, block);
    if (taken_[position]) fail(kCorrupt, "its {} block {} overlaps another's", role, block);
    taken_[position] = true;
    return blocks_[position].size_bytes;
  }

  void claim(BlockNumber block, std::string_view role, std::uint64_t count, DType dtype) {
    const std::uint64_t size_bytes = claim(block, role);
    if (size_bytes % size_of(dtype) == 0 && size_bytes / size_of(dtype) == count) return;
    fail(kCorrupt, "its {} block has {} bytes, which are not {} values of {}", role, size_bytes,
         count, name_of(dtype));
  }

  static void require_none(BlockNumber block, std::string_view role) {
    if (block != kNoBlock) fail(kCorrupt, "it has a {} block that it cannot use", role);
  }

 private:
  const std::vector<BlockInfo>& blocks_;
  std::vector<bool> taken_;
};

void check_data_blocks(const Metadata& metadata, const FieldInfo& field, BlockClaims& claims) {
  const std::int64_t samples = metadata.samples;
  const FieldSchema& schema = field.schema;
  check_share(schema, {field.entries, 0, width_of(schema), field.encoding}, samples);
  const auto entries = static_cast<std::uint64_t>(field.entries);
  const bool sparse = schema.kind == FieldKind::sparse;
  if (sparse && field.index_dtype == DType::int32 && unit_size(schema) > kInt32Max) {
    fail(kCorrupt, "int32 indices cannot cover the shape {}", shape_text(schema.sample_shape));
  }
  if (schema.kind == FieldKind::dense) {
    BlockClaims::require_none(field.pointers, "pointer");
  } else {
    claims.claim(field.pointers, "pointer", static_cast<std::uint64_t>(samples) + 1,
                 field.pointer_dtype);
  }
  if (sparse && field.encoding == Encoding::plain) {
    claims.claim(field.indices, "index", entries, field.index_dtype);
  } else {
    BlockClaims::require_none(field.indices, "index");
  }
  if (field.encoding == Encoding::plain) {
    claims.claim(field.values, "value", entries, schema.dtype);
    return;
  }
  const std::size_t per_byte =
      entries_per_byte_limit((metadata.record_features & kRunsFeature) != 0);
  const std::uint64_t record_bytes = claims.claim(field.values, "record");
  if (record_bytes < kRecordPaddingBytes || entries / per_byte > record_bytes) {
    fail(kCorrupt, "its record block of {} bytes cannot hold {} entries and its padding",
         record_bytes, entries);
  }
}

void check_field_blocks(const Metadata& metadata, const FieldInfo& field, BlockClaims& claims) {
  const FieldSchema& schema = field.schema;
  if (grows(schema) ||
      (field.open_width && (schema.kind != FieldKind::sparse || schema.sample_shape.empty()))) {
    fail(kCorrupt, "it cannot have an open width with the shape {}",
         shape_text(schema.sample_shape));
  }
  at_place({.part = "its hints"}, [&] { check_attributes(schema.hints); });
  if (field.column_names != kNoBlock) claims.claim(field.column_names, "column name");
  if (field.category_names != kNoBlock) claims.claim(field.category_names, "category name");
  if (schema.kind == FieldKind::ragged || schema.sample_shape.empty()) {
    BlockClaims::require_none(field.column_data, "column data");
  } else if (field.column_data != kNoBlock &&
             claims.claim(field.column_data, "column data") < sizeof(Header)) {
    fail(kCorrupt, "its column data block is too small for a file");
  }
  if (!metadata.is_manifest) return check_data_blocks(metadata, field, claims);
  for (const BlockNumber block : {field.pointers, field.indices, field.values}) {
    BlockClaims::require_none(block, "data");
  }
}

void check_sample_axis(const Metadata& metadata) {
  if (metadata.samples < 0 || (metadata.fields.empty() && metadata.samples != 0)) {
    fail(kCorrupt, "there are {} samples in {} fields", metadata.samples, metadata.fields.size());
  }
  if (metadata.has_sample_axis) return;
  if (metadata.is_manifest || metadata.samples != 1 || metadata.fields.size() != 1 ||
      metadata.fields[0].schema.kind != FieldKind::sparse ||
      metadata.fields[0].schema.sample_shape.size() != 1) {
    fail(kCorrupt, "only a lone sparse tensor of rank 1 may lack a sample axis");
  }
}

}  // namespace

void check_metadata(const Metadata& metadata, const Header& header) {
  try {
    check_block_places(metadata, header);
    check_sample_axis(metadata);
    check_schema(metadata.schema());
    check_attributes(metadata.attributes);
    BlockClaims claims(metadata);
    for (const FieldInfo& field : metadata.fields) {
      try {
        check_field_blocks(metadata, field, claims);
      } catch (const Error& error) {
        throw placed({.field = field.schema.name}, error);
      }
    }
    check_listed_files(metadata);
  } catch (const Error& error) {
    fail(kCorrupt, error.place(), "the metadata is invalid: {}", error.cause());
  }
}

}  // namespace spmap::detail
