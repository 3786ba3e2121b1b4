// LIBSVM files: on each line labels, perhaps a query id, and index:value pairs. Also the header of
// the extreme-classification repository, and LightGBM's .query and .weight files.
//
// Nothing declares the first index or the kind of labels. Chunks are parsed with the syntax that
// the rows so far have shown, and a parser stops at a row that does not fit it. When that chunk's
// turn comes, the syntax is corrected, the sink is told, and the chunk is parsed again.

#include <algorithm>
#include <cmath>
#include <cstring>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "convert/export/export.hpp"
#include "convert/format.hpp"
#include "convert/text/cells.hpp"
#include "convert/text/dialect.hpp"
#include "convert/text/libsvm_head.hpp"
#include "convert/text/separators.hpp"
#include "convert/text/side_files.hpp"
#include "convert/text/sparse_text.hpp"

namespace spmap::detail {
namespace {

/// Each kind can hold the labels of those before it, so the kind of a conversion only ever rises.
enum class LabelKind : std::uint8_t { none, single, whole_lists, fractional_lists };

struct LibsvmSyntax {
  IndexRule columns;
  ValueParser values;
  LabelKind labels;
  /// Each label is less than this.
  std::optional<std::int64_t> declared_labels;
  bool has_query_ids;
  bool has_label_weights;
  bool refuses_duplicates;
  /// With decimal commas, the label "1,5" could be a list or a fraction.
  bool refuses_label_commas;
  /// No input has a list of labels, as a look ahead has shown.
  bool labels_stay_single;
  /// Empty if the file declares its rows, and the blank lines have not been counted.
  std::optional<bool> blank_lines_are_rows;

  bool has_lists() const { return labels >= LabelKind::whole_lists; }
  DType label_dtype() const {
    return labels == LabelKind::whole_lists ? DType::int64 : DType::float64;
  }
};

/// Why a parser stopped before the end of its chunk.
enum class Stop : std::uint8_t {
  none,
  index_zero,
  label,
  label_list,
  label_fraction,
  /// Among single labels, a line that would be read otherwise among lists: a space alone, or a
  /// whole number that float64 may round. Neither could be put right afterwards.
  depends_on_lists,
  blank_line,
};

/// The rows of one chunk, in one syntax.
class LibsvmRows {
 public:
  LibsvmRows(const TextReader& reader, const LibsvmSyntax& syntax)
      : reader_(reader),
        syntax_(syntax),
        label_parser_(syntax.label_dtype(), DecimalMark::point, "label"),
        entries_(syntax.values) {}

  /// An error is kept rather than thrown, since an earlier chunk may yet change the syntax.
  void parse(const TextChunk& chunk);

  const LibsvmSyntax& syntax() const { return syntax_; }
  Stop stop() const { return stop_; }
  const std::optional<Error>& error() const { return error_; }
  std::int64_t rows() const { return entries_.rows(); }
  const SkippedLines& skipped() const { return skipped_; }
  /// Whether a single label is not a whole number.
  bool has_fraction() const { return has_fraction_; }
  /// The largest index, plus 1.
  std::int64_t width() const { return width_; }
  /// The line of a row in the chunk that was parsed last.
  std::int64_t line_of(const TextChunk& chunk, std::int64_t row) const;
  /// It borrows this object's memory.
  Batch batch(std::int64_t width) const;

 private:
  const char* parse_row(const char* start, const TextChunk& chunk);
  bool is_row(std::string_view line);
  const char* scan_labels(const char* place, const char* limit);
  Stop check_single_label(std::uint64_t bits);
  Stop parse_labels(std::string_view& line);
  Stop parse_weighted_labels(std::string_view& line);
  Stop add_label(std::string_view token);
  void parse_query_id(std::string_view& line);
  const char* scan_pairs(const char* place, const char* limit, SparseRows::Cursor& cursor) const;
  void parse_pairs(std::string_view text, SparseRows::Cursor& cursor);
  void refuse_duplicates(const std::int64_t* first, const std::int64_t* last);

