#include "convert/text/side_files.hpp"

#include <algorithm>

#include "convert/input/places.hpp"
#include "convert/text/numbers.hpp"

namespace spmap::detail {
namespace {

struct SideFileKind {
  std::string_view suffix;
  std::string_view content;
};

constexpr SideFileKind kSideFiles[] = {
    {kQuerySuffix, "sizes of queries"}, {".group", "sizes of queries"},
    {kWeightSuffix, "weights"},         {".init", "initial scores"},
    {".base_margin", "initial scores"}, {".position", "positions"},
};

}  // namespace

std::optional<std::filesystem::path> side_file_of(const Input& data, std::string_view suffix) {
  if (!data.is_regular_file()) return std::nullopt;
  const std::filesystem::path& path = data.path();
  std::vector<std::string> candidates{fmt::format("{}{}", path.string(), suffix)};
  if (!compression_extension(path).empty() || (path.has_extension() && !data.is_plain_file())) {
    const auto plain = fmt::format("{}{}", (path.parent_path() / path.stem()).string(), suffix);
    candidates.insert(candidates.end(), {plain, plain + path.extension().string()});
  }
  for (const std::string& candidate : candidates) {
    if (kind_of_guess(candidate) == PathKind::regular) return candidate;
  }
  return std::nullopt;
}

void note_unread_side_files(const ImportJob& job, const std::vector<std::string_view>& read) {
  for (const SideFileKind& kind : kSideFiles) {
    if (std::ranges::count(read, kind.suffix) != 0) continue;
    if (const auto path = side_file_of(job.input, kind.suffix)) {
      job.sink.note_left_out(fmt::format("the {} in {}", kind.content, escaped(path->string())));
    }
  }
}

std::optional<Line> SideFile::next_number() {
  while (const std::optional<Line> line = reader_.next_line()) {
    const std::string_view text = trimmed(line->text);
    if (!text.empty() && !reader_.is_comment(text)) return Line{text, line->number};
  }
  return std::nullopt;
}

std::vector<std::int64_t> QueryFile::ids_of_next(std::int64_t rows) {
  std::vector<std::int64_t> ids;
  while (std::ssize(ids) < rows) {
    if (rows_left_ == 0 && !start_next_query()) {
      reader_.fail_at(reader_.line_number(), "the queries end after {} rows, but the data goes on",
                      rows_given_);
    }
    const std::int64_t count = std::min(rows_left_, rows - std::ssize(ids));
    ids.insert(ids.end(), static_cast<std::size_t>(count), next_query_ - 1);
    rows_left_ -= count;
    rows_given_ += count;
  }
  return ids;
}

void QueryFile::finish() {
  if (rows_left_ == 0 && !start_next_query()) return;
  reader_.fail_at(reader_.line_number(), "the queries have more rows than the {} of the data",
                  rows_given_);
}

bool QueryFile::start_next_query() {
  while (rows_left_ == 0) {
    const std::optional<Line> line = next_number();
    if (!line) return false;
    rows_left_ =
        reader_.at_line(line->number, [&] { return parse_count(line->text, "query size"); });
  }
  ++next_query_;
  return true;
}

std::optional<std::int64_t> WeightFile::count() {
  std::int64_t weights = 0;
  for (; const std::optional<Line> line = next_number(); ++weights) {
    if (!is_number(line->text, DecimalMark::point)) return std::nullopt;
  }
  return weights;
}

std::vector<double> WeightFile::weights_of_next(std::int64_t rows) {
  const ValueParser parser(DType::float64, DecimalMark::point, "weight");
  std::vector<double> weights(static_cast<std::size_t>(rows));
  for (double& weight : weights) {
    const std::optional<Line> line = next_number();
    if (!line) {
      reader_.fail_at(reader_.line_number(), "the weights end after {} rows, but the data goes on",
                      rows_given_);
    }
    reader_.at_line(line->number,
                    [&] { parser.parse(line->text, reinterpret_cast<std::byte*>(&weight)); });
    ++rows_given_;
  }
  return weights;
}

}  // namespace spmap::detail
