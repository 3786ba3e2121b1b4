#pragma once

// The sum along one sample, in the vectors that every CPU has, so that all CPUs round alike. GCC's
// own vectorising of such a loop is no faster than scalar code.

#include <bit>
#include <cstdint>
#include <type_traits>
#include <utility>

namespace spmap::detail {

using FloatLanes = float __attribute__((vector_size(16)));
using DoubleLanes = double __attribute__((vector_size(16)));

template <class Real, class Number>
[[gnu::always_inline]] inline auto lanes_from(std::int64_t i, const Number& number) {
  if constexpr (std::is_same_v<Real, float>) {
    return FloatLanes{number(i), number(i + 1), number(i + 2), number(i + 3)};
  } else {
    return DoubleLanes{number(i), number(i + 1)};
  }
}

/// The sum of `values[i] * factor(i)`, as float or double.
template <class Real, class Value, class Factor>
[[gnu::always_inline]] inline Real dot(const Value* values, std::int64_t count,
                                       const Factor& factor) {
  using Lanes = std::conditional_t<std::is_same_v<Real, float>, FloatLanes, DoubleLanes>;
  using Mask = decltype(Lanes{} < Lanes{});
  constexpr std::int64_t kLanes = sizeof(Lanes) / sizeof(Real);
  const auto value = [values](std::int64_t i) { return static_cast<Real>(values[i]); };
  const auto products = [&](std::int64_t i) {
    return lanes_from<Real>(i, value) * lanes_from<Real>(i, factor);
  };
  constexpr std::int64_t kStep = 4;
  Real sum = 0;
  if (count < kStep) {
    for (std::int64_t i = 0; i < count; ++i) sum += value(i) * factor(i);
    return sum;
  }

  // Two sums take turns, so that an addition need not wait for the last.
  Lanes sums{};
  Lanes other_sums{};
  const auto add = [&](Lanes terms) { other_sums = std::exchange(sums, other_sums) + terms; };
  std::int64_t done = 0;
  for (; done + kStep < count; done += kStep) {
    for (std::int64_t i = 0; i < kStep; i += kLanes) add(products(done + i));
  }
  // The last step overlaps the one before, since a loop over the rest would be mispredicted.
  const auto repeated = static_cast<Real>(done + kStep - count);
  for (std::int64_t i = 0; i < kStep; i += kLanes) {
    const Mask is_new = lanes_from<Real>(i, [](auto place) { return Real(place); }) >= repeated;
    add(std::bit_cast<Lanes>(std::bit_cast<Mask>(products(count - kStep + i)) & is_new));
  }
  sums += other_sums;
  for (std::int64_t lane = 0; lane < kLanes; ++lane) sum += sums[lane];
  return sum;
}

}  // namespace spmap::detail
