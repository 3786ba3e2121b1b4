#include "convert/text/coordinates.hpp"

#include <algorithm>

namespace spmap::detail {
namespace {

/// The sizes that the wanted shape of a sample sets for the axes of the input.
Shape wanted_sizes(std::size_t rank, const ConvertOptions& options) {
  Shape sizes(rank, kAnySize);
  if (rank <= 2) {
    sizes[options.transpose ? 0 : rank - 1] = wanted_sample_size(options);
  } else if (options.shape && options.shape->size() == rank - 1) {
    std::ranges::copy(*options.shape, sizes.begin() + 1);
  }
  return sizes;
}

std::string index_name(std::size_t axis, std::size_t rank) {
  if (rank == 2) return axis == 0 ? "row index" : "column index";
  return fmt::format("index of axis {}", axis);
}

}  // namespace

std::int64_t read_coordinates(const ImportJob& job, TextReader& reader, const Shape& shape,
                              IndexBase base, EntrySyntax syntax, BaseGuess* guess) {
  const std::size_t rank = shape.size();
  const bool is_declared = shape[0] != kAnySize;
  Shape sizes = is_declared ? shape : wanted_sizes(rank, job.options);
  const std::optional<std::int64_t> samples = job.options.samples;
  const std::size_t sample_axis = job.options.transpose ? rank - 1 : 0;
  if (samples && (rank == 1 || (is_declared && shape[sample_axis] != samples))) {
    fail(ErrorCode::format, {.file = reader.name()}, "holds {} samples, not the {} of --samples",
         rank == 1 ? 1 : shape[sample_axis], *samples);
  }
  Shape known = shape;
  if (samples) known[sample_axis] = sizes[sample_axis] = *samples;
  for (std::size_t axis = 0; axis < rank; ++axis) {
    const std::string_view source = samples && axis == sample_axis
                                        ? "the number from --samples"
                                        : source_of_wanted_shape(job.options);
    syntax.axes.emplace_back(base, sizes[axis], index_name(axis, rank),
                             is_declared ? "the declared size" : source);
  }
  ImportPlan plan{
      .schema = {{.name = std::string(kTensorField),
                  .dtype = syntax.values.dtype(),
                  .sample_shape = Shape(known.begin() + (rank > 1 ? 1 : 0), known.end()),
                  .index_base = base.base}},
      .unordered = true,
      .shares_samples = !is_declared && rank > 1,
      .has_sample_axis = rank > 1,
      .guesses_index_base = base.is_guess,
      .index_rule = base.rule};
  if (rank == 1 || known[0] != kAnySize) plan.samples = rank == 1 ? 1 : known[0];
  job.sink.begin(plan);
  std::int64_t count = 0;
  const auto take = [&](const Entries& entries, const LineOfEntry& line_of) {
    count += static_cast<std::int64_t>(entries.count);
    deliver_entries(job.sink, syntax.values, entries, line_of);
  };
  read_entries(job, reader, syntax, take, base.is_guess ? guess : nullptr);
  return count;
}

Cells short_line_cells(std::string_view line) {
  Cells cells;
  if (line.size() < 4096) split_cells(line, kSpaces, cells);
  return cells;
}

Shape counts_in(std::string_view line) {
  Shape counts;
  for (const std::string_view cell : short_line_cells(line)) {
    const auto count = to_count(cell);
    if (!count) return {};
    counts.push_back(*count);
  }
  return counts;
}

Dialect find_entry_dialect(const ImportJob& job, const TextReader& reader, const TextHead& head) {
  Dialect dialect = find_dialect(reader, head, job.options);
  for (const std::string& phrase : dialect.assumed) job.sink.note_assumed(phrase);
  // Writers of entries mix tabs and spaces, where no cell is a name or is empty.
  if (dialect.delimiter == '\t' && !job.options.delimiter && dialect.header.empty() &&
      !job.options.ids && std::ranges::count(dialect.is_text_column, true) == 0) {
    dialect.delimiter.mark = kSpaces;
  }
  return dialect;
}

EntrySyntax delimited_syntax(const ImportJob& job, const Dialect& dialect) {
  return {.axes = {},
          .values = ValueParser(job.options.dtype.value_or(DType::float64), dialect.mark),
          .delimiter = dialect.delimiter,
          .empty = job.options.empty};
}

}  // namespace spmap::detail
