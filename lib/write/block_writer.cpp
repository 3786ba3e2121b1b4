#include "write/block_writer.hpp"

#include <algorithm>
#include <array>
#include <optional>
#include <utility>

#include "core/fail.hpp"
#include "core/threads.hpp"
#include "write/reserved_range.hpp"

namespace spmap::detail {
namespace {

/// The size and alignment of writes, which lets the kernel map the file with huge pages later.
constexpr std::size_t kWriteBytes = std::size_t{2} << 20;
constexpr std::size_t kLeastReservedBytes = std::size_t{16} << 20;

}  // namespace

BlockWriter::BlockWriter(const File* file, SpillFile& spill, bool will_sync, int threads)
    : file_(file),
      will_sync_(will_sync),
      threads_(threads),
      buffer_(sizeof(Header)),
      tables_(spill, std::size_t{1} << 20) {}

void BlockWriter::append(std::span<const std::byte> bytes) {
  if (!partial_piece_.empty()) {
    const auto filling = bytes.first(std::min(bytes.size(), kPieceBytes - partial_piece_.size()));
    partial_piece_.insert(partial_piece_.end(), filling.begin(), filling.end());
    if (partial_piece_.size() < kPieceBytes) return;
    add_pieces(partial_piece_);
    bytes = bytes.subspan(filling.size());
  }
  const std::size_t whole_bytes = bytes.size() - bytes.size() % kPieceBytes;
  if (whole_bytes != 0) add_pieces(bytes.first(whole_bytes));
  const auto rest = bytes.subspan(whole_bytes);
  partial_piece_.assign(rest.begin(), rest.end());
}

/// Takes whole pieces, or else the last piece of a block.
void BlockWriter::add_pieces(std::span<const std::byte> bytes) {
  // The first call has a whole piece or the whole block, which is enough to choose the alignment.
  if (block_.size_bytes == 0) {
    pad_to(block_alignment(bytes.size()));
    block_.offset = size_bytes();
  }
  block_.size_bytes += bytes.size();
  checksums_.clear();
  const auto hash = [&] {
    for (std::size_t first = 0; first < bytes.size(); first += kPieceBytes) {
      checksums_.push_back(
          checksum(bytes.subspan(first, std::min(kPieceBytes, bytes.size() - first))));
    }
  };
  std::optional<ReservedRange> reserved;
  if (file_ != nullptr && bytes.size() >= kLeastReservedBytes) {
    reserved.emplace(*file_, written_bytes_, size_bytes() + bytes.size());
  }
  if (threads_ == 1 || bytes.size() < 4U << 20U) {
    output(bytes);
    hash();
  } else {
    // This thread writes, so that its buffers do not spread over other threads' malloc arenas.
    const auto help = [&](std::int64_t /*task*/) {
      hash();
      if (reserved) reserved->allocate_pages(written_bytes_);
    };
    OrderedTasks helper(1, help, /*consumer_works=*/false);
    helper.add();
    output(bytes);
    helper.finish_next();
  }
  const auto table = std::as_bytes(std::span(checksums_));
  table_hash_.add(table);
  tables_.append_copy(DType::uint8, table);
}

BlockNumber BlockWriter::end_block() {
  add_pieces(partial_piece_);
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

void BlockWriter::add_column_data(const Array& block, FieldInfo& field) {
  if (!block.empty()) append({block.data(), block.size_bytes()});
  field.column_data = block.empty() ? kNoBlock : end_block();
}

Header BlockWriter::finish(Metadata& metadata) {
  pad_to(8);
  metadata.blocks = blocks_;
  metadata.tables_offset = size_bytes();
  tables_.drain(DType::uint8, [this](std::span<const std::byte> table) { output(table); });
  const std::vector<std::byte> encoded = encode_metadata(metadata);
  if (encoded.size() > kMaxMetadataBytes) {
    fail(ErrorCode::invalid_argument, "the metadata would take {} bytes; the limit is {}",
         encoded.size(), kMaxMetadataBytes);
  }
  Header header{.file_size = size_bytes() + encoded.size(),
                .metadata_offset = size_bytes(),
                .metadata_size = encoded.size(),
                .digest = Digest::of(encoded)};
  header.header_hash = header.compute_hash();
  check_metadata(metadata, header);  // Never publish what a reader would refuse.
  output(encoded);
  const auto header_bytes = std::as_bytes(std::span(&header, 1));
  if (written_bytes_ == 0) std::ranges::copy(header_bytes, buffer_.begin());
  if (file_ != nullptr) file_->write_at(written_bytes_, buffer_);
  if (file_ != nullptr && written_bytes_ != 0) file_->write_at(0, header_bytes);
  return header;
}

void BlockWriter::output(std::span<const std::byte> bytes) {
  if (file_ != nullptr && buffer_.size() + bytes.size() >= kWriteBytes) {
    if (!buffer_.empty()) {
      const auto filling = bytes.first(kWriteBytes - buffer_.size());
      buffer_.insert(buffer_.end(), filling.begin(), filling.end());
      write_stride(buffer_);
      buffer_.clear();
      bytes = bytes.subspan(filling.size());
    }
    for (; bytes.size() >= kWriteBytes; bytes = bytes.subspan(kWriteBytes)) {
      write_stride(bytes.first(kWriteBytes));
    }
  }
  buffer_.insert(buffer_.end(), bytes.begin(), bytes.end());
}

void BlockWriter::pad_to(std::uint64_t alignment) {
  static constexpr std::array<std::byte, 4096> kZeros{};
  output(std::span(kZeros).first((alignment - size_bytes() % alignment) % alignment));
}

void BlockWriter::write_stride(std::span<const std::byte> bytes) {
  constexpr std::uint64_t kSyncStrideBytes = 8 * kWriteBytes;
  file_->write_at(written_bytes_, bytes);
  written_bytes_ += bytes.size();
  if (will_sync_ && written_bytes_ % kSyncStrideBytes == 0) {
    file_->start_sync(written_bytes_ - kSyncStrideBytes, kSyncStrideBytes);
  }
}

}  // namespace spmap::detail
