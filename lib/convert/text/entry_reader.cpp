#include "convert/text/entry_reader.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <cstring>

#include "convert/text/dialect.hpp"
#include "core/structure.hpp"

namespace spmap::detail {
namespace {

/// The end of a cell that needs neither trimming nor unquoting, or null.
const char* scan_plain_cell(const char* start, Delimiter delimiter) {
  const auto is_plain = [](char c) { return c > ' ' && c <= '~'; };
  if (!is_plain(*start) || *start == '"' || *start == delimiter.mark) return nullptr;
  const char other_mark = delimiter == kSpaces ? '\t' : delimiter.mark;
  const char* end = start + 1;
  while (*end != delimiter.mark && *end != other_mark && *end != '\n' && *end != '\r') ++end;
  return is_plain(end[-1]) ? end : nullptr;
}

/// What the parsers of one input share.
struct EntryReading {
  const TextReader& reader;
  const EntrySyntax& syntax;
  const TakeEntries& take;
  ImportSink& sink;
  /// Null unless the base is a guess. Then `from_zero` is the syntax once an index 0 has occurred.
  BaseGuess* guess;
  EntrySyntax from_zero;
  std::atomic<bool> has_zero = false;
  std::int64_t delivered = 0;
};

class EntryChunkParser final : public ChunkParser {
 public:
  explicit EntryChunkParser(EntryReading& reading) : reading_(reading), reader_(reading.reader) {
    const EntrySyntax& syntax = reading.syntax;
    syntax.values.parse("1", one_.data());
    const std::size_t used = syntax.axes.size() + syntax.value_cells;
    uses_.assign(used + syntax.other_cells, kPassedOver);
    for (std::size_t i = 0; i < used; ++i) uses_[syntax.places.empty() ? i : syntax.places[i]] = i;
  }

  void parse(const TextChunk& chunk) override {
    parse_as(reading_.has_zero ? reading_.from_zero : reading_.syntax, chunk);
  }

  SkippedLines deliver(const TextChunk& chunk) override {
    if (reading_.guess != nullptr && syntax_ == &reading_.syntax) check_guess(chunk);
    if (error_) throw Error(*error_);
    const LineOfEntry line_of = [&](std::size_t entry) { return line_of_entry(chunk, entry); };
    const auto count = static_cast<std::int64_t>(entries_.count);
    if (const auto declared = syntax_->declared_entries;
        declared && count > *declared - reading_.delivered) {
      reader_.fail_at(line_of(static_cast<std::size_t>(*declared - reading_.delivered)),
                      "more entries than the {} that are declared", *declared);
    }
    reading_.delivered += count;
    if (count != 0) reading_.take(entries_, line_of);
    return skipped_;
  }

 private:
  static constexpr std::size_t kPassedOver = -1;

  /// Where the next entry goes.
  struct Slot {
    std::int64_t* coordinates;
    Id* ids;
    std::byte* value;
  };

  /// For a chunk that was parsed from 1. If it or an earlier one has a 0, it is parsed again.
  void check_guess(const TextChunk& chunk) {
    if (met_zero_ && !reading_.has_zero) {
      reading_.guess->found_zero(reading_.sink);
      reading_.has_zero = true;
    }
    if (reading_.has_zero) return parse_as(reading_.from_zero, chunk);
    if (error_ || reading_.guess->has_fault() || !has_last_index()) return;
    parse_as(reading_.from_zero, chunk);
    if (error_) reading_.guess->keep_fault(*error_);
    parse_as(reading_.syntax, chunk);
  }

  bool has_last_index() const {
    const auto coordinates = entries_.coordinates.as<std::int64_t>();
    for (std::size_t axis = 0; axis < entries_.rank; ++axis) {
      const auto size = static_cast<std::int64_t>(syntax_->axes[axis].range().size);
      for (std::size_t entry = 0; size != kInt64Max && entry < entries_.count; ++entry) {
        if (coordinates[entry * entries_.rank + axis] == size - 1) return true;
      }
    }
    return false;
  }

