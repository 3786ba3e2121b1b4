#include "core/fail.hpp"

#include <utf8cpp/utf8.h>

#include <algorithm>
#include <system_error>

namespace spmap::detail {
namespace {

/// The size of the valid UTF-8 sequence that `text` starts with, or 0.
std::size_t sequence_size(std::string_view text) noexcept {
  for (std::size_t size = 1; size <= std::min<std::size_t>(text.size(), 4); ++size) {
    if (is_utf8(text.substr(0, size))) return size;
  }
  return 0;
}

/// C0 and C1 controls, line separators, and the marks that reverse the direction of text.
bool steers_terminal(std::string_view character) {
  return character < " " || character == "\x7F" ||
         (character >= "\xC2\x80" && character <= "\xC2\x9F") ||
         (character > "\xE2\x80\xA7" && character < "\xE2\x80\xAF") ||
         (character > "\xE2\x81\xA5" && character < "\xE2\x81\xAA");
}

std::string message_of(const ErrorPlace& place, std::string_view cause) {
  std::string message;
  if (!place.file.empty()) message += escaped(place.file) + ": ";
  if (place.line) message += fmt::format("line {}: ", *place.line);
  if (!place.field.empty()) message += fmt::format("field {}: ", in_quotes(place.field));
  if (place.sample && place.sample_count > 1) {
    message +=
        fmt::format("samples {} to {}: ", *place.sample, *place.sample + place.sample_count - 1);
  } else if (place.sample) {
    message += fmt::format("sample {}: ", *place.sample);
  }
  if (!place.part.empty()) message += place.part + ": ";
  return message.append(cause);
}

}  // namespace

void fail_formatted(ErrorCode code, const ErrorPlace& place, fmt::string_view format,
                    fmt::format_args args) {
  throw Error(code, place, fmt::vformat(format, args));
}

void fail_system(std::string_view path, std::string_view action, int error_number) {
  throw Error(ErrorCode::io, {.file = std::string(path)},
              fmt::format("cannot {}: {}", action, std::generic_category().message(error_number)),
              error_number);
}

Error placed(const ErrorPlace& outer, const Error& error) {
  ErrorPlace place = error.place();
  if (place.file.empty()) place.file = outer.file;
  if (place.field.empty()) place.field = outer.field;
  if (!place.sample) place.sample = outer.sample;
  if (!place.line) place.line = outer.line;
  if (!outer.part.empty() && outer.part != place.part) {
    place.part = place.part.empty() ? outer.part : outer.part + ": " + place.part;
  }
  return {error.code(), std::move(place), error.cause(), error.system_error_number()};
}

std::string escaped(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    const std::size_t size = sequence_size(text);
    const std::string_view character = text.substr(0, size == 0 ? 1 : size);
    if (size == 0 || steers_terminal(character)) {
      for (const char byte : character) {
        result += fmt::format("\\x{:02x}", static_cast<unsigned char>(byte));
      }
    } else {
      result += character;
    }
    text.remove_prefix(character.size());
  }
  return result;
}

std::string in_quotes(std::string_view text) {
  std::size_t size = 80;
  if (text.size() <= size) return "'" + escaped(text) + "'";
  while (size > 77 && (static_cast<unsigned char>(text[size]) & 0xC0U) == 0x80) --size;
  return "'" + escaped(text.substr(0, size)) + "...'";
}

bool is_utf8(std::string_view text) noexcept { return utf8::is_valid(text.begin(), text.end()); }

std::string shape_text(std::span<const std::int64_t> shape) {
  std::string text = "[";
  for (const std::int64_t size : shape) {
    if (text.size() > 1) text += ", ";
    text += size == -1 ? "None" : std::to_string(size);
  }
  return text + "]";
}

}  // namespace spmap::detail

namespace spmap {

Error::Error(ErrorCode code, const std::string& cause, int system_error_number)
    : Error(code, ErrorPlace{}, cause, system_error_number) {}

Error::Error(ErrorCode code, ErrorPlace place, std::string cause, int system_error_number)
    : std::runtime_error(detail::message_of(place, cause)),
      code_(code),
      system_error_number_(system_error_number),
      parts_(std::make_shared<const Parts>(Parts{std::move(place), std::move(cause)})) {}

}  // namespace spmap
