#pragma once

// Throwing an Error. The code that finds a fault gives the cause, and as much of the place as it
// knows; its callers add the rest with at_place(). Only Error's constructor makes a message.

#include <fmt/core.h>

#include <cerrno>
#include <cstdint>
#include <new>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>

#include "core/private_api.hpp"
#include "spmap/error.hpp"

namespace spmap::detail {

[[noreturn]] SPMAP_PRIVATE_API void fail_formatted(ErrorCode code, const ErrorPlace& place,
                                                   fmt::string_view format, fmt::format_args args);

template <class... Args>
[[noreturn]] void fail(ErrorCode code, const ErrorPlace& place,
                       fmt::format_string<const Args&...> cause, const Args&... args) {
#if FMT_VERSION >= 100000
  fail_formatted(code, place, cause.get(), fmt::make_format_args(args...));
#else
  fail_formatted(code, place, cause, fmt::make_format_args(args...));
#endif
}

template <class... Args>
[[noreturn]] void fail(ErrorCode code, fmt::format_string<const Args&...> cause,
                       const Args&... args) {
  fail<Args...>(code, ErrorPlace{}, cause, args...);
}

/// Throws ErrorCode::io for `path`, with the cause "cannot <action>: <reason>".
[[noreturn]] SPMAP_PRIVATE_API void fail_system(std::string_view path, std::string_view action,
                                                int error_number);

/// `error` with the gaps in its place filled from `outer`. Of two parts, the outer comes first.
SPMAP_PRIVATE_API Error placed(const ErrorPlace& outer, const Error& error);

/// Whether a CancelScope has thrown it, so that it says nothing about the data.
inline bool is_cancellation(const Error& error) { return error.system_error_number() == ECANCELED; }
/// Whether a store has stopped answering or refuses us, after all retries. It says nothing about
/// the data either, and reading again at once would only double the wait.
inline bool is_outage(const Error& error) {
  const int number = error.system_error_number();
  return number == ETIMEDOUT || number == ECOMM || number == EREMOTEIO || number == EKEYREJECTED;
}
/// Whether other code may look for the cause of `error` in the data, by reading again.
inline bool concerns_data(const Error& error) {
  return !is_cancellation(error) && !is_outage(error);
}

/// Returns `step()`, and adds `place` to its errors.
template <class Step>
decltype(auto) at_place(const ErrorPlace& place, Step&& step) {
  try {
    return step();
  } catch (const Error& error) {
    throw placed(place, error);
  }
}

/// A std::bad_alloc that says how much was asked for, and for what.
class OutOfMemory final : public std::bad_alloc {
 public:
  // NOLINTNEXTLINE(bugprone-throw-keyword-missing): the member only holds the text.
  explicit OutOfMemory(const std::string& message) : message_(message) {}
  const char* what() const noexcept override { return message_.what(); }

 private:
  std::runtime_error message_;  // Copying it cannot throw.
};

/// `text` with control characters and invalid UTF-8 written as \xNN, safe for a terminal.
SPMAP_PRIVATE_API std::string escaped(std::string_view text);
/// Escaped, cut to a length that suits a message, and in quotes.
SPMAP_PRIVATE_API std::string in_quotes(std::string_view text);
SPMAP_PRIVATE_API bool is_utf8(std::string_view text) noexcept;
/// "[2, None, 3]"
SPMAP_PRIVATE_API std::string shape_text(std::span<const std::int64_t> shape);

}  // namespace spmap::detail