  /// An error waits for deliver(), since an earlier chunk may yet change the syntax.
  void parse_as(const EntrySyntax& syntax, const TextChunk& chunk) {
    syntax_ = &syntax;
    met_zero_ = false;
    error_.reset();
    skipped_ = {};
    skipped_records_.clear();
    try {
      parse_entries(syntax, chunk);
    } catch (const Error& error) {
      error_ = error;
    }
  }

  void parse_entries(const EntrySyntax& syntax, const TextChunk& chunk) {
    const std::size_t rank = syntax.axes.size();
    entries_.coordinates.reallocate(DType::int64, (chunk.lines + 1) * rank);
    std::int64_t* coordinates = entries_.coordinates.as_mutable<std::int64_t>().data();
    std::byte* value = syntax.values.prepare(entries_.values, chunk.lines);
    if (syntax.has_ids) entries_.ids.resize((chunk.lines + 1) * rank);
    const bool is_in_order = syntax.places.empty() && !syntax.has_ids && syntax.delimiter.size == 1;
    const char* const limit = chunk.text.data() + chunk.text.size();
    const std::size_t value_bytes = syntax.values.value_bytes();
    bool tries_triplets = is_in_order && rank == 2 && syntax.value_cells == 1;
    std::size_t count = 0;
    reader_.parse_lines(chunk, [&](const char*& start) {
      if (tries_triplets) {
        const std::size_t scanned = scan_triplets(syntax, start, limit, coordinates, value);
        coordinates += 2 * scanned;
        value += value_bytes * scanned;
        count += scanned;
        if (start == limit) return limit;
        tries_triplets = scanned != 0;  // Otherwise each line of a padded file is read twice.
      }
      Id* const ids = syntax.has_ids ? &entries_.ids[count * rank] : nullptr;
      const char* next = nullptr;
      if (syntax.value_cells < 2) {
        next = is_in_order ? scan_line(syntax, start, limit, coordinates, value)
                           : scan_any_order(syntax, start, limit, {coordinates, ids, value});
      }
      if (next == nullptr) {
        const std::string_view line = reader_.record_from(start, chunk);
        next = start + line.size() + 1;
        if (!split_entry(line)) {
          skipped_records_.push_back(start);
          return next;
        }
        if (!parse_cells(line, {coordinates, ids, value})) return limit;
      }
      coordinates += rank;
      value += value_bytes;
      ++count;
      return next;
    });
    entries_.count = count;
    entries_.rank = rank;
  }

  /// The fastest path, for lines of a row, a column and a value with one delimiter between them.
  /// Moves `start` past all such lines that follow each other, and returns their number.
  [[gnu::noinline]] static std::size_t scan_triplets(const EntrySyntax& syntax, const char*& start,
                                                     const char* limit, std::int64_t* coordinates,
                                                     std::byte* value) {
    // Copies, which the stores cannot alias.
    const ValueParser values = syntax.values;
    const IndexRule::Range rows = syntax.axes[0].range();
    const IndexRule::Range columns = syntax.axes[1].range();
    const char delimiter = syntax.delimiter.mark;
    const char other_delimiter = delimiter == kSpaces ? '\t' : delimiter;
    const auto scan_index = [=](const char*& place, IndexRule::Range range, std::int64_t& index) {
      const DigitRun digits = scan_digits(place);
      place += digits.length;
      const char next = *place++;
      return digits.length != 0 && range.accepts(digits.value, index) &&
             (next == delimiter || next == other_delimiter);
    };
    std::size_t count = 0;
    const char* line = start;
    for (; line != limit; ++count, coordinates += 2, value += values.value_bytes()) {
      // Once the line's end is known, the processor can begin the next line beside this one.
      const auto* const end = static_cast<const char*>(std::memchr(line, '\n', limit - line));
      const char* place = line;
      if (!scan_index(place, rows, coordinates[0]) || !scan_index(place, columns, coordinates[1]))
        break;
      place = values.scan(place, limit, value);
      if (place == nullptr || after_line_end(place) == nullptr) break;
      line = end + 1;
    }
    start = line;
    return count;
  }

