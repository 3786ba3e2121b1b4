#include <cstring>
#include <optional>
#include <vector>

#include "convert/export/export.hpp"
#include "convert/format.hpp"
#include "convert/limits.hpp"
#include "convert/text/entry_reader.hpp"
#include "convert/text/matrix_market_header.hpp"
#include "convert/text/row_collector.hpp"

namespace spmap::detail {
namespace {

EntrySyntax syntax_of(const MatrixMarketHeader& header, const ImportJob& job, IndexBase base) {
  const bool is_integer = header.dtype == DType::int64 || header.dtype == DType::uint64;
  EntrySyntax syntax{
      .axes = {},
      .values = ValueParser(
          job.options.dtype.value_or(header.dtype), header.mark, "value",
          is_integer ? "; the banner says integer, and --dtype float64 overrules it" : ""),
      .value_cells = header.value_cells,
      .delimiter = header.delimiter,
      .declared_entries = header.entries};
  for (std::size_t axis = 0; !header.is_array && axis < header.shape.size(); ++axis) {
    syntax.axes.emplace_back(base, header.shape[axis], axis == 0 ? "row index" : "column index",
                             "the declared size");
  }
  return syntax;
}

/// Makes the entries that a file implies: the coordinates of an array, and the other triangle.
class EntryCompleter {
 public:
  EntryCompleter(const MatrixMarketHeader& header, const ValueParser& values,
                 const TextReader& reader)
      : header_(header), values_(values), reader_(reader), row_(top_of_column()) {
    complete_.rank = header.shape.size();
  }

  const Entries& complete(const Entries& listed, const LineOfEntry& line_of) {
    complete_.coordinates.reallocate(DType::int64, 4 * listed.count);
    coordinates_out_ = complete_.coordinates.as_mutable<std::int64_t>().data();
    values_out_ = values_.prepare(complete_.values, 2 * listed.count);
    sources_.clear();
    const auto coordinates = listed.coordinates.as<std::int64_t>();
    std::size_t entry = 0;
    try {
      for (; entry < listed.count; ++entry) {
        const std::byte* value = listed.values.data() + entry * values_.value_bytes();
        if (header_.is_array) {
          add_next_of_array(entry, value);
        } else {
          add_with_mirror(entry, coordinates[2 * entry], coordinates[2 * entry + 1], value);
        }
      }
    } catch (const Error& error) {
      reader_.fail_at(line_of(entry), "{}", error.what());
    }
    complete_.count = sources_.size();
    return complete_;
  }

  /// The listed entry that a completed one comes from.
  std::size_t source_of(std::size_t entry) const { return sources_[entry]; }
  bool has_met_both_triangles() const { return has_upper_ && has_lower_; }

 private:
  std::int64_t top_of_column() const {
    if (header_.symmetry == Symmetry::general) return 0;
    return header_.symmetry == Symmetry::skew ? column_ + 1 : column_;
  }

  void add_next_of_array(std::size_t source, const std::byte* value) {
    if (!values_.is_zero(value)) add_with_mirror(source, row_, column_, value);
    if (++row_ == header_.shape[0]) {
      ++column_;
      row_ = top_of_column();
    }
  }

  void add_with_mirror(std::size_t source, std::int64_t row, std::int64_t column,
                       const std::byte* value) {
    add(source, row, column, value);
    if (header_.symmetry == Symmetry::general) return;
    if (row == column) {
      if (header_.symmetry != Symmetry::skew || values_.is_zero(value)) return;
      fail(ErrorCode::format, "the diagonal of a skew-symmetric matrix must be zero");
    }
    has_upper_ |= row < column;
    has_lower_ |= row > column;
    std::byte* mirrored = values_out_;
    add(source, column, row, value);  // NOLINT(readability-suspicious-call-argument): the mirror.
    if (header_.symmetry == Symmetry::skew) values_.negate(mirrored);
    if (header_.symmetry == Symmetry::hermitian) values_.conjugate(mirrored);
  }

