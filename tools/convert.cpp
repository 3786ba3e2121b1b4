#include <chrono>

#include "commands.hpp"
#include "core/fail.hpp"
#include "interruption.hpp"
#include "terminal.hpp"

namespace spmap::cli {
namespace {

ConvertSummary convert_unless_interrupted(const ConvertCommand& command) {
  const Interruption interruption;
  try {
    return convert(command.inputs, command.target, command.options);
  } catch (const Error& error) {
    erase_progress();  // The process may end with `interruption`.
    if (error.code() == ErrorCode::invalid_argument) throw UsageError(error.what());
    throw;
  }
}

void tell_lost_samples(const Damage& lost) {
  if (lost.first_sample == lost.last_sample) return tell("damaged: " + lost.message);
  // In the form that `head --rows` takes.
  tell(fmt::format("lost: {} ({}:{}): {}",
                   count_text(lost.last_sample - lost.first_sample, "sample", "samples"),
                   lost.first_sample, lost.last_sample, lost.message));
}

}  // namespace

int execute(const ConvertCommand& command) {
  const auto start = std::chrono::steady_clock::now();
  const ConvertSummary summary = convert_unless_interrupted(command);
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;

  tell("format: " + summary.format);
  if (const auto& lines = summary.lines) {
    tell(fmt::format("lines: {} data, {} header, {} comment, {} blank", lines->data, lines->header,
                     lines->comment, lines->blank));
  }
  for (const std::string& phrase : summary.assumed) tell("assumed: " + phrase);
  for (const std::string& phrase : summary.left_out) tell("left out: " + phrase);
  for (const Damage& lost : summary.lost) tell_lost_samples(lost);
  tell(fmt::format(
      "{} {}: {}, {}, in {}", command.options.append ? "appended to" : "wrote",
      detail::escaped(command.target.string()), count_text(summary.samples, "sample", "samples"),
      size_text(static_cast<double>(summary.size_bytes)), duration_text(elapsed.count())));
  return kExitFine;
}

}  // namespace spmap::cli
