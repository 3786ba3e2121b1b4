// The format 10x: a folder of a Matrix Market file, a list of features and a list of barcodes. The
// matrix is features x cells, and is transposed, since a sample is a cell. Parse Biosciences writes
// cells x genes, with CSV files for the lists.

#include <algorithm>
#include <optional>
#include <set>
#include <utility>

#include "convert/binary/import_support.hpp"
#include "convert/binary/tenx_files.hpp"
#include "convert/binary/tenx_list.hpp"
#include "core/fail.hpp"

namespace spmap::detail {
namespace {

using Path = std::filesystem::path;

constexpr std::int64_t kDroppedFeature = -1;

/// Tells which lists --keep asks for, and which of its names no list has.
class KeepChoice {
 public:
  explicit KeepChoice(const ConvertOptions& options)
      : options_(options), unknown_(names_to_keep(options)) {}

  /// `axis` is "var" or "obs". As for AnnData, it may stand before a name, or for all of them.
  bool wants(const std::string& axis, const std::string& name, const std::string& alias = "") {
    offered_.push_back(name);
    bool is_wanted = keeps_all(options_);
    for (const std::string& spelling : {axis, name, fmt::format("{}/{}", axis, name), alias}) {
      is_wanted |= std::ranges::count(options_.keep, spelling) != 0;
      std::erase(unknown_, spelling);
    }
    return is_wanted;
  }

  void note_unknown(ImportSink& sink) const {
    for (const std::string& name : unknown_) {
      sink.note_unknown_keep(
          name, fmt::format("has no {} to keep; it has {}", in_quotes(name), name_list(offered_)));
    }
  }

 private:
  const ConvertOptions& options_;
  std::vector<std::string> unknown_;
  std::vector<std::string> offered_;
};

/// The columns of a list that --keep asks for, besides those that are read anyway.
class OtherColumns {
 public:
  /// A name that is `taken` gets `axis` as its prefix. A column that `earlier` has keeps its type.
  OtherColumns(const NameList& list, const std::vector<std::size_t>& used, const std::string& axis,
               const std::vector<std::string_view>& taken, KeepChoice& choice,
               const std::optional<Dataset>& earlier = std::nullopt) {
    for (std::size_t column = 0; column < list.width(); ++column) {
      if (std::ranges::count(used, column) != 0) continue;
      std::string name = list.title_of(column);
      if (!choice.wants(axis, name)) {
        left_out_.push_back(std::move(name));
        continue;
      }
      if (std::ranges::count(taken, name) != 0) name = fmt::format("{}/{}", axis, name);
      positions_.push_back(column);
      CellKinds kinds = list.kinds_of(column);
      if (earlier && earlier->contains(name)) kinds.add_stored((*earlier)[name]);
      columns_.emplace_back(name, kinds, DecimalMark::point);
    }
  }

  std::vector<KeptColumn>& columns() { return columns_; }
  const std::vector<std::string>& left_out() const { return left_out_; }

  /// Adds the line that `list` is at.
  void add(const NameList& list) {
    for (std::size_t i = 0; i < columns_.size(); ++i) {
      columns_[i].add(list.cell(positions_[i]), decoder_);
    }
  }

 private:
  std::vector<std::size_t> positions_;
  std::vector<KeptColumn> columns_;
  std::vector<std::string> left_out_;
  NameDecoder decoder_;
};

/// Gathers the column data of the features.
class FeatureData {
 public:
  void add(const std::string& name, const std::vector<std::string>& texts) {
    options_.schema.push_back(string_field(name));
    entries_.fields.emplace_back(name, Tensor::strings(texts));
  }
  void add(KeptColumn& column) {
    options_.schema.push_back(column.schema());
    options_.category_names[column.schema().name] = column.words().names();
    entries_.fields.emplace_back(column.schema().name, column.take());
  }
  void tell(ImportSink& sink) const {
    if (entries_.fields.empty()) return;
    sink.set_column_data(kTensorField, restore(serialize(entries_, options_)));
  }

