#pragma once

#include <span>

namespace spmap::detail {

/// Replaces each value with log(1 + value), to within two units in the last place. A result does
/// not depend on the other values, or on its place among them.
void log1p_in_place(std::span<float> values) noexcept;
void log1p_in_place(std::span<double> values) noexcept;

}  // namespace spmap::detail
