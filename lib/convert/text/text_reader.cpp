// Cuts text into lines and chunks, and passes the chunks through parsers on the thread pool.

#include "convert/text/text_reader.hpp"

#include <algorithm>
#include <exception>
#include <set>
#include <utility>

#include "convert/input/charset.hpp"
#include "convert/limits.hpp"
#include "convert/text/cells.hpp"
#include "core/threads.hpp"

namespace spmap::detail {
namespace {

constexpr std::size_t kHeadBytes = std::size_t{128} << 10;
constexpr std::size_t kMaxHeadLines = 400;
// The head is read before the delimiter is known.
constexpr std::string_view kUsualDelimiters = "\t;,|: ";

// Beyond this many threads, the one that reads and delivers cannot keep up.
constexpr int kMaxParseThreads = 12;
constexpr std::size_t kChunksPerThread = 4;
// The most bytes that one byte of text becomes: "1 1\n" of a symmetric file is two entries.
constexpr std::size_t kParsedGrowth = 16;

/// Changes each CR, and each CRLF, to LF.
class CarriageReturnSource final : public ByteSource {
 public:
  explicit CarriageReturnSource(InputStream stream) : stream_(std::move(stream)) {}

  std::size_t read_some(std::span<char> into) override {
    while (const std::size_t count = stream_.read_some(into)) {
      std::size_t kept = 0;
      for (const char c : into.first(count)) {
        if (c != '\n' || !after_return_) into[kept++] = c == '\r' ? '\n' : c;
        after_return_ = c == '\r';
      }
      if (kept != 0) return kept;
    }
    return 0;
  }

 private:
  InputStream stream_;
  bool after_return_ = false;
};

bool first_line_ends_in_lone_return(InputStream& stream) {
  for (std::size_t count = std::size_t{64} << 10; count <= kMaxLineBytes; count *= 4) {
    const std::string_view head = stream.peek(count);
    const std::string_view line = head.substr(0, head.find('\n'));
    const std::size_t after = line.find_first_not_of('\r', line.find('\r'));
    if (after != std::string_view::npos) return true;
    if (line.size() < count) break;
  }
  return false;
}

InputStream with_line_feeds(InputStream stream) {
  if (!first_line_ends_in_lone_return(stream)) return stream;
  ErrorPlace place = stream.place();
  return {std::make_unique<CarriageReturnSource>(std::move(stream)), std::move(place)};
}

// Enough lines to tell a title and a header from data, but fewer if they are very long.
bool is_enough(const TextHead& head, std::size_t size_bytes) {
  return head.lines.size() >= (size_bytes < kMaxLineBytes / 8 ? 16 : 2);
}

/// Counts the lines of a file, and points out the first of each kind that might have been data.
class LineTally {
 public:
  LineTally(const TextReader& reader, ImportSink& sink) : sink_(sink), counts_(reader.skipped()) {}

  void add(const TextChunk& chunk, const SkippedLines& skipped) {
    counts_.data += static_cast<std::int64_t>(chunk.lines) - skipped.comment - skipped.blank;
    counts_.comment += skipped.comment;
    counts_.blank += skipped.blank;
    for (const auto& [place, reason] : skipped.doubts) {
      if (!reasons_.insert(reason).second) continue;
      sink_.note_assumed(fmt::format("line {} {}", TextReader::line_of(chunk, place), reason));
    }
  }
  const LineCounts& counts() const { return counts_; }

