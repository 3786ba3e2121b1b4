// The format 10x: a folder of a Matrix Market file, a list of features and a list of barcodes. The
// matrix is features x cells, and is transposed, since a sample is a cell.

#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <system_error>
#include <utility>

#include "convert/binary/import_support.hpp"
#include "convert/text/text_reader.hpp"
#include "core/fail.hpp"

namespace spmap::detail {
namespace {

using Path = std::filesystem::path;

constexpr const char* kTenxSuffixes[] = {"", ".gz", ".bz2", ".xz", ".zst"};

/// The three files of one 10x Genomics matrix.
struct TenxFiles {
  Path matrix;
  Path features;
  Path barcodes;
};

/// What stands before "matrix.mtx" in the name, as in "GSM123_matrix.mtx.gz".
std::optional<std::string> tenx_prefix(const Path& path) {
  const std::string name = path.filename().string();
  if (name.starts_with("._")) return std::nullopt;  // What macOS adds to archives.
  for (const char* suffix : kTenxSuffixes) {
    const std::string ending = std::string("matrix.mtx") + suffix;
    if (name.ends_with(ending)) return name.substr(0, name.size() - ending.size());
  }
  return std::nullopt;
}

std::vector<Path> sorted_children(const Path& folder) {
  std::vector<Path> children;
  std::error_code error;
  for (std::filesystem::directory_iterator child(folder, error), end; !error && child != end;
       child.increment(error)) {
    children.push_back(child->path());
  }
  if (error) fail_system(folder.string(), "list", error.value());
  std::ranges::sort(children);
  return children;
}

/// By the name that --matrix takes. Folders are looked into only if `folder` has no matrix itself.
std::map<std::string, Path> tenx_matrices(const Path& folder) {
  std::map<std::string, Path> matrices;
  const std::vector<Path> children = sorted_children(folder);
  for (const Path& child : children) {
    if (const auto prefix = tenx_prefix(child)) matrices.emplace(*prefix, child);
  }
  if (!matrices.empty()) return matrices;
  for (const Path& child : children) {
    if (kind_of(child) != PathKind::directory) continue;
    for (const char* suffix : kTenxSuffixes) {
      const Path matrix = child / (std::string("matrix.mtx") + suffix);
      std::error_code unreadable;
      if (exists(matrix, unreadable)) matrices.emplace(child.filename().string(), matrix);
    }
  }
  return matrices;
}

Path choose_tenx_matrix(const ImportJob& job) {
  const Path& path = job.input.path();
  std::map<std::string, Path> matrices;
  if (job.input.is_directory()) {
    matrices = tenx_matrices(path);
  } else if (const auto prefix = tenx_prefix(path)) {
    matrices.emplace(*prefix, path);
  }
  if (matrices.empty()) {
    fail(ErrorCode::format, {.file = job.input.name()},
         "is no 10x folder: it has no matrix.mtx or matrix.mtx.gz");
  }
  const std::optional<std::string>& wanted = job.options.matrix;
  if (!wanted && matrices.size() == 1) return matrices.begin()->second;
  std::vector<std::string> names;
  for (const auto& [name, matrix] : matrices) {
    for (const char* separator : {"", "_", ".", "-"}) {
      if (wanted && name == *wanted + separator) return matrix;
    }
    names.push_back(name);
  }
  // Cell Ranger 2 names the folder after the genome.
  if (wanted && matrices.size() == 1 && (path / "").parent_path().filename() == *wanted) {
    return matrices.begin()->second;
  }
  fail(ErrorCode::format, {.file = job.input.name()}, "{}; choose one of {} with --matrix",
       wanted ? "has no matrix " + in_quotes(*wanted) : "holds several matrices", name_list(names));
}

Path tenx_side_file(const Path& matrix, const std::vector<std::string>& names) {
  const std::string prefix = tenx_prefix(matrix).value_or("");
  for (const std::string& name : names) {
    for (const char* suffix : kTenxSuffixes) {
      Path path = matrix.parent_path() / fmt::format("{}{}{}", prefix, name, suffix);
      if (kind_of(path) != PathKind::missing) return path;
    }
  }
  fail(ErrorCode::format, {.file = matrix.string()}, "has no {} beside it, compressed or not",
       escaped(prefix + names[0]));
}

/// The input is a folder, one with a folder for each genome, or the matrix file itself. Where it
/// holds several matrices, --matrix names a genome or the prefix of the files' names.
TenxFiles find_tenx_files(const ImportJob& job) {
  const Path matrix = choose_tenx_matrix(job);
  return {matrix, tenx_side_file(matrix, {"features.tsv", "genes.tsv", "peaks.bed"}),
          tenx_side_file(matrix, {"barcodes.tsv"})};
}

constexpr std::size_t kMaxTenxLineBytes = 65536;
constexpr std::int64_t kDroppedFeature = -1;

/// The lines of a features or barcodes file that are not blank, split at tabs.
class TabLines {
 public:
  TabLines(const Path& path, const ConvertOptions& options)
      : reader_(InputStream::open(path), options.charset.value_or(""), 0) {}

