// `spmap inspect`: prints the description and the drawings that its flags ask for.

#include "inspect.hpp"

#include <algorithm>
#include <span>

#include "commands.hpp"
#include "core/fail.hpp"
#include "interruption.hpp"
#include "io/pending_file.hpp"
#include "terminal.hpp"

namespace spmap::cli {
namespace {

constexpr int kSpyLines = 24;
constexpr int kMaxSpyColumns = 160;

std::vector<Pattern> sparse_patterns(const Source& source, const Dataset& data, int max_height,
                                     int max_width) {
  std::vector<Pattern> patterns;
  for (const Field& field : data.fields()) {
    if (field.kind() != FieldKind::sparse) continue;
    patterns.push_back(pattern_of(data, field, max_height, max_width));
  }
  if (patterns.empty()) {
    detail::fail(ErrorCode::wrong_type, {.file = source.name()},
                 "there is no sparse field to draw");
  }
  return patterns;
}

void save_text(const std::filesystem::path& path, std::string_view text) {
  const Interruption interruption;
  detail::PendingFile pending(path);
  pending.file().write_at(0, std::as_bytes(std::span(text)));
  pending.publish(/*sync=*/false);
}

}  // namespace

int execute(const InspectCommand& command) {
  const Source& source = command.source;
  const Dataset data = source.open();
  std::vector<Statistics> statistics;
  if (command.stats) {
    for (const Field& field : data.fields()) statistics.push_back(statistics_of(data, field));
  }
  print((command.json ? description_json : description_text)(source.name(), data, statistics));

  if (command.spy) {
    const int columns = std::clamp(terminal_columns() - kSpyMarginColumns, 8, kMaxSpyColumns);
    for (const Pattern& pattern : sparse_patterns(source, data, kSpyLines, columns)) {
      print('\n' + spy_text(pattern, locale_is_utf8()));
    }
  }
  if (!command.plot.empty()) {
    const auto patterns = sparse_patterns(source, data, kPlotCellsDown, kPlotCellsAcross);
    save_text(command.plot, plot_svg(source.name(), patterns));
    tell("wrote " + detail::escaped(command.plot.string()));
  }
  return kExitFine;
}

}  // namespace spmap::cli