  const TextReader& reader_;
  const LibsvmSyntax& syntax_;
  ValueParser label_parser_;
  SparseRows entries_;
  std::vector<std::uint64_t> labels_;  // The bits of doubles or integers.
  std::vector<std::int64_t> label_offsets_;
  std::vector<std::int64_t> query_ids_;
  std::vector<double> weights_;
  SkippedLines skipped_;
  std::vector<const char*> row_starts_;
  std::vector<std::int64_t> sorted_indices_;
  Stop stop_ = Stop::none;
  std::optional<Error> error_;
  bool has_fraction_ = false;
  std::int64_t width_ = 0;
};

template <class T>
std::byte* bytes_at(T& value) {
  return reinterpret_cast<std::byte*>(&value);
}

std::string_view peek_token(std::string_view line) { return take_cell(line, kSpaces); }

void LibsvmRows::parse(const TextChunk& chunk) {
  entries_.reset(count_of(':', chunk.text));
  labels_.clear();
  label_offsets_.assign(1, 0);
  query_ids_.clear();
  weights_.clear();
  skipped_ = {};
  row_starts_.clear();
  stop_ = Stop::none;
  error_.reset();
  has_fraction_ = false;
  try {
    reader_.parse_lines(chunk, [&](const char* start) { return parse_row(start, chunk); });
  } catch (const Error& error) {
    error_ = error;
  }
  std::int64_t largest = -1;
  for (const std::int64_t index : entries_.indices()) largest = std::max(largest, index);
  width_ = largest + 1;
}

/// Returns the start of the next line, or the end of the chunk to stop.
const char* LibsvmRows::parse_row(const char* start, const TextChunk& chunk) {
  const char* const limit = chunk.text.data() + chunk.text.size();
  const char* pairs = scan_labels(start, limit);
  if (pairs == nullptr) {
    std::string_view line = reader_.record_from(start, chunk);
    if (!is_row(line)) return stop_ == Stop::none ? start + line.size() + 1 : limit;
    line = before_comment(line);
    stop_ = syntax_.has_label_weights ? parse_weighted_labels(line) : parse_labels(line);
    if (stop_ != Stop::none) return limit;
    parse_query_id(line);
    pairs = line.data();
  }
  SparseRows::Cursor cursor = entries_.cursor();
  const char* const rest = scan_pairs(pairs, limit, cursor);
  const char* next = after_line_end(rest);
  if (next == nullptr) {
    const std::string_view text = reader_.record_from(rest, chunk);
    parse_pairs(before_comment(text), cursor);
    if (stop_ != Stop::none) return limit;
    next = rest + text.size() + 1;
  }
  if (syntax_.refuses_duplicates) refuse_duplicates(entries_.cursor().index, cursor.index);
  entries_.end_row(cursor);
  label_offsets_.push_back(std::ssize(labels_));
  row_starts_.push_back(start);
  return next;
}

bool LibsvmRows::is_row(std::string_view line) {
  if (reader_.is_comment(line)) {
    skipped_.add_comment(line);
    if (looks_like_libsvm_row(trimmed(line).substr(1))) {
      skipped_.doubt(line, "is a comment, though it looks like a row");
    }
    return false;
  }
  if (!trimmed(line).empty()) return true;
  // scikit-learn writes one space for a row with neither labels nor entries.
  const bool is_space = line == " " || line == " \r";
  const bool is_single = syntax_.labels == LabelKind::single;
  if (!is_single || !syntax_.labels_stay_single) {
    if (is_space && is_single) stop_ = Stop::depends_on_lists;
    if (!is_space && !syntax_.blank_lines_are_rows) stop_ = Stop::blank_line;
  }
  const bool is_empty_row = !is_single && (is_space || syntax_.blank_lines_are_rows == true);
  skipped_.blank += is_empty_row ? 0 : 1;
  if (!is_empty_row && syntax_.labels == LabelKind::none) {
    skipped_.doubt(line, "is blank, and no row; a row without entries is one space");
  }
  return is_empty_row;
}

Stop LibsvmRows::check_single_label(std::uint64_t bits) {
  double label = 0;
  std::memcpy(&label, &bits, sizeof label);
  if (std::abs(label) < 0x1p53) {
    has_fraction_ |= static_cast<double>(static_cast<std::int64_t>(label)) != label;
    return Stop::none;
  }
  has_fraction_ |= !std::isfinite(label);
  return std::isfinite(label) && !syntax_.labels_stay_single ? Stop::depends_on_lists : Stop::none;
}

/// The fast path, for one plain label. Returns its end, or null.
const char* LibsvmRows::scan_labels(const char* place, const char* limit) {
  if (syntax_.labels != LabelKind::single || syntax_.has_query_ids || syntax_.has_label_weights) {
    return nullptr;
  }
  std::uint64_t label = 0;
  place = label_parser_.scan(place, limit, bytes_at(label));
  if (place == nullptr || *place != ' ' || !is_digit(place[1])) return nullptr;
  if (check_single_label(label) != Stop::none) return nullptr;
  labels_.push_back(label);
  return place;
}

Stop LibsvmRows::parse_labels(std::string_view& line) {
  const std::string_view first = peek_token(line);
  if (first.empty() || first.find(':') != std::string_view::npos) {
    if (syntax_.labels != LabelKind::single) return Stop::none;
    if (line.starts_with(' ')) return Stop::label_list;
    fail(ErrorCode::format, "the label is missing before {}", in_quotes(first));
  }
  if (syntax_.labels == LabelKind::none) return Stop::label;
  for (bool has_more = true; has_more;) {
    std::string_view list = take_cell(line, kSpaces);
    const bool has_comma = list.find(',') != std::string_view::npos;
    if (has_comma && syntax_.refuses_label_commas) {
      fail(ErrorCode::format,
           "the label {} may be a list or a fraction; save the file with decimal points",
           in_quotes(list));
    }
    if (has_comma && syntax_.labels == LabelKind::single) {
      return Stop::label_list;
    }
    const std::string_view next = peek_token(line);
    has_more = list.ends_with(',') && !next.empty() && next.find(':') == std::string_view::npos;
    for (list = unquoted(list); !list.empty(); list.remove_prefix(list.empty() ? 0 : 1)) {
      if (const Stop stop = add_label(take_cell(list, ',')); stop != Stop::none) return stop;
    }
  }
  return Stop::none;
}

Stop LibsvmRows::parse_weighted_labels(std::string_view& line) {
  const std::string_view token = unquoted(take_cell(line, kSpaces));
  const std::size_t colon = token.find(':');
  if (colon == std::string_view::npos || is_query_token(token)) {
    fail(ErrorCode::format, "{} is not of the form label:weight, as --label-weights needs",
         in_quotes(token));
  }
  ValueParser(DType::float64, DecimalMark::point, "weight")
      .parse(token.substr(colon + 1), bytes_at(weights_.emplace_back()));
  std::string_view labels = token.substr(0, colon);
  return parse_labels(labels);
}

Stop LibsvmRows::add_label(std::string_view token) {
  if (syntax_.declared_labels && parse_count(token, "label") >= *syntax_.declared_labels) {
    fail(ErrorCode::format, "the label {} is out of range: the header declares {}, from 0",
         in_quotes(token), *syntax_.declared_labels);
  }
  if (syntax_.labels == LabelKind::whole_lists) {
    const auto number = to_whole_number(token, DecimalMark::point);
    if (number && number->has_fraction) return Stop::label_fraction;
  }
  label_parser_.parse(token, bytes_at(labels_.emplace_back()));
  return syntax_.has_lists() ? Stop::none : check_single_label(labels_.back());
}

void LibsvmRows::parse_query_id(std::string_view& line) {
  if (!syntax_.has_query_ids) return;
  const std::string_view token = unquoted(take_cell(line, kSpaces));
  if (!is_query_token(token)) fail(ErrorCode::format, "the qid is missing, which other rows have");
  ValueParser(DType::int64, DecimalMark::point, "qid")
      .parse(token.substr(4), bytes_at(query_ids_.emplace_back()));
}

/// The fast path, for plain pairs that each follow a space. Returns where it stopped.
const char* LibsvmRows::scan_pairs(const char* place, const char* limit,
                                   SparseRows::Cursor& cursor) const {
  // Copies, which the compiler can keep in registers across the stores through `value`.
  const ValueParser values = syntax_.values;
  const IndexRule::Range columns = syntax_.columns.range();
  auto [index, value] = cursor;
  while (*place == ' ' || *place == '\t') {
    const DigitRun digits = scan_digits(place + 1);
    const char* const colon = place + 1 + digits.length;
    if (digits.length == 0 || *colon != ':' || !columns.accepts(digits.value, *index)) break;
    const char* const end = values.scan(colon + 1, limit, value);
    if (end == nullptr || (*end != ' ' && *end != '\n' && *end != '\t')) break;
    place = end;
    ++index;
    value += values.value_bytes();
  }
  cursor = {index, value};
  return place;
}

void LibsvmRows::parse_pairs(std::string_view text, SparseRows::Cursor& cursor) {
  while (!text.empty()) {
    const std::string_view token = unquoted(take_cell(text, kSpaces));
    if (token.empty()) continue;
    const std::size_t colon = token.find(':');
    if (colon == std::string_view::npos || colon + 1 == token.size()) {
      fail(ErrorCode::format, "{} is not of the form index:value", in_quotes(token));
    }
    if (is_query_token(token)) {
      fail(ErrorCode::format, "a qid must follow the label, in every row or in none");
    }
    *cursor.index = syntax_.columns.parse(token.substr(0, colon));
    if (*cursor.index++ == IndexRule::kZeroAgainstGuess) {
      stop_ = Stop::index_zero;
      return;
    }
    syntax_.values.parse(token.substr(colon + 1), cursor.value);
    cursor.value += syntax_.values.value_bytes();
  }
}

void LibsvmRows::refuse_duplicates(const std::int64_t* first, const std::int64_t* last) {
  if (std::adjacent_find(first, last, std::greater_equal()) == last) return;
  sorted_indices_.assign(first, last);
  std::ranges::sort(sorted_indices_);
  const auto repeated = std::ranges::adjacent_find(sorted_indices_);
  if (repeated == sorted_indices_.end()) return;
  fail(ErrorCode::format, "a duplicate entry: the index {} occurs twice",
       static_cast<std::uint64_t>(*repeated) + syntax_.columns.range().base);
}

std::int64_t LibsvmRows::line_of(const TextChunk& chunk, std::int64_t row) const {
  return TextReader::line_of(chunk, row_starts_[static_cast<std::size_t>(row)]);
}

Batch LibsvmRows::batch(std::int64_t width) const {
  Batch batch{{std::string(kTensorField), entries_.tensor(width)}};
  const Array labels = Array::borrow(syntax_.label_dtype(), labels_.data(), labels_.size());
  if (syntax_.labels == LabelKind::single) {
    batch.fields.emplace_back(kLabelField, Tensor::dense({rows()}, labels));
  } else if (syntax_.has_lists()) {
    batch.fields.emplace_back(kLabelField, Tensor::ragged(label_offsets_, labels));
  }
  if (syntax_.has_query_ids) {
    batch.fields.emplace_back(kQueryField, Tensor::dense({rows()}, query_ids_));
  }
  if (syntax_.has_label_weights) {
    batch.fields.emplace_back(kWeightField, Tensor::dense({rows()}, weights_));
  }
  return batch;
}

/// What a plain count of a file's lines shows, where its rows cannot be read without it.
struct LookAhead {
  std::int64_t rows = 0;
  std::int64_t blank_lines = 0;
  bool has_label_list = false;
};

LookAhead look_ahead(const Input& input, const ConvertOptions& options) {
  TextReader reader(input.open(), options);
  read_libsvm_head(reader, options);
  LookAhead found;
  for (TextChunk chunk; reader.next_chunk(chunk, 64 << 10);) {
    reader.parse_lines(chunk, [&](const char* start) {
      const std::string_view line = reader.record_from(start, chunk);
      if (trimmed(line).empty()) {
        ++found.blank_lines;
      } else if (!reader.is_comment(line)) {
        ++found.rows;
        std::string_view first = peek_token(before_comment(line));
        if (options.label_weights) first = first.substr(0, first.find(':'));
        const bool has_label = !first.empty() && first.find(':') == std::string_view::npos;
        found.has_label_list |=
            has_label ? first.find(',') != std::string_view::npos : line.starts_with(' ');
      }
      return start + line.size() + 1;
    });
  }
  return found;
}

/// Whether each input has a .weight file with a number for each row, and the target has room for
/// them. XGBoost keeps a weight for each query in such a file.
bool has_weight_files(const ImportJob& job) {
  // A dataset gets no field that a later append, without such a file, would lack.
  const bool has_room = !job.options.append || (job.appends && job.earlier->contains(kWeightField));
  if (job.options.label_weights || !has_room) {
    return false;
  }
  const auto has_weights = [&](const Input* input) {
    const auto path = side_file_of(*input, kWeightSuffix);
    return path && WeightFile(*path, job.options).count() == look_ahead(*input, job.options).rows;
  };
  return has_weights(&job.input) && std::ranges::all_of(job.later_inputs, has_weights);
}

/// What the inputs so far have shown.
struct LibsvmState {
  BaseGuess base{};
  LabelKind labels = LabelKind::none;
  bool labels_stay_single = false;
  bool has_fractional_label = false;
  bool has_unlabelled_rows = false;
  /// The fault of the first of those rows, should a later one have a label.
  std::optional<Error> missing_label{};
  /// So that the queries of several .query files differ.
  std::int64_t next_query = 0;
  std::optional<bool> reads_weight_files{};
};

/// Labels are read as in the earlier data, and appended queries are numbered after its last.
LibsvmState first_libsvm_state(const ImportJob& job) {
  LibsvmState state;
  if (const auto labels = job.earlier_labels(); labels && labels->kind() == FieldKind::ragged) {
    state.labels =
        labels->dtype() == DType::float64 ? LabelKind::fractional_lists : LabelKind::whole_lists;
  }
  if (!job.appends || !job.earlier->contains(kQueryField) || job.earlier->size() == 0) return state;
  const Dataset& data = *job.earlier;
  const Array last = cast(data[kQueryField].view(data.size() - 1).values, DType::int64);
  const std::int64_t id = last.empty() ? -1 : last.as<std::int64_t>().back();
  state.next_query = id < 0 || id > std::int64_t{1} << 62 ? 0 : id + 1;
  return state;
}

class LibsvmImport {
 public:
  explicit LibsvmImport(const ImportJob& job)
      : job_(job),
        state_(job.state(first_libsvm_state(job))),
        reader_(job.input.open(), job.options),
        head_(read_libsvm_head(reader_, job.options)),
        sizes_(head_.sizes) {}

