// The format 10x: a folder of a Matrix Market file, a list of features and a list of barcodes. The
// matrix is features x cells, and is transposed, since a sample is a cell. Parse Biosciences writes
// cells x genes, with CSV files for the lists.

#include <algorithm>
#include <optional>
#include <set>
#include <utility>

#include "convert/binary/import_support.hpp"
#include "convert/binary/tenx_files.hpp"
#include "convert/text/numbers.hpp"
#include "convert/text/text_reader.hpp"
#include "core/fail.hpp"

namespace spmap::detail {
namespace {

using Path = std::filesystem::path;

constexpr std::size_t kMaxTenxLineBytes = 65536;
constexpr std::int64_t kDroppedFeature = -1;

bool is_name_of_list_column(const std::string& cell) {
  const std::string name = lower_case(cell);
  if (name.empty() || name == "x" || name == "v1" || name == "0") return true;
  constexpr std::string_view kWords[] = {"barcode", "bc_",   "cell", "ensembl", "feature", "gene",
                                         "id",      "index", "name", "symbol",  "chrom",   "peak"};
  return std::ranges::none_of(name, is_digit) &&
         std::ranges::any_of(kWords, [&](auto word) { return name.starts_with(word); });
}

/// A list of features or barcodes, whose length the matrix gives.
class NameList {
 public:
  /// `what` is "features"; `where` is the axis of the matrix that has `count` of them.
  NameList(const Path& path, const ImportJob& job, std::int64_t count, std::string_view what,
           std::string_view where)
      : path_(path),
        charset_(job.options.charset.value_or("")),
        delimiter_(format_extension(path) == ".csv" ? ',' : '\t') {
    restart();
    std::vector<std::string> cells;
    std::int64_t lines = 0;
    std::size_t width = 0;
    for (; next(cells); width = cells.size()) {
      if (lines++ == 0) header_ = cells;
    }
    restart();
    // One line more than is due may also mean that the list belongs to another matrix.
    if (lines == count + 1 && is_name_of_list_column(header_[0])) {
      next(cells);
      job.sink.note_assumed(
          fmt::format("the first line of {} is a header", escaped(path.string())));
      // R and pandas number the lines in a column without a name.
      skips_first_cell_ =
          width > 1 && (header_[0].empty() || header_.size() + 1 == width) && numbers_its_lines();
      if (header_.size() + 1 == width) header_.insert(header_.begin(), "");
      if (skips_first_cell_) header_.erase(header_.begin());
      return;
    }
    header_.clear();
    if (lines == count) return;
    fail(ErrorCode::format, {.file = path.string()}, "lists {} {}, but {}{}", lines, what, where,
         lines == count + 1 ? "; if its first line is a header, remove that" : "");
  }

  /// The first column whose name has one of these words.
  std::optional<std::size_t> column_named(std::initializer_list<std::string_view> words) const {
    const auto found = std::ranges::find_if(header_, [&](const std::string& name) {
      const std::string lower = lower_case(name);
      return std::ranges::any_of(words, [&](auto word) { return lower.find(word) != lower.npos; });
    });
    return found == header_.end() ? std::nullopt
                                  : std::optional<std::size_t>(found - header_.begin());
  }
  bool has_header() const { return !header_.empty(); }

  /// The cells of the next line that is not blank.
  bool next(std::vector<std::string>& names) {
    for (cells_.clear(); cells_.empty();) {
      const std::optional<Line> line = reader_->next_line();
      if (!line) return false;
      reader_->at_line(line->number, [&] { split(line->text); });
    }
    names.clear();
    for (const std::string_view cell :
         std::span(cells_).subspan(skips_first_cell_ && cells_.size() > 1 ? 1 : 0)) {
      names.emplace_back(cell.starts_with('"') ? unquoted(cell) : cell);
    }
    return true;
  }

 private:
  void restart() { reader_.emplace(InputStream::open(path_), charset_, 0); }

