#pragma once

// Reading a Python index as sample numbers.

#include <nanobind/nanobind.h>

#include <cstdint>
#include <vector>

namespace spmap::python {

struct ChosenRows {
  /// A copy, which no other thread can change once the GIL is released.
  std::vector<std::int64_t> numbers;
  /// The index was an integer, so the result has no sample axis.
  bool single = false;
};

/// The samples that an int, slice, list, array or mask stands for, by NumPy's rules.
ChosenRows choose_rows(nanobind::handle index, std::int64_t samples);

}  // namespace spmap::python
