#include <algorithm>
#include <utility>

#include "commands.hpp"
#include "core/fail.hpp"
#include "core/values.hpp"
#include "table.hpp"
#include "terminal.hpp"
#include "value_text.hpp"

namespace spmap::cli {
namespace {

/// Strings are cut later than lists of numbers, since a character takes less room than a number.
constexpr std::size_t kStringBytesPerValue = 8;

std::int64_t integer_at(const Array& integers, std::size_t position) {
  return cast(integers.slice(position, 1), DType::int64).as<std::int64_t>()[0];
}

/// "(2,0,17)", or "17" if `shape` has one axis.
std::string coordinates_text(std::int64_t place, const Shape& shape) {
  std::string text;
  for (std::size_t axis = shape.size(); axis > 1; --axis) {
    text.insert(0, fmt::format(",{}", place % shape[axis - 1]));
    place /= shape[axis - 1];
  }
  return text.empty() ? std::to_string(place) : fmt::format("({}{})", place, text);
}

/// Writes the samples of one field, a line each.
class SampleFormatter {
 public:
  SampleFormatter(Field field, std::size_t max_values)
      : field_(std::move(field)),
        max_values_(max_values),
        column_names_(field_.schema().sample_shape.size() == 1 ? field_.column_names()
                                                               : std::vector<std::string>()),
        category_names_(field_.category_names()) {}

  const Field& field() const noexcept { return field_; }

  std::string text(const Tensor& sample) const {
    const std::size_t count = sample.values.size();
    if (field_.schema().content != Content::numbers) return string_text(sample.string_at(0));
    if (count == 0) return "(empty)";
    const std::size_t shown = max_values_ == 0 ? count : std::min(count, max_values_);
    std::string line;
    for (std::size_t position = 0; position < shown; ++position) {
      if (position > 0) line += ' ';
      line += place_text(sample, position) + named_value_text(sample.values, position);
    }
    return shown == count ? line : fmt::format("{} ... {} more", line, count_text(count - shown));
  }

 private:
  std::string string_text(std::string_view bytes) const {
    const bool is_cut = max_values_ != 0 && bytes.size() / kStringBytesPerValue > max_values_;
    const std::size_t shown = is_cut ? max_values_ * kStringBytesPerValue : bytes.size();
    const std::string line = '"' + detail::escaped(bytes.substr(0, shown)) + '"';
    return is_cut ? fmt::format("{} ... {} more", line, count_text(bytes.size() - shown)) : line;
  }

  std::string place_text(const Tensor& sample, std::size_t position) const {
    if (field_.kind() != FieldKind::sparse) return "";
    const std::int64_t place = integer_at(sample.indices, position);
    if (std::cmp_less(place, column_names_.size())) {
      return detail::in_quotes(column_names_[place]) + ':';
    }
    return coordinates_text(place, field_.schema().sample_shape) + ':';
  }

  std::string named_value_text(const Array& values, std::size_t position) const {
    std::string number = value_text(values, position);
    const DType dtype = values.dtype();
    const bool is_code = detail::is_signed_integer(dtype) ||
                         (detail::is_unsigned_integer(dtype) && dtype != DType::uint64);
    if (category_names_.empty() || !is_code) return number;
    const std::int64_t code = integer_at(values, position);
    if (code < 0 || std::cmp_greater_equal(code, category_names_.size())) return number;
    return number + '=' + detail::in_quotes(category_names_[code]);
  }

  Field field_;
  std::size_t max_values_;
  std::vector<std::string> column_names_;
  std::vector<std::string> category_names_;
};

std::pair<std::int64_t, std::int64_t> chosen_rows(const HeadCommand& command,
                                                  std::int64_t samples) {
  const auto place = [samples](std::int64_t bound) {
    return std::clamp<std::int64_t>(bound < 0 ? bound + samples : bound, 0, samples);
  };
  const std::int64_t first = command.rows.first.value_or(0);
  const std::int64_t last = command.rows.last.value_or(samples);
  if ((first > 0 && first >= samples) || (first < 0 && last < 0 && last + samples <= 0)) {
    detail::fail(ErrorCode::out_of_range, "{}: there is no sample {}; it has {}",
                 command.source.name(), first, count_text(samples, "sample", "samples"));
  }
  return {place(first), place(last)};
}

}  // namespace

int execute(const HeadCommand& command) {
  const Dataset data = command.source.open();
  const auto [first, last] = chosen_rows(command, data.size());
  std::vector<SampleFormatter> formatters;
  for (const Field& field : data.fields()) formatters.emplace_back(field, command.max_values);

  for (std::int64_t row = first; row < last; ++row) {
    std::vector<TableRow> lines;
    for (const SampleFormatter& formatter : formatters) {
      const Field& field = formatter.field();
      const Tensor sample = data.has_sample_axis() ? field.view(row) : field.load(true);
      lines.push_back({"", field.name(), formatter.text(sample)});
    }
    const std::string heading = data.has_sample_axis() ? fmt::format("sample {}\n", row) : "";
    if (!print(heading + table_text("<<<", std::move(lines)))) break;
  }
  return kExitFine;
}

}  // namespace spmap::cli