  void run() {
    ImportSink& sink = job_.sink;
    if (head_.last_title_line != 0) {
      sink.note_assumed(title_phrase(head_.first_title_line, head_.last_title_line));
    }
    if (head_.mark == DecimalMark::comma && !job_.options.decimal)
      sink.note_assumed(kDecimalCommaNote);
    if (sizes_) sink.note_assumed(fmt::format("line {} is a header of sizes", sizes_->line));
    if (!sizes_) blank_lines_are_rows_ = false;
    if (head_.has_labels && state_.labels == LabelKind::none) found_label();
    if (head_.counts_its_pairs) {
      sink.note_assumed(
          "the first number of a row is its label, though it counts the pairs, as in LDA-C");
    }
    open_side_files();
    update_syntax();
    sink.begin(plan());
    parse_in_chunks(reader_, job_, [&] { return std::make_unique<Parser>(*this); });
    if (queries_) queries_->finish();
    if (sizes_ && rows_ != sizes_->rows) {
      reader_.fail_at(reader_.line_number(), "the file ends after {} of the {} rows it declares",
                      rows_, sizes_->rows);
    }
    state_.base.end_input(job_);
    if (syntax().has_lists()) sink.note_assumed("rows have lists of labels");
    if (syntax().labels == LabelKind::none && job_.later_inputs.empty()) {
      sink.note_assumed(
          "rows have no labels; if they start with label:weight, give --label-weights");
    }
  }

