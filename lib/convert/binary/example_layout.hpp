#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "convert/binary/example.hpp"
#include "convert/format.hpp"
#include "convert/input/input.hpp"

namespace spmap::detail {

/// Which features of a TFRecord file hold the tensor and the label.
struct ExampleLayout {
  struct Source {
    std::string name;
    ListKind kind = ListKind::none;
  };

  /// None: the values are a dense sample. One: places in the flattened sample. Else one an axis.
  std::vector<Source> indices;
  /// None: each index has the value 1.
  std::optional<Source> values;
  std::optional<Source> label;

  bool uses(std::string_view feature) const;
};

/// From the options and the first records that have those features. Empty if there are no records.
std::optional<ExampleLayout> find_example_layout(const ImportJob& job);

}  // namespace spmap::detail
