// spmap::convert(): checks the options, opens the inputs, finds their format, and runs the import
// or the export. It knows formats only through their entries in the registry.

#include "spmap/convert.hpp"

#include <fcntl.h>

#include <algorithm>
#include <boost/algorithm/string/replace.hpp>
#include <cerrno>
#include <system_error>
#include <utility>

#include "convert/driver/import.hpp"
#include "convert/input/places.hpp"
#include "core/fail.hpp"
#include "dataset/remote_commit.hpp"
#include "dataset/storage.hpp"
#include "io/file.hpp"
#include "io/pending_file.hpp"
#include "remote/scope.hpp"
#include "view/concatenate.hpp"

namespace spmap {
namespace detail {
namespace {

bool is_vacant(const std::filesystem::path& path) {
  std::error_code error;
  const PathKind kind = kind_of(path);
  return kind == PathKind::missing ||
         (kind == PathKind::directory && std::filesystem::is_empty(path, error));
}

bool is_vacant_url(const std::filesystem::path& url) {
  try {
    const PathKind kind = kind_of_place(url);
    return kind == PathKind::missing || (kind == PathKind::directory && entries_of(url).empty());
  } catch (const Error& error) {
    if (error.system_error_number() != EKEYREJECTED) throw;
    throw Error(error.code(), error.place(),
                error.cause() + "; --force writes without looking for what is there", EKEYREJECTED);
  }
}

Input input_of(const Dataset& data) {
  const std::vector<detail::OriginInfo> origins = detail::origins_of(data);
  const bool has_path = !origins.empty() && !origins.front().path.empty();
  return {data, has_path ? origins.front().path.string() : "<buffer>"};
}

std::vector<Input> open_inputs(const std::vector<ConvertSource>& sources,
                               const std::filesystem::path& target, ConvertSummary& summary) {
  std::vector<Input> inputs;
  std::string empty_input;
  for (const ConvertSource& source : sources) {
    if (const Dataset* data = std::get_if<Dataset>(&source)) {
      inputs.push_back(input_of(*data));
      continue;
    }
    for (const std::filesystem::path& path : matches_of(std::get<std::filesystem::path>(source))) {
      Input input(path, target);
      // Jobs that write many parts leave some of them empty.
      if (input.is_directory() || !input.open().peek(1).empty()) {
        inputs.push_back(std::move(input));
      } else {
        empty_input = input.name();
        add_phrase(summary.assumed, fmt::format("{} is empty", escaped(input.name())));
      }
    }
  }
  if (inputs.empty()) fail(ErrorCode::format, {.file = empty_input}, "the file is empty");
  return inputs;
}

void inherit_shape_and_type(const Field& tensor, Shape shape, ConvertOptions& options) {
  if (!options.shape && tensor.kind() != FieldKind::ragged) options.shape = std::move(shape);
  if (!options.dtype) options.dtype = tensor.dtype();
}

void open_earlier_data(Conversion& conversion) {
  ConvertOptions& options = conversion.options;
  if (options.append && is_dataset_directory(conversion.target)) {
    conversion.appended_to = open(conversion.target, {.io = options.io});
  }
  if (!options.like.empty()) conversion.like = open(options.like, {.io = options.io});
}

void inherit_shape_and_type(Conversion& conversion) {
  if (conversion.like) {
    const Field tensor = earlier_tensor(*conversion.like, conversion.options);
    inherit_shape_and_type(tensor, tensor.schema().sample_shape, conversion.options);
  }
  if (conversion.appended_to) {
    const Field tensor = earlier_tensor(*conversion.appended_to, conversion.options);
    inherit_shape_and_type(tensor, growing_shape(tensor), conversion.options);
  }
}

std::string head_of(const Input& input) {
  return input.is_directory() ? "" : std::string(input.open().peek(std::size_t{64} << 10));
}

/// The format that the first bytes, the name or the files of a directory show. Null for text.
const Format* marked_format(const Input& input) {
  if (input.data()) return &find_input_format("spmap");
  const std::string head = head_of(input);
  const Format* best = nullptr;
  Evidence strongest = Evidence::none;
  for (const Format* format : registered_formats()) {
    if (!format->detect || strongest == Evidence::certain) continue;
    const Evidence evidence = format->detect(input, head);
    if (evidence > strongest) best = format;
    strongest = std::max(strongest, evidence);
  }
  return best;
}

const Format& format_of_content(const Conversion& conversion) {
  const Input& first = conversion.inputs.front();
  const Format* format = marked_format(first);
  for (const Input& input : std::span(conversion.inputs).subspan(1)) {
    if (marked_format(input) == format) continue;
    fail(ErrorCode::format, {.file = input.name()},
         "its format differs from that of {}; convert each, then merge them, or give --align to "
         "match their columns by name",
         escaped(first.name()));
  }
  if (format == nullptr && first.is_directory()) {
    fail(ErrorCode::format, {.file = first.name()},
         "the directory is no spmap dataset, 10x folder, zarr store or Parquet dataset; to convert "
         "the files in it, name them");
  }
  return format != nullptr ? *format : detect_text_format(first, conversion.options);
}

const Format& reader_of(const Format& format, const Input& input) {
  for (const Format* container : registered_formats()) {
    if (std::ranges::count(format.containers, container->name) == 0) continue;
    if (!format.import || marked_format(input) == container) return *container;
  }
  return format;
}

/// Returns `step()`. Its errors about the scratch file or folder `path` name `known_name` instead.
template <class Step>
decltype(auto) naming_file(const std::string& path, const std::string& known_name, Step&& step) {
  try {
    return step();
  } catch (const Error& error) {
    if (path.empty() || !(error.file() + '/').starts_with(path + '/')) throw;
    ErrorPlace place = error.place();
    const bool doubles_slash = known_name.ends_with('/') && place.file != path;
    place.file.replace(0, path.size() + (doubles_slash ? 1 : 0), known_name);
    throw Error(error.code(), std::move(place),
                boost::replace_all_copy(error.cause(), escaped(path), escaped(known_name)),
                error.system_error_number());
  }
}

/// `options` are those that the user gave. The exporter gets the ones that the input did not take.
void run_export(const Conversion& conversion, const Format& output, ConvertOptions options,
                ConvertSummary& summary) {
  const Format& input = *conversion.format;
  if ((input.input_options & kIndexBaseOption) != 0) options.index_base.reset();
  if (!input.open) options.matrix.reset();
  PendingFile target(conversion.target);
  // Exporters go by the file's name, as for ".gz", and that of a staged file says more.
  const File file(::fcntl(target.file().descriptor(), F_DUPFD_CLOEXEC, 0), conversion.target);
  if (file.descriptor() < 0) fail_system(file.name(), "create", errno);
  const ImportedData imported = open_or_import(conversion, summary);
  naming_file(imported.temporary, conversion.target, [&] {
    const Dataset data = conversion.attributes.empty()
                             ? imported.data
                             : with_attributes(imported.data, conversion.attributes);
    const bool has_tensor = options.matrix || !data.fields().empty();
    const std::string tensor = has_tensor ? tensor_field(data, options.matrix).name() : "";
    output.write({data, tensor, options, file, summary});
  });
  summary.samples = imported.data.size();
  summary.size_bytes = target.file().regular_size().value_or(0);
  target.publish(options.sync);
}

void convert_inputs(Conversion& conversion, const Format& output, const ConvertOptions& options,
                    ConvertSummary& summary) {
  choose_format(conversion);
  const bool base_is_for_output = (output.output_options & kIndexBaseOption) != 0 &&
                                  (conversion.format->input_options & kIndexBaseOption) == 0;
  if (base_is_for_output) conversion.options.index_base.reset();
  check_input_options(conversion.options, *conversion.format);
  inherit_index_base(conversion);

  summary.format = conversion.format->name;
  summary.target_format = output.name;
  if (!output.write) {
    run_import(conversion, summary);
  } else {
    run_export(conversion, output, options, summary);
  }
}

}  // namespace

void choose_format(Conversion& conversion) {
  const std::string& named = conversion.options.format;
  conversion.format = named.empty() ? &format_of_content(conversion) : &find_input_format(named);
  for (const Input& input : conversion.inputs) {
    if (!input.data()) continue;
    if (!conversion.format->open || conversion.options.skip_damaged) {
      fail(ErrorCode::invalid_argument, "{} does not apply to data that is open; give its path",
           conversion.format->open ? "--skip-damaged" : "--from");
    }
  }
  conversion.reader = &reader_of(*conversion.format, conversion.inputs.front());
}

// A base that the user gave says how their files of that format are written, and no more.
void inherit_index_base(Conversion& conversion) {
  const Format& format = *conversion.format;
  if ((format.input_options & kIndexBaseOption) == 0 || conversion.options.ids) return;
  for (const std::optional<Dataset>& earlier : {conversion.like, conversion.appended_to}) {
    if (!earlier || conversion.options.index_base || conversion.earlier_index_base) continue;
    const FieldSchema schema = tensor_field(*earlier).schema();
    const bool was_given = schema.internal.index_base_given_for == format.name;
    (was_given ? conversion.options.index_base : conversion.earlier_index_base) = schema.index_base;
  }
}

// A dataset directory may not exist yet.
std::filesystem::path temporary_path_beside(const std::filesystem::path& target) {
  if (is_url(target)) return temporary_path(staging_folder());
  return temporary_path(directory_of(target.has_filename() ? target : target.parent_path()));
}

ImportedData open_or_import(Conversion conversion, ConvertSummary& summary) {
  ConvertOptions& options = conversion.options;
  if (conversion.format->open && conversion.inputs.size() == 1 && !options.shape &&
      !options.dtype && !options.transpose && !options.skip_damaged && !conversion.like) {
    const Dataset data = conversion.format->open(conversion.inputs.front(), {.io = options.io});
    if (data.has_sample_axis() || !conversion.is_part) return {data, {data.size()}};
  }
  const std::filesystem::path target = conversion.target;
  // Other users can list $TMPDIR.
  std::optional<ScratchFolder> folder;
  if (is_url(target)) folder.emplace(target);
  const std::filesystem::path path =
      folder ? temporary_path(folder->path()) : temporary_path_beside(target);
  conversion.target = path;
  options.sync = false;
  options.index_dtype.reset();
  try {
    return naming_file(path, target, [&] {
      std::vector<std::int64_t> samples = run_import(conversion, summary);
      const Dataset data = open(path, {.io = options.io});
      try_remove(path);
      return ImportedData{data, std::move(samples), path};
    });
  } catch (...) {
    try_remove(path);
    throw;
  }
}

void explaining_foreign_format(const Input& input, const std::function<void()>& step) {
  const std::optional<std::string> foreign =
      input.data() ? std::nullopt : describe_foreign_format(head_of(input));
  try {
    step();
  } catch (const Error& error) {
    if (!foreign || error.code() != ErrorCode::format || error.file() != input.name()) throw;
    throw Error(error.code(), error.place(), fmt::format("{}. {}", error.cause(), *foreign));
  }
}

ConvertSummary run_conversion(const std::vector<ConvertSource>& sources,
                              const std::filesystem::path& target, const ConvertOptions& options) {
  const Format& output = find_output_format(target);
  check_options(options, output);
  if (is_url(target)) {
    const std::shared_ptr<ObjectStore> store = ObjectStore::current(target);
    store->require_writable(target);
    if (options.append) {
      require_conditional_writes(*store, target, temporary_path(target), "append", false);
    }
  } else {
    refuse_url(target);
  }
  if (output.check_can_write) output.check_can_write(target);
  const auto is_standard_input = [](const ConvertSource& source) {
    const auto* path = std::get_if<std::filesystem::path>(&source);
    return path != nullptr && *path == "-";
  };
  if (sources.empty() || std::ranges::count_if(sources, is_standard_input) > 1) {
    fail(ErrorCode::invalid_argument, "give at least one input, and standard input at most once");
  }
  if (!options.force && !options.append && !(is_url(target) ? is_vacant_url : is_vacant)(target)) {
    throw Error(ErrorCode::io, {.file = target.string()},
                "exists already; give --force to replace it", EEXIST);
  }
  ConvertSummary summary;
  Conversion conversion{
      .inputs = open_inputs(sources, target, summary), .target = target, .options = options};
  open_earlier_data(conversion);
  inherit_shape_and_type(conversion);
  if (options.align == Align::none && !options.source_field) {
    explaining_foreign_format(conversion.inputs.front(),
                              [&] { convert_inputs(conversion, output, options, summary); });
    return summary;
  }
  ConvertOptions remaining = options;
  Conversion joined = join_inputs(conversion, output, remaining, summary);
  const std::string input_formats = summary.format;
  convert_inputs(joined, output, remaining, summary);
  summary.format = input_formats;
  return summary;
}

void with_seekable_path(const Input& input,
                        const std::function<void(const std::filesystem::path&)>& read) {
  const bool is_local = !is_url(input.path());
  if (is_local && (input.is_directory() || input.is_plain_file())) return read(input.path());
  if (input.is_directory()) {
    const ScratchFolder folder(input.target());
    store_for_input(input.path())->download_folder(input.path(), folder.path());
    return naming_file(folder.path(), input.name(), [&] { read(folder.path()); });
  }
  const File copy = input.open_seekable();
  const std::string path = fmt::format("/dev/fd/{}", copy.descriptor());
  naming_file(path, input.name(), [&] { read(path); });
}

void add_phrase(std::vector<std::string>& phrases, std::string phrase) {
  constexpr std::size_t kMaxPhrases = 1000;
  if (phrases.size() >= kMaxPhrases) phrase = "and more";
  if (std::ranges::count(phrases, phrase) == 0) phrases.push_back(std::move(phrase));
}

}  // namespace detail

ConvertSummary convert(const std::vector<std::filesystem::path>& inputs,
                       const std::filesystem::path& target, const ConvertOptions& options) {
  return detail::run_conversion({inputs.begin(), inputs.end()}, target, options);
}

ConvertSummary convert(const Dataset& data, const std::filesystem::path& target,
                       const ConvertOptions& options) {
  return detail::run_conversion({data}, target, options);
}

}  // namespace spmap