  /// The fast path, for a line of plain numbers. Returns the next line's start, or null.
  const char* scan_line(const EntrySyntax& syntax, const char* place, const char* limit,
                        std::int64_t* coordinates, std::byte* value) const {
    const char delimiter = syntax.delimiter.mark;
    const char other_delimiter = delimiter == kSpaces ? '\t' : delimiter;
    std::size_t cells_left = syntax.axes.size() + syntax.value_cells;
    while (*place == ' ') ++place;
    for (const IndexRule& axis : syntax.axes) {
      const DigitRun digits = scan_digits(place);
      if (digits.length == 0 || !axis.range().accepts(digits.value, *coordinates++)) return nullptr;
      place += digits.length;
      if (--cells_left == 0) {
        std::memcpy(value, one_.data(), syntax.values.value_bytes());
        return after_line_end(place);
      }
      if (*place != delimiter && *place != other_delimiter) return nullptr;
      while (*++place == ' ') {
      }
    }
    place = syntax.values.scan(place, limit, value);
    return place == nullptr ? nullptr : after_line_end(place);
  }

  /// As scan_line(), where cells are ids, are passed over or stand in another order.
  const char* scan_any_order(const EntrySyntax& syntax, const char* place, const char* limit,
                             const Slot& entry) const {
    const Delimiter delimiter = syntax.delimiter;
    if (*place == '#' || *place == '%' || *place == '/') return nullptr;
    if (syntax.value_cells == 0) std::memcpy(entry.value, one_.data(), syntax.values.value_bytes());
    for (const std::size_t& use : uses_) {
      const char* end = nullptr;
      if (use == syntax.axes.size()) {
        end = syntax.values.scan(place, limit, entry.value);
      } else if (use != kPassedOver && !syntax.has_ids) {
        const DigitRun digits = scan_digits(place);
        const bool fits = syntax.axes[use].range().accepts(digits.value, entry.coordinates[use]);
        end = digits.length != 0 && fits ? place + digits.length : nullptr;
      } else {
        end = scan_plain_cell(place, delimiter);
        if (end != nullptr && use != kPassedOver) entry.ids[use] = Id::in_chunk({place, end});
      }
      if (end == nullptr) return nullptr;
      if (&use == &uses_.back()) return after_line_end(end);
      if (!delimiter.is_at(end) && (delimiter != kSpaces || *end != '\t')) return nullptr;
      place = end + delimiter.size;
    }
    return nullptr;
  }

  /// Leaves the cells in `cells_`. False for a blank line or a comment.
  bool split_entry(std::string_view line) {
    const std::size_t full_width = split_cells(line, syntax_->delimiter, cells_);
    if (!cells_.empty() && cells_.size() < uses_.size() && full_width >= uses_.size())
      cells_.resize(uses_.size(), line.substr(line.size()));
    if (!reader_.is_comment(line)) {
      skipped_.blank += cells_.empty() ? 1 : 0;
      if (line.find('\n') != std::string_view::npos) skipped_.doubt(line, kBrokenCellNote);
      return !cells_.empty();
    }
    bool has_numbers_where_due = cells_.size() == uses_.size() && cells_.size() > 1;
    for (std::size_t i = 1; has_numbers_where_due && i < cells_.size(); ++i) {
      const bool is_free = uses_[i] == kPassedOver || (syntax_->has_ids && uses_[i] < 2);
      has_numbers_where_due = is_free || is_value(cells_[i], DecimalMark::either);
    }
    if (has_numbers_where_due) {
      return is_row_despite_mark(line, syntax_->has_ids ? FirstCell::name : FirstCell::other,
                                 skipped_);
    }
    skipped_.add_comment(line);
    return false;
  }