  void add(std::size_t source, std::int64_t row, std::int64_t column, const std::byte* value) {
    coordinates_out_[0] = row;
    coordinates_out_[1] = column;
    coordinates_out_ += complete_.rank;
    std::memcpy(values_out_, value, values_.value_bytes());
    values_out_ += values_.value_bytes();
    sources_.push_back(static_cast<std::uint32_t>(source));
  }

  const MatrixMarketHeader& header_;
  const ValueParser& values_;
  const TextReader& reader_;
  std::int64_t column_ = 0;
  std::int64_t row_;
  bool has_upper_ = false;
  bool has_lower_ = false;
  Entries complete_;
  std::vector<std::uint32_t> sources_;
  std::int64_t* coordinates_out_ = nullptr;
  std::byte* values_out_ = nullptr;
};

void read_in_row_order(const ImportJob& job, TextReader& reader, const MatrixMarketHeader& header,
                       const EntrySyntax& syntax) {
  RowCollector rows(job.sink, header.shape[1], syntax.values.dtype());
  read_entries(reader, syntax, job.options, [&](const Entries& entries, const LineOfEntry&) {
    if (!rows.add(entries.coordinates.as<std::int64_t>().first(2 * entries.count),
                  syntax.values.finish(entries.values, entries.count))) {
      throw StartOver{&Findings::unordered_rows};
    }
  });
  rows.finish(header.shape[0]);
}

void read_and_complete(const ImportJob& job, TextReader& reader, const MatrixMarketHeader& header,
                       const EntrySyntax& syntax) {
  EntryCompleter completer(header, syntax.values, reader);
  read_entries(reader, syntax, job.options, [&](const Entries& listed, const LineOfEntry& line_of) {
    deliver_entries(job, reader, syntax.values, completer.complete(listed, line_of),
                    [&](std::size_t entry) { return line_of(completer.source_of(entry)); });
  });
  if (completer.has_met_both_triangles()) {
    job.sink.note_assumed(
        "entries on both sides of the diagonal are mirrored, and summed where both are listed");
  }
}

}  // namespace

void import_matrix_market(const ImportJob& job) {
  TextReader reader(job.input.open(), job.options);
  const MatrixMarketHeader header = read_matrix_market_header(reader, job.sink);
  const IndexBase base = IndexBase::of(job, 1);
  const EntrySyntax syntax = syntax_of(header, job, base);
  const bool is_matrix = header.shape.size() == 2;
  if (is_matrix) {
    const std::int64_t rows = header.shape[job.options.transpose ? 1 : 0];
    reader.at_line(header.size_line, [&] { require_proportion(rows, header.entries); });
  }

  const bool is_complete = !header.is_array && header.symmetry == Symmetry::general;
  const bool in_row_order =
      is_matrix && is_complete && !job.findings.unordered_rows && !job.options.transpose;
  job.sink.begin({.schema = {{.name = std::string(kTensorField),
                              .dtype = syntax.values.dtype(),
                              .sample_shape = {header.shape.back()},
                              .index_base = base.base}},
                  .samples = is_matrix ? header.shape[0] : 1,
                  .unordered = !in_row_order,
                  .has_sample_axis = is_matrix});
  if (in_row_order) {
    read_in_row_order(job, reader, header, syntax);
  } else if (!is_complete) {
    read_and_complete(job, reader, header, syntax);
  } else {
    read_entries(reader, syntax, job.options, [&](const Entries& entries, const auto& line_of) {
      deliver_entries(job, reader, syntax.values, entries, line_of);
    });
  }
}

Format matrix_market_format() {
  const auto detect = [](const TextHead& head, std::string_view extension) {
    if (has_matrix_market_banner(head)) return Evidence::certain;
    return extension == ".mtx" ? Evidence::likely : Evidence::none;
  };
  return {.name = "mtx",
          .detect_text = detect,
          .import = import_matrix_market,
          .input_options = kIndexBaseOption | kTextOptions,
          .extensions = ".mtx .mm .mtx.gz",
          .write = export_matrix_market,
          .has_own_index_base = true,
          .lists_entries_by_line = true};
}

}  // namespace spmap::detail