 private:
  class Parser final : public ChunkParser {
   public:
    explicit Parser(LibsvmImport& import) : import_(import) {}

    void parse(const TextChunk& chunk) override {
      const LibsvmSyntax& syntax = import_.syntax();
      if (!rows_ || &rows_->syntax() != &syntax) rows_.emplace(import_.reader_, syntax);
      rows_->parse(chunk);
    }

    SkippedLines deliver(const TextChunk& chunk) override {
      if (&rows_->syntax() != &import_.syntax()) parse(chunk);
      while (rows_->stop() != Stop::none) {
        import_.correct_syntax(*rows_);
        parse(chunk);
      }
      if (rows_->error()) throw Error(*rows_->error());
      import_.deliver(*rows_, chunk);
      return rows_->skipped();
    }

   private:
    LibsvmImport& import_;
    std::optional<LibsvmRows> rows_;
  };

  void open_side_files() {
    std::vector<std::string_view> read;
    const auto path = head_.has_query_ids ? std::nullopt : side_file_of(job_.input, kQuerySuffix);
    if (path) {
      queries_.emplace(*path, job_.options, state_.next_query);
      job_.sink.note_assumed(fmt::format("{} gives the queries", escaped(queries_->name())));
      read.push_back(kQuerySuffix);
    }
    if (!state_.reads_weight_files) state_.reads_weight_files = has_weight_files(job_);
    if (*state_.reads_weight_files) {
      weights_.emplace(side_file_of(job_.input, kWeightSuffix).value_or(""), job_.options);
      job_.sink.note_assumed(fmt::format("{} gives the weights", escaped(weights_->name())));
      read.push_back(kWeightSuffix);
    }
    note_unread_side_files(job_, read);
  }

