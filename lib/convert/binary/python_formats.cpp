// The formats that need a Python library. Here they are only recognised; the Python package
// registers their importers.

#include <fcntl.h>

#include <system_error>

#include "convert/format.hpp"
#include "convert/input/input.hpp"
#include "core/fail.hpp"

namespace spmap::detail {
namespace {

/// The importer of a format that needs a Python library, until the Python package replaces it.
ImportFunction needs_python(const char* format, const char* library, const char* extra) {
  return [=](const ImportJob& job) {
    fail(ErrorCode::format, {.file = job.input.name()},
         "reading {} needs the spmap command of the Python package, with {}: pip install "
         "'spmap[{}]'",
         format, library, extra);
  };
}

constexpr std::string_view kHdf5Magic = "\x89HDF\r\n\x1a\n";
constexpr std::string_view kParquetMagic = "PAR1";

bool has_at(const File& file, std::uint64_t offset, std::string_view magic) {
  std::string bytes(magic.size(), '\0');
  if (offset + magic.size() > file.regular_size().value_or(0)) return false;
  file.read_at(offset, std::as_writable_bytes(std::span(bytes)));
  return bytes == magic;
}

// A block of the user's own may come first. Its size is a power of two, from 512 on.
Evidence detect_hdf5(const Input& input, std::string_view head) {
  if (head.starts_with(kHdf5Magic)) return Evidence::certain;
  if (head.starts_with("MATLAB ")) return Evidence::none;
  std::uint64_t offset = 512;
  for (; offset < head.size(); offset *= 2) {
    if (head.substr(offset).starts_with(kHdf5Magic)) return Evidence::certain;
  }
  if (!input.is_plain_file()) return Evidence::none;
  const File file = input.open_seekable();
  for (; offset < file.regular_size().value_or(0); offset *= 2) {
    if (has_at(file, offset, kHdf5Magic)) return Evidence::certain;
  }
  return Evidence::none;
}

/// Hive and Athena give their parts no extension.
bool holds_parquet(const std::filesystem::path& directory, int depth = 0) {
  constexpr int kMaxDepth = 8;  // Links may lead in a circle.
  std::error_code error;
  for (std::filesystem::directory_iterator entry(directory, error), end; !error && entry != end;
       entry.increment(error)) {
    const std::filesystem::path& path = entry->path();
    const std::string name = path.filename();
    if (name.starts_with('.') || name.starts_with('_')) continue;
    const PathKind kind = kind_of(path);
    if (kind == PathKind::directory && depth < kMaxDepth && holds_parquet(path, depth + 1))
      return true;
    if (kind != PathKind::regular) continue;
    if (path.extension() == ".parquet") return true;
    const std::optional<File> file = File::try_open(path, O_RDONLY, path);
    if (file && has_at(*file, 0, kParquetMagic)) return true;
  }
  return false;
}

}  // namespace

// Which of "10x" and "h5ad" an HDF5 file holds, only its importer can tell.
Format hdf5_format() {
  return {.name = "HDF5",
          .detect = detect_hdf5,
          .import = needs_python("HDF5 (10x .h5, .h5ad)", "h5py", "hdf5"),
          .input_options = kLabelOption | kMatrixOption | kFeatureTypeOption,
          .is_listed = false};
}

Format h5ad_format() {
  return {.name = "h5ad", .input_options = kLabelOption | kMatrixOption, .container = "HDF5"};
}

Format parquet_format() {
  const auto detect = [](const Input& input, std::string_view head) {
    if (input.is_directory()) return certain_if(holds_parquet(input.path()));
    return certain_if(head.starts_with(kParquetMagic) && head.size() > 4 &&
                      (head[4] < '\t' || head[4] == '\x15'));
  };
  return {.name = "parquet",
          .detect = detect,
          .import = needs_python("Parquet", "pyarrow", "parquet"),
          .input_options = kIndexBaseOption | kLabelOption | kIndicesOption | kValuesOption |
                           kIdsOption | kSamplesOption | kColumnOptions};
}

}  // namespace spmap::detail
