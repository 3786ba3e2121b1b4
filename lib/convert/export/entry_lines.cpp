// The formats with one entry to a line: Matrix Market and FROSTT .tns.

#include <array>

#include "convert/export/exporters.hpp"
#include "convert/export/number_text.hpp"
#include "convert/export/text_export.hpp"
#include "core/fail.hpp"
#include "core/values.hpp"

namespace spmap::detail {
namespace {

constexpr std::size_t kMaxEntryLineChars = kMaxRank * (kMaxIndexChars + 1) + kMaxValueChars + 1;

using EntryCoordinates = std::array<std::int64_t, kMaxRank>;

struct EntryLineStyle {
  std::size_t axes;
  int index_base;
  ComplexStyle complex;
};

/// `place(sample, index, coordinates)` gives an entry's coordinates.
template <class Place>
void export_entry_lines(const ExportJob& job, const ExportSource& source, std::string_view head,
                        EntryLineStyle style, Place place) {
  export_text(job, source, {}, head, [&](const ExportPart& part, TextBuffer& text) {
    const Tensor& rows = part.tensors[0];
    const auto indptr = rows.indptr.as<std::int64_t>();
    const auto indices = rows.indices.as<std::int64_t>();
    const ValueText values(rows.values, style.complex);
    EntryCoordinates coordinates{};
    for (std::int64_t row = 0; row < rows.samples(); ++row) {
      for (std::int64_t entry = indptr[row]; entry < indptr[row + 1]; ++entry) {
        place(part.first_sample + row, indices[entry], coordinates);
        char* out = text.room_for(kMaxEntryLineChars);
        for (std::size_t axis = 0; axis < style.axes; ++axis) {
          out = write_index(out, coordinates[axis] + style.index_base);
          *out++ = ' ';
        }
        out = values.write(out, entry);
        *out++ = '\n';
        text.end_at(out);
      }
    }
  });
  note_not_exported(job);
}

std::string_view matrix_market_field(DType dtype) {
  if (is_complex(dtype)) return "complex";
  if (is_float(dtype)) return "real";
  // SciPy's extension, for the one type whose values "integer" cannot hold.
  return dtype == DType::uint64 ? "unsigned-integer" : "integer";
}

}  // namespace

void export_matrix_market(const ExportJob& job) {
  const ExportSource source(job);
  const bool is_vector = source.shape().size() == 1;
  if (is_vector) job.summary.assumed.emplace_back("a tensor of rank 1 is a matrix of one column");
  note_flattening(job, source);
  const std::string head =
      fmt::format("%%MatrixMarket matrix coordinate {} general\n{} {} {}\n",
                  matrix_market_field(source.field().dtype()), source.shape()[0],
                  is_vector ? 1 : source.width(), source.count_entries());
  export_entry_lines(job, source, head, {2, 1, ComplexStyle::pair},
                     [is_vector](std::int64_t sample, std::int64_t index, EntryCoordinates& out) {
                       out[0] = is_vector ? sample + index : sample;
                       out[1] = is_vector ? 0 : index;
                     });
}

void export_tns(const ExportJob& job) {
  const ExportSource source(job);
  // The format has no place for the shape, and every reader of it skips comments.
  std::string head = "# shape:";
  for (const std::int64_t size : source.shape()) head += fmt::format(" {}", size);
  const EntryLineStyle style{source.shape().size(), job.options.index_base.value_or(1),
                             ComplexStyle::python};
  export_entry_lines(job, source, head + '\n', style,
                     [&](std::int64_t sample, std::int64_t index, EntryCoordinates& out) {
                       source.spread(sample, index, out.data());
                     });
}

}  // namespace spmap::detail