  IndexBase index_base() {
    if (head_.declared_base) return prescribed_base(job_, *head_.declared_base, "a comment");
    return sizes_ ? prescribed_base(job_, 0) : state_.base.current(job_);
  }

  /// The newest. Safe on any thread.
  const LibsvmSyntax& syntax() const {
    const std::lock_guard lock(mutex_);
    return *syntaxes_.back();
  }

  void update_syntax() {
    const ConvertOptions& options = job_.options;
    base_ = index_base();
    const std::int64_t wanted = options.transpose ? kAnySize : wanted_sample_size(options);
    const auto declared_labels = sizes_ ? sizes_->labels : std::nullopt;
    auto syntax = std::make_unique<const LibsvmSyntax>(LibsvmSyntax{
        .columns = sizes_ ? IndexRule(base_, sizes_->features, "index", "the declared size")
                          : IndexRule(base_, wanted, "index", source_of_wanted_shape(options)),
        .values = ValueParser(options.dtype.value_or(DType::float64), head_.mark),
        .labels =
            std::max(state_.labels, declared_labels ? LabelKind::whole_lists : LabelKind::none),
        .declared_labels = declared_labels,
        .has_query_ids = head_.has_query_ids,
        .has_label_weights = options.label_weights,
        .refuses_duplicates = options.duplicates == Duplicates::error,
        .refuses_label_commas = head_.mark == DecimalMark::comma && !sizes_,
        .labels_stay_single = state_.labels_stay_single,
        .blank_lines_are_rows = blank_lines_are_rows_});
    const std::lock_guard lock(mutex_);
    syntaxes_.push_back(std::move(syntax));
  }

