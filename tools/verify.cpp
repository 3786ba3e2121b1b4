// `spmap verify`, which reports damage and leftover files, and `spmap clean`, which removes the
// leftovers.

#include <algorithm>

#include "commands.hpp"
#include "core/fail.hpp"
#include "inspect.hpp"
#include "spmap/dataset_job.hpp"
#include "terminal.hpp"

namespace spmap::cli {
namespace {

/// A sample counts once, however many of its fields are damaged.
std::int64_t damaged_sample_count(std::vector<Damage> damage) {
  std::ranges::sort(damage, {}, &Damage::first_sample);
  std::int64_t count = 0;
  std::int64_t counted_up_to = 0;
  for (const Damage& found : damage) {
    counted_up_to = std::max(counted_up_to, found.first_sample);
    count += std::max<std::int64_t>(0, found.last_sample - counted_up_to);
    counted_up_to = std::max(counted_up_to, found.last_sample);
  }
  return count;
}

/// Reports on one path, and returns whether it is intact.
bool verify_one(const Source& source) {
  const std::string name = detail::escaped(source.name());
  const Dataset data = source.open();
  const CheckReport report = data.check();
  for (const Damage& damage : report.damage) tell("spmap: " + damage.message);

  std::string text;
  for (const std::string& leftover : report.leftovers) {
    text += fmt::format("{}: leftover file {}\n", name, detail::escaped(leftover));
  }
  if (!report.leftovers.empty()) {
    text += fmt::format("{}: `spmap clean` removes leftovers once no writer is at work\n", name);
  }
  for (const std::string& stranger : report.unlisted_shards) {
    text += fmt::format("{}: unlisted shard {}\n", name, detail::escaped(stranger));
  }
  if (!report.unlisted_shards.empty()) {
    text += fmt::format(
        "{}: unlisted shards are no part of the dataset, and may be the only copy of their "
        "samples; spmap never removes them\n",
        name);
  }
  if (report.damage.empty()) {
    text += fmt::format("{}: ok, {}\n", name, extent_text(data));
  } else {
    text += fmt::format(
        "{}: DAMAGED, {} of {} lost; `spmap convert --skip-damaged` copies the others\n", name,
        count_text(damaged_sample_count(report.damage)),
        count_text(data.size(), "sample", "samples"));
  }
  print(text);
  return report.damage.empty();
}

}  // namespace

int execute(const VerifyCommand& command) {
  // One at a time, so that unrelated files can be listed, and a bad one does not hide the next.
  bool all_intact = true;
  for (const std::filesystem::path& path : command.source.paths) {
    try {
      all_intact &= verify_one({{path}, command.source.io});
    } catch (const Error& error) {
      tell(fmt::format("spmap: {}", error.what()));
      all_intact = false;
    }
  }
  return all_intact ? kExitFine : kExitBadData;
}

int execute(const CleanCommand& command) {
  const std::vector<std::string> removed = clean(command.directory);
  std::string text;
  for (const std::string& name : removed) text += "removed " + detail::escaped(name) + '\n';
  print(fmt::format("{}{}: {} removed\n", text, detail::escaped(command.directory.string()),
                    count_text(removed.size(), "file", "files")));
  return kExitFine;
}

}  // namespace spmap::cli
