#include "terminal.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstdlib>
#include <string>

#include "core/fail.hpp"
#include "units.hpp"

namespace spmap::cli {
namespace {

constexpr std::string_view kEraseLine = "\r\x1b[K";
constexpr auto kQuietTime = std::chrono::milliseconds(250);
constexpr int kBarColumns = 24;

std::atomic<bool> progress_is_shown = false;

/// 0, or the errno.
int write_text(int descriptor, std::string_view text) noexcept {
  while (!text.empty()) {
    const ssize_t written = ::write(descriptor, text.data(), text.size());
    if (written >= 0) {
      text.remove_prefix(static_cast<std::size_t>(written));
    } else if (errno == EAGAIN) {
      pollfd output{descriptor, POLLOUT, 0};
      ::poll(&output, 1, -1);
    } else if (errno != EINTR) {
      return errno;
    }
  }
  return 0;
}

int columns_of(int descriptor) noexcept {
  winsize size{};
  return ::ioctl(descriptor, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

std::string_view variable(const char* name) noexcept {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

std::string amount_text(const Progress& progress) {
  if (progress.total == 0) return progress.done == 0 ? "" : count_text(progress.done);
  const double share =
      std::min(1.0, static_cast<double>(progress.done) / static_cast<double>(progress.total));
  const std::string bar(static_cast<std::size_t>(share * kBarColumns), '=');
  return fmt::format("[{:<{}}] {:3}%", bar, kBarColumns, static_cast<int>(share * 100));
}

}  // namespace

void reserve_standard_streams() noexcept {
  for (const int descriptor : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (::fcntl(descriptor, F_GETFD) >= 0) continue;
    ::open("/dev/null", descriptor == STDIN_FILENO ? O_WRONLY : O_RDONLY);
  }
}

bool print(std::string_view text) {
  erase_progress();
  const int error = write_text(STDOUT_FILENO, text);
  if (error != 0 && error != EPIPE) detail::fail_system("standard output", "write", error);
  return error == 0;
}

void tell(std::string_view message) noexcept {
  erase_progress();
  std::string text;
  for (std::size_t first = 0; first <= message.size();) {
    const std::size_t last = std::min(message.find('\n', first), message.size());
    text += detail::escaped(message.substr(first, last - first)) + '\n';
    first = last + 1;
  }
  write_text(STDERR_FILENO, text);
}

void erase_progress() noexcept {
  if (progress_is_shown.exchange(false)) write_text(STDERR_FILENO, kEraseLine);
}

int terminal_columns() noexcept { return columns_of(STDOUT_FILENO); }

bool locale_is_utf8() noexcept {
  for (const char* name : {"LC_ALL", "LC_CTYPE", "LANG"}) {
    const std::string_view locale = variable(name);
    if (locale.empty()) continue;
    return locale.find("UTF-8") != std::string_view::npos ||
           locale.find("utf8") != std::string_view::npos;
  }
  return false;
}

ProgressLine::ProgressLine()
    : on_terminal_(::isatty(STDERR_FILENO) != 0 && variable("TERM") != "dumb"),
      scope_([this](const Progress& progress) {
        if (on_terminal_) show(progress);
      }) {}

ProgressLine::~ProgressLine() { erase_progress(); }

void ProgressLine::show(const Progress& progress) {
  // A wait is a part of the work that came before it, so only the time moves on.
  if (progress.activity != "waiting" || work_.empty()) {
    work_ = fmt::format("{} {}", progress.activity, amount_text(progress));
  }
  const auto elapsed = std::chrono::steady_clock::now() - start_;
  if (elapsed < kQuietTime) return;
  std::string line = fmt::format("{}  {} s", work_,
                                 std::chrono::duration_cast<std::chrono::seconds>(elapsed).count());
  // A line that wraps could not be erased.
  line.resize(std::min<std::size_t>(line.size(), columns_of(STDERR_FILENO) - 1));
  progress_is_shown = true;
  write_text(STDERR_FILENO, std::string(kEraseLine) + detail::escaped(line));
}

}  // namespace spmap::cli
