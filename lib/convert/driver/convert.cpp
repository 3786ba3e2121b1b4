// spmap::convert(): checks the options, opens the inputs, finds their format, and runs the import
// or the export. It knows formats only through their entries in the registry.

#include "spmap/convert.hpp"

#include <algorithm>
#include <cerrno>
#include <system_error>
#include <utility>

#include "convert/driver/import.hpp"
#include "core/fail.hpp"
#include "io/file.hpp"
#include "io/pending_file.hpp"

namespace spmap {
namespace detail {
namespace {

bool is_vacant(const std::filesystem::path& path) {
  std::error_code error;
  const PathKind kind = kind_of(path);
  return kind == PathKind::missing ||
         (kind == PathKind::directory && std::filesystem::is_empty(path, error));
}

std::vector<Input> open_inputs(const std::vector<std::filesystem::path>& paths,
                               const std::filesystem::path& target, ConvertSummary& summary) {
  std::vector<Input> inputs;
  std::string empty_input;
  for (const std::filesystem::path& pattern : paths) {
    const bool expands = is_glob(pattern) && kind_of(pattern) == PathKind::missing;
    for (const std::filesystem::path& path :
         expands ? expand_glob(pattern) : std::vector{pattern}) {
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

Field earlier_tensor(const Dataset& data, const ConvertOptions& options) {
  const bool names_field = options.matrix && data.contains(*options.matrix);
  return tensor_field(data, names_field ? options.matrix : std::nullopt);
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

// A base that the user gave says how their files of that format are written, and no more.
void inherit_index_base(Conversion& conversion) {
  const Format& format = *conversion.format;
  if ((format.input_options & kIndexBaseOption) == 0 || conversion.options.ids) return;
  for (const std::optional<Dataset>& earlier : {conversion.like, conversion.appended_to}) {
    if (!earlier || conversion.options.index_base || conversion.earlier_index_base) continue;
    const FieldSchema schema = tensor_field(*earlier).schema();
    const bool was_given = schema.index_base_given_for == format.name;
    (was_given ? conversion.options.index_base : conversion.earlier_index_base) = schema.index_base;
  }
}

std::string head_of(const Input& input) {
  return input.is_directory() ? "" : std::string(input.open().peek(std::size_t{64} << 10));
}

/// The format that the first bytes, the name or the files of a directory show. Null for text.
const Format* marked_format(const Input& input) {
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
         "its format differs from that of {}; convert each, then merge them",
         escaped(first.name()));
  }
  if (format == nullptr && first.is_directory()) {
    fail(ErrorCode::format, {.file = first.name()},
         "the directory is no spmap dataset, 10x folder or Parquet dataset; to convert the files "
         "in it, name them");
  }
  return format != nullptr ? *format : detect_text_format(first, conversion.options);
}

const Format& reader_of(const Format& format, const Input& input) {
  for (const Format* container : registered_formats()) {
    if (container->name != format.container) continue;
    if (!format.import || marked_format(input) == container) return *container;
  }
  return format;
}

/// Returns `step()`. Its errors about the scratch file `path` name `known_name` instead.
template <class Step>
decltype(auto) naming_file(const std::string& path, const std::string& known_name, Step&& step) {
  try {
    return step();
  } catch (const Error& error) {
    if (error.file() != path) throw;
    ErrorPlace place = error.place();
    place.file = known_name;
    throw Error(error.code(), std::move(place), error.cause(), error.system_error_number());
  }
}

/// Imports into a temporary spmap file, whose name is removed as soon as it is open.
Dataset import_for_export(Conversion conversion, const std::filesystem::path& path,
                          ConvertSummary& summary) {
  conversion.target = path;
  conversion.options.sync = false;
  conversion.options.index_dtype.reset();
  try {
    run_import(conversion, summary);
    Dataset data = open(path, {.io = conversion.options.io});
    try_remove(path);
    return data;
  } catch (...) {
    try_remove(path);
    throw;
  }
}

bool is_exported_as_it_is(const Conversion& conversion) {
  const ConvertOptions& options = conversion.options;
  return conversion.format->open && conversion.inputs.size() == 1 && !options.shape &&
         !options.dtype && !options.transpose && !options.skip_damaged && !conversion.like;
}

/// `options` are those that the user gave. The exporter gets the ones that the input did not take.
void run_export(const Conversion& conversion, const Format& output, ConvertOptions options,
                ConvertSummary& summary) {
  const Format& input = *conversion.format;
  if ((input.input_options & kIndexBaseOption) != 0) options.index_base.reset();
  if (!input.open) options.matrix.reset();
  PendingFile target(conversion.target);
  const std::filesystem::path intermediate = temporary_path(directory_of(conversion.target));
  naming_file(intermediate, conversion.target, [&] {
    const Dataset data = is_exported_as_it_is(conversion)
                             ? input.open(conversion.inputs.front(), {.io = options.io})
                             : import_for_export(conversion, intermediate, summary);
    const Field tensor = tensor_field(data, options.matrix);
    output.write({data, tensor.name(), options, target.file(), summary});
    summary.samples = data.size();
  });
  summary.size_bytes = target.file().regular_size().value_or(0);
  target.publish(options.sync);
}

void convert_inputs(Conversion& conversion, const Format& output, const ConvertOptions& options,
                    ConvertSummary& summary) {
  conversion.format =
      options.format.empty() ? &format_of_content(conversion) : &find_input_format(options.format);
  conversion.reader = &reader_of(*conversion.format, conversion.inputs.front());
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

ConvertSummary run_conversion(const std::vector<std::filesystem::path>& inputs,
                              const std::filesystem::path& target, const ConvertOptions& options) {
  const Format& output = find_output_format(target);
  check_options(options, output);
  refuse_url(target);
  if (inputs.empty() || std::ranges::count(inputs, "-") > 1) {
    fail(ErrorCode::invalid_argument, "give at least one input, and standard input at most once");
  }
  if (!options.force && !options.append && !is_vacant(target)) {
    throw Error(ErrorCode::io, {.file = target.string()},
                "exists already; give --force to replace it", EEXIST);
  }
  ConvertSummary summary;
  Conversion conversion{
      .inputs = open_inputs(inputs, target, summary), .target = target, .options = options};
  open_earlier_data(conversion);
  inherit_shape_and_type(conversion);
  const Input& first = conversion.inputs.front();
  const std::optional<std::string> foreign = describe_foreign_format(first, head_of(first));
  try {
    convert_inputs(conversion, output, options, summary);
  } catch (const Error& error) {
    if (!foreign || error.code() != ErrorCode::format || error.file() != first.name()) throw;
    throw Error(error.code(), error.place(), fmt::format("{}. {}", error.cause(), *foreign));
  }
  return summary;
}

}  // namespace

void with_seekable_path(const Input& input,
                        const std::function<void(const std::filesystem::path&)>& read) {
  if (input.is_directory() || input.is_plain_file()) return read(input.path());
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
  return detail::run_conversion(inputs, target, options);
}

}  // namespace spmap
