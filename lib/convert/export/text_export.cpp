// Exports Matrix Market, .tns and LIBSVM. All cores turn chunks into text, and gzip it if the
// target asks for that; the calling thread writes it in order.

#include <zlib.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <functional>
#include <memory>
#include <mutex>
#include <new>
#include <optional>
#include <type_traits>
#include <utility>

#include "convert/export/export.hpp"
#include "core/fail.hpp"
#include "core/structure.hpp"
#include "core/threads.hpp"
#include "core/values.hpp"

namespace spmap::detail {
namespace {

/// The most characters that one index, or one real or complex value, takes.
constexpr std::size_t kMaxIndexChars = 20;
constexpr std::size_t kMaxValueChars = 52;

char* write_index(char* out, std::int64_t index) {
  return std::to_chars(out, out + kMaxIndexChars, index).ptr;
}

enum class ComplexStyle : std::uint8_t {
  pair,    ///< "1 -2"
  python,  ///< "1-2j"
};

constexpr std::size_t kMaxRealChars = 24;

/// Readers parse to float64 and then round to float32. For this one magnitude, rounding its
/// shortest text twice gives its neighbour.
constexpr float kRoundsTwice = 7.038531e-26F;

template <class Number>
char* write_number(char* out, Number number) {
  if constexpr (std::is_floating_point_v<Number>) {
    // Counts and ones are the usual values, and integers print several times faster.
    if (number >= 1 && number < 1e6F && number == std::trunc(number)) {
      return write_index(out, static_cast<std::int64_t>(number));
    }
  }
  if constexpr (std::is_same_v<Number, float>) {
    if (std::abs(number) == kRoundsTwice) return write_number(out, static_cast<double>(number));
  }
  return std::to_chars(out, out + kMaxRealChars, number).ptr;
}

// Without flatten, GCC calls to_chars out of line, which adds 4% to the instructions of an export.
template <class Number>
[[gnu::flatten]] char* write_real(char* out, const std::byte* values, std::int64_t position) {
  return write_number(out, reinterpret_cast<const Number*>(values)[position]);
}

template <class Number>
char* write_complex_pair(char* out, const std::byte* values, std::int64_t position) {
  out = write_real<Number>(out, values, 2 * position);
  *out++ = ' ';
  return write_real<Number>(out, values, 2 * position + 1);
}

template <class Number>
char* write_complex_sum(char* out, const std::byte* values, std::int64_t position) {
  const Number imaginary = reinterpret_cast<const Number*>(values)[2 * position + 1];
  out = write_real<Number>(out, values, 2 * position);
  if (!std::signbit(imaginary)) *out++ = '+';
  out = write_number(out, imaginary);
  *out++ = 'j';
  return out;
}

template <class Number>
auto complex_writer(ComplexStyle style) {
  return style == ComplexStyle::pair ? write_complex_pair<Number> : write_complex_sum<Number>;
}

DType printed_dtype(DType dtype) {
  if (dtype == DType::float16 || dtype == DType::bfloat16) return DType::float32;
  return is_float(dtype) || is_complex(dtype) || dtype == DType::uint64 ? dtype : DType::int64;
}

/// Writes values as the shortest text that reads back as the same number. A bool is 0 or 1.
class ValueText {
 public:
  explicit ValueText(const Array& values, ComplexStyle style = ComplexStyle::python)
      : values_(cast(values, printed_dtype(values.dtype()))) {
    switch (values_.dtype()) {  // clang-format off
    case DType::uint64: write_ = write_real<std::uint64_t>; break;
    case DType::float32: write_ = write_real<float>; break;
    case DType::float64: write_ = write_real<double>; break;
    case DType::complex64: write_ = complex_writer<float>(style); break;
    case DType::complex128: write_ = complex_writer<double>(style); break;
    default: write_ = write_real<std::int64_t>;
  }  // clang-format on
  }

  /// Returns the end of the text.
  char* write(char* out, std::int64_t position) const {
    return write_(out, values_.data(), position);
  }

