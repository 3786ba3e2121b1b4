#include "convert/support.hpp"

#include <fmt/format.h>

#include <complex>

#include "core/fail.hpp"
#include "core/values.hpp"
#include "support/reference.hpp"

namespace spmap::test {
namespace {

template <class T>
std::vector<std::string> shown_as(const Array& values) {
  const Array wide = cast(values, dtype_of<T>());
  std::vector<std::string> texts;
  for (const T& value : wide.as<T>()) {
    if constexpr (std::is_arithmetic_v<T>) {
      texts.push_back(fmt::format("{}", value));
    } else {
      texts.push_back(fmt::format("{}{:+}j", value.real(), value.imag()));
    }
  }
  return texts;
}

std::vector<std::string> shown_values(const Array& values) {
  if (detail::is_complex(values.dtype())) return shown_as<std::complex<double>>(values);
  if (detail::is_float(values.dtype())) return shown_as<double>(values);
  if (values.dtype() == DType::uint64) return shown_as<std::uint64_t>(values);
  return shown_as<std::int64_t>(values);
}

std::string show_ragged(const Tensor& tensor, bool holds_text) {
  const std::vector<std::string> values = shown_values(tensor.values);
  const Numbers offsets = numbers_of(tensor.indptr);
  std::vector<std::string> samples;
  for (std::int64_t i = 0; i < tensor.samples(); ++i) {
    const std::string items = fmt::format(
        "{}", fmt::join(values.begin() + offsets[i], values.begin() + offsets[i + 1], ","));
    samples.push_back(holds_text ? std::string(tensor.string_at(i)) : items);
  }
  return fmt::format("{}", fmt::join(samples, "|"));
}

}  // namespace

std::string show(const Field& field) {
  const Tensor tensor = field.load(true);
  if (field.kind() == FieldKind::ragged) {
    return show_ragged(tensor, field.schema().content == Content::utf8);
  }
  if (field.kind() == FieldKind::dense) {
    return fmt::format("{}", fmt::join(shown_values(tensor.values), " "));
  }
  const Tensor entries = to_format(tensor, {.layout = Layout::coo});
  const Numbers coordinates = numbers_of(entries.indices);
  const std::int64_t rank = std::ssize(entries.shape);
  std::string text = detail::shape_text(field.shape());
  auto first = coordinates.begin();
  for (const std::string& value : shown_values(entries.values)) {
    text += fmt::format(" {}={}", fmt::join(first, first + rank, ","), value);
    first += rank;
  }
  return text;
}

Dataset ConvertTest::run(const std::vector<std::filesystem::path>& inputs, ConvertOptions options,
                         const std::string& target) {
  options.force = !options.append;
  options.sync = false;
  summary = convert(inputs, dir / target, options);
  return open(dir / target);
}

testing::AssertionResult ConvertTest::refuses(std::string_view text,
                                              std::initializer_list<std::string> parts,
                                              const ConvertOptions& options) const {
  const TempDir outputs;
  const std::filesystem::path input = file("bad", text);
  const auto error = error_of([&] { convert({input}, outputs / "out.spmap", options); });
  if (!error) return testing::AssertionFailure() << "it was accepted";
  if (!std::string_view(error->what()).starts_with(input.string() + ": ")) {
    return testing::AssertionFailure() << "the input is not named: " << error->what();
  }
  if (!names_in(outputs.path()).empty()) return testing::AssertionFailure() << "files were left";
  return fails_with([&] { throw Error(*error); }, ErrorCode::format, parts);
}

}  // namespace spmap::test
