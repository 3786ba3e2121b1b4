#pragma once

// What a format is, and what passes between a format and the driver. To add one, write a file that
// defines `Format NAME_format()`, and add NAME to the list in registry.cpp.

#include <any>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "convert/options.hpp"
#include "core/private_api.hpp"
#include "core/schema.hpp"
#include "spmap/convert.hpp"

namespace spmap::detail {

class File;
class Input;
struct TextHead;

/// The fields that importers make.
inline constexpr std::string_view kTensorField = "x";
inline constexpr std::string_view kLabelField = "y";
inline constexpr std::string_view kQueryField = "qid";
inline constexpr std::string_view kWeightField = "weight";

inline FieldSchema string_field(std::string_view name, Content content = Content::utf8) {
  return {std::string(name), FieldKind::ragged, DType::uint8, {kAnySize}, content};
}

/// What one input holds, in its own types and shapes: the driver applies the options shape, dtype,
/// transpose and like afterwards.
struct ImportPlan {
  /// Only where one importer reads several formats: "10x" or "h5ad".
  std::string format{};
  /// The tensor is sparse even if it is given as dense batches. Sizes that the input does not
  /// declare are kAnySize, and end at the largest index.
  Schema schema{};  ///< It may be empty if `samples` is 0.
  /// If the input declares it.
  std::optional<std::int64_t> samples{};
  /// The tensor comes through add_entries(), and batches hold the other fields, if there are any.
  bool unordered = false;
  /// The entries' first coordinates run across all inputs, rather than from 0 in each.
  bool shares_samples = false;
  /// False for a rank-1 tensor: one sample, which is stored without a sample axis if it is alone.
  bool has_sample_axis = true;
  /// The entries of this matrix often come row by row. While they do, the driver skips its sort.
  /// The importer must have checked their coordinates against the declared shape.
  bool may_be_in_row_order = false;
  /// The importer took indices to start at 1, and may yet call start_indices_at_zero().
  bool guesses_index_base = false;
  /// The index base that the format prescribes, if it does, whatever the options make of it.
  std::optional<int> index_rule{};
  /// The names of the columns come after the data, and only with the last input.
  bool names_columns_last = false;
  /// The position of the tensor in `schema`.
  std::size_t tensor = 0;
  /// As InternalWriteOptions::least_widths. Such a field may have fewer names than columns.
  std::map<std::string, std::int64_t> least_widths{};
};

/// The position of the field that counts as the tensor: "x", else the first sparse one, else 0.
SPMAP_PRIVATE_API std::size_t tensor_position(const Schema& schema);

/// The line of text on which an entry of the current call stands.
using LineOfEntry = std::function<std::int64_t(std::size_t entry)>;

/// Takes what an importer reads from one input. Call begin() first, or nothing for an empty input.
/// Arguments are not referred to after a call returns. Exceptions from it must be let through.
/// This base class discards everything, which serves to read an input only for its faults.
class SPMAP_PRIVATE_API ImportSink {
 public:
  virtual ~ImportSink() = default;

  virtual void begin(ImportPlan plan);
  /// The next samples, in any layout. A csr tensor with an open width may have any shape[1] that
  /// holds its indices. Indices are from 0.
  virtual void extend(const Batch& batch);
  /// Entries of the tensor in any order. `coordinates` is [entries, rank], int32 or int64, and
  /// starts with the sample's number even if the plan has no sample axis.
  virtual void add_entries(const Array& coordinates, const Array& values);
  /// Calls add_entries(). A format that has Format::lists_entries_by_line calls this one.
  virtual void add_entry_lines(const Array& coordinates, const Array& values,
                               const LineOfEntry& line_of);

  /// One name for each index of the first axis of the tensor's samples.
  virtual void set_column_names(std::vector<std::string> names);
  /// The same for a field other than the tensor.
  virtual void set_other_column_names(std::string_view field, std::vector<std::string> names);
  /// What is known about a field's columns, as Field::column_data() gives it.
  virtual void set_column_data(std::string_view field, const Dataset& data);
  /// Value i of an int32 field stands for names[i], and a negative value for none. Call it before
  /// the batches that use these values, and again if the list grows.
  virtual void set_category_names(std::string_view field, const std::vector<std::string>& names);
  /// A JSON object. A key that an earlier input gave another value is left out.
  virtual void add_attributes(const std::string& json);

