#include "core/structure.hpp"

#include <algorithm>

#include "core/fail.hpp"

namespace spmap::detail {
namespace {

// A whole tensor may have more than 2^63 positions, though a sample may not.
using WideCount = __uint128_t;

std::optional<WideCount> wide_product(ShapeSpan shape) {
  WideCount result = 1;
  for (const std::int64_t size : shape) {
    if (size < 0 || __builtin_mul_overflow(result, static_cast<WideCount>(size), &result))
      return {};
  }
  return result;
}

}  // namespace

std::optional<std::int64_t> try_product(ShapeSpan shape) noexcept {
  std::int64_t result = 1;
  bool empty = false;
  for (const std::int64_t size : shape) {
    if (size < 0 || (size > 0 && __builtin_mul_overflow(result, size, &result))) return {};
    empty = empty || size == 0;
  }
  return empty ? 0 : result;
}

std::int64_t product(ShapeSpan shape) {
  if (const auto result = try_product(shape)) return *result;
  if (std::ranges::min(shape) < 0) {
    fail(ErrorCode::invalid_argument, "the shape {} has a negative or unknown size",
         shape_text(shape));
  }
  fail(ErrorCode::invalid_argument, "the shape {} has more than 2^63 - 1 positions",
       shape_text(shape));
}

Shape with_sample_axis(std::int64_t samples, ShapeSpan sample_shape) {
  Shape shape(sample_shape.size() + 1, samples);
  std::ranges::copy(sample_shape, shape.begin() + 1);
  return shape;
}

Shape resolve_shape(Shape wanted, ShapeSpan current) {
  const std::string asked = shape_text(wanted);
  const auto total = wide_product(current);
  const auto free_size = std::ranges::find(wanted, kAnySize);
  if (free_size != wanted.end()) {
    *free_size = 1;
    const WideCount known = wide_product(wanted).value_or(0);
    const bool solvable = total && known != 0 && *total / known <= kInt64Max;
    *free_size = solvable ? static_cast<std::int64_t>(*total / known) : kAnySize;
  }
  if (!total || wide_product(wanted) != total) {
    fail(ErrorCode::invalid_argument,
         "cannot reshape {} to {}: the number of positions must stay the same, and only one size "
         "may be left open",
         shape_text(current), asked);
  }
  return wanted;
}

}  // namespace spmap::detail