  bool next(std::vector<std::string>& cells) {
    std::string_view line;
    while (line.empty()) {
      const std::optional<Line> next = reader_.next_line();
      if (!next) return false;
      if (next->text.size() >= kMaxTenxLineBytes) {
        reader_.fail_at(next->number, "the line is longer than {} bytes", kMaxTenxLineBytes);
      }
      line = next->text.substr(0, next->text.find_last_not_of(" \t\r") + 1);
    }
    if (!is_utf8(line)) {
      reader_.fail_at(reader_.line_number(), "is not UTF-8; name its charset with --charset");
    }
    cells.clear();
    for (std::size_t start = 0; start <= line.size();) {
      const std::size_t end = std::min(line.find('\t', start), line.size());
      std::string_view cell = line.substr(start, end - start);
      // R's write.table() quotes text.
      if (cell.size() > 1 && cell.front() == '"' && cell.back() == '"') {
        cell = cell.substr(1, cell.size() - 2);
      }
      cells.emplace_back(cell);
      start = end + 1;
    }
    return true;
  }

 private:
  TextReader reader_;
};

struct TenxFeatures {
  /// The names of the features that are kept.
  std::vector<std::string> names;
  /// For each row of the stored matrix, its column or kDroppedFeature.
  std::vector<std::int64_t> columns;
};

TenxFeatures read_tenx_features(const Path& path, const ImportJob& job) {
  const bool are_peaks = path.filename().string().find("peaks.bed") != std::string::npos;
  const std::optional<std::string>& wanted = job.options.feature_type;
  TenxFeatures features;
  std::set<std::string> dropped_types;
  std::set<std::string> kept_types;
  bool has_ids = false;
  std::vector<std::string> cells;
  for (TabLines lines(path, job.options); lines.next(cells);) {
    if (are_peaks && cells.size() >= 3) {
      const std::string name = fmt::format("{}:{}-{}", cells[0], cells[1], cells[2]);
      cells = {name, name, "Peaks"};
    }
    // Before Cell Ranger 3 all features were genes.
    const std::string type = cells.size() > 2 ? cells[2] : "Gene Expression";
    if (wanted && type != *wanted) {
      dropped_types.insert(type);
      features.columns.push_back(kDroppedFeature);
      continue;
    }
    kept_types.insert(type);
    features.columns.push_back(std::ssize(features.names));
    features.names.push_back(cells[cells.size() > 1 ? 1 : 0]);
    has_ids = has_ids || cells[0] != features.names.back();
  }
  const std::vector<std::string> dropped(dropped_types.begin(), dropped_types.end());
  if (wanted && features.names.empty()) {
    fail(ErrorCode::format, {.file = path.string()},
         "has no features of the type {}; its types are {}", in_quotes(*wanted),
         name_list(dropped));
  }
  if (!dropped.empty()) job.sink.note_left_out("features of the type " + name_list(dropped));
  if (kept_types.size() > 1) job.sink.note_left_out("which type each feature has");
  if (has_ids) job.sink.note_left_out("the feature ids (columns have the features' names)");
  return features;
}

/// Takes the stored matrix, and passes on its transpose, without the dropped features.
class CellSink final : public ImportSink {
 public:
  CellSink(const ImportJob& job, const TenxFiles& files, TenxFeatures features)
      : sink_(job.sink), options_(job.options), files_(files), features_(std::move(features)) {}

