#pragma once

// What passes between the driver and an importer, also one that is written in Python.

#include <functional>

#include "spmap/convert.hpp"

namespace spmap::detail {

/// The fields that importers make.
inline constexpr std::string_view kTensorField = "x";
inline constexpr std::string_view kLabelField = "y";
inline constexpr std::string_view kQueryField = "qid";
inline constexpr std::string_view kSampleNameField = "sample_name";

/// What one input holds, in its own types and shapes: the options shape, dtype, transpose and like
/// are applied afterwards.
struct ImportPlan {
  /// Only where one importer reads several formats: "10x" or "h5ad".
  std::string format{};
  /// The first field is the tensor, which is sparse even if it is given as dense batches. Sizes
  /// that the input does not declare are kAnySize, and end at the largest index.
  Schema schema{};
  /// If the input declares it.
  std::optional<std::int64_t> samples{};
  /// The tensor comes through add_entries(), and batches hold the other fields, if there are any.
  bool unordered = false;
  /// The entries' first coordinates run across all inputs, rather than from 0 in each.
  bool shares_samples = false;
  /// False for a rank-1 tensor: one sample, which is stored without a sample axis if it is alone.
  bool has_sample_axis = true;
};

/// Takes what an importer reads from one input. Call begin() first, or nothing for an empty input.
/// Arguments are not referred to after a call returns. Exceptions from it must be let through.
class ImportSink {
 public:
  virtual ~ImportSink() = default;

  virtual void begin(ImportPlan plan) = 0;
  /// The next samples, in any layout. A csr tensor with an open width may have any shape[1] that
  /// holds its indices. Indices are from 0.
  virtual void extend(const Batch& batch) = 0;
  /// Entries of the tensor in any order. `coordinates` is [entries, rank], int32 or int64, and
  /// starts with the sample's number even if the plan has no sample axis.
  virtual void add_entries(const Array& coordinates, const Array& values) = 0;
  /// One name for each index of the first axis of the tensor's samples.
  virtual void set_column_names(std::vector<std::string> names) = 0;
  /// Value i of an int32 field stands for names[i], and a negative value for none. Call it before
  /// the batches that use these values, and again if the list grows.
  virtual void set_category_names(std::string_view field, std::vector<std::string> names) = 0;

  /// For ConvertSummary, at any time. Repeats are dropped.
  virtual void note_assumed(std::string phrase) = 0;
  virtual void note_left_out(std::string phrase) = 0;

  /// About how large a batch should be to keep within the memory budget.
  virtual std::size_t batch_bytes() const noexcept = 0;
};

/// Reads one input into `sink`, on the thread that called convert(). Its exceptions pass through.
using Importer = std::function<void(const std::filesystem::path& input,
                                    const ConvertOptions& options, ImportSink& sink)>;

/// Readers of the formats that need other libraries; the Python package supplies them. Without one,
/// such input gives an error that names what to install.
struct ExtraImporters {
  Importer hdf5{};  ///< 10x .h5 and .h5ad.
  Importer parquet{};
};

/// convert(), for more formats.
ConvertSummary convert_with(const ExtraImporters& extra_importers,
                            const std::vector<std::filesystem::path>& inputs,
                            const std::filesystem::path& target, const ConvertOptions& options);

}  // namespace spmap::detail