  /// False for an entry with a 0 that overturns the guess.
  bool parse_cells(std::string_view line, const Slot& entry) {
    const std::vector<std::size_t>& places = syntax_->places;
    const std::size_t used = syntax_->axes.size() + syntax_->value_cells;
    const std::size_t needed = places.empty() ? used : std::ranges::max(places) + 1;
    if (cells_.size() < needed || cells_.size() > used + syntax_->other_cells) {
      fail(ErrorCode::format, "{}: {} has {} cell{} where {} are due",
           cells_.size() < needed ? "the entry is incomplete" : "the entry is too long",
           in_quotes(trimmed(line)), cells_.size(), cells_.size() == 1 ? "" : "s",
           used + syntax_->other_cells);
    }
    const auto cell = [&](std::size_t i) { return cells_[places.empty() ? i : places[i]]; };
    std::size_t next = 0;
    for (; next < syntax_->axes.size(); ++next) {
      if (syntax_->has_ids) {
        entry.ids[next] = Id::in_chunk(cell(next));
        continue;
      }
      entry.coordinates[next] = parse_index(syntax_->axes[next], cell(next));
      met_zero_ = entry.coordinates[next] == IndexRule::kZeroAgainstGuess;
      if (met_zero_) return false;
    }
    if (syntax_->value_cells == 2) {
      syntax_->values.parse(cell(next), cell(next + 1), entry.value);
    } else {
      syntax_->values.parse(syntax_->value_cells == 0 ? "1" : filled(cell(next), syntax_->empty),
                            entry.value);
    }
    return true;
  }

  std::int64_t parse_index(const IndexRule& axis, std::string_view cell) const {
    try {
      return axis.parse(cell);
    } catch (const Error& error) {
      if (to_count(cell, DecimalMark::either) || unquoted(cell).empty()) throw;
      fail(ErrorCode::format, "{}{}", error.cause(), syntax_->advice_on_words);
    }
  }

  std::int64_t line_of_entry(const TextChunk& chunk, std::size_t entry) const {
    const char* start = chunk.text.data();
    while (std::ranges::binary_search(skipped_records_, start) || entry-- != 0) {
      start += reader_.record_from(start, chunk).size() + 1;
    }
    return TextReader::line_of(chunk, start);
  }

  EntryReading& reading_;
  const TextReader& reader_;
  const EntrySyntax* syntax_ = nullptr;  // The one that the chunk was parsed with.
  bool met_zero_ = false;
  std::optional<Error> error_;
  std::array<std::byte, size_of(DType::complex128)> one_{};
  Entries entries_;
  /// For each cell of a line: its axis, the number of axes for the value, or kPassedOver.
  std::vector<std::size_t> uses_;
  SkippedLines skipped_;
  std::vector<const char*> skipped_records_;
  Cells cells_;
};

std::vector<std::int64_t> in_sample_zero(std::span<const std::int64_t> indices) {
  std::vector<std::int64_t> coordinates(2 * indices.size());
  for (std::size_t i = 0; i < indices.size(); ++i) coordinates[2 * i + 1] = indices[i];
  return coordinates;
}

}  // namespace

TextReader open_entry_text(const ImportJob& job) {
  const bool may_read_again = job.options.duplicates == Duplicates::error;
  return {may_read_again ? job.input.open() : job.input.open_last(), job.options};
}

void read_entries(const ImportJob& job, TextReader& reader, const EntrySyntax& syntax,
                  const TakeEntries& take, BaseGuess* guess) {
  EntryReading reading{reader, syntax, take, job.sink, guess, syntax};
  for (IndexRule& axis : reading.from_zero.axes) axis.set_base({0});
  parse_in_chunks(reader, job, [&] { return std::make_unique<EntryChunkParser>(reading); });
  if (syntax.declared_entries && reading.delivered != *syntax.declared_entries) {
    reader.fail_at(reader.line_number(), "the file ends after {} of the {} entries it declares",
                   reading.delivered, *syntax.declared_entries);
  }
}

void deliver_entries(ImportSink& sink, const ValueParser& values, const Entries& entries,
                     const LineOfEntry& line_of) {
  Array coordinates = entries.coordinates.slice(0, entries.count * entries.rank);
  if (entries.rank == 1) coordinates = in_sample_zero(coordinates.as<std::int64_t>());
  sink.add_entry_lines(coordinates, values.finish(entries.values, entries.count), line_of);
}

}  // namespace spmap::detail
