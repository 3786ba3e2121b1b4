#include "convert/binary/tenx_list.hpp"

#include <algorithm>

#include "core/fail.hpp"

namespace spmap::detail {
namespace {

constexpr std::size_t kMaxTenxLineBytes = 65536;

bool is_name_of_list_column(const std::string& cell) {
  const std::string name = lower_case(cell);
  if (name.empty() || name == "x" || name == "v1" || name == "0") return true;
  constexpr std::string_view kWords[] = {"barcode", "bc_",   "cell", "ensembl", "feature", "gene",
                                         "id",      "index", "name", "symbol",  "chrom",   "peak"};
  return std::ranges::none_of(name, is_digit) &&
         std::ranges::any_of(kWords, [&](auto word) { return name.starts_with(word); });
}

}  // namespace

NameList::NameList(const std::filesystem::path& path, const ImportJob& job, std::int64_t count,
                   std::string_view what, std::string_view where)
    : path_(path),
      charset_(job.options.charset.value_or("")),
      delimiter_(format_extension(path) == ".csv" ? ',' : '\t') {
  find_header(job, count, what, where);
  survey(job);
}

void NameList::find_header(const ImportJob& job, std::int64_t count, std::string_view what,
                           std::string_view where) {
  restart();
  std::vector<std::string> cells;
  std::int64_t lines = 0;
  std::size_t width = 0;
  for (; next(cells); width = cells.size()) {
    if (lines++ == 0) header_ = cells;
    kinds_.resize(std::max(kinds_.size(), cells.size()));
  }
  restart();
  // One line more than is due may also mean that the list belongs to another matrix.
  if (lines == count + 1 && is_name_of_list_column(header_[0])) {
    next(cells);
    job.sink.note_assumed(fmt::format("the first line of {} is a header", escaped(path_.string())));
    // R and pandas number the lines in a column without a name.
    skips_first_cell_ =
        width > 1 && (header_[0].empty() || header_.size() + 1 == width) && numbers_its_lines();
    if (header_.size() + 1 == width) header_.insert(header_.begin(), "");
    if (skips_first_cell_) header_.erase(header_.begin());
    if (skips_first_cell_) kinds_.pop_back();
    return;
  }
  header_.clear();
  if (lines == count) return;
  fail(ErrorCode::format, {.file = path_.string()}, "lists {} {}, but {}{}", lines, what, where,
       lines == count + 1 ? "; if its first line is a header, remove that" : "");
}

void NameList::survey(const ImportJob& job) {
  if (job.options.keep.empty()) return;
  std::vector<std::string> cells;
  while (next(cells)) {
    for (std::size_t i = 0; i < width(); ++i) kinds_[i].add(cell(i), DecimalMark::point);
  }
  restart();
  if (has_header()) next(cells);
}

std::optional<std::size_t> NameList::column_named(
    std::initializer_list<std::string_view> words) const {
  const auto found = std::ranges::find_if(header_, [&](const std::string& name) {
    const std::string lower = lower_case(name);
    return std::ranges::any_of(words, [&](auto word) { return lower.find(word) != lower.npos; });
  });
  return found == header_.end() ? std::nullopt
                                : std::optional<std::size_t>(found - header_.begin());
}

std::string NameList::title_of(std::size_t column) const {
  const bool has_name = column < header_.size() && !header_[column].empty() &&
                        std::ranges::count(header_, header_[column]) == 1;
  return has_name ? header_[column] : fmt::format("columns/{}", column);
}

bool NameList::next(std::vector<std::string>& names) {
  for (cells_.clear(); cells_.empty();) {
    const std::optional<Line> line = reader_->next_line();
    if (!line) return false;
    reader_->at_line(line->number, [&] { split(line->text); });
  }
  names.clear();
  if (skips_first_cell_ && cells_.size() > 1) cells_.erase(cells_.begin());
  for (const std::string_view text : cells_) {
    names.emplace_back(text.starts_with('"') ? unquoted(text) : text);
  }
  return true;
}

void NameList::split(std::string_view line) {
  if (line.size() >= kMaxTenxLineBytes) {
    fail(ErrorCode::format, "the line is longer than {} bytes", kMaxTenxLineBytes);
  }
  if (!is_utf8(line)) fail(ErrorCode::format, "is not UTF-8; name its charset with --charset");
  split_cells(line, delimiter_, cells_);
  // R writes spaces or commas between quoted cells, whatever the file is called.
  for (const char other : {kSpaces, ','}) {
    if (cells_.size() == 1 && line.find(std::string{'"', other, '"'}) != line.npos)
      split_cells(line, other, cells_);
  }
  if (!cells_.empty() && has_open_quote(cells_.back())) {
    fail(ErrorCode::format, "the quote in {} is not closed", in_quotes(cells_.back()));
  }
  // A list that was read as one column and saved again has quotes around each whole line.
  if (cells_.size() == 1 && delimiter_ == '\t')
    split_cells(unquoted(cells_[0]), delimiter_, cells_);
}

bool NameList::numbers_its_lines() {
  std::vector<std::string> first;
  const bool is_number = next(first) && (first[0] == "0" || first[0] == "1");
  restart();
  next(first);
  return is_number;
}

}  // namespace spmap::detail
