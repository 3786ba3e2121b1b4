#pragma once

// The inner loops of the steps, in vectors.

#include <cstdint>
#include <span>

#include "spmap/dataset.hpp"

namespace spmap::detail {

/// To within two units in the last place. A result does not depend on the other values, or on its
/// place among them.
void log1p_in_place(std::span<float> values) noexcept;
void log1p_in_place(std::span<double> values) noexcept;

// These work in float64, and give the same on every CPU.
void multiply_in_place(std::span<float> values, double factor) noexcept;
void multiply_in_place(std::span<double> values, double factor) noexcept;
double norm_of(std::span<float> values, Norm norm) noexcept;
double norm_of(std::span<double> values, Norm norm) noexcept;

/// keep_not_negative() may write this many numbers past those that it keeps.
inline constexpr std::size_t kKeepSlack = 8;

/// Copies the numbers that are not negative to `kept`, and their positions, counted from
/// `first_position`, to `positions`. Returns their count.
std::size_t keep_not_negative(std::span<const std::int32_t> numbers, std::int32_t first_position,
                              std::int32_t* kept, std::int32_t* positions) noexcept;

}  // namespace spmap::detail
