#include "cli.hpp"

#include <fmt/core.h>

#include <new>

#include "commands.hpp"
#include "interruption.hpp"
#include "terminal.hpp"

namespace spmap::cli {

Dataset Source::open() const {
  const OpenOptions options{.io = io};
  return paths.size() == 1 ? spmap::open(paths[0], options) : spmap::open(paths, options);
}

std::string Source::name() const {
  if (paths.size() == 1) return paths[0].string();
  return fmt::format("{} and {} more", paths[0].string(), count_text(paths.size() - 1));
}

int execute(const PrintCommand& command) {
  print(command.text);
  return kExitFine;
}

int run(const std::vector<std::string>& arguments) {
  reserve_standard_streams();
  // Make a closed pipe and a file size limit errors of the call that meets them.
  const SignalScope closed_pipe(SIGPIPE, SIG_IGN);
  const SignalScope file_too_large(SIGXFSZ, SIG_IGN);
  try {
    const Command command = parse_command_line(arguments);
    const ProgressLine progress;
    return std::visit([](const auto& chosen) { return execute(chosen); }, command);
  } catch (const UsageError& error) {
    tell(fmt::format("spmap: {}", error.what()));
    return kExitBadUsage;
  } catch (const std::bad_alloc& error) {
    const bool says_more = std::string_view(error.what()) != std::bad_alloc().what();
    tell(fmt::format("spmap: {}", says_more ? error.what() : "out of memory"));
  } catch (const std::exception& error) {
    tell(fmt::format("spmap: {}", error.what()));
  }
  return kExitBadData;
}

}  // namespace spmap::cli
