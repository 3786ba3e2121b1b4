// The list of formats, and the ways to find one: by its name, or by a target's extension.

#include <algorithm>
#include <list>
#include <utility>

#include "convert/format.hpp"
#include "convert/input/input.hpp"
#include "convert/text/cells.hpp"
#include "core/fail.hpp"
#include "core/threads.hpp"

// Each NAME is a function `Format NAME_format()`. The order is that of --help, and breaks ties in
// detection.
#define SPMAP_BUILT_IN_FORMATS(X) \
  X(spmap)                        \
  X(npy)                          \
  X(npz)                          \
  X(tfrecord)                     \
  X(tenx)                         \
  X(hdf5)                         \
  X(h5ad)                         \
  X(parquet)                      \
  X(matrix_market)                \
  X(libsvm)                       \
  X(tns)                          \
  X(table)                        \
  X(triplets)

namespace spmap::detail {

#define SPMAP_DECLARE_FORMAT(name) Format name##_format();
SPMAP_BUILT_IN_FORMATS(SPMAP_DECLARE_FORMAT)

namespace {

// Whoever names such a target does not want an spmap file in it.
constexpr std::string_view kForeignExtensions =
    ".csv .tsv .txt .json .npy .h5 .hdf5 .h5ad .parquet .tfrecord .tfrecords .mat .zip";

/// Guarded by its process_mutex.
struct Registry {
  /// Also the formats that were replaced, since a conversion may still be using one.
  std::list<Format> all;
  std::vector<const Format*> current;

