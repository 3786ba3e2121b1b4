// Checks the values of conversion options, and that each applies to the formats at hand.

#include "convert/options.hpp"

#include <algorithm>

#include "convert/format.hpp"
#include "convert/text/cells.hpp"
#include "core/fail.hpp"
#include "core/structure.hpp"
#include "core/values.hpp"

namespace spmap::detail {
namespace {

constexpr std::size_t kLeastMemoryBytes = 64 << 10;
constexpr unsigned kTargetOnlyOptions = kIndexDtypeOption | kStorageOptions;

void require_usage(bool holds, std::string_view rule) {
  if (!holds) fail(ErrorCode::invalid_argument, "{}", rule);
}

void check_wanted_shape(const Shape& shape) {
  const bool is_open = !shape.empty() && shape[0] == kAnySize;
  const ShapeSpan fixed = is_open ? inner_sizes(shape) : ShapeSpan(shape);
  if (shape.size() >= kMaxRank) {
    fail(ErrorCode::invalid_argument, "--shape has {} sizes; the limit for a sample is {}",
         shape.size(), kMaxRank - 1);
  }
  require_usage(!shape.empty(), "--shape needs at least one size");
  require_usage(std::ranges::all_of(fixed, [](std::int64_t size) { return size >= 0; }),
                "the sizes of --shape must not be negative, except -1 for the first");
  require_usage(try_product(fixed).has_value(), "--shape is past the limit of 2^63 positions");
}

void check_delimiter(char delimiter) {
  const char lower = lower_case({&delimiter, 1})[0];
  const bool is_in_numbers = is_digit(delimiter) || (lower >= 'a' && lower <= 'z');
  const bool is_ascii = static_cast<signed char>(delimiter) > '\0';
  require_usage(!is_in_numbers && is_ascii &&
                    std::string_view(".+-\"\r\n").find(delimiter) == std::string_view::npos,
                "--delimiter cannot be a letter, a digit, a sign, a point, a quote or a line end");
}

/// Throws if one of the options with a bit in `refused` is not at its default.
void refuse_options(const ConvertOptions& options, unsigned refused, std::string_view format,
                    std::string_view side) {
  const ConvertOptions defaults;
  const auto is_given = [&](auto member) { return options.*member != defaults.*member; };
  for (const OptionInfo& option : kOptions) {
    if ((option.bit & refused) == 0 || !std::visit(is_given, option.member)) continue;
    const bool is_negated = option.bit == kHeaderOption && options.header == false;
    fail(ErrorCode::invalid_argument, "{} does not apply to {} {}",
         is_negated ? "--no-header" : option.flag(), format, side);
  }
}

void refuse_names_to_keep(const ConvertOptions& options, const std::vector<const Format*>& inputs) {
  const auto chooses = [](const Format* input) {
    return (input->input_options & kKeepOption) != 0 && !input->open;
  };
  require_usage(names_to_keep(options).empty() || std::ranges::any_of(inputs, chooses),
                "all of spmap input is kept, so --keep takes no names for it");
}

}  // namespace

bool keeps_all(const ConvertOptions& options) {
  return std::ranges::count(options.keep, "all") != 0;
}

std::vector<std::string> names_to_keep(const ConvertOptions& options) {
  std::vector<std::string> names = options.keep;
  std::erase(names, "all");
  return names;
}

void check_options(const ConvertOptions& options, const Format& output) {
  if (!options.format.empty()) find_input_format(options.format);
  if (options.shape) check_wanted_shape(*options.shape);
  if (options.delimiter) check_delimiter(*options.delimiter);
  require_usage(!options.index_dtype || is_index_dtype(*options.index_dtype),
                "--index-dtype must be int32 or int64");
  require_usage(options.index_base.value_or(0) == 0 || options.index_base == 1,
                "--index-base must be 0 or 1");
  require_usage(options.skip_lines.value_or(0) >= 0, "--skip-lines must not be negative");
  require_usage(options.samples.value_or(0) >= 0, "--samples must not be negative");
  require_usage(options.decimal.value_or('.') == '.' || options.decimal == ',',
                "--decimal must be a point or a comma");
  require_usage(!options.ids || (!options.shape && !options.samples && !options.index_base),
                "with --ids the ids give the sizes, so --shape, --samples and --index-base do not "
                "apply");
  require_usage(options.charset != "", "--charset needs a name");
  require_usage(options.threads >= 0, "--threads must not be negative");
  require_usage(options.memory_bytes >= kLeastMemoryBytes, "--memory must be at least 64KiB");
  require_usage(!options.append || !options.force,
                "--append keeps the target and --force replaces it; give one of them");
  require_usage(std::ranges::count(options.keep, "") == 0, "--keep needs all, or names");
  require_usage(options.align_on != "", "--align-on needs a name");
  require_usage(options.source_field != "", "--source-field needs a name");
  require_usage(!options.align_on || options.align != Align::none,
                "--align-on needs --align union or --align intersection");
  require_usage(!options.align_on || !options.transpose,
                "--align-on names data of the columns, which --transpose turns into samples");
  refuse_options(options, kTargetOnlyOptions & ~output.output_options, output.name, "output");
}

void check_input_options(const ConvertOptions& options, const Format& input) {
  check_input_options(options, std::vector{&input});
}

void check_input_options(const ConvertOptions& options, const std::vector<const Format*>& inputs) {
  unsigned taken = kTargetOnlyOptions;
  std::string names;
  for (const Format* input : inputs) {
    taken |= input->input_options;
    names += (names.empty() ? "" : " or ") + input->name;
  }
  refuse_options(options, ~taken, names, "input");
  refuse_names_to_keep(options, inputs);
}

ConvertOptions only_input_options(ConvertOptions options, unsigned taken) {
  const ConvertOptions defaults;
  for (const OptionInfo& option : kOptions) {
    if ((option.bit & ~(kTargetOnlyOptions | taken)) == 0) continue;
    std::visit([&](auto member) { options.*member = defaults.*member; }, option.member);
  }
  return options;
}

}  // namespace spmap::detail