 private:
  Array values_;
  char* (*write_)(char*, const std::byte*, std::int64_t);
};

/// Text that is written through a pointer, a few numbers at a time. It is aligned because threads
/// update their buffers' sizes for every entry.
class alignas(128) TextBuffer {
 public:
  /// Where the next `count` characters, or fewer, go.
  char* room_for(std::size_t count) {
    if (characters_.size() - size_ < count) characters_.resize(2 * characters_.size() + count);
    return characters_.data() + size_;
  }
  void end_at(const char* end) noexcept { size_ = end - characters_.data(); }
  void append(std::string_view text) {
    char* const out = room_for(text.size());
    end_at(out + text.copy(out, text.size()));
  }

  /// Marks the end of one sample's lines.
  void end_row() { row_ends_.push_back(size_); }

  std::string_view text() const noexcept { return {characters_.data(), size_}; }
  std::string_view text_of_row(std::size_t row) const {
    return text().substr(0, row_ends_[row]).substr(row == 0 ? 0 : row_ends_[row - 1]);
  }
  void clear() noexcept {
    size_ = 0;
    row_ends_.clear();
  }

 private:
  std::vector<char> characters_;
  std::size_t size_ = 0;
  std::vector<std::size_t> row_ends_;
};

/// Appends a whole gzip member. Members may follow one another, so threads can each make one.
void append_gzip_member(std::string_view text, TextBuffer& out) {
  constexpr int kGzipWindowBits = 15 + 16;
  constexpr int kMemoryLevel = 8;
  constexpr std::size_t kStepBytes = std::size_t{1} << 20;
  z_stream state{};
  if (deflateInit2(&state, Z_BEST_SPEED, Z_DEFLATED, kGzipWindowBits, kMemoryLevel,
                   Z_DEFAULT_STRATEGY) != Z_OK) {
    throw std::bad_alloc();
  }
  const std::unique_ptr<z_stream, int (*)(z_streamp)> cleanup(&state, deflateEnd);
  for (int status = Z_OK; status != Z_STREAM_END;) {
    const std::size_t offered = std::min(text.size(), kStepBytes);
    state.next_in = reinterpret_cast<Bytef*>(const_cast<char*>(text.data()));
    state.avail_in = offered;
    state.next_out = reinterpret_cast<Bytef*>(out.room_for(kStepBytes));
    state.avail_out = kStepBytes;
    status = deflate(&state, offered == text.size() ? Z_FINISH : Z_NO_FLUSH);
    text.remove_prefix(offered - state.avail_in);
    out.end_at(reinterpret_cast<char*>(state.next_out));
  }
}

/// Gzips the text on the pool, a member at a time. The samples alone decide where a member ends, so
/// the bytes do not depend on how the dataset is stored, or on the number of threads.
class GzipWriter {
 public:
  using Write = std::function<void(std::string_view bytes)>;

  GzipWriter(int threads, std::string_view head, Write write)
      : write_(std::move(write)),
        members_(2 * static_cast<std::size_t>(threads)),
        tasks_(threads, [this](std::int64_t number) {
          append_gzip_member(member(number).text.text(), member(number).gzipped);
        }) {
    member(0).text.append(head);
    end_member();
  }

  /// `text` has the lines of `chunk`.
  void add(const Batch& chunk, const TextBuffer& text) {
    for (std::int64_t row = 0; row < chunk.samples(); ++row) {
      TextBuffer& open = member(tasks_.added()).text;
      open.append(text.text_of_row(static_cast<std::size_t>(row)));
      for (const auto& [name, tensor] : chunk.fields) values_ += values_in_row(tensor, row);
      if (++samples_ < wanted_samples_ && open.text().size() < kMostMemberBytes) continue;
      wanted_samples_ = std::clamp<std::int64_t>(samples_ * kMemberValues / (values_ + 1), 1,
                                                 std::min(2 * samples_, kMostMemberSamples));
      end_member();
    }
  }

  void finish() {
    if (samples_ > 0) end_member();
    while (tasks_.pending() > 0) write_next();
  }

 private:
  static constexpr std::int64_t kMemberValues = 65536;
  static constexpr std::int64_t kMostMemberSamples = 2048;
  static constexpr std::size_t kMostMemberBytes = std::size_t{16} << 20;

  struct Member {
    TextBuffer text;
    TextBuffer gzipped;
  };

