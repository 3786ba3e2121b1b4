#include "layout/forgery.hpp"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <algorithm>
#include <cstring>
#include <stdexcept>

namespace spmap::test {
namespace {

constexpr std::size_t kHeaderBytes = 64;

void put_number(Bytes& file, std::size_t offset, std::uint64_t value) {
  std::memcpy(file.data() + offset, &value, sizeof value);
}

bool lies_within(std::uint64_t offset, std::uint64_t size, std::uint64_t limit) {
  return offset <= limit && size <= limit - offset;
}

/// None for a block that lies outside the first `limit` bytes.
std::uint64_t piece_count(const forged::Block& block, std::uint64_t piece_size,
                          std::uint64_t limit) {
  if (piece_size == 0 || !lies_within(block.offset(), block.size(), limit)) return 0;
  return block.size() / piece_size + (block.size() % piece_size == 0 ? 0 : 1);
}

void repair_file(Bytes& file, bool with_inner_files);

/// A block of column data is a file, with checksums of its own.
void repair_if_file(std::span<std::byte> block) {
  if (block.size() < kHeaderBytes || std::memcmp(block.data(), "\x89SPM", 4) != 0) return;
  Bytes inner(block.begin(), block.end());
  repair_file(inner, false);
  std::ranges::copy(inner, block.begin());
}

void repair_tables(Bytes& file, std::uint64_t metadata_offset, bool with_inner_files) {
  const auto* start = reinterpret_cast<const std::uint8_t*>(file.data() + metadata_offset);
  flatbuffers::Verifier verifier(start, file.size() - metadata_offset);
  if (metadata_offset % 8 != 0 || !forged::VerifyMetadataBuffer(verifier)) return;
  const forged::Metadata* metadata = forged::GetMetadata(start);
  const std::uint64_t piece_size = metadata->piece_size();
  std::uint64_t table = metadata->tables_offset();

  // The hashes may overwrite other metadata that shares their bytes, so it is read first.
  const std::uint8_t* listed = metadata->blocks()->Data();
  std::vector<forged::Block> blocks(metadata->blocks()->size());
  if (blocks.empty()) return;
  std::memcpy(blocks.data(), listed, blocks.size() * sizeof(forged::Block));
  std::size_t hash_offset = metadata_offset + (listed - start) + 16;
  for (const forged::Block& block : blocks) {
    const std::uint64_t pieces = piece_count(block, piece_size, metadata_offset);
    if (!lies_within(table, pieces * 8, metadata_offset)) return;
    if (with_inner_files && pieces != 0) repair_if_file({&file[block.offset()], block.size()});
    for (std::uint64_t piece = 0; piece < pieces; ++piece) {
      const std::uint64_t first = piece * piece_size;
      put_number(
          file, table + piece * 8,
          XXH3_64bits(&file[block.offset() + first], std::min(piece_size, block.size() - first)));
    }
    put_number(file, hash_offset, XXH3_64bits(file.data() + table, pieces * 8));
    table += pieces * 8;
    hash_offset += sizeof(forged::Block);
  }
}

void repair_file(Bytes& file, bool with_inner_files) {
  if (file.size() < kHeaderBytes) return;
  const std::uint64_t offset = number_at(file, kMetadataOffsetAt);
  if (offset >= kHeaderBytes && offset < file.size()) {
    repair_tables(file, offset, with_inner_files);
    const XXH128_hash_t digest = XXH3_128bits(&file[offset], file.size() - offset);
    put_number(file, kMetadataSizeAt, file.size() - offset);
    put_number(file, kDigestAt, digest.low64);
    put_number(file, kDigestAt + 8, digest.high64);
  }
  set_header_number(file, kFileSizeAt, file.size());
}

}  // namespace

Forgery::Forgery(const Bytes& file) {
  forged::GetMetadata(file.data() + number_at(file, kMetadataOffsetAt))->UnPackTo(&metadata);
  body.assign(file.data(), file.data() + metadata.tables_offset);
}

forged::FieldT& Forgery::field(std::string_view name) {
  for (const auto& field : metadata.fields) {
    if (field->name == name) return *field;
  }
  throw std::out_of_range("no such field");
}

void Forgery::move_block(std::int64_t position, std::uint64_t offset) {
  metadata.blocks.at(position) = {offset, metadata.blocks.at(position).size(), 0};
}

void Forgery::resize_block(std::int64_t position, std::uint64_t size) {
  metadata.blocks.at(position) = {metadata.blocks.at(position).offset(), size, 0};
}

Bytes Forgery::seal() const {
  Bytes file = body;
  for (const forged::Block& block : metadata.blocks) {
    file.resize(file.size() + 8 * piece_count(block, metadata.piece_size, body.size()));
  }
  put_number(file, kMetadataOffsetAt, file.size());
  flatbuffers::FlatBufferBuilder builder;
  builder.Finish(forged::Metadata::Pack(builder, &metadata));
  const auto* packed = reinterpret_cast<const std::byte*>(builder.GetBufferPointer());
  file.insert(file.end(), packed, packed + builder.GetSize());
  repair_checksums(file);
  return file;
}

std::uint64_t number_at(const Bytes& file, std::size_t offset) {
  std::uint64_t value = 0;
  std::memcpy(&value, file.data() + offset, sizeof value);
  return value;
}

void set_header_number(Bytes& file, HeaderOffset offset, std::uint64_t value) {
  put_number(file, offset, value);
  put_number(file, kHeaderHashAt, XXH3_64bits(file.data(), kHeaderHashAt));
}

void repair_checksums(Bytes& file) { repair_file(file, true); }

}  // namespace spmap::test