  void add(Format format) {
    const auto old = std::ranges::find(current, format.name, &Format::name);
    const Format* added = &all.emplace_back(std::move(format));
    (old == current.end() ? current.emplace_back() : *old) = added;
  }
};

Registry& registry() {
  static Registry* const formats = new Registry;  // Never destroyed: threads may outlive main().
#define SPMAP_ADD_FORMAT(name) formats->add(name##_format());
  if (formats->all.empty()) {
    SPMAP_BUILT_IN_FORMATS(SPMAP_ADD_FORMAT)
  }
  return *formats;
}

bool can_be_named(const Format& format) {
  return format.is_listed && (format.import || !format.container.empty());
}

bool lists(std::string_view list, std::string_view extension) {
  Cells extensions;
  split_cells(list, kSpaces, extensions);
  return std::ranges::count(extensions, extension) != 0;
}

/// The importer of a format that needs a Python library, until the Python package replaces it.
ImportFunction needs_python(const char* format, const char* library, const char* extra) {
  return [=](const ImportJob& job) {
    fail(ErrorCode::format, {.file = job.input.name()},
         "reading {} needs the spmap command of the Python package, with {}: pip install "
         "'spmap[{}]'",
         format, library, extra);
  };
}

bool holds_parquet(const std::filesystem::path& directory) {
  std::error_code error;
  for (std::filesystem::directory_iterator entry(directory, error), end; !error && entry != end;
       entry.increment(error)) {
    const std::filesystem::path& path = entry->path();
    const bool is_partition = path.filename().native().find('=') != std::string::npos;
    if (path.extension() == ".parquet" || (is_partition && holds_parquet(path))) return true;
  }
  return false;
}

}  // namespace

// Which of "10x" and "h5ad" an HDF5 file holds, only its importer can tell.
Format hdf5_format() {
  return {.name = "HDF5",
          .detect =
              [](const Input&, std::string_view head) {
                return certain_if(head.starts_with("\x89HDF\r\n\x1a\n"));
              },
          .import = needs_python("HDF5 (10x .h5, .h5ad)", "h5py", "hdf5"),
          .input_options = kLabelOption | kMatrixOption | kFeatureTypeOption,
          .is_listed = false};
}

Format h5ad_format() {
  return {.name = "h5ad", .input_options = kLabelOption | kMatrixOption, .container = "HDF5"};
}

Format parquet_format() {
  const auto detect = [](const Input& input, std::string_view head) {
    if (input.is_directory()) return certain_if(holds_parquet(input.path()));
    return certain_if(head.starts_with("PAR1") && head.size() > 4 &&
                      (head[4] < '\t' || head[4] == '\x15'));
  };
  return {.name = "parquet",
          .detect = detect,
          .import = needs_python("Parquet", "pyarrow", "parquet"),
          .input_options = kIndexBaseOption | kLabelOption | kIndicesOption | kValuesOption};
}

void register_format(Format format) {
  const std::lock_guard lock(process_mutex<Registry>());
  registry().add(std::move(format));
}

std::vector<const Format*> registered_formats() {
  const std::lock_guard lock(process_mutex<Registry>());
  return registry().current;
}

const Format& find_input_format(std::string_view name) {
  std::string names;
  for (const Format* format : registered_formats()) {
    if (!can_be_named(*format)) continue;
    if (format->name == name) return *format;
    names += fmt::format("{}{}", names.empty() ? "" : ", ", format->name);
  }
  fail(ErrorCode::invalid_argument, "unknown format {}; expected one of {}", in_quotes(name),
       names);
}

const Format& find_output_format(const std::filesystem::path& target) {
  if (target.empty() || target == "-") {
    fail(ErrorCode::invalid_argument, "the target must be a file or a directory");
  }
  const std::string plain = format_extension(target);
  const std::string compression = compression_extension(target);
  const std::vector<const Format*> formats = registered_formats();
  std::string known;
  for (const Format* format : formats) {
    if (lists(format->extensions, plain + compression)) return *format;
    if (!format->extensions.empty()) known += " " + format->extensions;
  }
  if (!compression.empty() || lists(kForeignExtensions, plain)) {
    fail(ErrorCode::invalid_argument, {.file = target.string()},
         "cannot write {} files; the target may end in{}", in_quotes(plain + compression), known);
  }
  return *formats.front();
}

std::string compression_extension(const std::filesystem::path& path) {
  const std::string last = lower_case(path.extension().string());
  return last == ".gz" || last == ".bz2" || last == ".xz" || last == ".zst" ? last : "";
}

std::string format_extension(const std::filesystem::path& path) {
  return lower_case(
      (compression_extension(path).empty() ? path : path.stem()).extension().string());
}

std::optional<Field> ImportJob::earlier_labels() const {
  if (earlier == nullptr || !earlier->contains(kLabelField)) return std::nullopt;
  return (*earlier)[kLabelField];
}

// NOLINTBEGIN(performance-unnecessary-value-param): other sinks keep these arguments.
void ImportSink::begin(ImportPlan) {}
void ImportSink::extend(const Batch&) {}
void ImportSink::add_entries(const Array&, const Array&) {}
void ImportSink::add_entry_lines(const Array& coordinates, const Array& values,
                                 const LineOfEntry&) {
  add_entries(coordinates, values);
}
void ImportSink::set_column_names(std::vector<std::string>) {}
void ImportSink::set_other_column_names(std::string_view, std::vector<std::string>) {}
void ImportSink::set_category_names(std::string_view, std::vector<std::string>) {}
void ImportSink::add_attributes(const std::string&) {}
void ImportSink::start_indices_at_zero() {}
void ImportSink::make_label_lists(DType) {}
void ImportSink::note_assumed(std::string) {}
void ImportSink::note_left_out(std::string) {}
void ImportSink::note_lost(const Damage&) {}
std::size_t ImportSink::batch_bytes() const noexcept { return std::size_t{1} << 20; }
// NOLINTEND(performance-unnecessary-value-param)

}  // namespace spmap::detail

std::vector<std::string_view> spmap::input_formats() {
  std::vector<std::string_view> names;
  for (const detail::Format* format : detail::registered_formats()) {
    if (detail::can_be_named(*format)) names.emplace_back(format->name);
  }
  return names;
}
