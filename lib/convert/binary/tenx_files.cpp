#include "convert/binary/tenx_files.hpp"

#include <algorithm>
#include <map>
#include <optional>
#include <system_error>

#include "convert/binary/import_support.hpp"
#include "convert/input/places.hpp"
#include "core/fail.hpp"
#include "remote/scope.hpp"

namespace spmap::detail {
namespace {

constexpr const char* kTenxSuffixes[] = {"", ".gz", ".bz2", ".xz", ".zst"};

using Names = std::initializer_list<std::string_view>;

/// What stands before one of `names` and any compression: "GSM123_" in "GSM123_matrix.mtx.gz".
std::optional<std::string> prefix_before(const std::filesystem::path& path, Names names) {
  const std::string name = path.filename().string();
  if (name.starts_with("._")) return std::nullopt;  // What macOS adds to archives.
  for (const std::string_view plain : names) {
    for (const char* suffix : kTenxSuffixes) {
      const std::string ending = std::string(plain) + suffix;
      if (name.ends_with(ending)) return name.substr(0, name.size() - ending.size());
    }
  }
  return std::nullopt;
}

std::optional<std::string> tenx_prefix(const std::filesystem::path& path) {
  return prefix_before(path, {"matrix.mtx", "DGE.mtx"});
}

/// A local folder that cannot be read has none. A store is asked once, and not for each name.
std::optional<std::filesystem::path> plain_matrix_in(const std::filesystem::path& folder) {
  const auto entries = is_url(folder) ? entries_of(folder) : std::vector<FolderEntry>();
  for (const char* suffix : kTenxSuffixes) {
    const std::string name = std::string("matrix.mtx") + suffix;
    std::error_code unreadable;
    if (is_url(folder) ? std::ranges::count(entries, name, &FolderEntry::name) != 0
                       : exists(folder / name, unreadable)) {
      return folder / name;
    }
  }
  return std::nullopt;
}

/// By the name that --matrix takes. Folders are looked into only if `folder` has no matrix itself.
std::map<std::string, std::filesystem::path> tenx_matrices(const std::filesystem::path& folder) {
  std::map<std::string, std::filesystem::path> matrices;
  const std::vector<FolderEntry> children = entries_of(folder);
  for (const FolderEntry& child : children) {
    if (const auto prefix = tenx_prefix(child.name)) matrices.emplace(*prefix, folder / child.name);
  }
  if (!matrices.empty()) return matrices;
  for (const FolderEntry& child : children) {
    if (child.kind != PathKind::directory) continue;
    if (const auto found = plain_matrix_in(folder / child.name))
      matrices.emplace(child.name, *found);
  }
  return matrices;
}

std::filesystem::path choose_tenx_matrix(const ImportJob& job) {
  const std::filesystem::path& path = job.input.path();
  std::map<std::string, std::filesystem::path> matrices;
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

std::optional<std::filesystem::path> file_beside(const std::filesystem::path& matrix,
                                                 std::string_view prefix, Names names) {
  for (const std::string_view name : names) {
    for (const char* suffix : kTenxSuffixes) {
      std::filesystem::path path =
          matrix.parent_path() / fmt::format("{}{}{}", prefix, name, suffix);
      if (kind_of_guess(path) != PathKind::missing) return path;
    }
  }
  return std::nullopt;
}

std::optional<TenxFiles> files_from_parse(const std::filesystem::path& matrix) {
  const auto prefix = prefix_before(matrix, {"count_matrix.mtx", "DGE.mtx"});
  if (!prefix) return std::nullopt;
  const auto genes = file_beside(matrix, *prefix, {"all_genes.csv", "genes.csv"});
  const auto cells = file_beside(matrix, *prefix, {"cell_metadata.csv"});
  if (!genes || !cells) return std::nullopt;
  return TenxFiles{matrix, *genes, *cells, true};
}

/// A GEO series may have one list of features for all its samples, under a prefix of its own.
std::optional<std::filesystem::path> shared_features(const std::filesystem::path& matrix) {
  std::vector<std::filesystem::path> lists;
  const std::filesystem::path folder = directory_of(matrix);
  for (const FolderEntry& child : entries_of(folder)) {
    const auto prefix = prefix_before(child.name, {"features.tsv", "genes.tsv"});
    if (prefix && !file_beside(matrix, *prefix, {"matrix.mtx"}))
      lists.push_back(folder / child.name);
  }
  return lists.size() == 1 ? std::optional(lists[0]) : std::nullopt;
}

}  // namespace

bool holds_tenx_matrix(const std::filesystem::path& folder) {
  return !tenx_matrices(folder).empty();
}

bool has_tenx_names(const std::filesystem::path& matrix) {
  const auto prefix = tenx_prefix(matrix);
  return prefix && (file_beside(matrix, *prefix, {"barcodes.tsv"}) || files_from_parse(matrix));
}

TenxFiles find_tenx_files(const ImportJob& job) {
  const std::filesystem::path matrix = choose_tenx_matrix(job);
  const std::string prefix = tenx_prefix(matrix).value_or("");
  const auto barcodes = file_beside(matrix, prefix, {"barcodes.tsv"});
  if (auto files = barcodes ? std::nullopt : files_from_parse(matrix)) return *files;
  auto features = file_beside(matrix, prefix, {"features.tsv", "genes.tsv", "peaks.bed"});
  if (!features) {
    features = shared_features(matrix);
    if (features) job.sink.note_assumed(escaped(features->string()) + " gives the features");
  }
  if (!features || !barcodes) {
    fail(ErrorCode::format, {.file = matrix.string()}, "has no {} beside it, compressed or not",
         escaped(prefix + (features ? "barcodes.tsv" : "features.tsv")));
  }
  return {matrix, *features, *barcodes};
}

}  // namespace spmap::detail
