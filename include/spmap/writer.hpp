#pragma once

/// \file
/// Writing files and dataset directories, whole or as a stream.

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "spmap/dataset.hpp"
#include "spmap/schema.hpp"
#include "spmap/tensor.hpp"

namespace spmap {

namespace detail {
struct WriterAccess;

struct InternalWriteOptions {
  /// When appending, names of categories, and of columns where the width is open, may be in another
  /// order than the dataset's; the samples are then renumbered. Without it that happens only for
  /// the names that other writers have added since this one began, and other differences are
  /// errors.
  bool merge_names = false;
  /// For fields whose width is open: what it is at least, whatever the samples hold.
  std::map<std::string, std::int64_t> least_widths{};
  /// By field name, in place of FieldSchema::hints, for a schema that the first batch fixes.
  std::map<std::string, std::string> hints{};
};
}  // namespace detail

/// What becomes of entries with the same coordinates.
enum class Duplicates : std::uint8_t {
  sum,    ///< They are summed, in input order.
  error,  ///< They are refused.
};

/// Options of Writer, save() and serialize().
struct WriteOptions {
  /// The fields to write. Tensors are converted to them: values are cast, a dense tensor for a
  /// sparse field loses its zeros, and samples of the same size but another rank are reshaped. If
  /// it is empty, the first batch fixes the schema, or the dataset that is appended to.
  Schema schema{};
  /// How the sparse fields are stored.
  Encoding encoding = Encoding::plain;
  /// What becomes of entries with the same coordinates.
  Duplicates duplicates = Duplicates::sum;
  /// The type of both pointers and indices: int32 or int64. Default: each is int32 if that is
  /// enough.
  std::optional<DType> index_dtype{};
  /// Attributes to store with the data: a JSON object, or empty for none. When appending, its keys
  /// are added to the dataset's.
  std::string attributes{};
  /// Wait until the data is on the disk. Without it a power cut may lose the new file.
  bool sync = true;
  /// If not 0, the path is a dataset directory, and a shard ends at the sample that fills it.
  std::uint64_t shard_size_bytes = 0;
  /// Add the samples to the dataset directory at the path, which is made if it is missing.
  bool append = false;
  /// If set, the path is a directory for which a DatasetJob is open. Shards are written there, with
  /// this number in their names, but belong to the dataset only once the job commits them.
  std::optional<std::int64_t> job_part{};
  /// Sparse fields of `schema` that are written with Writer::add_entries() and left out of batches.
  std::vector<std::string> unordered_fields{};
  /// The number of samples, if known. Writer::finish() checks it, and unordered fields are filled
  /// up to it with empty samples.
  std::optional<std::int64_t> samples{};
  /// The bound on the writer's memory. One sample must fit as well.
  std::size_t memory_bytes = std::size_t{256} << 20;
  /// The number of threads; 0 means the cores allowed to the process. The bytes written never
  /// depend on it.
  int threads = 0;
  /// By field name, one name for each column; see Writer::set_column_names().
  std::map<std::string, std::vector<std::string>> column_names{};
  /// By field name, the names that its values 0, 1, 2 and so on stand for. A value that has no name
  /// is refused, unless it is -1.
  std::map<std::string, std::vector<std::string>> category_names{};
  /// By field name, a dataset with one sample for each column; see Writer::set_column_data().
  std::map<std::string, Dataset> column_data{};

  /// \private
  detail::InternalWriteOptions internal{};
};

/// What a Writer or save() wrote.
struct WriteSummary {
  std::int64_t samples = 0;      ///< The samples that this writer wrote.
  std::uint64_t size_bytes = 0;  ///< The bytes that it wrote.
  /// For a dataset directory, the names of the new shards in order.
  std::vector<std::string> shards;
  /// The number of entries that were added to an earlier one with the same coordinates.
  std::int64_t duplicates_summed = 0;
};

/// Streams samples into a file or a dataset, in bounded memory. Nothing is published until
/// finish() returns; a writer that fails, is destroyed or is killed leaves the old content whole.
/// A batch that is refused leaves the writer as it was; after any other error it refuses all
/// calls. Use it from one thread at a time. No argument is referred to after its call returns.
class SPMAP_API Writer {
 public:
  /// Begins to write the file or dataset directory `path`. Unless WriteOptions::append is set,
  /// finish() replaces what is there.
  explicit Writer(const std::filesystem::path& path, WriteOptions options = {});
  /// Takes over the other writer.
  Writer(Writer&&) noexcept;
  /// Discards what this writer has not published, and takes over the other.
  Writer& operator=(Writer&&) noexcept;
  /// A writer that has not finished publishes nothing.
  ~Writer();

  /// Adds the batch's samples. Sparse rows may be unsorted and hold duplicates.
  void extend(const Batch& batch);
  /// Adds entries, in any order, to one of WriteOptions::unordered_fields. `coordinates` is
  /// [entries, rank], and its first column numbers this writer's samples from 0.
  void add_entries(std::string_view field, const Array& coordinates, const Array& values);

  /// Gives `field` one name for each column, which is an index of a sample's first axis. Call it
  /// before finish().
  void set_column_names(std::string_view field, std::vector<std::string> names);
  /// Makes the value i of `field` stand for `names[i]`. Call it before finish().
  void set_category_names(std::string_view field, std::vector<std::string> names);
  /// Gives `field` its column data: a dataset with one sample for each column; see
  /// Field::column_data(). Call it before finish(). When appending, its entries are added to the
  /// dataset's. Where both have an entry, each item replaces the old one, unless it is missing.
  void set_column_data(std::string_view field, const Dataset& data);
  /// Replaces WriteOptions::attributes.
  void set_attributes(std::string json);

  /// The fields that are written; empty until the options, the first batch or the dataset that is
  /// appended to has fixed them.
  const Schema& schema() const noexcept;
  /// The number of samples given to extend() so far.
  std::int64_t samples() const noexcept;

  /// Completes the data and publishes it. The writer takes no more samples afterwards.
  WriteSummary finish();

 private:
  friend struct detail::WriterAccess;
  class Impl;
  std::unique_ptr<Impl> impl_;
};

/// Writes a whole tensor as the field "x", and replaces `path` wholly or not at all. A sparse
/// tensor of rank 1 is stored without a sample axis; as csr it may be given as a single row.
SPMAP_API WriteSummary save(const std::filesystem::path& path, const Tensor& tensor,
                            const WriteOptions& options = {});
/// Writes whole tensors as named fields, and replaces `path` wholly or not at all.
SPMAP_API WriteSummary save(const std::filesystem::path& path, const Batch& fields,
                            const WriteOptions& options = {});
/// Copies a dataset or a view in bounded memory, and replaces `path` wholly or not at all. It keeps
/// the schema, attributes, names and column data, unless `options` has others. To drop them, give
/// "{}" as the attributes, an empty list of names, or column data without fields.
SPMAP_API WriteSummary save(const std::filesystem::path& path, const Dataset& data,
                            const WriteOptions& options = {});

/// The bytes that save() would write to a file for a tensor. restore() opens them.
SPMAP_API std::vector<std::byte> serialize(const Tensor& tensor, const WriteOptions& options = {});
/// The bytes that save() would write to a file for named fields. restore() opens them.
SPMAP_API std::vector<std::byte> serialize(const Batch& fields, const WriteOptions& options = {});
/// The bytes that save() would write to a file for a dataset or a view. restore() opens them.
SPMAP_API std::vector<std::byte> serialize(const Dataset& data, const WriteOptions& options = {});

}  // namespace spmap
