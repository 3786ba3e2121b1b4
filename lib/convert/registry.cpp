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
  X(zarr)                         \
  X(npz)                          \
  X(tfrecord)                     \
  X(tenx)                         \
  X(hdf5)                         \
  X(h5ad)                         \
  X(parquet)                      \
  X(arrow)                        \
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
    ".csv .tsv .txt .json .jsonl .ndjson .npy .h5 .hdf5 .loom .zarr "
    ".ipc .avro .orc .tfrecord .tfrecords .mat .rds .rdata .pkl .pickle .pt .safetensors "
    ".arff .xlsx .xls .sqlite .zip .tar .tgz .7z";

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
  return format.is_listed && (format.import || !format.containers.empty());
}

bool lists(std::string_view list, std::string_view extension) {
  Cells extensions;
  split_cells(list, kSpaces, extensions);
  return std::ranges::count(extensions, extension) != 0;
}

}  // namespace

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
  const std::filesystem::path name = target.has_filename() ? target : target.parent_path();
  const std::string plain = format_extension(name);
  const std::string compression = compression_extension(name);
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

bool names_other_format(const std::filesystem::path& target) {
  const std::string extension = format_extension(target);
  const auto is_written = [&](const Format* format) {
    return format->write && lists(format->extensions, extension);
  };
  return !compression_extension(target).empty() || lists(kForeignExtensions, extension) ||
         std::ranges::any_of(registered_formats(), is_written);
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
void ImportSink::set_column_data(std::string_view, const Dataset&) {}
void ImportSink::set_category_names(std::string_view, const std::vector<std::string>&) {}
void ImportSink::add_attributes(const std::string&) {}
void ImportSink::start_indices_at_zero() {}
void ImportSink::make_label_lists(DType) {}
void ImportSink::note_assumed(std::string) {}
void ImportSink::note_left_out(std::string) {}
void ImportSink::note_unknown_keep(std::string, std::string) {}
void ImportSink::note_lost(const Damage&) {}
void ImportSink::note_lines(const LineCounts&) {}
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
