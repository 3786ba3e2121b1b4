#pragma once

#include <string_view>

#include "convert/format.hpp"
#include "convert/input/input.hpp"

namespace spmap::detail {

/// Decompresses, detects (unless options.format names a text format) and parses `bytes`, and writes
/// nothing. Returns the format, or throws Error.
inline std::string_view parse_text(std::string_view bytes, const ConvertOptions& options = {}) {
  check_options(options, find_output_format("a.spmap"));
  const Input input = Input::of_bytes(bytes);
  const Format& format = options.format.empty() ? detect_text_format(input, options)
                                                : find_input_format(options.format);
  ImportSink discarding;
  format.import({input, options, discarding});
  return format.name;
}

}  // namespace spmap::detail
