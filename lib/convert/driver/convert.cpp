#include "spmap/convert.hpp"

#include <algorithm>
#include <cerrno>
#include <system_error>
#include <utility>

#include "convert/driver/conversion.hpp"
#include "convert/driver/detect_format.hpp"
#include "convert/driver/export.hpp"
#include "convert/format.hpp"
#include "core/fail.hpp"
#include "io/file.hpp"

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
  std::optional<std::string> empty_input;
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
        add_phrase(summary.assumed, fmt::format("{} is empty", input.name()));
      }
    }
  }
  if (inputs.empty()) fail(ErrorCode::format, "{}: the file is empty", empty_input.value_or(""));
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

// Matrix Market has a rule of its own, which another file's base must not overturn.
void inherit_index_base(Conversion& conversion) {
  const Format& format = *conversion.format;
  if ((format.input_options & kIndexBaseOption) == 0 || format.has_own_index_base) return;
  for (const std::optional<Dataset>& earlier : {conversion.like, conversion.appended_to}) {
    if (!earlier || conversion.options.index_base) continue;
    conversion.options.index_base = tensor_field(*earlier).schema().index_base;
  }
}

}  // namespace

ConvertSummary run_conversion(const std::vector<std::filesystem::path>& inputs,
                              const std::filesystem::path& target, const ConvertOptions& options) {
  const Format& output = find_output_format(target);
  check_options(options, output);
  if (inputs.empty() || std::ranges::count(inputs, "-") > 1) {
    fail(ErrorCode::invalid_argument, "give at least one input, and standard input at most once");
  }
  if (!options.force && !options.append && !is_vacant(target)) {
    throw Error(
        ErrorCode::io,
        fmt::format("{}: exists already; give --force to replace it", escaped(target.string())),
        EEXIST);
  }
  ConvertSummary summary;
  Conversion conversion{
      .inputs = open_inputs(inputs, target, summary), .target = target, .options = options};
  open_earlier_data(conversion);
  inherit_shape_and_type(conversion);
  detect_format(conversion);
  const bool base_is_for_output = (output.output_options & kIndexBaseOption) != 0 &&
                                  (conversion.format->input_options & kIndexBaseOption) == 0;
  if (base_is_for_output) conversion.options.index_base.reset();
  check_input_options(conversion.options, *conversion.format);
  inherit_index_base(conversion);

  summary.format = conversion.format->name;
  summary.target_format = output.name;
  if (output.write == nullptr) {
    run_import(conversion, summary);
  } else {
    run_export(std::move(conversion), output, options, summary);
  }
  return summary;
}

}  // namespace detail

ConvertSummary convert(const std::vector<std::filesystem::path>& inputs,
                       const std::filesystem::path& target, const ConvertOptions& options) {
  return detail::run_conversion(inputs, target, options);
}

}  // namespace spmap
