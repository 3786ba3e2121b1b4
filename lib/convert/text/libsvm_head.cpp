#include "convert/text/libsvm_head.hpp"

#include <algorithm>
#include <vector>

#include "convert/text/dialect.hpp"
#include "convert/text/separators.hpp"
#include "convert/text/sparse_text.hpp"

namespace spmap::detail {
namespace {

/// The first few tokens, which are enough to tell what a line is.
Cells first_tokens(std::string_view line) {
  Cells tokens;
  for (line = before_comment(line); tokens.size() < 16 && !trimmed(line).empty();) {
    tokens.push_back(unquoted(take_cell(line, kSpaces)));
  }
  return tokens;
}

bool is_pair(std::string_view token) {
  const std::size_t colon = token.find(':');
  if (colon == std::string_view::npos) return false;
  return is_query_token(token) || (is_number(token.substr(0, colon), DecimalMark::point) &&
                                   is_value(token.substr(colon + 1), DecimalMark::either));
}

bool is_label(std::string_view token) {
  return is_value(token.substr(0, token.find(',')), DecimalMark::point);
}

/// Whether a pair follows the labels, which may be missing or wrong.
bool has_pairs(const Cells& tokens) {
  if (tokens.empty()) return false;
  if (is_pair(tokens[0])) return true;
  const auto last_label =
      std::ranges::find_if(tokens, [](std::string_view token) { return !token.ends_with(','); });
  return tokens.end() - last_label > 1 && is_pair(last_label[1]);
}

// A line that may be damaged data is no title, so that it is refused rather than skipped.
bool is_title(const Cells& tokens) {
  if (tokens.empty() || has_pairs(tokens)) return false;
  const auto pairs = std::ranges::count_if(tokens, is_pair);
  const auto labels = std::ranges::count_if(tokens, is_label);
  const auto words = std::ssize(tokens) - pairs - labels;
  if (!is_label(tokens[0])) return words > pairs;
  const auto has_colon = [](std::string_view token) { return token.find(':') != token.npos; };
  return words > labels && std::ranges::none_of(tokens, has_colon);
}

std::optional<LibsvmSizes> sizes_in(const TextReader& reader, const Line& line) {
  const Cells tokens = first_tokens(line.text);
  const auto is_plain_number = [](auto token) { return is_number(token, DecimalMark::point); };
  if (tokens.size() < 2 || tokens.size() > 3 || !std::ranges::all_of(tokens, is_plain_number)) {
    return std::nullopt;
  }
  return reader.at_line(line.number, [&] {
    LibsvmSizes sizes{parse_count(tokens[0], "row count"), parse_count(tokens[1], "feature count"),
                      std::nullopt, line.number};
    if (tokens.size() == 3) sizes.labels = parse_count(tokens[2], "label count");
    return sizes;
  });
}

DecimalMark mark_of_values(const TextReader& reader, std::span<const Line> rows,
                           const ConvertOptions& options) {
  std::vector<Line> values;
  for (const Line& row : sample_of(rows)) {
    for (const std::string_view token : first_tokens(row.text)) {
      if (is_pair(token)) values.push_back({token.substr(token.find(':') + 1), row.number});
    }
  }
  return find_decimal_mark(reader, values, kSpaces, options);
}

std::optional<int> base_in_comments(const TextHead& head) {
  for (const Line& comment : head.comments) {
    const std::string text = lower_case(trimmed(comment.text).substr(0, 80));
    if (text.find("column indices are zero-based") != std::string::npos) return 0;
    if (text.find("column indices are one-based") != std::string::npos) return 1;
  }
  return std::nullopt;
}

bool labels_count_pairs(std::span<const Line> rows) {
  const auto counts_pairs = [](const Line& row) {
    std::string_view text = before_comment(row.text);
    const auto label = to_count(take_cell(text, kSpaces));
    return label == static_cast<std::int64_t>(count_of(':', text));
  };
  return rows.size() > 2 && std::ranges::all_of(sample_of(rows), counts_pairs);
}

LibsvmHead find_libsvm_head(const TextReader& reader, const TextHead& head,
                            const ConvertOptions& options) {
  const std::optional<bool> wants_header = options.header;
  LibsvmHead found;
  auto line = head.lines.begin();
  for (; line != head.lines.end() && is_title(first_tokens(line->text)); ++line) {
    found.first_title_line = head.lines.front().number;
    found.last_title_line = line->number;
  }
  if (line == head.lines.end()) {
    if (head.lines.empty())
      fail(ErrorCode::format, {.file = reader.name()}, "the file holds no data");
    reader.fail_at(found.first_title_line, "{} is not a label with index:value pairs",
                   in_quotes(trimmed(head.lines[0].text)));
  }
  if (wants_header != false) found.sizes = sizes_in(reader, *line);
  if (wants_header == true && !found.sizes) {
    reader.fail_at(line->number, "{} is not a header of the form \"rows features labels\"",
                   in_quotes(trimmed(line->text)));
  }
  if (found.sizes) ++line;
  found.mark = mark_of_values(reader, {line, head.lines.end()}, options);
  found.declared_base = base_in_comments(head);
  found.has_labels = options.label_weights;
  found.counts_its_pairs = labels_count_pairs({line, head.lines.end()});
  for (; line != head.lines.end(); ++line) {
    const Cells tokens = first_tokens(line->text);
    if (tokens.empty()) continue;
    found.has_query_ids |= std::ranges::any_of(tokens, is_query_token);
    const std::size_t colon = tokens[0].find(':');
    found.has_labels |= colon == std::string_view::npos;
    const bool is_before_query = tokens.size() > 1 && is_query_token(tokens[1]);
    if (!found.has_labels && is_pair(tokens[0]) && !is_query_token(tokens[0]) &&
        (is_before_query || !to_count(tokens[0].substr(0, colon)))) {
      reader.fail_at(line->number,
                     "{} is no index:value here; if it is label:weight, give --label-weights",
                     in_quotes(tokens[0]));
    }
  }
  return found;
}

}  // namespace

bool is_query_token(std::string_view token) { return lower_case(token.substr(0, 4)) == "qid:"; }

bool looks_like_libsvm_row(std::string_view line) {
  const Cells tokens = first_tokens(line);
  return has_pairs(tokens) && (is_label(tokens[0]) || is_pair(tokens[0]));
}

bool looks_like_libsvm(const TextHead& head) {
  std::size_t rows_with_pairs = 0;
  std::size_t rows_of_cells = 0;  // A row of one token may be a label alone, and does not count.
  for (const Line& line : head.lines) {
    const Cells tokens = first_tokens(line.text);
    if (tokens.empty()) continue;
    const bool starts_with_label = is_label(tokens[0]);
    if (!has_pairs(tokens)) {
      rows_of_cells += starts_with_label && tokens.size() > 1 ? 1 : 0;
    } else if (starts_with_label || is_pair(tokens[0]) || &line == &head.lines.back()) {
      ++rows_with_pairs;  // Otherwise it may be a title: "Saved 12:30".
    }
  }
  return rows_with_pairs > 0 && rows_with_pairs >= rows_of_cells;
}

LibsvmHead read_libsvm_head(TextReader& reader, const ConvertOptions& options) {
  const TextHead text = reader.head();
  if (has_matrix_market_banner(text)) {
    fail(ErrorCode::format, {.file = reader.name()}, "this is a Matrix Market file, not LIBSVM");
  }
  const LibsvmHead head = find_libsvm_head(reader, text, options);
  reader.skip_through(head.sizes ? head.sizes->line : head.last_title_line);
  return head;
}

}  // namespace spmap::detail
