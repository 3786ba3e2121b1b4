// Wraps iconv as a stream, and picks the charset when none is given.

#include "convert/input/charset.hpp"

#include <algorithm>
#include <cerrno>
#include <cstdint>
#include <utility>

#include "core/fail.hpp"

namespace spmap::detail {
namespace {

class Utf8Source final : public ByteSource {
 public:
  Utf8Source(InputStream stream, std::string_view charset)
      : stream_(std::move(stream)), charset_(charset), converter_(charset_) {}

  std::size_t read_some(std::span<char> into) override {
    while (start_ == text_.size() && !has_ended_) convert_portion();
    const std::size_t count = text_.copy(into.data(), into.size(), start_);
    start_ += count;
    return count;
  }

 private:
  static constexpr std::size_t kPortionBytes = std::size_t{64} << 10;

  void convert_portion() {
    const std::string_view portion = stream_.peek(kPortionBytes);
    has_ended_ = portion.empty();
    text_.clear();
    start_ = 0;
    std::string_view rest = portion;
    const int error = converter_.convert(rest, text_);
    stream_.skip(portion.size() - rest.size());
    offset_ += portion.size() - rest.size();
    line_feeds_ += std::ranges::count(text_, '\n');
    if (line_feeds_ == 0) returns_ += std::ranges::count(text_, '\r');
    // A character that the end of a full portion splits is completed by the next portion.
    if (error == 0 || (error == EINVAL && portion.size() == kPortionBytes)) return;
    const std::int64_t line = 1 + (line_feeds_ != 0 ? line_feeds_ : returns_);
    fail(ErrorCode::format, {.file = stream_.name(), .line = line},
         "the {} text {} at byte {}; if it is in another charset, name that with --charset",
         escaped(charset_), error == EINVAL ? "ends inside a character" : "is not valid", offset_);
  }

  InputStream stream_;
  std::string charset_;
  Utf8Converter converter_;
  std::string text_;
  std::size_t start_ = 0;  // Of what has not been read from text_.
  bool has_ended_ = false;

  // For errors: how much has been converted. Returns count as line ends if there is no line feed.
  std::uint64_t offset_ = 0;
  std::int64_t line_feeds_ = 0;
  std::int64_t returns_ = 0;
};

/// The charsets that the manual promises to recognise without --charset. Add no other guess.
std::string_view default_charset(std::string_view head) {
  using namespace std::string_view_literals;
  if (head.starts_with("\xff\xfe\0\0"sv)) return "UTF-32LE";
  if (head.starts_with("\0\0\xfe\xff"sv)) return "UTF-32BE";
  // Without a mark, ASCII in UTF-16 has a zero in every other byte.
  const auto is_ascii_at = [&](std::size_t parity) {
    for (std::size_t i = 0; i + 1 < head.size(); i += 2) {
      const auto byte = static_cast<signed char>(head[i + parity]);
      if (byte < '\t' || head[i + 1 - parity] != '\0') return false;
    }
    return head.size() >= 4;
  };
  if (head.starts_with("\xff\xfe") || is_ascii_at(0)) return "UTF-16LE";
  if (head.starts_with("\xfe\xff") || is_ascii_at(1)) return "UTF-16BE";
  return "";
}

}  // namespace

Utf8Converter::Utf8Converter(const std::string& charset)
    : state_(iconv_open("UTF-8", charset.c_str())) {
  if (reinterpret_cast<std::intptr_t>(state_) != -1) return;
  if (errno != EINVAL) fail_system("", "load the charset " + in_quotes(charset), errno);
  fail(ErrorCode::invalid_argument,
       "the charset {} is unknown; --charset takes the names that `iconv -l` lists",
       in_quotes(charset));
}

Utf8Converter::~Utf8Converter() { iconv_close(state_); }

int Utf8Converter::convert(std::string_view& bytes, std::string& text) {
  int error = E2BIG;
  while (error == E2BIG) {
    // iconv only reads the input; its C interface lacks const.
    char* from = bytes.empty() ? nullptr : const_cast<char*>(bytes.data());
    std::size_t left = bytes.size();
    std::size_t room = 2 * left + 64;
    text.resize(text.size() + room);
    char* into = text.data() + text.size() - room;
    const std::size_t result =
        iconv(state_, from == nullptr ? nullptr : &from, &left, &into, &room);
    error = result == static_cast<std::size_t>(-1) ? errno : 0;
    text.resize(text.size() - room);
    bytes.remove_prefix(bytes.size() - left);
  }
  return error;
}

InputStream as_utf8_text(InputStream stream, std::string_view charset) {
  if (charset.empty()) charset = default_charset(stream.peek(16));
  if (!charset.empty()) {
    const ErrorPlace place = stream.place();
    stream = at_place(place, [&] {
      return InputStream(std::make_unique<Utf8Source>(std::move(stream), charset), place);
    });
  }
  while (stream.peek(kByteOrderMark.size()) == kByteOrderMark) stream.skip(kByteOrderMark.size());
  return stream;
}

}  // namespace spmap::detail
