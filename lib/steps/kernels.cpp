#include "steps/kernels.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numeric>

#include "codec/simd_targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "steps/kernels.cpp"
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

template <class Real>
void multiply_all(std::span<Real> values, double factor) {
  for (Real& value : values) value = static_cast<Real>(value * factor);
}

/// The running sums are as many for any width of vectors, so the rounding is the same.
template <Norm kNorm, class Real>
double sum_of_terms(std::span<Real> values) {
  const auto term = [](double value) {
    return kNorm == Norm::l1 ? std::abs(value) : value * value;
  };
  std::array<double, 16> sums{};
  for (; values.size() >= sums.size(); values = values.subspan(sums.size())) {
    for (std::size_t lane = 0; lane < sums.size(); ++lane) sums[lane] += term(values[lane]);
  }
  double sum = std::accumulate(sums.begin(), sums.end(), 0.0);
  for (const Real value : values) sum += term(value);
  return sum;
}

template <class Real>
double norm_of_all(std::span<Real> values, Norm norm) {
  if (norm == Norm::l1) return sum_of_terms<Norm::l1>(values);
  return std::sqrt(sum_of_terms<Norm::l2>(values));
}

// Highway dispatches no templates.
void log1p_floats(std::span<float> values) { log1p_all(values); }
void log1p_doubles(std::span<double> values) { log1p_all(values); }
void multiply_floats(std::span<float> values, double factor) { multiply_all(values, factor); }
void multiply_doubles(std::span<double> values, double factor) { multiply_all(values, factor); }
double norm_of_floats(std::span<float> values, Norm norm) { return norm_of_all(values, norm); }
double norm_of_doubles(std::span<double> values, Norm norm) { return norm_of_all(values, norm); }

/// For each mask of eight lanes, those that are set. Highway's Compress has such a table too, but
/// GCC 12 copies that to the stack in every call.
constexpr auto kSetLanes = [] {
  std::array<std::array<std::int32_t, kKeepSlack>, 256> table{};
  for (std::size_t mask = 0; mask < table.size(); ++mask) {
    for (std::size_t lane = 0, count = 0; lane < kKeepSlack; ++lane) {
      if ((mask >> lane & 1) != 0) table[mask][count++] = static_cast<std::int32_t>(lane);
    }
  }
  return table;
}();

std::size_t find_flagged_numbers(std::span<const std::int32_t> numbers, const std::uint8_t* flags,
                                 std::int32_t* positions) {
  const hn::CappedTag<std::int32_t, kKeepSlack> lanes;
  std::size_t count = 0;
  std::size_t i = 0;
  // Look-ups and stores take long turns. Where the CPU may not guess that a load is free of the
  // stores before it, each look-up would otherwise wait for the count so far.
  std::array<std::uint8_t, 64> masks{};
  while (numbers.size() - i >= kKeepSlack) {
    const std::span some =
        std::span(masks).first(std::min(masks.size(), (numbers.size() - i) / kKeepSlack));
    const std::int32_t* next = numbers.data() + i;
    for (std::uint8_t& mask : some) {
      unsigned bits = 0;
      for (std::size_t lane = kKeepSlack; lane-- > 0;) bits = 2 * bits + flags[next[lane]];
      mask = static_cast<std::uint8_t>(bits);
      next += kKeepSlack;
    }
    for (const std::uint8_t mask : some) {
      const auto first = hn::Set(lanes, static_cast<std::int32_t>(i));
      for (std::size_t lane = 0; lane < kKeepSlack; lane += hn::Lanes(lanes)) {
        hn::StoreU(hn::Add(first, hn::LoadU(lanes, &kSetLanes[mask][lane])), lanes,
                   positions + count + lane);
      }
      count += hwy::PopCount(mask);
      i += kKeepSlack;
    }
  }
  for (; i < numbers.size(); ++i) {
    positions[count] = static_cast<std::int32_t>(i);
    count += flags[numbers[i]];
  }
  return count;
}

std::size_t keep_numbers(std::span<const std::int32_t> numbers, std::int32_t* kept,
                         std::int32_t* positions) {
  const hn::CappedTag<std::int32_t, kKeepSlack> lanes;
  const std::size_t width = hn::Lanes(lanes);
  std::size_t count = 0;
  std::size_t i = 0;
  for (; i + width <= numbers.size(); i += width) {
    const auto found = hn::LoadU(lanes, numbers.data() + i);
    const auto stays = hn::Gt(found, hn::Set(lanes, -1));
    std::array<std::uint8_t, 8> mask{};
    hn::StoreMaskBits(lanes, stays, mask.data());
    const auto order = hn::LoadU(lanes, kSetLanes[mask[0]].data());
    const auto position = hn::Set(lanes, static_cast<std::int32_t>(i));
    hn::StoreU(hn::TableLookupLanes(found, hn::IndicesFromVec(lanes, order)), lanes, kept + count);
    hn::StoreU(hn::Add(position, order), lanes, positions + count);
    count += hn::CountTrue(lanes, stays);
  }
  for (; i < numbers.size(); ++i) {
    const std::int32_t found = numbers[i];
    kept[count] = found;
    positions[count] = static_cast<std::int32_t>(i);
    count += found >= 0 ? 1 : 0;
  }
  return count;
}

}  // namespace
}  // namespace spmap::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace spmap::detail {

HWY_EXPORT(log1p_floats);
HWY_EXPORT(log1p_doubles);
HWY_EXPORT(multiply_floats);
HWY_EXPORT(multiply_doubles);
HWY_EXPORT(norm_of_floats);
HWY_EXPORT(norm_of_doubles);
HWY_EXPORT(find_flagged_numbers);
HWY_EXPORT(keep_numbers);

void log1p_in_place(std::span<float> values) noexcept {
  HWY_DYNAMIC_DISPATCH(log1p_floats)(values);
}
void multiply_in_place(std::span<float> values, double factor) noexcept {
  HWY_DYNAMIC_DISPATCH(multiply_floats)(values, factor);
}
double norm_of(std::span<float> values, Norm norm) noexcept {
  return HWY_DYNAMIC_DISPATCH(norm_of_floats)(values, norm);
}

void log1p_in_place(std::span<double> values) noexcept {
  HWY_DYNAMIC_DISPATCH(log1p_doubles)(values);
}
void multiply_in_place(std::span<double> values, double factor) noexcept {
  HWY_DYNAMIC_DISPATCH(multiply_doubles)(values, factor);
}
double norm_of(std::span<double> values, Norm norm) noexcept {
  return HWY_DYNAMIC_DISPATCH(norm_of_doubles)(values, norm);
}

std::size_t find_flagged(std::span<const std::int32_t> numbers, const std::uint8_t* flags,
                         std::int32_t* positions) noexcept {
  return HWY_DYNAMIC_DISPATCH(find_flagged_numbers)(numbers, flags, positions);
}

std::size_t keep_not_negative(std::span<const std::int32_t> numbers, std::int32_t* kept,
                              std::int32_t* positions) noexcept {
  return HWY_DYNAMIC_DISPATCH(keep_numbers)(numbers, kept, positions);
}

}  // namespace spmap::detail
#endif
