#include <algorithm>
#include <cerrno>
#include <cstring>
#include <utility>

#include "convert/parse_text.hpp"
#include "core/fail.hpp"
#include "fuzz/targets.hpp"
#include "spmap/convert.hpp"
#include "support/intercepted_calls.hpp"
#include "support/storage.hpp"

namespace spmap::test {
namespace {

namespace fs = std::filesystem;

/// A few bytes may validly declare millions of empty samples. A small disk ends that early.
class SmallDisk : public InterceptedCalls {
  ssize_t pwrite(int descriptor, const void* data, std::size_t size, off_t offset) override {
    if (offset + size < (1U << 20)) return InterceptedCalls::pwrite(descriptor, data, size, offset);
    errno = ENOSPC;
    return -1;
  }
};

std::uint32_t crc_of(std::string_view bytes, std::uint32_t polynomial) {
  std::uint32_t crc = ~0U;
  for (const char byte : bytes) {
    crc ^= static_cast<std::uint8_t>(byte);
    for (int bit = 0; bit < 8; ++bit) crc = (crc >> 1) ^ (polynomial * (crc & 1));
  }
  return ~crc;
}

template <class T>
std::size_t field_at(const std::string& file, std::size_t offset) {
  T value{};
  std::memcpy(&value, file.data() + offset, sizeof value);
  return value;
}

void put_crc(std::string& file, std::size_t offset, std::uint32_t crc) {
  std::memcpy(file.data() + offset, &crc, sizeof crc);
}

void repair_tfrecord_crcs(std::string& file) {
  const auto follow_with_crc = [&](std::size_t offset, std::size_t size) {
    const std::uint32_t crc = crc_of(std::string_view(file).substr(offset, size), 0x82F63B78);
    put_crc(file, offset + size, ((crc >> 15) | (crc << 17)) + 0xA282EAD8);
  };
  for (std::size_t offset = 0; offset + 16 <= file.size();) {
    follow_with_crc(offset, 8);
    const std::size_t size = field_at<std::uint64_t>(file, offset);
    if (size > file.size() - offset - 16) return;
    follow_with_crc(offset + 12, size);
    offset += 16 + size;
  }
}

/// Of the members that are not compressed.
void repair_zip_crcs(std::string& file) {
  for (std::size_t entry = file.find("PK\1\2"); entry < file.size() && entry + 46 <= file.size();
       entry = file.find("PK\1\2", entry + 46)) {
    const std::size_t local = field_at<std::uint32_t>(file, entry + 42);
    if (field_at<std::uint16_t>(file, entry + 10) != 0 || local + 30 > file.size()) continue;
    const std::size_t data = local + 30 + field_at<std::uint16_t>(file, local + 26) +
                             field_at<std::uint16_t>(file, local + 28);
    const std::string_view member = std::string_view(file).substr(
        std::min(data, file.size()), field_at<std::uint32_t>(file, entry + 20));
    const std::uint32_t crc = crc_of(member, 0xEDB88320);
    put_crc(file, entry + 16, crc);
    put_crc(file, local + 14, crc);
  }
}

/// The three files of a 10x folder are separated by form feeds.
fs::path write_tenx_folder(const fs::path& folder, std::string_view text) {
  fs::create_directory(folder);
  for (const char* name : {"matrix.mtx", "features.tsv", "barcodes.tsv"}) {
    const std::size_t end = std::min(text.find('\f'), text.size());
    write_file(folder / name, text.substr(0, end));
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  return folder;
}

/// What follows a form feed is the .query file beside a LIBSVM file.
std::string_view without_query_file(const fs::path& data, std::string_view text) {
  const fs::path query = data.string() + ".query";
  const std::size_t end = text.find('\f');
  fs::remove(query);
  if (end != std::string_view::npos) write_file(query, text.substr(end + 1));
  return text.substr(0, end);
}

ConvertOptions options_from(std::string_view format, unsigned bits) {
  ConvertOptions options{.format = std::string(format), .sync = false, .threads = 1};
  options.memory_bytes = 1 << 20;
  options.pack = (bits & 1) != 0;
  options.transpose = (bits & 2) != 0;
  if ((bits & 4) != 0) options.dtype = options.pack ? DType::int8 : DType::float16;
  if ((bits & 8) != 0) options.shape = Shape{2, 3};
  if ((bits & 16) != 0) options.label = "y";
  if ((bits & 32) != 0) options.duplicates = Duplicates::error;
  if ((bits & 64) != 0) options.index_base = 0;
  if ((bits & 128) != 0) options.header = options.pack;
  // The bits of options that a format does not take stand for some that only it does.
  if (format == "triplets") options.ids = std::exchange(options.label, {}).has_value();
  if (format == "libsvm") options.label_weights = std::exchange(options.label, {}).has_value();
  if (format == "tns" && std::exchange(options.label, {})) options.samples = 3;
  if (format == "table" && std::exchange(options.index_base, {})) {
    options.empty = options.pack ? EmptyCells::zero : EmptyCells::nan;
    if (options.transpose) options.id_column = "1";
    if (options.duplicates == Duplicates::error) options.drop_columns = {"0"};
  } else if (format == "table" && options.duplicates == Duplicates::error) {
    options.keep = {"all"};
    if (options.pack) options.keep.emplace_back("1");
  }
  if (format == "10x" && std::exchange(options.label, {})) {
    options.keep = {options.pack ? "columns/1" : "all"};
  }
  if (format == "10x" && std::exchange(options.index_base, {})) options.feature_type = "Peaks";
  return options;
}

/// Whether `action` succeeds. Its error must be safe to print.
bool is_accepted(const std::function<void()>& action) {
  const std::optional<Error> error = error_of(action);
  if (!error) return true;
  std::string message = error->what();
  std::erase_if(message, [](char c) { return c == '\n' || c == '\\'; });
  require_that(detail::escaped(message) == message, "not escaped: " + detail::escaped(message));
  return false;
}

void require_all_lines_counted(std::string_view text, const LineCounts& lines) {
  const auto is_plain = [](char c) { return c == '\n' || c == '\t' || (c >= ' ' && c <= '~'); };
  if (!std::ranges::all_of(text, is_plain)) return;
  const auto count = std::ranges::count(text, '\n') + (text.ends_with('\n') ? 0 : 1);
  require_that(lines.data + lines.header + lines.comment + lines.blank == count,
               "the summary has another number of lines");
}

bool converts(std::string_view file, const ConvertOptions& options) {
  static const TempDir directory;
  if (options.format == "libsvm") file = without_query_file(directory / "input", file);
  const fs::path source = options.format == "10x" ? write_tenx_folder(directory / "folder", file)
                                                  : write_file(directory / "input", file);
  const fs::path target = directory / "output.spmap";
  fs::remove(target);

  const SmallDisk disk;
  ConvertSummary summary;
  if (!is_accepted([&] { summary = convert({source}, target, options); })) {
    require_that(!fs::exists(target), "there is output in spite of an error");
    return false;
  }
  const Dataset data = open(target);
  data.verify();
  require_that(data.size() == summary.samples, "the summary has another number of samples");
  if (summary.lines) require_all_lines_counted(file, *summary.lines);
  return true;
}

}  // namespace

bool fuzz_import(std::string_view format, const Bytes& input) {
  if (input.empty()) return false;
  const ConvertOptions options = options_from(format, std::to_integer<unsigned>(input[0]));
  std::string file(reinterpret_cast<const char*>(input.data()) + 1, input.size() - 1);
  if (format == "tfrecord") {
    repair_tfrecord_crcs(file);
  } else if (format == "npz") {
    repair_zip_crcs(file);
  } else if (format != "npy" && format != "10x") {
    // Most inputs are refused, which is far quicker to learn without any file.
    const std::string data = format == "libsvm" ? file.substr(0, file.find('\f')) : file;
    if (!is_accepted([&] { detail::parse_text(data, options); })) return false;
  }
  return converts(file, options);
}

}  // namespace spmap::test