 private:
  ImportSink& sink_;
  LineCounts counts_;
  std::set<std::string_view> reasons_;
};

}  // namespace

std::size_t count_of(char wanted, std::string_view text) {
  // Counting in a byte lets the compiler compare a whole vector at once.
  constexpr std::size_t kRun = 224;
  std::size_t count = 0;
  for (; text.size() >= kRun; text.remove_prefix(kRun)) {
    std::uint8_t in_run = 0;
    for (std::size_t i = 0; i < kRun; ++i) in_run += text[i] == wanted ? 1 : 0;
    count += in_run;
  }
  return count + static_cast<std::size_t>(std::ranges::count(text, wanted));
}

TextReader::TextReader(InputStream stream, std::string_view charset, std::int64_t skip_lines)
    : stream_(with_line_feeds(as_utf8_text(std::move(stream), charset))) {
  stream_.read_ahead();
  while (line_ < skip_lines && next_line()) ++skipped_.header;
}

TextReader::TextReader(InputStream stream, const ConvertOptions& options)
    : TextReader(std::move(stream), options.charset.value_or(""), options.skip_lines.value_or(0)) {
  has_comments_ = options.comments;
}

TextHead TextReader::head_of(std::string_view text, bool is_whole) const {
  // The last line of a file may lack its line feed, which record_size() needs.
  const std::string ended = is_whole && text.find('"') != text.npos ? std::string(text) + '\n' : "";
  const std::string_view lines = ended.empty() ? text : ended;
  TextHead head;
  std::int64_t number = line_ + 1;
  for (std::size_t start = 0; start < text.size() && head.lines.size() < kMaxHeadLines;) {
    const Line line{text.substr(start, *record_size(lines.substr(start), kUsualDelimiters)),
                    number};
    start += line.text.size() + 1;
    number += line.line_count();
    if (trimmed(line.text).empty()) continue;
    if (!is_comment(line.text)) {
      head.lines.push_back(line);
    } else if (head.comments.size() < kMaxHeadLines) {
      head.comments.push_back(line);
    } else if (head.lines.empty()) {
      head.comments.back() = line;
    }
  }
  return head;
}

TextHead TextReader::head() {
  for (std::size_t count = kHeadBytes;; count *= 2) {
    std::string_view text = stream_.peek(count);
    if (text.substr(0, 512).find('\0') != std::string_view::npos) {
      fail(ErrorCode::format, stream_.place(), "neither text nor a binary format that spmap reads");
    }
    const bool is_whole = text.size() < count;
    const std::size_t complete = text.rfind('\n') + 1;
    if (text.size() - complete > kMaxLineBytes) {
      refuse_long_line(line_ + 1 + static_cast<std::int64_t>(count_of('\n', text)));
    }
    if (!is_whole) text = text.substr(0, complete);
    TextHead head = head_of(text, is_whole);
    for (const Line& line : head.lines) {
      if (line.text.size() > kMaxLineBytes) refuse_long_line(line.number);
    }
    if (!is_whole && head.lines.empty() && count > kMaxLineBytes) {
      // The last comment stays, since it may be the header.
      const std::int64_t last = line_ + static_cast<std::int64_t>(count_of('\n', text));
      skip_through(last - 1);
      count /= 2;
    } else if (is_whole || is_enough(head, count) || count > kMaxLineBytes) {
      return head;
    }
  }
}

std::optional<Line> TextReader::next_line() {
  for (std::size_t count = 256;; count = std::min(count * 4, kMaxLineBytes + 1)) {
    const std::string_view text = stream_.peek(count);
    if (text.empty()) return std::nullopt;
    const std::string_view line = text.substr(0, text.find('\n'));
    if (line.size() > kMaxLineBytes) refuse_long_line(line_ + 1);
    if (line.size() < count) {
      stream_.skip(std::min(line.size() + 1, text.size()));
      return Line{line, ++line_};
    }
  }
}

void TextReader::skip_through(std::int64_t line, std::int64_t header) {
  while (line_ < line) {
    const std::optional<Line> next = next_line();
    if (!next) return;
    if (trimmed(next->text).empty()) {
      ++skipped_.blank;
    } else {
      ++(line_ != header && is_comment(next->text) ? skipped_.comment : skipped_.header);
    }
  }
}

std::optional<Line> TextReader::next_header_line(bool skips_comments) {
  while (const std::optional<Line> line = next_line()) {
    if (trimmed(line->text).empty()) {
      ++skipped_.blank;
    } else if (skips_comments && is_comment(line->text)) {
      ++skipped_.comment;
    } else {
      ++skipped_.header;
      return line;
    }
  }
  return std::nullopt;
}

std::string_view TextReader::record_from(const char* start, const TextChunk& chunk) const {
  const std::string_view rest = chunk.text.substr(start - chunk.text.data());
  return rest.substr(0, delimiters_.empty() ? rest.find('\n') : *record_size(rest, delimiters_));
}

std::size_t TextReader::size_of_whole_records(std::string_view text) const {
  text = text.substr(0, text.rfind('\n') + 1);
  if (delimiters_.empty()) return text.size();
  for (std::size_t start = 0;;) {
    const std::size_t quote = text.find('"', start);
    if (quote == std::string_view::npos) return text.size();
    start = text.rfind('\n', quote) + 1;
    const auto size = record_size(text.substr(start), delimiters_, true);
    if (!size) return start;
    start += *size + 1;
  }
}

bool TextReader::next_chunk(TextChunk& chunk, std::size_t size_bytes) {
  std::vector<char>& buffer = chunk.buffer;
  std::size_t filled = unfinished_record_.size();
  const auto make_room = [&] {
    const std::size_t needed = filled + size_bytes + 1 + TextChunk::kPaddingBytes;
    if (buffer.size() < needed) buffer.resize(needed);
  };
  make_room();
  unfinished_record_.copy(buffer.data(), filled);

  std::size_t complete = 0;
  while (complete == 0) {
    make_room();
    const std::size_t count = stream_.read(std::span(buffer).subspan(filled, size_bytes));
    const std::string_view fresh(buffer.data() + filled, count);
    if (filled + std::min(fresh.find('\n'), count) > kMaxLineBytes) refuse_long_line(line_ + 1);
    filled += count;
    if (count == 0) {
      if (filled == 0) return false;
      if (buffer[filled - 1] != '\n') buffer[filled++] = '\n';
      complete = filled;
    } else if (fresh.find('\n') != std::string_view::npos) {
      complete = size_of_whole_records({buffer.data(), filled});
      // Each try looks at the whole record again.
      size_bytes = std::max(size_bytes, filled / 2);
    }
  }
  unfinished_record_.assign(buffer.data() + complete, filled - complete);
  chunk.text = {buffer.data(), complete};
  chunk.first_line = line_ + 1;
  chunk.lines = count_of('\n', chunk.text);
  line_ += static_cast<std::int64_t>(chunk.lines);
  return true;
}

std::int64_t TextReader::line_of(const TextChunk& chunk, const char* place) {
  return chunk.first_line + static_cast<std::int64_t>(count_of('\n', {chunk.text.data(), place}));
}

void TextReader::rethrow_at(std::int64_t line, const Error& error) const {
  throw placed({.file = name(), .line = line},
               Error(ErrorCode::format, error.place(), error.cause()));
}

void TextReader::refuse_long_line(std::int64_t line) const {
  fail_at(line, "the line is longer than the limit of {} MiB", kMaxLineBytes >> 20U);
}

// The calling thread reads and delivers, so that progress, cancelling and the sink stay on it. It
// also parses whenever it would otherwise wait.
void parse_in_chunks(TextReader& reader, const ImportJob& job, const MakeChunkParser& make_parser) {
  const ConvertOptions& options = job.options;
  struct Slot {
    TextChunk chunk;
    std::unique_ptr<ChunkParser> parser;
  };
  const int threads = std::min(thread_count(options.threads), kMaxParseThreads);
  std::vector<Slot> slots(threads == 1 ? 1 : kChunksPerThread * static_cast<std::size_t>(threads));
  const std::size_t chunk_bytes = std::clamp<std::size_t>(
      options.memory_bytes / 8 / kParsedGrowth / slots.size(), 4 << 10, 512 << 10);
  const auto slot = [&](std::int64_t task) -> Slot& { return slots[task % std::ssize(slots)]; };
  OrderedTasks tasks(threads,
                     [&](std::int64_t task) { slot(task).parser->parse(slot(task).chunk); });

  // A fault in reading is thrown last, since the chunks before it may hold an earlier one.
  std::exception_ptr read_error;
  const auto try_read = [&](TextChunk& chunk) {
    try {
      return reader.next_chunk(chunk, chunk_bytes);
    } catch (const Error&) {
      read_error = std::current_exception();
      return false;
    }
  };

  LineTally tally(reader, job.sink);
  std::size_t held_bytes = 0;
  for (bool has_more = true; has_more || tasks.pending() > 0;) {
    // Very long lines make large chunks, of which fewer are held at once.
    const bool has_room =
        tasks.pending() < std::ssize(slots) && held_bytes < 2 * slots.size() * chunk_bytes;
    if (has_more && has_room) {
      Slot& next = slot(tasks.added());
      has_more = try_read(next.chunk);
      if (!has_more) continue;
      if (!next.parser) next.parser = make_parser();
      held_bytes += next.chunk.text.size();
      tasks.add();
    } else {
      Slot& oldest = slot(tasks.finished());
      tasks.finish_next();
      tally.add(oldest.chunk, oldest.parser->deliver(oldest.chunk));
      held_bytes -= oldest.chunk.text.size();
      if (oldest.chunk.buffer.size() > 4 * chunk_bytes) oldest = Slot();
    }
  }
  if (read_error) std::rethrow_exception(read_error);
  job.sink.note_lines(tally.counts());
}

}  // namespace spmap::detail
