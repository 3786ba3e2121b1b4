// log(1 + x) in vectors. The C library's takes one value at a time, and longer than all the rest of
// a gather.

#include "steps/log1p.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "codec/simd_targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "steps/log1p.cpp"
#include <hwy/foreach_target.h>
// It must come after foreach_target.h.
#include <hwy/contrib/math/math-inl.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace spmap::detail::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

template <class Real>
HWY_INLINE void log1p_vector(Real* values) {
  const hn::ScalableTag<Real> lanes;
  const auto given = hn::LoadU(lanes, values);
  const auto result = hn::Log1p(lanes, given);
  // Highway's result holds only for values that are finite and not negative.
  const auto is_right = hn::And(hn::Ge(given, hn::Zero(lanes)),
                                hn::Le(given, hn::Set(lanes, std::numeric_limits<Real>::max())));
  hn::StoreU(hn::IfThenElse(is_right, result, given), lanes, values);
  if (hn::AllTrue(lanes, is_right)) return;
  for (Real& value : std::span(values, hn::Lanes(lanes))) {
    if (value < 0) value = std::log1p(value);
  }
}

template <class Real>
void log1p_all(std::span<Real> values) {
  const std::size_t width = hn::Lanes(hn::ScalableTag<Real>());
  for (; values.size() >= width; values = values.subspan(width)) log1p_vector(values.data());
  std::array<Real, hn::MaxLanes(hn::ScalableTag<Real>())> tail{};
  std::ranges::copy(values, tail.begin());
  log1p_vector(tail.data());
  std::copy_n(tail.begin(), values.size(), values.begin());
}

void log1p_floats(std::span<float> values) { log1p_all(values); }
void log1p_doubles(std::span<double> values) { log1p_all(values); }

}  // namespace
}  // namespace spmap::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace spmap::detail {

HWY_EXPORT(log1p_floats);
HWY_EXPORT(log1p_doubles);

void log1p_in_place(std::span<float> values) noexcept {
  HWY_DYNAMIC_DISPATCH(log1p_floats)(values);
}

void log1p_in_place(std::span<double> values) noexcept {
  HWY_DYNAMIC_DISPATCH(log1p_doubles)(values);
}

}  // namespace spmap::detail
#endif
