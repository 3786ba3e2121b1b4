#include "convert/text/query_file.hpp"

#include <algorithm>

#include "convert/text/cells.hpp"
#include "convert/text/numbers.hpp"

namespace spmap::detail {

std::unique_ptr<QueryFile> QueryFile::beside(const Input& data, std::int64_t& next_query) {
  if (!data.is_regular_file()) return nullptr;
  const std::filesystem::path& path = data.path();
  std::vector<std::string> candidates{path.string() + ".query"};
  if (!data.is_plain_file() && path.has_extension()) {
    const std::string uncompressed = (path.parent_path() / path.stem()).string() + ".query";
    candidates.insert(candidates.end(), {uncompressed, uncompressed + path.extension().string()});
  }
  for (const std::string& candidate : candidates) {
    if (kind_of(candidate) == PathKind::regular) {
      return std::make_unique<QueryFile>(candidate, next_query);
    }
  }
  return nullptr;
}

QueryFile::QueryFile(const std::filesystem::path& path, std::int64_t& next_query)
    : reader_(InputStream::open(path), "", 0), next_query_(next_query) {}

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
    const auto line = reader_.next_line();
    if (!line) return false;
    const std::string_view text = trimmed(line->text);
    if (text.empty() || is_comment(text)) continue;
    rows_left_ = reader_.at_line(line->number, [&] { return parse_count(text, "query size"); });
  }
  ++next_query_;
  return true;
}

}  // namespace spmap::detail