 private:
  WriteOptions options_;
  Batch entries_;
};

struct TenxFeatures {
  /// The names of the features that are kept.
  std::vector<std::string> names;
  /// What --keep and --align-on ask for.
  FeatureData data;
  /// For each feature of the stored matrix, its column or kDroppedFeature.
  std::vector<std::int64_t> columns;
};

/// The first, unless its title says that it holds names or is missing, and another is called ids.
std::size_t find_id_column(const NameList& list) {
  const bool is_first_named = list.column_named({"symbol", "name"}) == 0U;
  if (!is_first_named && list.title_of(0) != "columns/0") return 0;
  return list.column_named({"gene_id", "feature_id", "ensembl"}).value_or(0);
}

TenxFeatures read_tenx_features(const Path& path, NameList list, const ImportJob& job,
                                KeepChoice& choice) {
  const bool are_peaks = path.filename().string().find("peaks.bed") != std::string::npos;
  const std::optional<std::string>& wanted = job.options.feature_type;
  const std::optional<std::string>& key = job.options.align_on;
  const bool aligns_on_ids = key == "gene_ids" || key == "id";
  const bool aligns_on_types = key == "feature_types" || key == "feature_type";
  const bool keeps_ids = choice.wants("var", "gene_ids", "id");
  if (key && !aligns_on_ids && !aligns_on_types) {
    fail(ErrorCode::format, {.file = path.string()},
         "has no {} to align on; 10x features have 'gene_ids' and 'feature_types'",
         in_quotes(*key));
  }
  TenxFeatures features;
  std::set<std::string> dropped_types;
  std::set<std::string> kept_types;
  bool has_ids = false;
  std::vector<std::string> cells;
  const std::size_t name_column = are_peaks ? 1 : list.column_named({"symbol", "name"}).value_or(1);
  const std::size_t type_column = list.has_header() && !are_peaks
                                      ? list.column_named({"feature_type", "v3"})
                                            .value_or(list.column_named({"type"}).value_or(-1))
                                      : 2;
  const std::size_t id_column = are_peaks ? 0 : find_id_column(list);
  // A list without types gives none, though its features count as genes.
  const bool keeps_types =
      type_column < list.width() && choice.wants("var", "feature_types", "feature_type");
  OtherColumns others(list, {id_column, name_column, type_column}, "var",
                      {"gene_ids", "feature_types", key.value_or("")}, choice);
  std::vector<std::string> ids;
  std::vector<std::string> types;
  while (list.next(cells)) {
    if (cells.size() >= 3 &&
        (are_peaks || (to_count(cells[1]) && to_count(cells[2]) && !list.has_header()))) {
      cells[0] = cells[1] = fmt::format("{}:{}-{}", cells[0], cells[1], cells[2]);
      cells[2] = "Peaks";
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
    const std::string& id = cells[cells.size() > id_column ? id_column : 0];
    if (keeps_ids || aligns_on_ids) ids.push_back(id);
    if (keeps_types || aligns_on_types) types.push_back(type);
    others.add(list);
    has_ids = has_ids || id != features.names.back();
  }
  const std::vector<std::string> dropped(dropped_types.begin(), dropped_types.end());
  if (wanted && features.names.empty()) {
    fail(ErrorCode::format, {.file = path.string()},
         "has no features of the type {}; its types are {}", in_quotes(*wanted),
         name_list(dropped));
  }
  if (!dropped.empty()) job.sink.note_left_out("features of the type " + name_list(dropped));
  if (keeps_ids) features.data.add("gene_ids", ids);
  if (keeps_types) features.data.add("feature_types", types);
  if (key && !(keeps_ids && key == "gene_ids") && !(keeps_types && key == "feature_types")) {
    features.data.add(*key, aligns_on_ids ? ids : types);
  }
  for (KeptColumn& column : others.columns()) features.data.add(column);
  if (kept_types.size() > 1 && types.empty()) {
    job.sink.note_left_out("which type each feature has (see --keep)");
  }
  if (has_ids && ids.empty()) {
    job.sink.note_left_out("the feature ids (columns have the features' names; see --keep)");
  }
  if (!others.left_out().empty()) {
    job.sink.note_left_out(
        fmt::format("{} of the features file (see --keep)", name_list(others.left_out())));
  }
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
    KeepChoice choice(job_.options);
    features_ = read_tenx_features(files_.features,
                                   list(files_.features, 1 - cell_axis_, "features"), job_, choice);
    NameList barcodes = list(files_.barcodes, cell_axis_, "barcodes");
    OtherColumns others(barcodes, {0}, "obs", {kTensorField, kSampleNameField}, choice,
                        kept_before(job_));
    choice.note_unknown(sink_);
    plan.samples = shape[cell_axis_];
    sample_shape[0] = std::ssize(features_.names);
    plan.may_be_in_row_order = false;
    plan.schema[0].index_base.reset();
    plan.index_rule.reset();
    plan.schema.push_back(string_field(kSampleNameField));
    for (const KeptColumn& column : others.columns()) plan.schema.push_back(column.schema());
    sink_.begin(std::move(plan));
    sink_.set_column_names(std::move(features_.names));
    features_.data.tell(sink_);
    add_barcodes(barcodes, others);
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
  void add_barcodes(NameList& list, OtherColumns& others) {
    std::vector<std::string> barcodes;
    std::size_t size_bytes = 0;
    const auto flush = [&] {
      if (barcodes.empty()) return;
      Batch batch{{std::string(kSampleNameField), Tensor::strings(barcodes)}};
      for (KeptColumn& column : others.columns()) column.move_into(batch, sink_);
      sink_.extend(batch);
      barcodes.clear();
      size_bytes = 0;
    };
    for (std::vector<std::string> cells; list.next(cells);) {
      others.add(list);
      size_bytes += cells[0].size() + (1 + cells.size()) * sizeof(std::string);
      barcodes.push_back(std::move(cells[0]));
      if (size_bytes >= batch_bytes()) flush();
    }
    flush();
    if (others.left_out().empty()) return;
    sink_.note_left_out(fmt::format(
        "{} of the barcodes file (see --keep)",
        others.columns().empty() ? "all but the first column" : name_list(others.left_out())));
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
          .containers = {"HDF5"}};
}

}  // namespace spmap::detail
