#include "cli.hpp"

#include <fmt/core.h>

#include <new>

#include "commands.hpp"
#include "convert/input/places.hpp"
#include "interruption.hpp"
#include "remote/scope.hpp"
#include "terminal.hpp"

namespace spmap::cli {
namespace {

using Paths = std::vector<std::filesystem::path>;

Paths paths_of(const PrintCommand& /*command*/) { return {}; }
/// It refuses a URL by itself, with or without a store.
Paths paths_of(const CleanCommand& /*command*/) { return {}; }

Paths paths_of(const ConvertCommand& command) {
  Paths paths = command.inputs;
  paths.insert(paths.end(), {command.target, command.options.like});
  return paths;
}

Paths paths_of(const UpdateCommand& command) {
  Paths paths = command.all_fields_of;
  paths.push_back(command.target);
  for (const NamedValue& field : command.fields) paths.emplace_back(field.second);
  for (const NamedValue& entries : command.column_data) paths.emplace_back(entries.second);
  return paths;
}

Paths paths_of(const InspectCommand& command) {
  Paths paths = command.source.paths;
  paths.push_back(command.plot);
  return paths;
}

Paths paths_of(const auto& command) { return command.source.paths; }

/// Only the Python package has a store.
void require_store_for_urls(const Command& command) {
  for (const auto& path :
       std::visit([](const auto& chosen) { return paths_of(chosen); }, command)) {
    if (detail::is_url(path)) detail::store_for_input(path);
  }
}

}  // namespace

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
    require_store_for_urls(command);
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
