#pragma once

// Turns encoded samples into the blocks of one file. The order of the blocks follows from the
// schema alone, so the same content gives the same bytes however it is cut into batches.

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "write/block_writer.hpp"
#include "write/conform.hpp"

namespace spmap::detail {

struct ValuesFile;

/// What stays the same throughout a write.
struct WritePlan {
  /// With the schema once it is fixed, and the number of threads resolved.
  WriteOptions options{};
  /// As it was given; for a buffer, its name in errors.
  std::filesystem::path path{};
  /// If not null, it gets the bytes of the file, and nothing goes to the disk.
  std::vector<std::byte>* buffer = nullptr;
  bool has_sample_axis = true;
  /// Temporary files go beside it. Empty for a buffer.
  std::filesystem::path scratch_target{};
  /// The caller's memory that stays as it is until the write ends, and so need not be spilled.
  std::vector<std::span<const std::byte>> borrowed_ranges{};
  /// If not null, it is written in place of `path`, and `scratch_target` must be set.
  ValuesFile* values_file = nullptr;
};

/// What is known only when a write ends. The lists are in schema order, or empty.
struct Annotations {
  std::string attributes{};
  std::vector<FieldNames> names{};
  /// As from encode_column_data().
  std::vector<Array> column_data{};
  /// The least first size of each field that grows.
  std::vector<std::int64_t> widths{};
};

struct WrittenFile {
  Header header;
  Metadata metadata;
};

/// Takes the samples alone, for an update, which stores the annotations elsewhere.
struct ValuesFile {
  const File& file;
  WrittenFile written{};
  Annotations annotations{};
};

/// After an error the file is incomplete, and the writer may only be destroyed.
class FileWriter {
 public:
  /// The plan's schema must be fixed. `file` is null if the plan has a buffer. Both must outlive
  /// this object, and publishing the file is left to the caller.
  FileWriter(const WritePlan& plan, const File* file);
  ~FileWriter();

  /// Adds samples `first` to `end` of the batch.
  void append(const EncodedBatch& batch, std::int64_t first, std::int64_t end);
  WrittenFile finish(const Annotations& annotations);

 private:
  class FieldWriter;

  const WritePlan& plan_;
  SpillFile spill_;
  BlockWriter blocks_;
  std::size_t leading_field_;
  std::vector<std::unique_ptr<FieldWriter>> fields_;
  std::int64_t samples_ = 0;
};

}  // namespace spmap::detail
