#include "write/block_writer.hpp"

#include <algorithm>

#include "core/fail.hpp"
#include "core/threads.hpp"

namespace spmap::detail {

BlockWriter::BlockWriter(Output& output, SpillFile& spill, int threads)
    : output_(output), threads_(threads), tables_(spill, std::size_t{1} << 20) {
  output_.append(std::array<std::byte, sizeof(Header)>{});
}

void BlockWriter::append(std::span<const std::byte> bytes) {
  if (!partial_piece_.empty()) {
    const auto filling = bytes.first(std::min(bytes.size(), kPieceBytes - partial_piece_.size()));
    partial_piece_.insert(partial_piece_.end(), filling.begin(), filling.end());
    if (partial_piece_.size() < kPieceBytes) return;
    write_pieces(partial_piece_);
    bytes = bytes.subspan(filling.size());
  }
  const std::size_t whole_bytes = bytes.size() - bytes.size() % kPieceBytes;
  if (whole_bytes != 0) write_pieces(bytes.first(whole_bytes));
  const auto rest = bytes.subspan(whole_bytes);
  partial_piece_.assign(rest.begin(), rest.end());
}

void BlockWriter::write_pieces(std::span<const std::byte> bytes) {
  // The first call has a whole piece or the whole block, which is enough to choose the alignment.
  if (block_.size_bytes == 0) {
    output_.pad_to(block_alignment(bytes.size()));
    block_.offset = output_.size_bytes();
  }
  block_.size_bytes += bytes.size();
  checksums_.clear();
  const auto hash_or_write = [&](std::size_t task) {
    if (task == 0) return output_.append(bytes);
    for (std::size_t first = 0; first < bytes.size(); first += kPieceBytes) {
      checksums_.push_back(
          checksum(bytes.subspan(first, std::min(kPieceBytes, bytes.size() - first))));
    }
  };
  parallel_for(2, bytes.size() >= 4U << 20U ? threads_ : 1, hash_or_write);
  const auto table = std::as_bytes(std::span(checksums_));
  table_hash_.add(table);
  tables_.append_copy(DType::uint8, table);
}

BlockNumber BlockWriter::end_block() {
  write_pieces(partial_piece_);
  partial_piece_.clear();
  block_.table_hash = table_hash_.finish();
  blocks_.push_back(std::exchange(block_, {}));
  return std::ssize(blocks_) - 1;
}

void BlockWriter::add_names(const FieldNames& names, FieldInfo& field) {
  const auto add = [this](const Names& list) {
    if (list.empty()) return kNoBlock;
    append(encode_names(list));
    return end_block();
  };
  field.column_names = add(names.columns);
  field.category_names = add(names.categories);
}

Header BlockWriter::finish(Metadata& metadata) {
  output_.pad_to(8);
  metadata.blocks = blocks_;
  metadata.tables_offset = output_.size_bytes();
  tables_.drain(DType::uint8, [this](std::span<const std::byte> table) { output_.append(table); });
  const std::vector<std::byte> encoded = encode_metadata(metadata);
  if (encoded.size() > kMaxMetadataBytes) {
    fail(ErrorCode::invalid_argument, "the metadata would take {} bytes; the limit is {}",
         encoded.size(), kMaxMetadataBytes);
  }
  Header header{.file_size = output_.size_bytes() + encoded.size(),
                .metadata_offset = output_.size_bytes(),
                .metadata_size = encoded.size(),
                .digest = Digest::of(encoded)};
  header.header_hash = header.compute_hash();
  check_metadata(metadata, header);  // Never publish what a reader would refuse.
  output_.append(encoded);
  output_.finish(std::as_bytes(std::span(&header, 1)));
  return header;
}

}  // namespace spmap::detail