  void correct_syntax(const LibsvmRows& parsed) {
    const Stop stop = parsed.stop();
    if (stop == Stop::index_zero) {
      state_.base.found_zero(job_.sink);
    } else if (stop == Stop::label) {
      found_label();
    } else if (stop == Stop::label_list || stop == Stop::label_fraction) {
      found_lists(stop == Stop::label_fraction);
    } else if (stop == Stop::blank_line && rows_ + parsed.rows() >= sizes_->rows) {
      blank_lines_are_rows_ = false;
    } else if (parsed.syntax().labels != LabelKind::single) {
      const LookAhead found = look_ahead(job_.input, job_.options);
      blank_lines_are_rows_ = found.rows + found.blank_lines == sizes_->rows;
    } else if (any_input_has_lists()) {
      found_lists(false);
    } else {
      state_.labels_stay_single = true;
    }
    update_syntax();
  }

  bool any_input_has_lists() const {
    const auto has_lists = [&](const Input* input) {
      return look_ahead(*input, job_.options).has_label_list;
    };
    return has_lists(&job_.input) || std::ranges::any_of(job_.later_inputs, has_lists);
  }

  /// Earlier rows without a label are allowed only among lists, where they start with a space.
  void found_label() {
    if (state_.missing_label) throw Error(*state_.missing_label);
    state_.labels = LabelKind::single;
    if (state_.has_unlabelled_rows) found_lists(false);
  }

  void found_lists(bool has_fraction) {
    const bool are_whole = !has_fraction && !state_.has_fractional_label;
    state_.labels = are_whole ? LabelKind::whole_lists : LabelKind::fractional_lists;
    job_.sink.make_label_lists(are_whole ? DType::int64 : DType::float64);
  }

