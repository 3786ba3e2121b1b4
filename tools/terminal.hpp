#pragma once

// Results go to standard output; messages and progress go to standard error.

#include <chrono>
#include <string>
#include <string_view>

#include "spmap/progress.hpp"

namespace spmap::cli {

/// Opens whichever of descriptors 0 to 2 is closed, in a way that cannot be used, so that no data
/// file gets its number and with it the text that was meant for the terminal.
void reserve_standard_streams() noexcept;

/// Writes to standard output. If its reader has gone, as after `| head`, the text is dropped and
/// the result is false. Any other failure is an error (io).
bool print(std::string_view text);
/// Writes a line to standard error, with control characters escaped.
void tell(std::string_view message) noexcept;
/// Takes the line of progress away, as print() and tell() do.
void erase_progress() noexcept;

/// The columns of the terminal on standard output, or 80.
int terminal_columns() noexcept;
bool locale_is_utf8() noexcept;

/// While it lives, long calls show a line of progress if standard error is a terminal.
class ProgressLine {
 public:
  ProgressLine();
  ~ProgressLine();
  ProgressLine(const ProgressLine&) = delete;
  ProgressLine& operator=(const ProgressLine&) = delete;

 private:
  void show(const Progress& progress);

  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  bool on_terminal_;
  /// The activity and its amount, as last reported.
  std::string work_;
  ProgressScope scope_;
};

}  // namespace spmap::cli
