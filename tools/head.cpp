// `spmap head`: prints some samples, a line for each field, with the names of columns and
// categories.

#include <algorithm>
#include <complex>
#include <tuple>
#include <utility>

#include "commands.hpp"
#include "core/fail.hpp"
#include "spmap/scan.hpp"
#include "terminal.hpp"
#include "units.hpp"

namespace spmap::cli {
namespace {

/// Strings are cut later than lists of numbers, since a character takes less room than a number.
constexpr std::size_t kStringBytesPerValue = 8;

template <class T>
T value_at(const Array& values, std::size_t position) {
  const Array one = cast(values.slice(position, 1), dtype_of<T>());
  return one.as<T>()[0];
}

/// The shortest text that reads back as the same value: "3", "0.1", "true", "1-2j".
std::string value_text(const Array& values, std::size_t position) {
  const auto complex_text = [](auto value) {
    return fmt::format("{}{:+}j", value.real(), value.imag());
  };
  switch (values.dtype()) {
    case DType::boolean:
      return value_at<std::uint8_t>(values, position) != 0 ? "true" : "false";
    case DType::uint64:
      return std::to_string(value_at<std::uint64_t>(values, position));
    case DType::float16:
    case DType::bfloat16:
    case DType::float32:
      return fmt::format("{}", value_at<float>(values, position));
    case DType::float64:
      return fmt::format("{}", value_at<double>(values, position));
    case DType::complex64:
      return complex_text(value_at<std::complex<float>>(values, position));
    case DType::complex128:
      return complex_text(value_at<std::complex<double>>(values, position));
    default:
      return std::to_string(value_at<std::int64_t>(values, position));
  }
}

/// The position in `tensor.values` at which a sample begins.
std::size_t first_value_of(const Tensor& tensor, std::int64_t sample) {
  const bool dense = tensor.layout == Layout::dense;
  auto first =
      dense ? static_cast<std::size_t>(sample) : value_at<std::uint64_t>(tensor.indptr, sample);
  if (tensor.layout == Layout::csr) return first;
  for (std::size_t axis = dense ? 1 : 2; axis < tensor.shape.size(); ++axis)
    first *= tensor.shape[axis];
  return first;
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

  std::string text(const Tensor& tensor, std::int64_t sample) const {
    if (field_.schema().content != Content::numbers) return string_text(tensor.string_at(sample));
    const std::size_t first = first_value_of(tensor, sample);
    const std::size_t count = first_value_of(tensor, sample + 1) - first;
    if (count == 0) return "(empty)";
    const std::size_t shown = max_values_ == 0 ? count : std::min(count, max_values_);
    std::string line;
    for (std::size_t position = first; position < first + shown; ++position) {
      if (position > first) line += ' ';
      line += place_text(tensor, position) + named_value_text(tensor.values, position);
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

  std::string place_text(const Tensor& tensor, std::size_t position) const {
    if (field_.kind() != FieldKind::sparse) return "";
    const std::int64_t place = value_at<std::int64_t>(tensor.indices, position);
    if (std::cmp_less(place, column_names_.size())) {
      return detail::in_quotes(column_names_[place]) + ':';
    }
    return coordinates_text(place, field_.schema().sample_shape) + ':';
  }

  std::string named_value_text(const Array& values, std::size_t position) const {
    std::string number = value_text(values, position);
    const DType dtype = values.dtype();
    const bool is_code =
        dtype >= DType::int8 && dtype <= DType::uint32;  // Integers that fit int64.
    if (category_names_.empty() || !is_code) return number;
    const std::int64_t code = value_at<std::int64_t>(values, position);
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
    detail::fail(ErrorCode::out_of_range, {.file = command.source.name()},
                 "there is no sample {}; it has {}", first,
                 count_text(samples, "sample", "samples"));
  }
  return {place(first), place(last)};
}

/// Ends the scan once standard output has no reader.
struct ReaderHasGone : std::exception {};

}  // namespace

int execute(const HeadCommand& command) {
  const Dataset data = command.source.open();
  std::int64_t first = 0;
  std::int64_t end = 0;
  std::tie(first, end) = chosen_rows(command, data.size());
  std::vector<SampleFormatter> formatters;
  for (const Field& field : data.fields()) formatters.emplace_back(field, command.max_values);
  if (first >= end) return kExitFine;

  const auto print_chunk = [&](std::int64_t first_in_slice, const Batch& batch) {
    for (std::int64_t sample = 0; sample < batch.samples(); ++sample) {
      std::vector<TableRow> lines;
      for (const SampleFormatter& formatter : formatters) {
        const auto& [name, tensor] = batch.fields[lines.size()];
        lines.push_back({"", name, formatter.text(tensor, sample)});
      }
      const std::string heading =
          data.has_sample_axis() ? fmt::format("sample {}\n", first + first_in_slice + sample) : "";
      if (!print(heading + table_text("<<<", std::move(lines)))) throw ReaderHasGone();
    }
  };
  try {
    // The smallest chunks, so that damage in one sample does not hide those before it.
    scan(end - first == data.size() ? data : data.slice(first, end), print_chunk,
         {.chunk_bytes = 1, .threads = 1, .activity = "printing"});
  } catch (const ReaderHasGone&) {
    // As after `| head`, which is no error.
  }
  return kExitFine;
}

}  // namespace spmap::cli