  /// A later row may change the syntax so that this chunk has a fault. By then its text is gone,
  /// so the error is made now, by parsing it in that syntax.
  void keep_possible_faults(const LibsvmRows& parsed, const TextChunk& chunk) {
    const auto error_in = [&](const LibsvmSyntax& other) {
      LibsvmRows rows(reader_, other);
      rows.parse(chunk);
      return rows.error();
    };
    const LibsvmSyntax& syntax = parsed.syntax();
    if (base_.is_guess && !state_.base.has_fault() &&
        static_cast<std::uint64_t>(parsed.width()) == syntax.columns.range().size) {
      LibsvmSyntax from_zero = syntax;
      from_zero.columns.set_base({0});
      if (const auto error = error_in(from_zero)) state_.base.keep_fault(*error);
    }
    if (syntax.labels == LabelKind::none && !std::exchange(state_.has_unlabelled_rows, true)) {
      LibsvmSyntax labelled = syntax;
      labelled.labels = LabelKind::single;
      labelled.labels_stay_single = true;
      state_.missing_label = error_in(labelled);
    }
  }

  ImportPlan plan() const {
    const LibsvmSyntax& current = syntax();
    ImportPlan plan{.schema = {{.name = std::string(kTensorField),
                                .dtype = current.values.dtype(),
                                .sample_shape = {sizes_ ? sizes_->features : kAnySize},
                                .index_base = base_.base}},
                    .guesses_index_base = base_.is_guess,
                    .index_rule = base_.rule};
    const std::string labels(kLabelField);
    if (current.has_lists()) {
      plan.schema.push_back({labels, FieldKind::ragged, current.label_dtype(), {kAnySize}});
    } else if (current.labels == LabelKind::single) {
      plan.schema.push_back({labels, FieldKind::dense, current.label_dtype()});
    }
    if (current.has_query_ids || queries_) {
      plan.schema.push_back({std::string(kQueryField), FieldKind::dense, DType::int64});
    }
    if (current.has_label_weights || weights_) {
      plan.schema.push_back({std::string(kWeightField), FieldKind::dense, DType::float64});
    }
    return plan;
  }

  void deliver(const LibsvmRows& parsed, const TextChunk& chunk) {
    if (sizes_ && parsed.rows() > sizes_->rows - rows_) {
      reader_.fail_at(parsed.line_of(chunk, sizes_->rows - rows_),
                      "more rows than the {} that are declared", sizes_->rows);
    }
    rows_ += parsed.rows();
    if (parsed.rows() == 0) return;
    state_.has_fractional_label |= parsed.has_fraction();
    keep_possible_faults(parsed, chunk);
    Batch batch = parsed.batch(sizes_ ? sizes_->features : parsed.width());
    if (queries_) {
      batch.fields.emplace_back(
          kQueryField, Tensor::dense({parsed.rows()}, queries_->ids_of_next(parsed.rows())));
    }
    if (weights_) {
      batch.fields.emplace_back(
          kWeightField, Tensor::dense({parsed.rows()}, weights_->weights_of_next(parsed.rows())));
    }
    job_.sink.extend(batch);
  }

  const ImportJob& job_;
  LibsvmState& state_;
  TextReader reader_;
  LibsvmHead head_;
  const std::optional<LibsvmSizes>& sizes_;
  std::optional<QueryFile> queries_;
  std::optional<WeightFile> weights_;
  IndexBase base_;
  std::optional<bool> blank_lines_are_rows_;
  std::int64_t rows_ = 0;

  mutable std::mutex mutex_;
  /// Old ones are kept, since parsers may still be using them.
  std::vector<std::unique_ptr<const LibsvmSyntax>> syntaxes_;
};

}  // namespace

Format libsvm_format() {
  const auto detect = [](const TextHead& head, std::string_view extension) {
    if (looks_like_libsvm(head)) return Evidence::certain;
    const bool is_named = extension == ".svm" || extension == ".libsvm" || extension == ".svmlight";
    return is_named ? Evidence::weak : Evidence::none;
  };
  return {.name = "libsvm",
          .detect_text = detect,
          .import = [](const ImportJob& job) { LibsvmImport(job).run(); },
          .input_options = kIndexBaseOption | kHeaderOption | kTextOptions | kLabelWeightsOption,
          .extensions = ".libsvm .svm .svmlight .libsvm.gz .svm.gz .svmlight.gz",
          .write = export_libsvm,
          .output_options = kIndexBaseOption};
}

}  // namespace spmap::detail
