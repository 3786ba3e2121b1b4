// Picks the tensor among the members of an .npz file, and what belongs with it.

#include <algorithm>
#include <optional>
#include <utility>

#include "convert/binary/dense_array.hpp"
#include "convert/binary/importers.hpp"
#include "convert/binary/sparse_members.hpp"
#include "core/fail.hpp"
#include "core/values.hpp"

namespace spmap::detail {
namespace {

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
  fail(ErrorCode::format, "{}: has no matrix {}; its sparse prefixes are {}, and its members {}",
       archive.name(), in_quotes(name), name_list(prefixes), name_list(archive.keys()));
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
    fail(ErrorCode::format, "{}: holds no NumPy array to convert; its members are {}",
         archive.name(), name_list(archive.keys()));
  }
  if (names.size() > 1) {
    fail(ErrorCode::format, "{}: holds several matrices; choose one of {} with --matrix",
         archive.name(), name_list(names));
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
  require_in_memory(options, names.remaining(), sizeof(std::string), names.place());
  return names.read_strings(names.remaining());
}

/// Empty unless every label is the number of a name in a member such as "class_names".
std::vector<std::string> category_names_for(NpzArchive& archive, const std::string& label,
                                            const ConvertOptions& options) {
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

void add_label_member(NpzArchive& archive, const Shape& shape, ArraySink& sink) {
  const std::string& key = sink.job().options.label.value();
  NpyArray labels = archive.open(key);
  if (!labels.header().holds_strings()) labels.dtype();
  const Shape& label_shape = labels.header().shape;
  if (shape.size() < 2 || label_shape.empty() || label_shape[0] != shape[0] ||
      (shape[0] > 0 && labels.header().items == 0)) {
    fail(ErrorCode::format,
         "{}: has the shape {}, but labels need a row for each sample of the tensor, which is {}",
         labels.place(), shape_text(label_shape), shape_text(shape));
  }
  sink.add_field(std::string(kLabelField), std::move(labels),
                 category_names_for(archive, key, sink.job().options));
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
  std::size_t kept = 0;
  for (const std::string& key : archive.unused_keys()) {
    const bool is_taken = key == kTensorField || (key == kLabelField && sink.job().options.label);
    if (is_taken || key.empty() || !is_utf8(key) || !archive.is_array(key) ||
        belongs_to_sparse_tensor(key, prefixes)) {
      continue;
    }
    const NpyHeader header = archive.header(key);
    const std::size_t most_axes = header.holds_strings() ? 1 : kMaxRank;
    if (header.item_bytes == 0 || header.shape.empty() || header.shape.size() > most_axes ||
        header.shape[0] != samples || (samples > 0 && header.items == 0)) {
      continue;
    }
    if (kept++ == kMaxKeptMembers) return;
    NpyArray array = archive.open(key);
    sink.add_field(key, std::move(array),
                   key == kLabelField ? category_names_for(archive, key, sink.job().options)
                                      : std::vector<std::string>());
  }
}

void import_sparse_members(const SparseMembers& members, ArraySink& sink) {
  if (members.format == "coo") {
    import_coo_members(members, sink);
  } else if (members.format == "dia") {
    import_dia_members(members, sink);
  } else if (members.format == "bsr") {
    import_bsr_members(members, sink);
  } else {
    import_compressed_members(members, sink);
  }
  sink.finish();
}

}  // namespace

bool is_npz(const Input& /*input*/, std::string_view head) {
  return head.starts_with(kZipLocalMark) || head.starts_with(kZipEndMark);
}

void import_npz(const ImportJob& job) {
  NpzArchive archive(job.input);
  const NpzTensor tensor = find_tensor(archive, job);
  std::optional<SparseMembers> sparse;
  if (tensor.is_sparse) sparse.emplace(describe_sparse(archive, tensor.key, job.sink));
  const Shape shape = sparse ? sparse->shape : archive.open(tensor.key).header().shape;

  ArraySink sink(job);
  if (job.options.label) add_label_member(archive, shape, sink);
  if (shape.size() > 1) {
    const std::vector<std::string> keys{tensor.key + "names", "column_names", "feature_names"};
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

}  // namespace spmap::detail
