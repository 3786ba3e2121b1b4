#pragma once

// The inner loops of the steps, in vectors.

#include <cstdint>
#include <span>

#include "spmap/dataset.hpp"

namespace spmap::detail {

/// To within three units in the last place. A result does not depend on the other values, or on its
/// place among them.
void log1p_in_place(std::span<float> values) noexcept;
void log1p_in_place(std::span<double> values) noexcept;

// These work in float64, and give the same on every CPU.
void multiply_in_place(std::span<float> values, double factor) noexcept;
void multiply_in_place(std::span<double> values, double factor) noexcept;
double norm_of(std::span<float> values, Norm norm) noexcept;
double norm_of(std::span<double> values, Norm norm) noexcept;

/// The two below may write this many numbers past their count, which they return.
inline constexpr std::size_t kKeepSlack = 8;

/// Lists the positions of the numbers whose flag is 1. All other flags are 0.
std::size_t find_flagged(std::span<const std::int32_t> numbers, const std::uint8_t* flags,
                         std::int32_t* positions) noexcept;
/// Lists the numbers that are not negative, and their positions.
std::size_t keep_not_negative(std::span<const std::int32_t> numbers, std::int32_t* kept,
                              std::int32_t* positions) noexcept;

}  // namespace spmap::detail
