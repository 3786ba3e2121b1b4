// The formats that need a Python library. Here they are only recognised; the Python package
// registers their importers and exporters.

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>

#include "convert/binary/zip.hpp"
#include "convert/format.hpp"
#include "convert/input/input.hpp"
#include "convert/input/places.hpp"
#include "core/fail.hpp"
#include "remote/scope.hpp"

namespace spmap::detail {
namespace {

struct PythonLibrary {
  const char* package;
  const char* extra;
};
constexpr PythonLibrary kH5py{"h5py", "hdf5"};
constexpr PythonLibrary kPyarrow{"pyarrow", "parquet"};

[[noreturn]] void refuse_without_python(const std::string& file, const std::string& action,
                                        PythonLibrary library) {
  fail(ErrorCode::format, {.file = file},
       "{} needs the spmap command of the Python package, with {}: pip install 'spmap[{}]'", action,
       library.package, library.extra);
}

// These two stand in until the Python package replaces them.

ImportFunction needs_python(const std::string& format, PythonLibrary library) {
  return [=](const ImportJob& job) {
    refuse_without_python(job.input.name(), "reading " + format, library);
  };
}

Format written_by_python(Format format, const std::string& title, PythonLibrary library) {
  format.check_can_write = [=](const std::filesystem::path& target) {
    refuse_without_python(target, "writing " + title, library);
  };
  format.write = [check = format.check_can_write](const ExportJob& job) { check(job.file.name()); };
  return format;
}

constexpr unsigned kAnnDataOptions = kLabelOption | kMatrixOption | kKeepOption;
constexpr unsigned kArrowOptions = kIndexBaseOption | kLabelOption | kIndicesOption |
                                   kValuesOption | kIdsOption | kSamplesOption | kColumnOptions |
                                   kKeepOption;

constexpr std::string_view kHdf5Magic = "\x89HDF\r\n\x1a\n";
constexpr std::string_view kParquetMagic = "PAR1";
constexpr std::string_view kArrowMagic{"ARROW1\0\0", 8};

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
  // Looking further would download every input before the first is converted.
  if (is_url(input.path()) && !format_extension(input.path()).starts_with(".h")) {
    return Evidence::none;
  }
  if (!input.is_plain_file()) return Evidence::none;
  const File file = input.open_seekable();
  for (; offset < file.regular_size().value_or(0); offset *= 2) {
    if (has_at(file, offset, kHdf5Magic)) return Evidence::certain;
  }
  return Evidence::none;
}

bool starts_with_magic(const std::filesystem::path& path, std::string_view magic) {
  if (is_url(path)) return InputStream::open(path).peek(magic.size()) == magic;
  const std::optional<File> file = File::try_open(path, O_RDONLY, path);
  return file && has_at(*file, 0, magic);
}

/// Whether a file in the tree has this extension or magic. Hive and Athena give their parts no
/// extension.
bool holds_parts(const std::filesystem::path& directory, std::string_view extension,
                 std::string_view magic, int depth = 0) {
  constexpr int kMaxDepth = 8;  // Links may lead in a circle.
  if (!is_url(directory) && ::access(directory.c_str(), R_OK) != 0) return false;
  for (const FolderEntry& entry : entries_of(directory)) {
    if (entry.name.starts_with('.') || entry.name.starts_with('_')) continue;
    const std::filesystem::path path = directory / entry.name;
    if (entry.kind == PathKind::directory && depth < kMaxDepth &&
        holds_parts(path, extension, magic, depth + 1))
      return true;
    if (entry.kind != PathKind::regular) continue;
    if (path.extension() == extension || starts_with_magic(path, magic)) return true;
  }
  return false;
}

/// The files that describe a group or an array, in versions 2 and 3.
constexpr std::string_view kZarrMarks[] = {".zgroup", ".zarray", "zarr.json"};

/// A zip file may hold the store's files, or the folder that holds them.
bool is_zipped_zarr(const Input& input, std::string_view head) {
  // Listing the members of a pipe takes a copy, which an npz file is spared.
  constexpr std::size_t kNameLengthOffset = 26;
  constexpr std::size_t kNameOffset = 30;
  if (!starts_as_zip(head) || head.size() < kNameOffset) return false;
  const auto length = static_cast<unsigned char>(head[kNameLengthOffset]);
  if (head.substr(kNameOffset, length).ends_with(".npy")) return false;
  const auto is_mark = [](const ZipMember& member) {
    const std::string_view name = std::string_view(member.name).substr(member.name.rfind('/') + 1);
    return std::ranges::count(kZarrMarks, name) != 0;
  };
  return std::ranges::any_of(read_zip_directory(input.open_seekable(), {.file = input.name()}),
                             is_mark);
}

Evidence detect_zarr(const Input& input, std::string_view head) {
  const auto holds = [&](std::string_view name) {
    return kind_of_guess(input.path() / name) == PathKind::regular;
  };
  return certain_if(input.is_directory() ? std::ranges::any_of(kZarrMarks, holds)
                                         : is_zipped_zarr(input, head));
}

// A stream has no magic. It starts with four bytes of 0xff, and then the size of its schema, which
// is padded to a multiple of 8.
Evidence detect_arrow(const Input& input, std::string_view head) {
  if (input.is_directory()) {
    return holds_parts(input.path(), ".arrow", kArrowMagic) ? Evidence::weak : Evidence::none;
  }
  if (head.starts_with(kArrowMagic)) return Evidence::certain;
  const bool is_stream =
      head.size() > 8 && head.starts_with("\xff\xff\xff\xff") && head[4] % 8 == 0 && head[7] == 0;
  return is_stream ? Evidence::likely : Evidence::none;
}

}  // namespace

// Which of "10x" and "h5ad" an HDF5 file holds, only its importer can tell.
Format hdf5_format() {
  return {.name = "HDF5",
          .detect = detect_hdf5,
          .import = needs_python("HDF5 (10x .h5, .h5ad)", kH5py),
          .input_options = kAnnDataOptions | kFeatureTypeOption,
          .is_listed = false};
}

Format h5ad_format() {
  return written_by_python({.name = "h5ad",
                            .input_options = kAnnDataOptions,
                            .extensions = ".h5ad",
                            .containers = {"HDF5"}},
                           ".h5ad", kH5py);
}

Format zarr_format() {
  return {.name = "zarr",
          .detect = detect_zarr,
          .import = needs_python("zarr", {"zarr", "zarr"}),
          .input_options = kAnnDataOptions};
}

Format parquet_format() {
  const auto detect = [](const Input& input, std::string_view head) {
    if (input.is_directory())
      return certain_if(holds_parts(input.path(), ".parquet", kParquetMagic));
    return certain_if(head.starts_with(kParquetMagic) && head.size() > 4 &&
                      (static_cast<signed char>(head[4]) < '\t' || head[4] == '\x15'));
  };
  return written_by_python({.name = "parquet",
                            .detect = detect,
                            .import = needs_python("Parquet", kPyarrow),
                            .input_options = kArrowOptions,
                            .extensions = ".parquet .pq"},
                           "Parquet", kPyarrow);
}

Format arrow_format() {
  return written_by_python({.name = "arrow",
                            .detect = detect_arrow,
                            .import = needs_python("Arrow", kPyarrow),
                            .input_options = kArrowOptions,
                            .extensions = ".arrow .feather"},
                           "Arrow", kPyarrow);
}

}  // namespace spmap::detail
