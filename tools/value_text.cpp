#include "value_text.hpp"

#include <fmt/core.h>

#include <type_traits>

#include "core/values.hpp"

namespace spmap::cli {

std::string value_text(const Array& values, std::size_t position) {
  const Array one = values.slice(position, 1);
  return detail::visit_dtype(one.dtype(), [&]<class T>(T /*type*/) -> std::string {
    if constexpr (std::is_same_v<T, detail::BoolByte>) {
      return *one.data() != std::byte{0} ? "true" : "false";
    } else if constexpr (std::is_same_v<T, Float16> || std::is_same_v<T, BFloat16>) {
      return value_text(cast(one, DType::float32), 0);
    } else if constexpr (std::is_arithmetic_v<T>) {
      return fmt::format("{}", +one.as<T>()[0]);
    } else {
      return fmt::format("{}{:+}j", one.as<T>()[0].real(), one.as<T>()[0].imag());
    }
  });
}

}  // namespace spmap::cli
