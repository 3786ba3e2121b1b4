// Recognises formats that spmap does not read, so that an error can name them.

#include <algorithm>

#include "convert/format.hpp"
#include "convert/text/numbers.hpp"

namespace spmap::detail {
namespace {

using namespace std::string_view_literals;

struct Signature {
  std::size_t offset;
  std::string_view bytes;
  std::string_view name;
  std::string_view advice;
};

constexpr std::string_view kUnpack = "unpack it first, as with `tar xf`, and convert what it holds";
constexpr std::string_view kSaveFromPython = "load it in Python, and give it to spmap.save";
constexpr std::string_view kSaveAsParquet = "save it as Parquet";
constexpr std::string_view kSaveFromR = "write it from R with Matrix::writeMM";
constexpr std::string_view kSaveAsCsv = "save it as CSV";

constexpr Signature kSignatures[] = {
    {257, "ustar", "a tar archive", kUnpack},
    {0, "7z\xbc\xaf", "a 7-Zip archive", "unpack it first"},
    {0, "Rar!\x1a", "a RAR archive", "unpack it first"},
    {0, "MATLAB ", "a MATLAB file", kSaveFromPython},
    {0, "\x80\x02", "a Python pickle", kSaveFromPython},
    {0, "\x80\x03", "a Python pickle", kSaveFromPython},
    {0, "\x80\x04", "a Python pickle", kSaveFromPython},
    {0, "\x80\x05", "a Python pickle", kSaveFromPython},
    {0, "X\n\0\0"sv, "an RDS file of R", kSaveFromR},
    {0, "RDX", "an RData file of R", kSaveFromR},
    {0, "FEA1\0\0"sv, "a Feather file of version 1", "save it as version 2, or as Parquet"},
    {0, "Obj\x01", "an Avro file", kSaveAsParquet},
    {0, "ORC\n", "an ORC file", kSaveAsParquet},
    {0, "SQLite format 3", "an SQLite database", kSaveAsCsv},
    {0, "\xd0\xcf\x11\xe0", "an Excel workbook", kSaveAsCsv},
    {30, "[Content_Types].xml", "an Excel workbook", kSaveAsCsv},
};

std::string phrase(std::string_view name, std::string_view advice) {
  return fmt::format("This looks like {}, which spmap does not read; {}", name, advice);
}

std::optional<std::string> describe_line(std::string_view line) {
  const std::string lower = lower_case(line.substr(0, 16));
  if (lower.starts_with("@relation")) return phrase("Weka's ARFF", "save it as LIBSVM or CSV");
  const bool is_json =
      (line.starts_with('{') || line.starts_with('[')) &&
      (line.size() == 1 || line.find_first_of("\":") != line.npos || line.ends_with(']'));
  if (is_json) return phrase("JSON", kSaveAsParquet);
  Cells tokens;
  split_cells(line.substr(0, 256), kSpaces, tokens);
  if (tokens.size() < 2) return std::nullopt;
  const auto is_word_of_numbers = [](std::string_view token) {
    return token.find_first_not_of("0123456789:.+-eE") == std::string_view::npos;
  };
  if (std::ranges::count(tokens[1], ':') == 2 && is_word_of_numbers(tokens[1]) &&
      tokens[1].find("::") == std::string_view::npos && is_number(tokens[0], DecimalMark::point)) {
    return phrase("libffm's field:index:value", "remove the fields to get LIBSVM");
  }
  // A label, an importance and a tag may stand before the first bar.
  const auto bar =
      std::ranges::find_if(tokens, [](auto token) { return token.find('|') != token.npos; });
  const bool has_namespace = bar != tokens.end() && bar - tokens.begin() <= 3 &&
                             bar + 1 != tokens.end() &&
                             (bar != tokens.begin() || bar->starts_with('|'));
  if (has_namespace && (*bar != "|" || line.find(':') != std::string_view::npos)) {
    return phrase("Vowpal Wabbit's input", "number its features to get LIBSVM");
  }
  return std::nullopt;
}

}  // namespace

std::optional<std::string> describe_foreign_format(std::string_view head) {
  for (const Signature& signature : kSignatures) {
    if (head.substr(std::min(signature.offset, head.size())).starts_with(signature.bytes)) {
      return phrase(signature.name, signature.advice);
    }
  }
  if (head.find('\0') != std::string_view::npos) return std::nullopt;
  for (int lines = 0; !head.empty() && lines < 3;) {
    const std::string_view line = head.substr(0, head.find('\n'));
    head.remove_prefix(std::min(line.size() + 1, head.size()));
    if (trimmed(line).empty() || has_comment_mark(line)) continue;
    if (auto description = describe_line(trimmed(line))) return description;
    ++lines;
  }
  return std::nullopt;
}

}  // namespace spmap::detail
