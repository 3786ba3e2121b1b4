// FROSTT .tns files: a line of coordinates and a value for each entry, of any rank.

#include <algorithm>
#include <optional>
#include <span>

#include "convert/export/export.hpp"
#include "convert/format.hpp"
#include "convert/text/coordinates.hpp"
#include "convert/text/separators.hpp"

namespace spmap::detail {
namespace {

/// Plain FROSTT has none. Dialects start with "RANK" or "RANK ENTRIES" and a line of sizes, and
/// spmap's exporter with the comment "# shape: SIZES".
struct TnsHeader {
  Shape shape;
  std::optional<std::int64_t> entries;
  std::int64_t last_line = 0;
};

std::optional<TnsHeader> header_in_comment(const TextHead& head) {
  constexpr std::string_view kMark = "# shape:";
  for (const Line& comment : head.comments) {
    if (!head.lines.empty() && comment.number > head.lines.front().number) break;
    const std::string_view text = trimmed(comment.text);
    if (lower_case(text.substr(0, kMark.size())) != kMark) continue;
    const Shape shape = counts_in(text.substr(kMark.size()));
    if (shape.empty()) continue;
    // A table may have such a comment too.
    if (head.lines.empty() || short_line_cells(head.lines[0].text).size() == shape.size() + 1) {
      return TnsHeader{shape, std::nullopt, comment.number};
    }
  }
  return std::nullopt;
}

std::optional<TnsHeader> find_tns_header(const TextHead& head) {
  if (auto header = header_in_comment(head)) return header;
  const auto past_title = std::ranges::find_if(head.lines, [](const Line& line) {
    std::string_view text = line.text;
    return is_number(take_cell(text, kSpaces), DecimalMark::point);
  });
  const std::span<const Line> lines(past_title, head.lines.end());
  if (lines.size() < 2) return std::nullopt;

  const Shape first = counts_in(lines[0].text);
  TnsHeader header{counts_in(lines[1].text), std::nullopt, lines[1].number};
  const std::size_t rank = header.shape.size();
  if (first.empty() || first.size() > 2 || rank == 0 ||
      first[0] != static_cast<std::int64_t>(rank)) {
    return std::nullopt;
  }
  if (first.size() == 2) header.entries = first[1];
  const bool is_like_entries = first.size() == rank;
  const bool fits_what_follows =
      lines.size() > 2 ? short_line_cells(lines[2].text).size() == rank + 1 : !is_like_entries;
  return fits_what_follows || (!is_like_entries && rank > 2) ? std::optional(header) : std::nullopt;
}

void require_rank(const TextReader& reader, std::int64_t line, std::size_t rank) {
  if (rank == 0) reader.fail_at(line, "an entry needs an index and a value");
  if (rank > kMaxRank) reader.fail_at(line, "rank {} is past the limit of {}", rank, kMaxRank);
}

void import_tns(const ImportJob& job) {
  TextReader reader = open_entry_text(job);
  const TextHead head = reader.head();
  const IndexBase base = prescribed_base(job, 1);
  const auto header = job.options.header == false ? std::nullopt : find_tns_header(head);
  if (!header) {
    const std::int64_t last_line = head.lines.empty() ? 1 : head.lines.back().number;
    const Dialect dialect = find_entry_dialect(job, reader, head);
    start_at_data(dialect, reader);
    require_rank(reader, std::min(reader.line_number() + 1, last_line), dialect.width - 1);
    read_coordinates(job, reader, Shape(dialect.width - 1, kAnySize), base,
                     delimited_syntax(job, dialect));
    return;
  }
  require_rank(reader, header->last_line, header->shape.size());
  job.sink.note_assumed(fmt::format("line {} gives the shape", header->last_line));
  reader.skip_through(header->last_line, header->last_line);
  EntrySyntax syntax =
      delimited_syntax(job, {.delimiter = job.options.delimiter.value_or(kSpaces),
                             .mark = find_decimal_mark(reader, {}, kSpaces, job.options)});
  syntax.declared_entries = header->entries;
  read_coordinates(job, reader, header->shape, base, std::move(syntax));
}

}  // namespace

Format tns_format() {
  const auto detect = [](const TextHead& head, std::string_view extension) {
    return extension == ".tns" || find_tns_header(head) ? Evidence::likely : Evidence::none;
  };
  return {.name = "tns",
          .detect_text = detect,
          .import = import_tns,
          .input_options = kIndexBaseOption | kDelimitedOptions | kSamplesOption,
          .extensions = ".tns .tns.gz",
          .write = export_tns,
          .output_options = kIndexBaseOption,
          .lists_entries_by_line = true};
}

}  // namespace spmap::detail
