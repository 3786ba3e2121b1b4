#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <complex>
#include <limits>
#include <type_traits>

#include "core/values.hpp"
#include "scan.hpp"

namespace spmap::cli {
namespace {

void add_lengths(const Tensor& part, Statistics& statistics) {
  if (part.layout == Layout::dense) return;
  const auto indptr = part.indptr.as<std::int64_t>();
  for (std::size_t row = 0; row + 1 < indptr.size(); ++row) {
    const std::int64_t length = indptr[row + 1] - indptr[row];
    statistics.shortest = std::min(statistics.shortest, length);
    statistics.longest = std::max(statistics.longest, length);
    statistics.empty_samples += length == 0 ? 1 : 0;
    statistics.mean_length += static_cast<double>(length);
  }
}

template <class T>
auto on_the_number_line(T value) {
  if constexpr (std::is_arithmetic_v<T>) {
    return value;
  } else {
    return std::abs(value);
  }
}

/// `Wide` holds every value of the field's type exactly.
template <class Wide>
Statistics statistics_as(const Dataset& data, const Field& field) {
  using Number = decltype(on_the_number_line(Wide{}));
  Statistics statistics;
  statistics.shortest = std::numeric_limits<std::int64_t>::max();
  Number minimum = std::numeric_limits<Number>::max();
  Number maximum = std::numeric_limits<Number>::lowest();
  scan(data, field, [&](std::int64_t /*first*/, const Tensor& part) {
    add_lengths(part, statistics);
    if (field.schema().content != Content::numbers) return;
    const Array values = cast(part.values, dtype_of<Wide>());
    for (const Wide value : values.as<Wide>()) {
      const Number number = on_the_number_line(value);
      if (std::isfinite(number)) {
        minimum = std::min(minimum, number);
        maximum = std::max(maximum, number);
        statistics.zeros += number == 0 ? 1 : 0;
      } else {
        ++(std::isnan(number) ? statistics.nans : statistics.infinities);
      }
    }
  });
  statistics.shortest = std::min(statistics.shortest, statistics.longest);
  statistics.mean_length /= static_cast<double>(std::max<std::int64_t>(data.size(), 1));
  if (minimum <= maximum) {
    statistics.minimum = fmt::format("{}", minimum);
    statistics.maximum = fmt::format("{}", maximum);
  }
  return statistics;
}

}  // namespace

Statistics statistics_of(const Dataset& data, const Field& field) {
  const DType dtype = field.dtype();
  if (detail::is_complex(dtype)) return statistics_as<std::complex<double>>(data, field);
  if (dtype == DType::float64) return statistics_as<double>(data, field);
  if (detail::is_float(dtype)) return statistics_as<float>(data, field);
  if (dtype == DType::uint64) return statistics_as<std::uint64_t>(data, field);
  return statistics_as<std::int64_t>(data, field);
}

}  // namespace spmap::cli
