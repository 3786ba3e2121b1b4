#pragma once

// Bytes become UTF-8 text here, through iconv.

#include <iconv.h>

#include <string>
#include <string_view>

#include "convert/input/input.hpp"

namespace spmap::detail {

inline constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";

/// Converts from one charset to UTF-8. One thread may use it at a time.
class Utf8Converter {
 public:
  /// A name that iconv does not know is an error (invalid_argument).
  explicit Utf8Converter(const std::string& charset);
  Utf8Converter(const Utf8Converter&) = delete;
  Utf8Converter& operator=(const Utf8Converter&) = delete;
  ~Utf8Converter();

  /// Moves what it can from the front of `bytes` to the end of `text`. Returns 0 if that was all,
  /// EILSEQ if invalid bytes come next, and EINVAL if a part of a character is left. Empty `bytes`
  /// end the text, since some charsets hold a letter back in case an accent follows.
  int convert(std::string_view& bytes, std::string& text);

 private:
  iconv_t state_;
};

/// `stream` as UTF-8, without a byte order mark. Reading bytes that are invalid in `charset` is an
/// error (format) that names their line. If `charset` is empty, UTF-16 and UTF-32 are recognised as
/// docs/formats.md promises, and any other bytes pass unchanged and unchecked.
InputStream as_utf8_text(InputStream stream, std::string_view charset);

}  // namespace spmap::detail
