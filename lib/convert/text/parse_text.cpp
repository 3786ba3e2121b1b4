#include "convert/text/parse_text.hpp"

#include "convert/format.hpp"
#include "convert/input/input.hpp"

namespace spmap::detail {

std::string_view parse_text(std::string_view bytes, const ConvertOptions& options) {
  check_options(options, *registered_formats().front());
  const Input input = Input::of_bytes(bytes);
  const Format& format = options.format.empty() ? detect_text_format(input, options)
                                                : find_input_format(options.format);
  ImportSink sink;
  // Without it, each of up to 100 million declared rows would take time.
  Findings findings{.unordered_rows = true};
  for (;;) {
    try {
      format.import({.input = input, .options = options, .sink = sink, .findings = findings});
      return format.name;
    } catch (const StartOver& request) {
      findings.*request.flag = true;
    }
  }
}

}  // namespace spmap::detail
