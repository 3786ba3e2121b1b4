#include "core/values.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

namespace spmap::detail {
namespace {

template <int FractionBits>
std::uint16_t round_to_16_bits(double value) {
  constexpr int kBias = (1 << (14 - FractionBits)) - 1;
  constexpr std::uint64_t kInfinity = std::uint64_t{2 * kBias + 1} << FractionBits;
  const auto bits = std::bit_cast<std::uint64_t>(value);
  const std::uint64_t sign = bits >> 63U << 15U;
  if (std::isnan(value)) {
    return static_cast<std::uint16_t>(sign | kInfinity | 1U << (FractionBits - 1));
  }
  const int exponent = static_cast<int>(bits >> 52U & 0x7FFU) - 1023 + kBias;
  const std::uint64_t significand = (bits & ((1ULL << 52U) - 1)) | 1ULL << 52U;
  const int dropped = std::min(52 - FractionBits + std::max(0, 1 - exponent), 60);
  const std::uint64_t rounded =
      (significand + (1ULL << (dropped - 1)) - 1 + (significand >> dropped & 1U)) >> dropped;
  // The leading bit of a normal number, and any carry, add into the exponent.
  const auto base = static_cast<std::uint64_t>(std::max(exponent - 1, 0)) << FractionBits;
  return static_cast<std::uint16_t>(sign | std::min(base + rounded, kInfinity));
}

}  // namespace

float to_float(Float16 value) noexcept {
  const std::uint32_t sign = (value.bits & 0x8000U) << 16U;
  const std::uint32_t shifted = (value.bits & 0x7FFFU) << 13U;
  if (shifted >= 0x7C00U << 13U) return std::bit_cast<float>(sign | 0x7F800000U | shifted);
  if (shifted >= 0x0400U << 13U) return std::bit_cast<float>(sign | (shifted + (112U << 23U)));
  const float subnormal = static_cast<float>(value.bits & 0x3FFU) * 0x1p-24F;
  return sign != 0 ? -subnormal : subnormal;
}

float to_float(BFloat16 value) noexcept {
  return std::bit_cast<float>(static_cast<std::uint32_t>(value.bits) << 16U);
}

void round_into(double value, Float16& out) noexcept { out.bits = round_to_16_bits<10>(value); }
void round_into(double value, BFloat16& out) noexcept { out.bits = round_to_16_bits<7>(value); }

}  // namespace spmap::detail