  static std::int64_t values_in_row(const Tensor& tensor, std::int64_t row) {
    if (tensor.layout == Layout::dense) return std::ssize(tensor.values) / tensor.samples();
    return integer_at(tensor.indptr, row + 1) - integer_at(tensor.indptr, row);
  }

  Member& member(std::int64_t number) { return members_[number % std::ssize(members_)]; }

  void end_member() {
    samples_ = values_ = 0;
    tasks_.add();
    if (tasks_.pending() == std::ssize(members_)) write_next();
  }

  void write_next() {
    Member& next = member(tasks_.finished());
    tasks_.finish_next();
    write_(next.gzipped.text());
    next.text.clear();
    next.gzipped.clear();
  }

  Write write_;
  std::int64_t wanted_samples_ = 1;
  std::int64_t samples_ = 0;  // In the open member, as are the values.
  std::int64_t values_ = 0;
  std::vector<Member> members_;
  OrderedTasks tasks_;
};

/// One chunk of the tensor, as csr.
struct TextRows {
  std::int64_t first_sample;
  std::int64_t count;
  std::span<const std::int64_t> indptr;
  std::span<const std::int64_t> indices;
  const Array& values;
};

/// Called on several threads at once. `chunk` has the tensor and then the other fields.
using FormatRows = std::function<void(const TextRows& rows, const Batch& chunk, TextBuffer& text)>;

/// Writes `head` and then the text of each chunk, gzipped if the target's name ends in ".gz".
void export_text(const ExportJob& job, const ExportSource& source, const std::vector<Field>& others,
                 std::string_view head, const FormatRows& format) {
  std::uint64_t offset = 0;
  const auto write = [&](std::string_view bytes) {
    job.file.write_at(offset, std::as_bytes(std::span(bytes)));
    offset += bytes.size();
  };
  std::optional<GzipWriter> gzip;
  if (compression_extension(job.file.name()) == ".gz") {
    gzip.emplace(export_threads(job), head, write);
  } else {
    write(head);
  }

  // Buffers are used again, which saves the page faults of new ones.
  std::mutex mutex;
  std::vector<std::shared_ptr<TextBuffer>> spare;
  const auto take_buffer = [&] {
    const std::lock_guard lock(mutex);
    if (spare.empty()) return std::make_shared<TextBuffer>();
    std::shared_ptr<TextBuffer> text = std::move(spare.back());
    spare.pop_back();
    return text;
  };
  source.scan(others, [&](std::int64_t first_sample, const Batch& chunk) {
    const Tensor rows = source.rows_of(chunk);
    const Array indptr = cast(rows.indptr, DType::int64);
    const Array indices = cast(rows.indices, DType::int64);
    const std::shared_ptr<TextBuffer> text = take_buffer();
    format({first_sample, rows.samples(), indptr.as<std::int64_t>(), indices.as<std::int64_t>(),
            rows.values},
           chunk, *text);
    return [&, text] {
      gzip ? gzip->add(chunk, *text) : write(text->text());
      text->clear();
      const std::lock_guard lock(mutex);
      spare.push_back(text);
    };
  });
  if (gzip) gzip->finish();
}

constexpr std::size_t kMaxEntryLineChars = kMaxRank * (kMaxIndexChars + 1) + kMaxValueChars + 1;

using EntryCoordinates = std::array<std::int64_t, kMaxRank>;

struct EntryLineStyle {
  std::size_t axes;
  int index_base;
  ComplexStyle complex;
};

/// Matrix Market and .tns, which have one entry to a line. `place(sample, index, coordinates)`
/// gives an entry's coordinates.
template <class Place>
void export_entry_lines(const ExportJob& job, const ExportSource& source, std::string_view head,
                        EntryLineStyle style, Place place) {
  export_text(job, source, {}, head,
              [&](const TextRows& rows, const Batch& /*chunk*/, TextBuffer& text) {
                const auto indptr = rows.indptr;
                const auto indices = rows.indices;
                const ValueText values(rows.values, style.complex);
                EntryCoordinates coordinates{};
                for (std::int64_t row = 0; row < rows.count; ++row) {
                  for (std::int64_t entry = indptr[row]; entry < indptr[row + 1]; ++entry) {
                    place(rows.first_sample + row, indices[entry], coordinates);
                    char* out = text.room_for(kMaxEntryLineChars);
                    for (std::size_t axis = 0; axis < style.axes; ++axis) {
                      out = write_index(out, coordinates[axis] + style.index_base);
                      *out++ = ' ';
                    }
                    out = values.write(out, entry);
                    *out++ = '\n';
                    text.end_at(out);
                  }
                  text.end_row();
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

/// The field of this name, if each of its samples is one real number, or a list of them.
std::optional<Field> real_field(const ExportJob& job, std::string_view name) {
  if (name == job.tensor || !job.data.contains(name)) return std::nullopt;
  const Field field = job.data[name];
  const FieldSchema& schema = field.schema();
  const bool is_scalar = schema.kind == FieldKind::dense &&
                         std::ranges::all_of(schema.sample_shape, [](auto n) { return n == 1; });
  const bool is_list = schema.kind == FieldKind::ragged && schema.sample_shape.size() == 1 &&
                       schema.content == Content::numbers;
  if (is_complex(schema.dtype) || !(is_scalar || is_list)) return std::nullopt;
  return field;
}

/// Writes the labels of a chunk, whose tensor is dense or ragged.
class LabelText {
 public:
  explicit LabelText(const Tensor& labels) : values_(labels.values) {
    if (labels.layout == Layout::ragged) offsets_ = cast(labels.indptr, DType::int64);
  }

  void append(std::int64_t row, TextBuffer& text) const {
    const std::int64_t first = offsets_.empty() ? row : offsets_.as<std::int64_t>()[row];
    const std::int64_t end = offsets_.empty() ? row + 1 : offsets_.as<std::int64_t>()[row + 1];
    for (std::int64_t label = first; label < end; ++label) {
      char* out = text.room_for(kMaxValueChars + 1);
      if (label > first) *out++ = ',';
      text.end_at(values_.write(out, label));
    }
  }

 private:
  ValueText values_;
  Array offsets_;
};

struct LibsvmLines {
  bool has_labels;
  bool has_queries;
  int index_base;

  void operator()(const TextRows& rows, const Batch& chunk, TextBuffer& text) const {
    const auto indptr = rows.indptr;
    const auto indices = rows.indices;
    const ValueText values(rows.values);
    const auto labels =
        has_labels ? std::optional(LabelText(chunk.fields[1].second)) : std::nullopt;
    const auto queries =
        has_queries ? std::optional(LabelText(chunk.fields.back().second)) : std::nullopt;
    for (std::int64_t row = 0; row < rows.count; ++row) {
      const std::size_t line_start = text.text().size();
      labels ? labels->append(row, text) : text.append("0");
      if (queries) {
        text.append(" qid:");
        queries->append(row, text);
      }
      for (std::int64_t entry = indptr[row]; entry < indptr[row + 1]; ++entry) {
        char* out = text.room_for(kMaxIndexChars + kMaxValueChars + 2);
        *out++ = ' ';
        out = write_index(out, indices[entry] + index_base);
        *out++ = ':';
        text.end_at(values.write(out, entry));
      }
      // An empty line would be no sample.
      text.append(text.text().size() == line_start ? " \n" : "\n");
      text.end_row();
    }
  }
};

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

void export_libsvm(const ExportJob& job) {
  const ExportSource source(job);
  const std::optional<Field> labels = real_field(job, kLabelField);
  std::optional<Field> queries = real_field(job, kQueryField);
  if (queries && (queries->kind() != FieldKind::dense || is_float(queries->dtype()))) {
    queries.reset();
  }
  Exported exported;
  if (labels) exported.fields.push_back(*labels);
  if (queries) exported.fields.push_back(*queries);
  if (!labels) job.summary.assumed.emplace_back("every label is 0, since LIBSVM needs one");
  note_flattening(job, source);

  // The default is 1, whatever base the data came with, since no reader mistakes that one.
  const LibsvmLines lines{labels.has_value(), queries.has_value(),
                          job.options.index_base.value_or(1)};
  export_text(job, source, exported.fields, "", lines);
  note_not_exported(job, exported);
}

}  // namespace spmap::detail
