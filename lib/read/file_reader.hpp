#pragma once

#include <deque>
#include <filesystem>
#include <memory>
#include <vector>

#include "layout/metadata.hpp"
#include "read/field_reader.hpp"

namespace spmap::detail {

/// One open file. Opening reads the header and the metadata, and no sample. Safe on any thread.
class FileReader {
 public:
  /// Settles `source` with `access`, if it is not yet.
  FileReader(std::shared_ptr<Source> source, const Source::Access& access, bool verify);
  FileReader(const FileReader&) = delete;
  FileReader& operator=(const FileReader&) = delete;

  /// A second reader of the same bytes, which has verified nothing yet.
  std::unique_ptr<FileReader> afresh() const;

  const Source& source() const noexcept { return *source_; }
  const std::string& name() const noexcept { return source_->name(); }
  const Header& header() const noexcept { return header_; }
  const Metadata& metadata() const noexcept { return metadata_; }
  const BlockReader& block(BlockNumber number) const {
    return blocks_[static_cast<std::size_t>(number)];
  }
  /// The field must exist, and the file must not be a manifest.
  const FieldReader& field(std::string_view name) const;

  /// Empty for kNoBlock.
  Names read_names(const FieldInfo& field, BlockNumber number) const;
  FieldNames read_names(const FieldInfo& field) const;

 private:
  void read_metadata();
  void set_up_blocks(bool verify);
  FieldReader make_field_reader(const FieldInfo& info) const;

  std::shared_ptr<Source> source_;
  Header header_;
  Metadata metadata_;
  std::shared_ptr<std::uint64_t> verified_bits_;
  std::deque<BlockReader> blocks_;
  std::vector<FieldReader> fields_;
};

}  // namespace spmap::detail