  void split(std::string_view line) {
    if (line.size() >= kMaxTenxLineBytes) {
      fail(ErrorCode::format, "the line is longer than {} bytes", kMaxTenxLineBytes);
    }
    if (!is_utf8(line)) fail(ErrorCode::format, "is not UTF-8; name its charset with --charset");
    split_cells(line, delimiter_, cells_);
    // R writes spaces or commas between quoted cells, whatever the file is called.
    for (const char other : {kSpaces, ','}) {
      if (cells_.size() == 1 && line.find(std::string{'"', other, '"'}) != line.npos)
        split_cells(line, other, cells_);
    }
    if (!cells_.empty() && has_open_quote(cells_.back())) {
      fail(ErrorCode::format, "the quote in {} is not closed", in_quotes(cells_.back()));
    }
    // A list that was read as one column and saved again has quotes around each whole line.
    if (cells_.size() == 1 && delimiter_ == '\t')
      split_cells(unquoted(cells_[0]), delimiter_, cells_);
  }

  bool numbers_its_lines() {
    std::vector<std::string> first;
    const bool is_number = next(first) && (first[0] == "0" || first[0] == "1");
    restart();
    next(first);
    return is_number;
  }

  Path path_;
  std::string charset_;
  char delimiter_;
  std::optional<TextReader> reader_;
  std::vector<std::string> header_;
  bool skips_first_cell_ = false;
  Cells cells_;
};

struct TenxFeatures {
  /// The names of the features that are kept.
  std::vector<std::string> names;
  /// Their ids or types, if --align-on asks for those.
  std::vector<std::string> keys;
  /// For each feature of the stored matrix, its column or kDroppedFeature.
  std::vector<std::int64_t> columns;
};

TenxFeatures read_tenx_features(const Path& path, NameList list, const ImportJob& job) {
  const bool are_peaks = path.filename().string().find("peaks.bed") != std::string::npos;
  const std::optional<std::string>& wanted = job.options.feature_type;
  const std::optional<std::string>& key = job.options.align_on;
  const bool keeps_ids = key == "gene_ids" || key == "id";
  const bool keeps_types = key == "feature_types" || key == "feature_type";
  if (key && !keeps_ids && !keeps_types) {
    fail(ErrorCode::format, {.file = path.string()},
         "has no {} to align on; 10x features have 'gene_ids' and 'feature_types'",
         in_quotes(*key));
  }
  TenxFeatures features;
  std::set<std::string> dropped_types;
  std::set<std::string> kept_types;
  bool has_ids = false;
  std::vector<std::string> cells;
  const std::size_t name_column = list.column_named({"symbol", "name"}).value_or(1);
  const std::size_t type_column = list.has_header() && !are_peaks
                                      ? list.column_named({"feature_type", "v3"})
                                            .value_or(list.column_named({"type"}).value_or(-1))
                                      : 2;
  while (list.next(cells)) {
    if (cells.size() >= 3 &&
        (are_peaks || (to_count(cells[1]) && to_count(cells[2]) && !list.has_header()))) {
      const std::string name = fmt::format("{}:{}-{}", cells[0], cells[1], cells[2]);
      cells = {name, name, "Peaks"};
    }
    // Before Cell Ranger 3 all features were genes.
    const std::string type = cells.size() > type_column ? cells[type_column] : "Gene Expression";
    if (wanted && type != *wanted) {
      dropped_types.insert(type);
      features.columns.push_back(kDroppedFeature);
      continue;
    }
    kept_types.insert(type);
    features.columns.push_back(std::ssize(features.names));
    features.names.push_back(cells[cells.size() > name_column ? name_column : 0]);
    if (key) features.keys.push_back(keeps_ids ? cells[0] : type);
    has_ids = has_ids || cells[0] != features.names.back();
  }
  const std::vector<std::string> dropped(dropped_types.begin(), dropped_types.end());
  if (wanted && features.names.empty()) {
    fail(ErrorCode::format, {.file = path.string()},
         "has no features of the type {}; its types are {}", in_quotes(*wanted),
         name_list(dropped));
  }
  if (!dropped.empty()) job.sink.note_left_out("features of the type " + name_list(dropped));
  if (kept_types.size() > 1 && !keeps_types) job.sink.note_left_out("which type each feature has");
  if (has_ids && !keeps_ids)
    job.sink.note_left_out("the feature ids (columns have the features' names)");
  return features;
}

/// Takes the stored matrix, and passes it on with a cell as a row, without the dropped features.
class CellSink final : public ImportSink {
 public:
  CellSink(const ImportJob& job, const TenxFiles& files)
      : job_(job), sink_(job.sink), files_(files), cell_axis_(files.has_cells_as_rows ? 0 : 1) {}

