// The format .npz as input: picks the tensor among the members, and the labels, names and other
// fields that belong with it.

#include "convert/binary/npz.hpp"

#include <algorithm>
#include <optional>
#include <utility>

#include "convert/export/export.hpp"
#include "core/fail.hpp"
#include "core/values.hpp"

namespace spmap::detail {
namespace {

constexpr std::string_view kArraySuffix = ".npy";
constexpr std::int64_t kLabelsAtOnce = 65536;
/// Each open member holds buffers of its own.
constexpr std::size_t kMaxKeptMembers = 64;

struct NpzTensor {
  /// A sparse tensor's prefix, or a dense one's key.
  std::string key;
  bool is_sparse = false;
};

NpzTensor find_named_tensor(const NpzArchive& archive, const std::string& name) {
  const std::vector<std::string> prefixes = sparse_prefixes(archive);
  for (const char* separator : {"", "_", ".", "/"}) {
    if (std::ranges::count(prefixes, name + separator) > 0) return {name + separator, true};
  }
  if (archive.contains(name)) return {name, false};
  fail(ErrorCode::format, archive.place(),
       "has no matrix {}; its sparse prefixes are {}, and its members {}", in_quotes(name),
       name_list(prefixes), name_list(archive.keys()));
}

/// The arrays other than the label, narrowed to the matrices if there are any.
std::vector<std::string> dense_candidates(const NpzArchive& archive,
                                          const ConvertOptions& options) {
  std::vector<std::string> arrays;
  std::vector<std::string> matrices;
  for (const std::string& key : archive.keys()) {
    if (key == options.label || !archive.is_array(key)) continue;
    arrays.push_back(key);
    const NpyHeader header = archive.header(key);
    if (header.kind == NpyKind::numbers && header.shape.size() > 1) matrices.push_back(key);
  }
  return matrices.empty() ? arrays : matrices;
}

NpzTensor find_tensor(const NpzArchive& archive, const ImportJob& job) {
  if (job.options.matrix) return find_named_tensor(archive, *job.options.matrix);
  std::vector<std::string> names = sparse_prefixes(archive);
  if (std::ranges::count(names, "") > 0) return {"", true};
  const bool is_sparse = !names.empty();
  if (!is_sparse) names = dense_candidates(archive, job.options);
  if (names.empty()) {
    fail(ErrorCode::format, archive.place(),
         "holds no NumPy array to convert; its members are {}. Unzip others first",
         name_list(archive.keys()));
  }
  if (names.size() > 1) {
    fail(ErrorCode::format, archive.place(),
         "holds several matrices; choose one of {} with --matrix", name_list(names));
  }
  job.sink.note_assumed(fmt::format("the tensor is {}", in_quotes(names[0])));
  return {names[0], is_sparse};
}

/// The first of these members that is a list of text, of `count` items if that is given.
std::optional<std::string> find_name_list(const NpzArchive& archive,
                                          const std::vector<std::string>& keys,
                                          std::optional<std::int64_t> count = {}) {
  for (const std::string& key : keys) {
    if (!archive.is_array(key)) continue;
    const NpyHeader header = archive.header(key);
    if (header.holds_strings() && header.shape == Shape{count.value_or(header.items)}) return key;
  }
  return std::nullopt;
}

std::vector<std::string> read_name_list(NpzArchive& archive, const std::string& key,
                                        const ConvertOptions& options) {
  NpyArray names = archive.open(key);
  require_in_memory(options, names.remaining(), sizeof(std::string), names.place(), "the list");
  return names.read_strings(names.remaining());
}

/// Empty unless every label is the number of a name in a member such as "class_names".
std::vector<std::string> category_names_for(NpzArchive& archive, const std::string& label,
                                            const ConvertOptions& options) {
  if (archive.contains(label + '/' + kNpzCategoryNames)) {
    archive.mark_used(label + "_names");  // add_annotations() reads the same names.
    return {};
  }
  const auto key = find_name_list(archive, {label + "_names", "class_names", "target_names"});
  NpyArray labels = archive.open(label);
  if (!key || labels.header().holds_strings() || labels.header().shape.size() != 1 ||
      !(is_signed_integer(labels.dtype()) || labels.dtype() == DType::uint8)) {
    return {};
  }
  const std::int64_t categories = archive.header(*key).items;
  while (labels.remaining() > 0) {
    const auto codes = labels.read_integers(std::min(labels.remaining(), kLabelsAtOnce));
    if (std::ranges::min(codes) < -1 || std::ranges::max(codes) >= categories) return {};
  }
  return read_name_list(archive, *key, options);
}

/// The names in the member `key`, if it is a list of text, of `count` items if that is given.
std::vector<std::string> names_in(NpzArchive& archive, const std::string& key,
                                  const ConvertOptions& options,
                                  std::optional<std::int64_t> count = {}) {
  if (!find_name_list(archive, {key}, count)) return {};
  return read_name_list(archive, key, options);
}

/// Whether the member is a plain array of `rows` rows, which a field can hold.
bool has_rows(const NpzArchive& archive, const std::string& key, std::int64_t rows) {
  if (!is_utf8(key) || !archive.is_array(key)) return false;
  const NpyHeader header = archive.header(key);
  const std::size_t most_axes = header.holds_strings() ? 1 : kMaxRank;
  return header.item_bytes != 0 && !header.shape.empty() && header.shape.size() <= most_axes &&
         header.shape[0] == rows && (rows == 0 || header.items != 0);
}

/// The members whose keys start with `prefix` and that have a row for each column, if there are
/// any.
std::optional<Dataset> read_column_data(NpzArchive& archive, const std::string& prefix,
                                        std::int64_t columns, const ImportJob& job) {
  Batch entries;
  WriteOptions options;
  std::uint64_t size_bytes = 0;
  for (const std::string& key : archive.keys()) {
    if (!key.starts_with(prefix) || key == prefix || entries.fields.size() == kMaxFields) continue;
    const std::string name = key.substr(prefix.size());
    if (is_annotation_key(name) || !has_rows(archive, key, columns)) continue;
    NpyArray array = archive.open(key);
    const NpyHeader header = array.header();
    size_bytes += static_cast<std::uint64_t>(header.items) * header.item_bytes;
    require_in_memory(job.options, size_bytes, 1, array.place(), "the column data");
    if (header.holds_strings()) {
      const bool is_text = header.kind == NpyKind::unicode_strings;
      require_in_memory(job.options, columns, sizeof(std::string), array.place(), "the list");
      entries.fields.emplace_back(name, Tensor::strings(array.read_strings(columns)));
      options.schema.push_back(string_field(name, is_text ? Content::utf8 : Content::bytes));
      continue;
    }
    array.use_c_order(job.input.target());
    entries.fields.emplace_back(name, Tensor::dense(header.shape, array.read(header.items)));
    options.schema.push_back(FieldSchema::of(name, entries.fields.back().second));
    options.category_names[name] = names_in(archive, key + '/' + kNpzCategoryNames, job.options);
    if (header.shape.size() == 1) continue;
    options.column_names[name] =
        names_in(archive, key + '/' + kNpzColumnNames, job.options, header.shape[1]);
  }
  if (entries.fields.empty()) return std::nullopt;
  return restore(serialize(entries, options));
}

/// Passes on the names and the column data of a field, whose keys start with `prefix`.
void add_annotations(NpzArchive& archive, const std::string& field, const std::string& prefix,
                     const Shape& shape, ArraySink& sink) {
  const ImportJob& job = sink.job();
  const auto categories = names_in(archive, prefix + kNpzCategoryNames, job.options);
  std::vector<std::string> columns;
  std::optional<Dataset> column_data;
  if (shape.size() > 1) {
    if (field != kTensorField) {
      columns = names_in(archive, prefix + kNpzColumnNames, job.options, shape[1]);
    }
    column_data = read_column_data(archive, prefix + kNpzColumnData, shape[1], job);
  }
  sink.after_begin([=, &job] {
    if (!categories.empty()) job.sink.set_category_names(field, categories);
    if (!columns.empty()) job.sink.set_other_column_names(field, columns);
    if (column_data) job.sink.set_column_data(field, *column_data);
  });
}

void add_label_member(NpzArchive& archive, const Shape& shape, ArraySink& sink) {
  const std::string& key = sink.job().options.label.value();
  NpyArray labels = archive.open(key);
  if (!labels.header().holds_strings()) labels.dtype();  // Refuses other types.
  const Shape& label_shape = labels.header().shape;
  if (shape.size() < 2 || label_shape.empty() || label_shape[0] != shape[0] ||
      (shape[0] > 0 && labels.header().items == 0)) {
    fail(ErrorCode::format, labels.place(),
         "has the shape {}, but labels need a row for each sample of the tensor, which is {}",
         shape_text(label_shape), shape_text(shape));
  }
  sink.add_field(std::string(kLabelField), std::move(labels),
                 category_names_for(archive, key, sink.job().options));
  add_annotations(archive, std::string(kLabelField), key + '/', archive.header(key).shape, sink);
}

bool belongs_to_sparse_tensor(const std::string& key, const std::vector<std::string>& prefixes) {
  return std::ranges::any_of(prefixes, [&](const std::string& prefix) {
    return std::ranges::any_of(
        std::initializer_list<const char*>{"data", "indices", "indptr", "shape", "row", "col",
                                           "coords", "offsets"},
        [&](const char* part) { return key == prefix + part; });
  });
}

/// Keeps the plain arrays with a row for each sample as fields of the same name.
void add_sample_members(NpzArchive& archive, std::int64_t samples, ArraySink& sink) {
  const std::vector<std::string> prefixes = sparse_prefixes(archive);
  const std::optional<std::string>& label = sink.job().options.label;
  std::size_t kept = 0;
  for (const std::string& key : archive.unused_keys()) {
    const bool is_taken =
        key == kTensorField || (key == kLabelField && label && archive.contains(*label));
    if (is_taken || key.empty() || archive.is_used(key) ||
        belongs_to_sparse_tensor(key, prefixes) || !has_rows(archive, key, samples)) {
      continue;
    }
    if (kept++ == kMaxKeptMembers) return;
    NpyArray array = archive.open(key);
    sink.add_field(key, std::move(array),
                   key == kLabelField ? category_names_for(archive, key, sink.job().options)
                                      : std::vector<std::string>());
    add_annotations(archive, key, key + '/', archive.header(key).shape, sink);
  }
}

void import_npz(const ImportJob& job) {
  NpzArchive archive(job.input);
  const NpzTensor tensor = find_tensor(archive, job);
  std::optional<SparseMembers> sparse;
  if (tensor.is_sparse) sparse.emplace(describe_sparse(archive, tensor.key, job.sink));
  const Shape shape = sparse ? sparse->shape : archive.open(tensor.key).header().shape;

  ArraySink sink(job);
  const std::optional<std::string>& label = job.options.label;
  if (label && (job.options.align == Align::none || archive.contains(*label))) {
    add_label_member(archive, shape, sink);
  }
  if (tensor.key.empty()) add_annotations(archive, std::string(kTensorField), "", shape, sink);
  if (shape.size() > 1) {
    const std::vector<std::string> keys{tensor.key + "names", kNpzColumnNames, "feature_names"};
    if (const auto key = find_name_list(archive, keys, shape[1])) {
      sink.set_column_names(read_name_list(archive, *key, job.options));
    }
    add_sample_members(archive, shape[0], sink);
  }

  if (sparse) {
    import_sparse_members(*sparse, sink);
  } else {
    import_dense_array(archive.open(tensor.key), sink);
  }

  for (const std::string& key : archive.unused_keys()) {
    job.sink.note_left_out(fmt::format("the member {}", in_quotes(key)));
  }
}

Evidence detect_npz(const Input& /*input*/, std::string_view head) {
  return certain_if(starts_as_zip(head));
}

}  // namespace

bool is_annotation_key(const std::string& key) {
  const std::string path = '/' + key;
  return path.ends_with(std::string("/") + kNpzColumnNames) ||
         path.ends_with(std::string("/") + kNpzCategoryNames) ||
         path.find(std::string("/") + kNpzColumnData) != std::string::npos;
}

NpzArchive::NpzArchive(const Input& input)
    : place_{.file = input.name()}, file_(input.open_seekable()) {
  for (ZipMember& member : read_zip_directory(file_, place_)) {
    std::string key = member.name;
    if (key.ends_with(kArraySuffix)) key.resize(key.size() - kArraySuffix.size());
    members_.insert_or_assign(std::move(key), std::move(member));  // The last counts, as in NumPy.
  }
}

std::vector<std::string> NpzArchive::keys() const {
  std::vector<std::string> keys;
  keys.reserve(members_.size());
  for (const auto& [key, member] : members_) keys.push_back(key);
  return keys;
}

bool NpzArchive::is_array(const std::string& key) const {
  return contains(key) && members_.at(key).name.ends_with(kArraySuffix);
}

std::vector<std::string> NpzArchive::unused_keys() const {
  std::vector<std::string> unused = keys();
  std::erase_if(unused, [&](const std::string& key) { return used_.contains(key); });
  return unused;
}

NpyArray NpzArchive::open(const std::string& key) {
  mark_used(key);
  return read_member(key);
}

NpyArray NpzArchive::read_member(const std::string& key) const {
  if (!contains(key)) {
    fail(ErrorCode::format, place_, "has no member {}; it has {}", in_quotes(key),
         name_list(keys()));
  }
  return NpyArray(open_zip_member(file_, members_.at(key), place_of(key)));
}

ErrorPlace NpzArchive::place_of(const std::string& key) const {
  return {.file = place_.file, .part = "member " + in_quotes(key)};
}

Format npz_format() {
  return {.name = "npz",
          .detect = detect_npz,
          .import = import_npz,
          .input_options = kLabelOption | kMatrixOption,
          .extensions = ".npz",
          .write = export_npz,
          .output_options = kIndexDtypeOption};
}

}  // namespace spmap::detail
