#pragma once

// How every text format is read: as UTF-8 lines, first a header line by line, and then the body in
// chunks that all cores parse.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "convert/format.hpp"
#include "convert/input/input.hpp"
#include "convert/text/cells.hpp"
#include "core/fail.hpp"
#include "spmap/convert.hpp"

namespace spmap::detail {

std::size_t count_of(char wanted, std::string_view text);

/// A line without its line feed, and its number from 1. In a TextHead it is a whole record.
struct Line {
  std::string_view text;
  std::int64_t number = 0;

  std::int64_t line_count() const { return 1 + static_cast<std::int64_t>(count_of('\n', text)); }
  std::int64_t last_number() const { return number + line_count() - 1; }
};

/// The first lines that are not blank, from which a file's format and dialect are detected.
struct TextHead {
  std::vector<Line> lines;
  /// Of many comments before the first line, the first and the last ones.
  std::vector<Line> comments;
};

/// Whole records, each with its line feed. kPaddingBytes after them may be read, so that parsers
/// can look at a word at a time.
struct TextChunk {
  static constexpr std::size_t kPaddingBytes = 32;

  std::string_view text;
  std::int64_t first_line = 0;
  std::size_t lines = 0;
  std::vector<char> buffer;
};

/// Reads text whose lines end in LF, CRLF or CR. What it returns is valid until the next call.
class TextReader {
 public:
  /// `charset` is as for as_utf8_text().
  TextReader(InputStream stream, std::string_view charset, std::int64_t skip_lines);
  TextReader(InputStream stream, const ConvertOptions& options);

  const std::string& name() const noexcept { return stream_.name(); }

  /// Consumes nothing, unless the comments before the data are too many to hold. An error if the
  /// input is not text.
  TextHead head();
  std::optional<Line> next_line();
  /// Consumes the lines up to this one, inclusive, and counts them: as comments, as blank, or else
  /// as header. Line `header` is a header whatever it starts with.
  void skip_through(std::int64_t line, std::int64_t header = 0);
  /// The next line that is not blank, nor a comment if `skips_comments`. All are counted.
  std::optional<Line> next_header_line(bool skips_comments);
  /// Of the lines before the data.
  const LineCounts& skipped() const noexcept { return skipped_; }
  bool is_comment(std::string_view line) const { return has_comments_ && has_comment_mark(line); }

  /// From now on chunks hold records, whose quoted cells may have line breaks.
  void read_records(Delimiter delimiter) {
    delimiters_ = delimiter == kSpaces ? " \t" : std::string(1, delimiter.mark);
  }
  /// The record of a chunk that begins at `start`.
  std::string_view record_from(const char* start, const TextChunk& chunk) const;
  /// About `size_bytes` of text, or one longer line. False at the end.
  bool next_chunk(TextChunk& chunk, std::size_t size_bytes);
  /// The number of lines consumed.
  std::int64_t line_number() const noexcept { return line_; }

  template <class... Args>
  [[noreturn]] void fail_at(std::int64_t line, fmt::format_string<const Args&...> format,
                            const Args&... args) const {
    fail<Args...>(ErrorCode::format, {.file = name(), .line = line}, format, args...);
  }

  /// Runs `step`, and adds the place to its errors.
  template <class Step>
  auto at_line(std::int64_t line, const Step& step) const {
    try {
      return step();
    } catch (const Error& error) {
      rethrow_at(line, error);
    }
  }

  /// As at_line(), for the line of `chunk` that holds `cell`, which is counted only on an error.
  template <class Step>
  auto at_cell(const TextChunk& chunk, std::string_view cell, const Step& step) const {
    try {
      return step();
    } catch (const Error& error) {
      rethrow_at(line_of(chunk, cell.data()), error);
    }
  }

  /// Calls `parse_line(start)`, which returns the start of the next line, for the whole chunk, and
  /// adds the line at `start` to its errors. So a call that takes several lines must move `start`
  /// past those that are done. Safe on any thread.
  template <class ParseLine>
  void parse_lines(const TextChunk& chunk, ParseLine&& parse_line) const {
    const char* start = chunk.text.data();
    const char* const end = start + chunk.text.size();
    try {
      while (start != end) start = parse_line(start);
    } catch (const Error& error) {
      rethrow_at(line_of(chunk, start), error);
    }
  }

  static std::int64_t line_of(const TextChunk& chunk, const char* place);

 private:
  /// Throws `error` as a fault of the file (format) in this line.
  [[noreturn]] void rethrow_at(std::int64_t line, const Error& error) const;
  [[noreturn]] void refuse_long_line(std::int64_t line) const;
  TextHead head_of(std::string_view text, bool is_whole) const;
  std::size_t size_of_whole_records(std::string_view text) const;

  InputStream stream_;
  std::int64_t line_ = 0;
  LineCounts skipped_;
  bool has_comments_ = true;
  std::string delimiters_;  // Empty while every line is a record.
  std::string unfinished_record_;
};

/// The place after a line's end, if only blanks stand before it; otherwise null.
inline const char* after_line_end(const char* place) {
  while (*place != '\n') {
    if (*place != '\r' && *place != ' ' && *place != '\t') return nullptr;
    ++place;
  }
  return place + 1;
}

/// The lines of a chunk that a parser has passed over.
struct SkippedLines {
  std::int64_t comment = 0;
  std::int64_t blank = 0;
  /// For each reason, the first record that could have been read otherwise. The summary says
  /// "line 7" and the reason, which must outlive the import.
  std::vector<std::pair<const char*, std::string_view>> doubts;

  void add_comment(std::string_view record) { comment += Line{record}.line_count(); }
  void doubt(std::string_view record, std::string_view reason) {
    const auto is_known = [&](const auto& known) { return known.second == reason; };
    if (std::ranges::none_of(doubts, is_known)) doubts.emplace_back(record.data(), reason);
  }
};

/// Turns one chunk at a time into arrays, and holds them until they are delivered.
class ChunkParser {
 public:
  virtual ~ChunkParser() = default;
  /// On any thread, beside the other parsers' calls.
  virtual void parse(const TextChunk& chunk) = 0;
  /// On the calling thread, in the order of the file. Returns the lines that were not data.
  virtual SkippedLines deliver(const TextChunk& chunk) = 0;
};

using MakeChunkParser = std::function<std::unique_ptr<ChunkParser>()>;

/// Parses the rest of `reader` on the job's threads, within an eighth of its memory, and tells the
/// sink what all lines of the file were. The error that is thrown is the first in the file.
void parse_in_chunks(TextReader& reader, const ImportJob& job, const MakeChunkParser& make_parser);

}  // namespace spmap::detail