  // The next two correct a guess, for everything given so far, that of earlier inputs included.
  // They may come before begin(). Their cost grows with what has been given.

  /// Adds 1 to the indices of the inputs whose plans have guesses_index_base: to the columns, and
  /// with shares_samples to the rows too.
  virtual void start_indices_at_zero();
  /// Makes the label field ragged, of `dtype`. Each label so far becomes a list of one; if there
  /// was no such field, each sample so far gets an empty list.
  virtual void make_label_lists(DType dtype);

  /// For ConvertSummary, at any time. Repeats of a phrase are dropped. An assumption that the
  /// input speaks against goes on with ", though ", and Python then warns of it.
  virtual void note_assumed(std::string phrase);
  virtual void note_left_out(std::string phrase);
  /// The input has nothing that --keep calls `name`. That is an error with this `cause`, which
  /// should list what it has, unless the inputs are aligned and another has it.
  virtual void note_unknown_keep(std::string name, std::string cause);
  virtual void note_lost(const Damage& damage);
  /// Adds to the counts. A text format gives each line of its input once.
  virtual void note_lines(const LineCounts& lines);

  /// About how large a batch should be to keep within the memory budget.
  virtual std::size_t batch_bytes() const noexcept;
};

/// The import of one input.
struct ImportJob {
  const Input& input;
  /// With shape and dtype filled in from --like or the dataset that is appended to, and index_base
  /// if that was given for this format against its rule. An importer applies index_base itself, and
  /// records it in its plan's schema. It keeps what align_on names as column data. With align, an
  /// input may lack a label that is no part of its matrix.
  const ConvertOptions& options;
  ImportSink& sink;
  /// The dataset that is appended to, else that of --like, else null. Labels are read as in it.
  const Dataset* earlier = nullptr;
  /// Its index base, which takes the place of a guess, but not of a format's rule.
  std::optional<int> earlier_index_base{};
  /// Whether the samples follow those of `earlier`.
  bool appends = false;
  /// The inputs that follow this one.
  std::span<const Input* const> later_inputs{};
  /// Shared by the jobs of one conversion; use state().
  std::shared_ptr<std::any> shared_state = std::make_shared<std::any>();

  /// What the format keeps from one input to the next. It starts as `initial`.
  template <class State>
  State& state(State initial) const {
    if (!shared_state->has_value()) *shared_state = std::move(initial);
    return std::any_cast<State&>(*shared_state);
  }
  /// The label field of `earlier`, if it has one.
  std::optional<Field> earlier_labels() const;
};

struct ExportJob {
  /// Verified as it is read. Shape, dtype, transpose and matrix are already applied; the tensor is
  /// the field `tensor`, which may be of any kind. That name is empty if there are no fields.
  const Dataset& data;
  std::string_view tensor;
  /// An exporter applies index_base, index_dtype, threads and memory_bytes.
  const ConvertOptions& options;
  /// Empty, and named as the target. The driver publishes it.
  const File& file;
  /// Add to `left_out` each field, and any names or attributes, that the format cannot hold.
  ConvertSummary& summary;
};

/// How much speaks for an input being in a format. The strongest evidence wins, and among equals
/// the format that was registered first.
enum class Evidence : std::uint8_t { none, weak, likely, certain };

constexpr Evidence certain_if(bool holds) { return holds ? Evidence::certain : Evidence::none; }

/// Faults in the input are ErrorCode::format, with the input's name as their file. Options that are
/// wrong whatever the data holds are ErrorCode::invalid_argument.
using ImportFunction = std::function<void(const ImportJob& job)>;

struct Format {
  /// For --from and the summary.
  std::string name{};

