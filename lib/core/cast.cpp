#include "core/values.hpp"

#include <fmt/format.h>

#include "core/fail.hpp"
#include "core/values.hpp"

namespace spmap {
namespace detail {
namespace {

template <class To, class From>
std::size_t cast_values(const From* values, std::size_t count, To* out) {
  // No early exit, so that the loop vectorises.
  unsigned failed = 0;
  for (std::size_t i = 0; i < count; ++i) {
    failed |= convert_value(as_number(values[i]), out[i]) ? 0U : 1U;
  }
  if (failed == 0) return count;
  std::size_t position = 0;
  while (convert_value(as_number(values[position]), out[position])) ++position;
  return position;
}

}  // namespace

std::size_t cast_into(const Array& values, DType dtype, Array& out) {
  out.reallocate(dtype, values.size());
  std::byte* target = out.mutable_data();
  return visit_dtype(values.dtype(), [&]<class From>(From) {
    return visit_dtype(dtype, [&]<class To>(To) {
      return cast_values(reinterpret_cast<const From*>(values.data()), values.size(),
                         reinterpret_cast<To*>(target));
    });
  });
}

std::string cast_failure(const Array& values, std::size_t position, DType dtype) {
  std::complex<double> value;
  const std::string text = visit_dtype(values.dtype(), [&]<class From>(From) {
    const auto number = as_number(reinterpret_cast<const From*>(values.data())[position]);
    convert_value(number, value);
    if constexpr (kIsComplex<From>) {
      return fmt::format("{}{:+}j", number.real(), number.imag());
    } else {
      return fmt::format("{}", number);
    }
  });
  if (value.imag() != 0 && !is_complex(dtype)) {
    return fmt::format("{} would lose its imaginary part in {}", text, name_of(dtype));
  }
  if (dtype < DType::float16 && std::isfinite(value.real()) &&
      value.real() != std::trunc(value.real())) {
    return fmt::format("{} has a fraction, so it does not fit {}", text, name_of(dtype));
  }
  return fmt::format("{} does not fit {}", text, name_of(dtype));
}

}  // namespace detail

Array cast(const Array& values, DType dtype) {
  if (values.dtype() == dtype) return values;
  Array out;
  const std::size_t failed = detail::cast_into(values, dtype, out);
  if (failed != values.size()) {
    detail::fail(ErrorCode::invalid_argument, "value {}: {}", failed,
                 detail::cast_failure(values, failed, dtype));
  }
  return out;
}

}  // namespace spmap
