#include "convert/text/entry_reader.hpp"

#include <algorithm>
#include <array>
#include <cstring>

#include "convert/text/text_reader.hpp"

namespace spmap::detail {
namespace {

/// False for a blank line or a comment.
bool split_entry(std::string_view line, char delimiter, Cells& cells) {
  if (is_comment(line)) return false;
  split_cells(line, delimiter, cells);
  return !cells.empty();
}

class EntryChunkParser final : public ChunkParser {
 public:
  EntryChunkParser(const TextReader& reader, const EntrySyntax& syntax, const TakeEntries& take,
                   std::int64_t& delivered)
      : reader_(reader), syntax_(syntax), take_(take), delivered_(delivered) {
    syntax.values.parse("1", one_.data());
  }

  void parse(const TextChunk& chunk) override {
    const std::size_t rank = syntax_.axes.size();
    entries_.coordinates.reallocate(DType::int64, (chunk.lines + 1) * rank);
    std::int64_t* coordinates = entries_.coordinates.as_mutable<std::int64_t>().data();
    std::byte* value = syntax_.values.prepare(entries_.values, chunk.lines);
    const bool may_scan = syntax_.value_cells < 2 && syntax_.places.empty();
    const char* const limit = chunk.text.data() + chunk.text.size();
    std::size_t count = 0;
    reader_.parse_lines(chunk, [&](const char* start) {
      const char* next = may_scan ? scan_line(start, limit, coordinates, value) : nullptr;
      if (next == nullptr) {
        const std::string_view line = line_from(start, chunk);
        next = start + line.size() + 1;
        if (!parse_line(line, coordinates, value)) return next;
      }
      coordinates += rank;
      value += syntax_.values.value_bytes();
      ++count;
      return next;
    });
    entries_.count = count;
    entries_.rank = rank;
  }

  void deliver(const TextChunk& chunk) override {
    const LineOfEntry line_of = [&](std::size_t entry) { return line_of_entry(chunk, entry); };
    const auto count = static_cast<std::int64_t>(entries_.count);
    if (const auto declared = syntax_.declared_entries;
        declared && count > *declared - delivered_) {
      reader_.fail_at(line_of(static_cast<std::size_t>(*declared - delivered_)),
                      "more entries than the {} that are declared", *declared);
    }
    delivered_ += count;
    if (count != 0) take_(entries_, line_of);
  }

 private:
  /// The fast path, for a line of plain numbers. Returns the next line's start, or null.
  const char* scan_line(const char* place, const char* limit, std::int64_t* coordinates,
                        std::byte* value) const {
    const char delimiter = syntax_.delimiter;
    const char other_delimiter = delimiter == kSpaces ? '\t' : delimiter;
    std::size_t cells_left = syntax_.axes.size() + syntax_.value_cells;
    while (*place == ' ') ++place;
    for (const IndexRule& axis : syntax_.axes) {
      const DigitRun digits = scan_digits(place);
      if (digits.length == 0 || !axis.range().accepts(digits.value, *coordinates++)) return nullptr;
      place += digits.length;
      if (--cells_left == 0) {
        std::memcpy(value, one_.data(), syntax_.values.value_bytes());
        return after_line_end(place);
      }
      if (*place != delimiter && *place != other_delimiter) return nullptr;
      while (*++place == ' ') {
      }
    }
    place = syntax_.values.scan(place, limit, value);
    return place == nullptr ? nullptr : after_line_end(place);
  }

  bool parse_line(std::string_view line, std::int64_t* coordinates, std::byte* value) {
    if (!split_entry(line, syntax_.delimiter, cells_)) return false;
    const std::vector<std::size_t>& places = syntax_.places;
    const std::size_t used = syntax_.axes.size() + syntax_.value_cells;
    const std::size_t needed = places.empty() ? used : std::ranges::max(places) + 1;
    if (cells_.size() < needed || cells_.size() > used + syntax_.other_cells) {
      fail(ErrorCode::format, "{}: {} has {} cells where {} are due",
           cells_.size() < needed ? "the entry is incomplete" : "the entry is too long",
           in_quotes(trimmed(line)), cells_.size(), used + syntax_.other_cells);
    }
    const auto cell = [&](std::size_t i) { return cells_[places.empty() ? i : places[i]]; };
    std::size_t next = 0;
    for (const IndexRule& axis : syntax_.axes) *coordinates++ = axis.parse(cell(next++));
    if (syntax_.value_cells == 2) {
      syntax_.values.parse(cell(next), cell(next + 1), value);
    } else {
      syntax_.values.parse(syntax_.value_cells == 0 ? "1" : cell(next), value);
    }
    return true;
  }

  std::int64_t line_of_entry(const TextChunk& chunk, std::size_t entry) {
    const char* start = chunk.text.data();
    for (std::int64_t number = chunk.first_line;; ++number) {
      const std::string_view line = line_from(start, chunk);
      if (split_entry(line, syntax_.delimiter, cells_) && entry-- == 0) return number;
      start += line.size() + 1;
    }
  }

  const TextReader& reader_;
  const EntrySyntax& syntax_;
  const TakeEntries& take_;
  std::int64_t& delivered_;
  std::array<std::byte, size_of(DType::complex128)> one_{};
  Entries entries_;
  Cells cells_;
};

void look_for_repeated(Findings& findings, const TextReader& reader, const Entries& entries,
                       const LineOfEntry& line_of) {
  const std::size_t rank = entries.rank;
  if (findings.repeated.size() < rank) return;
  const auto repeated = std::span(findings.repeated).last(rank);
  const auto coordinates = entries.coordinates.as<std::int64_t>();
  for (std::size_t entry = 0; entry < entries.count; ++entry) {
    if (!std::ranges::equal(coordinates.subspan(entry * rank, rank), repeated)) continue;
    if (!findings.first_place_of_repeated.empty()) {
      reader.fail_at(line_of(entry), "a duplicate of the entry in {}",
                     findings.first_place_of_repeated);
    }
    findings.first_place_of_repeated = fmt::format("{}, line {}", reader.name(), line_of(entry));
  }
}

std::vector<std::int64_t> in_sample_zero(std::span<const std::int64_t> indices) {
  std::vector<std::int64_t> coordinates(2 * indices.size());
  for (std::size_t i = 0; i < indices.size(); ++i) coordinates[2 * i + 1] = indices[i];
  return coordinates;
}

}  // namespace

void read_entries(TextReader& reader, const EntrySyntax& syntax, const ConvertOptions& options,
                  const TakeEntries& take) {
  std::int64_t delivered = 0;
  parse_in_chunks(reader, options, [&] {
    return std::make_unique<EntryChunkParser>(reader, syntax, take, delivered);
  });
  if (syntax.declared_entries && delivered != *syntax.declared_entries) {
    reader.fail_at(reader.line_number(), "the file ends after {} of the {} entries it declares",
                   delivered, *syntax.declared_entries);
  }
}

void deliver_entries(const ImportJob& job, const TextReader& reader, const ValueParser& values,
                     const Entries& entries, const LineOfEntry& line_of) {
  if (!job.findings.repeated.empty()) {
    look_for_repeated(job.findings, reader, entries, line_of);
    return;
  }
  Array coordinates = entries.coordinates.slice(0, entries.count * entries.rank);
  if (entries.rank == 1) coordinates = in_sample_zero(coordinates.as<std::int64_t>());
  job.sink.add_entries(coordinates, values.finish(entries.values, entries.count));
}

}  // namespace spmap::detail