  /// `head` is the input's first bytes after decompression: 64 KiB or all, and none for a
  /// directory.
  std::function<Evidence(const Input& input, std::string_view head)> detect{};
  /// Asked only if no format's detect() knows the input. `extension` is format_extension().
  std::function<Evidence(const TextHead& head, std::string_view extension)> detect_text{};
  /// Runs on the thread that called convert().
  ImportFunction import{};
  /// The FormatOption bits that it takes as input.
  unsigned input_options = 0;

  /// Those of a target in this format: in lower case, with dots, separated by spaces.
  std::string extensions{};
  /// Data that the format cannot hold is ErrorCode::wrong_type. Null for spmap itself.
  std::function<void(const ExportJob& job)> write{};
  /// If set, it is called before any input is read, and throws if `write` lacks a library.
  std::function<void(const std::filesystem::path& target)> check_can_write{};
  /// The FormatOption bits that it takes as the target.
  unsigned output_options = 0;

  /// Set if an input is a Dataset as it stands, so that it can be exported without a copy.
  std::function<Dataset(const Input& input, const OpenOptions& options)> open{};
  /// The formats whose importers read this one's files, if they are of that kind or if `import` is
  /// null: "HDF5". Such an importer gives the real format in its plan.
  std::vector<std::string> containers{};
  /// Whether --from takes the name.
  bool is_listed = true;
  /// The importer calls add_entry_lines(), so a second reading can name the lines of a duplicate.
  bool lists_entries_by_line = false;
};

/// An input of convert(): a path, or data that is open.
using ConvertSource = std::variant<std::filesystem::path, Dataset>;
/// convert() for any mix of them.
SPMAP_PRIVATE_API ConvertSummary run_conversion(const std::vector<ConvertSource>& sources,
                                                const std::filesystem::path& target,
                                                const ConvertOptions& options);

/// Adds `phrase` to a list of the summary, unless it is there or the list is too long to be read.
SPMAP_PRIVATE_API void add_phrase(std::vector<std::string>& phrases, std::string phrase);

/// Column data of one entry, which has a string for each column.
SPMAP_PRIVATE_API Dataset text_column_data(const std::string& name,
                                           const std::vector<std::string>& texts);

/// Adds `format`, or puts it in the place of the one that has its name. Any thread may call it.
SPMAP_PRIVATE_API void register_format(Format format);
/// In the order of registration. The formats stay valid until the process ends.
SPMAP_PRIVATE_API std::vector<const Format*> registered_formats();
/// A listed format that can be read. An unknown name is ErrorCode::invalid_argument.
const Format& find_input_format(std::string_view name);
/// By the target's extension; spmap if that is not one of another format.
const Format& find_output_format(const std::filesystem::path& target);

/// Whether the extension is that of a format other than spmap, be it one that is not written.
SPMAP_PRIVATE_API bool names_other_format(const std::filesystem::path& target);

/// The format of an input that no detect() knows. If that is ambiguous, or the input is not text,
/// the error says which option decides it.
const Format& detect_text_format(const Input& input, const ConvertOptions& options);

/// If the input looks like a format that spmap does not read: which, and what to do. It is added to
/// an error, and never refuses an input by itself. `head` is as for Format::detect.
std::optional<std::string> describe_foreign_format(std::string_view head);

/// In lower case, and before that of any compression: ".mtx" for "A.MTX.gz".
std::string format_extension(const std::filesystem::path& path);
/// A name for a temporary file in the directory that holds `target`; for a URL, in $TMPDIR.
SPMAP_PRIVATE_API std::filesystem::path temporary_path_beside(const std::filesystem::path& target);
/// ".gz", ".bz2", ".xz" or ".zst"; otherwise empty.
std::string compression_extension(const std::filesystem::path& path);

/// Calls `read` with a path that another library can open and seek in: the input's own, or that of
/// a scratch copy. Errors about the copy are changed to name the input.
SPMAP_PRIVATE_API void with_seekable_path(
    const Input& input, const std::function<void(const std::filesystem::path&)>& read);

/// Gives the matrix to the sink as entries of the one field "x", with its declared shape. It is
/// declared here because a 10x folder holds such a file.
void import_matrix_market(const ImportJob& job);

}  // namespace spmap::detail