  void begin(ImportPlan plan) override {
    Shape& sample_shape = plan.schema[0].sample_shape;
    if (!plan.has_sample_axis || sample_shape.size() != 1 ||
        plan.samples != std::ssize(features_.columns)) {
      fail(ErrorCode::format, {.file = files_.features.string()},
           "lists {} features, but {} has {} rows", features_.columns.size(),
           escaped(files_.matrix.string()), plan.samples.value_or(0));
    }
    plan.samples = cells_ = std::exchange(sample_shape[0], std::ssize(features_.names));
    plan.may_be_in_row_order = false;
    plan.schema[0].index_base.reset();
    plan.schema.push_back(string_field(kSampleNameField));
    sink_.begin(std::move(plan));
    sink_.set_column_names(std::move(features_.names));
    add_barcodes();
  }

  void add_entries(const Array& coordinates, const Array& values) override {
    const Array wide = cast(coordinates, DType::int64);
    const auto pairs = wide.as<std::int64_t>();
    for (std::size_t entry = 0; entry < values.size(); ++entry) {
      const std::int64_t column = features_.columns.at(pairs[2 * entry]);
      if (column != kDroppedFeature) entries_.add(pairs[2 * entry + 1], column, values, entry);
    }
    entries_.flush(sink_);
  }

  void note_assumed(std::string phrase) override { sink_.note_assumed(std::move(phrase)); }
  void note_left_out(std::string phrase) override { sink_.note_left_out(std::move(phrase)); }
  std::size_t batch_bytes() const noexcept override { return sink_.batch_bytes(); }

 private:
  void add_barcodes() {
    std::vector<std::string> barcodes;
    std::size_t size_bytes = 0;
    std::int64_t count = 0;
    std::vector<std::string> cells;
    for (TabLines lines(files_.barcodes, options_); lines.next(cells);) {
      if (++count > cells_) continue;
      if (cells.size() > 1) sink_.note_left_out("all but the first column of the barcodes file");
      size_bytes += cells[0].size() + 2 * sizeof(std::string);
      barcodes.push_back(std::move(cells[0]));
      if (count < cells_ && size_bytes < batch_bytes()) continue;
      sink_.extend({{std::string(kSampleNameField), Tensor::strings(barcodes)}});
      barcodes.clear();
      size_bytes = 0;
    }
    if (count == cells_) return;
    fail(ErrorCode::format, {.file = files_.barcodes.string()},
         "lists {} barcodes, but {} has {} columns", count, escaped(files_.matrix.string()),
         cells_);
  }

  ImportSink& sink_;
  const ConvertOptions& options_;
  const TenxFiles& files_;
  TenxFeatures features_;
  std::int64_t cells_ = 0;
  EntryBuffer entries_;
};

void import_10x_folder(const ImportJob& job) {
  const TenxFiles files = find_tenx_files(job);
  CellSink sink(job, files, read_tenx_features(files.features, job));
  ConvertOptions options{.dtype = job.options.dtype,
                         .duplicates = job.options.duplicates,
                         .threads = job.options.threads,
                         .memory_bytes = job.options.memory_bytes};
  options.charset = job.options.charset;
  const Input matrix(files.matrix, job.input.target());
  import_matrix_market({matrix, options, sink});
}

Evidence detect_10x_folder(const Input& input, std::string_view /*head*/) {
  return certain_if(input.is_directory() && !tenx_matrices(input.path()).empty());
}

}  // namespace

Format tenx_format() {
  return {.name = "10x",
          .detect = detect_10x_folder,
          .import = import_10x_folder,
          .input_options = kFeatureTypeOption | kMatrixOption | kCharsetOption,
          .container = "HDF5"};
}

}  // namespace spmap::detail