  void begin(ImportPlan plan) override {
    Shape& sample_shape = plan.schema[0].sample_shape;
    if (!plan.has_sample_axis) {
      fail(ErrorCode::format, {.file = files_.matrix.string()}, "holds a vector, not a matrix");
    }
    const Shape shape{plan.samples.value_or(0), sample_shape[0]};
    const auto list = [&](const Path& path, std::size_t axis, std::string_view what) {
      return NameList(path, job_, shape[axis], what,
                      fmt::format("{} has {} {}", escaped(files_.matrix.string()), shape[axis],
                                  axis == 0 ? "rows" : "columns"));
    };
    features_ = read_tenx_features(files_.features,
                                   list(files_.features, 1 - cell_axis_, "features"), job_);
    NameList barcodes = list(files_.barcodes, cell_axis_, "barcodes");
    plan.samples = shape[cell_axis_];
    sample_shape[0] = std::ssize(features_.names);
    plan.may_be_in_row_order = false;
    plan.schema[0].index_base.reset();
    plan.index_rule.reset();
    plan.schema.push_back(string_field(kSampleNameField));
    sink_.begin(std::move(plan));
    sink_.set_column_names(std::move(features_.names));
    if (const std::optional<std::string>& key = job_.options.align_on) {
      sink_.set_column_data(kTensorField, text_column_data(*key, features_.keys));
    }
    add_barcodes(barcodes);
  }

  void add_entries(const Array& coordinates, const Array& values) override {
    const Array wide = cast(coordinates, DType::int64);
    const auto pairs = wide.as<std::int64_t>();
    for (std::size_t entry = 0; entry < values.size(); ++entry) {
      const std::int64_t column = features_.columns.at(pairs[2 * entry + 1 - cell_axis_]);
      if (column != kDroppedFeature)
        entries_.add(pairs[2 * entry + cell_axis_], column, values, entry);
    }
    entries_.flush(sink_);
  }

  void note_assumed(std::string phrase) override { sink_.note_assumed(std::move(phrase)); }
  void note_left_out(std::string phrase) override { sink_.note_left_out(std::move(phrase)); }
  void note_lines(const LineCounts& lines) override { sink_.note_lines(lines); }
  std::size_t batch_bytes() const noexcept override { return sink_.batch_bytes(); }

 private:
  void add_barcodes(NameList& list) {
    std::vector<std::string> barcodes;
    std::size_t size_bytes = 0;
    bool has_more_columns = false;
    const auto flush = [&] {
      if (!barcodes.empty())
        sink_.extend({{std::string(kSampleNameField), Tensor::strings(barcodes)}});
      barcodes.clear();
      size_bytes = 0;
    };
    for (std::vector<std::string> cells; list.next(cells);) {
      has_more_columns |= cells.size() > 1;
      size_bytes += cells[0].size() + 2 * sizeof(std::string);
      barcodes.push_back(std::move(cells[0]));
      if (size_bytes >= batch_bytes()) flush();
    }
    flush();
    if (has_more_columns) sink_.note_left_out("all but the first column of the barcodes file");
  }

  const ImportJob& job_;
  ImportSink& sink_;
  const TenxFiles& files_;
  std::size_t cell_axis_;
  TenxFeatures features_;
  EntryBuffer entries_;
};

void import_10x_folder(const ImportJob& job) {
  const TenxFiles files = find_tenx_files(job);
  CellSink sink(job, files);
  ConvertOptions options{.dtype = job.options.dtype,
                         .duplicates = job.options.duplicates,
                         .threads = job.options.threads,
                         .memory_bytes = job.options.memory_bytes};
  options.charset = job.options.charset;
  const Input matrix(files.matrix, job.input.target());
  import_matrix_market({matrix, options, sink});
}

Evidence detect_10x_folder(const Input& input, std::string_view /*head*/) {
  return certain_if(input.is_directory() && holds_tenx_matrix(input.path()));
}

}  // namespace

Format tenx_format() {
  return {.name = "10x",
          .detect = detect_10x_folder,
          .import = import_10x_folder,
          .input_options = kFeatureTypeOption | kMatrixOption | kCharsetOption | kKeepOption,
          .container = "HDF5"};
}

}  // namespace spmap::detail
