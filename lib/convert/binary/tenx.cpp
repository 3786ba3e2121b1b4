// 10x Genomics folders. They store features x cells, and a sample is a cell.

#include <algorithm>
#include <optional>
#include <set>
#include <utility>

#include "convert/binary/import_support.hpp"
#include "convert/binary/importers.hpp"
#include "convert/binary/tenx_files.hpp"
#include "convert/input/charset.hpp"
#include "convert/format.hpp"
#include "core/fail.hpp"

namespace spmap::detail {
namespace {

constexpr std::size_t kMaxTenxLineBytes = 65536;
constexpr std::int64_t kDroppedFeature = -1;

/// The lines of a features or barcodes file that are not blank, split at tabs.
class TabLines {
 public:
  explicit TabLines(const std::filesystem::path& path)
      : stream_(buffered(as_utf8_text(InputStream::open(path), ""))) {}

  bool next(std::vector<std::string>& cells) {
    std::string_view line;
    while (line.empty()) {
      if (stream_.peek(1).empty()) return false;
      line = take_line();
    }
    if (!is_utf8(line))
      fail(ErrorCode::format, "{}: line {}: is not UTF-8", stream_.name(), number_);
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
  std::string_view take_line() {
    ++number_;
    for (std::size_t count = 256; count <= kMaxTenxLineBytes; count *= 2) {
      const std::string_view ahead = stream_.peek(count);
      const std::string_view line = ahead.substr(0, ahead.find('\n'));
      if (line.size() == count) continue;
      stream_.skip(std::min(line.size() + 1, ahead.size()));
      return line.substr(0, line.find_last_not_of(" \t\r") + 1);
    }
    fail(ErrorCode::format, "{}: line {}: the line is longer than {} bytes", stream_.name(),
         number_, kMaxTenxLineBytes);
  }

  InputStream stream_;
  std::int64_t number_ = 0;
};

struct TenxFeatures {
  /// Of those that are kept.
  std::vector<std::string> names;
  /// For each row of the stored matrix, its column or kDroppedFeature.
  std::vector<std::int64_t> columns;
};

TenxFeatures read_tenx_features(const std::filesystem::path& path, const ImportJob& job) {
  const bool are_peaks = path.filename().string().find("peaks.bed") != std::string::npos;
  const std::optional<std::string>& wanted = job.options.feature_type;
  TenxFeatures features;
  std::set<std::string> dropped_types;
  std::set<std::string> kept_types;
  bool has_ids = false;
  std::vector<std::string> cells;
  for (TabLines lines(path); lines.next(cells);) {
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
    fail(ErrorCode::format, "{}: has no features of the type {}; its types are {}", path.string(),
         in_quotes(*wanted), name_list(dropped));
  }
  if (!dropped.empty()) job.sink.note_left_out("features of the type " + name_list(dropped));
  if (kept_types.size() > 1) job.sink.note_left_out("which type each feature has");
  if (has_ids) job.sink.note_left_out("the feature ids (columns have the features' names)");
  return features;
}

/// Takes the stored matrix, and passes on its transpose, without the dropped features.
class CellSink final : public ImportSink {
 public:
  CellSink(ImportSink& sink, const TenxFiles& files, TenxFeatures features)
      : sink_(sink), files_(files), features_(std::move(features)) {}

  void begin(ImportPlan plan) override {
    Shape& sample_shape = plan.schema[0].sample_shape;
    if (!plan.has_sample_axis || sample_shape.size() != 1 ||
        plan.samples != std::ssize(features_.columns)) {
      fail(ErrorCode::format, "{}: lists {} features, but {} has {} rows", files_.features.string(),
           features_.columns.size(), files_.matrix.string(), plan.samples.value_or(0));
    }
    plan.samples = cells_ = std::exchange(sample_shape[0], std::ssize(features_.names));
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

  // The Matrix Market importer is asked for entries, and has no names.
  void extend(const Batch& /*batch*/) override { refuse_call(); }
  void set_column_names(std::vector<std::string> /*names*/) override { refuse_call(); }
  void set_category_names(std::string_view /*field*/, std::vector<std::string> /*names*/) override {
    refuse_call();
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
    for (TabLines lines(files_.barcodes); lines.next(cells);) {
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
    fail(ErrorCode::format, "{}: lists {} barcodes, but {} has {} columns",
         files_.barcodes.string(), count, files_.matrix.string(), cells_);
  }

  [[noreturn]] void refuse_call() const {
    fail(ErrorCode::format, "{}: cannot be read as a list of entries", files_.matrix.string());
  }

  ImportSink& sink_;
  const TenxFiles& files_;
  TenxFeatures features_;
  std::int64_t cells_ = 0;
  EntryBuffer entries_;
};

}  // namespace

void import_10x_folder(const ImportJob& job) {
  const TenxFiles files = find_tenx_files(job);
  CellSink sink(job.sink, files, read_tenx_features(files.features, job));
  const ConvertOptions options{.dtype = job.options.dtype,
                               .duplicates = job.options.duplicates,
                               .threads = job.options.threads,
                               .memory_bytes = job.options.memory_bytes};
  const Input matrix(files.matrix, job.input.target());
  import_matrix_market({matrix, options, sink});
}

}  // namespace spmap::detail
