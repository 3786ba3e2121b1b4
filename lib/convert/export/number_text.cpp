#include "convert/export/number_text.hpp"

#include <cmath>
#include <type_traits>

#include "core/values.hpp"

namespace spmap::detail {
namespace {

constexpr std::size_t kMaxRealChars = 24;

/// Readers parse to float64 and then round to float32. For this one magnitude, rounding its
/// shortest text twice gives its neighbour.
constexpr float kRoundsTwice = 7.038531e-26F;

template <class Number>
char* write_number(char* out, Number number) {
  if constexpr (std::is_floating_point_v<Number>) {
    // Counts and ones are the usual values, and integers print several times faster.
    if (number >= 1 && number < 1e6F && number == std::trunc(number)) {
      return write_index(out, static_cast<std::int64_t>(number));
    }
  }
  if constexpr (std::is_same_v<Number, float>) {
    if (std::abs(number) == kRoundsTwice) return write_number(out, static_cast<double>(number));
  }
  return std::to_chars(out, out + kMaxRealChars, number).ptr;
}

template <class Number>
char* write_real(char* out, const std::byte* values, std::int64_t position) {
  return write_number(out, reinterpret_cast<const Number*>(values)[position]);
}

template <class Number>
char* write_complex_pair(char* out, const std::byte* values, std::int64_t position) {
  out = write_real<Number>(out, values, 2 * position);
  *out++ = ' ';
  return write_real<Number>(out, values, 2 * position + 1);
}

template <class Number>
char* write_complex_sum(char* out, const std::byte* values, std::int64_t position) {
  const Number imaginary = reinterpret_cast<const Number*>(values)[2 * position + 1];
  out = write_real<Number>(out, values, 2 * position);
  if (!std::signbit(imaginary)) *out++ = '+';
  out = write_number(out, imaginary);
  *out++ = 'j';
  return out;
}

template <class Number>
auto complex_writer(ComplexStyle style) {
  return style == ComplexStyle::pair ? write_complex_pair<Number> : write_complex_sum<Number>;
}

DType printed_dtype(DType dtype) {
  if (dtype == DType::float16 || dtype == DType::bfloat16) return DType::float32;
  return is_float(dtype) || is_complex(dtype) || dtype == DType::uint64 ? dtype : DType::int64;
}

}  // namespace

ValueText::ValueText(const Array& values, ComplexStyle style)
    : values_(cast(values, printed_dtype(values.dtype()))) {
  switch (values_.dtype()) {  // clang-format off
    case DType::uint64: write_ = write_real<std::uint64_t>; break;
    case DType::float32: write_ = write_real<float>; break;
    case DType::float64: write_ = write_real<double>; break;
    case DType::complex64: write_ = complex_writer<float>(style); break;
    case DType::complex128: write_ = complex_writer<double>(style); break;
    default: write_ = write_real<std::int64_t>;
  }  // clang-format on
}

}  // namespace spmap::detail
