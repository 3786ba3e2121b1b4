#pragma once

// An import as the driver sees it: inputs of one format, read into an spmap file or dataset.

#include <any>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "convert/format.hpp"
#include "convert/input/input.hpp"
#include "spmap/convert.hpp"
#include "spmap/scan.hpp"

namespace spmap::detail {

/// What the importer of an aligned part needs to read it as it would among the other inputs. The
/// members are those of ImportJob.
struct PartContext {
  const Dataset* earlier = nullptr;
  std::vector<const Input*> later_inputs{};
  std::shared_ptr<std::any> shared_state{};
};

struct Conversion {
  std::vector<Input> inputs;
  const Format* format = nullptr;
  /// The format whose importer reads the inputs: `format`, or its container.
  const Format* reader = nullptr;
  /// An spmap file or dataset.
  std::filesystem::path target;
  /// With the defaults that --like and the dataset that is appended to give.
  ConvertOptions options;
  std::optional<Dataset> like{};
  std::optional<Dataset> appended_to{};
  /// That of `like`, or else of `appended_to`, unless `options` have one.
  std::optional<int> earlier_index_base{};
  /// The target is a temporary file, to be joined with others. It is one file with a sample axis,
  /// whatever the options say, and some of those may be meant for other inputs.
  bool is_part = false;
  /// Sparse fields whose width later appends may grow, though the input declares it.
  std::vector<std::string> open_fields{};
  /// Those that the inputs' attributes are added to.
  std::string attributes{};
  /// For a part that is aligned: takes the error about each name of --keep that the input lacks.
  std::multimap<std::string, Error>* unknown_keeps = nullptr;
  std::optional<PartContext> context{};
};

/// Sets `format` and `reader`, from the options or else from the content.
void choose_format(Conversion& conversion);
/// Takes the index base of the earlier data, where the format has one.
void inherit_index_base(Conversion& conversion);

/// Reads each input once into the target, and fills in the summary. A failure leaves the target as
/// it was. Returns the number of samples of each input, or nothing if they share their samples.
std::vector<std::int64_t> run_import(const Conversion& conversion, ConvertSummary& summary);

struct ImportedData {
  Dataset data;
  /// As run_import() returns them.
  std::vector<std::int64_t> samples_by_input;
  /// The name that errors give the data, if it is in a temporary file.
  std::string temporary{};
};

/// The inputs as a Dataset. Unless they are one as they stand, they are imported into a file beside
/// the target, whose name is removed as soon as it is open.
ImportedData open_or_import(Conversion conversion, ConvertSummary& summary);

/// For --align and --source-field: returns the conversion that is left to do once the inputs are
/// one view. `options` are the user's, and lose those that have been applied.
Conversion join_inputs(const Conversion& conversion, const Format& output, ConvertOptions& options,
                       ConvertSummary& summary);

/// Calls `step`. If `input` is refused and looks like a format that spmap does not read, the error
/// says so.
void explaining_foreign_format(const Input& input, const std::function<void()>& step);

/// The field that --shape, --dtype, --transpose and exporters work on: the one named by `matrix`,
/// else "x", else the first sparse one, else the first.
Field tensor_field(const Dataset& data, const std::optional<std::string>& matrix = std::nullopt);

/// The same in the data of --like or --append, which need not have a field named as the matrix.
Field earlier_tensor(const Dataset& data, const ConvertOptions& options);

/// The field's sample shape, with kAnySize where it may grow.
Shape growing_shape(const Field& field);

/// For copying a dataset within the importer's part of the memory budget.
ScanOptions copying_options(const ConvertOptions& options);

bool is_dataset_directory(const std::filesystem::path& path);

}  // namespace spmap::detail
