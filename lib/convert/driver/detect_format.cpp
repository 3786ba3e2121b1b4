#include "convert/driver/detect_format.hpp"

#include <algorithm>
#include <system_error>

#include "convert/format.hpp"
#include "core/fail.hpp"
#include "dataset/manifest.hpp"

namespace spmap::detail {
namespace {

/// Null for text.
const Format* marked_format(const Input& input) {
  std::string head;
  if (!input.is_directory()) head = input.open().peek(std::size_t{64} << 10);
  const Format* best = nullptr;
  Evidence strongest = Evidence::none;
  for (const Format* format : registered_formats()) {
    if (!format->detect || strongest == Evidence::certain) continue;
    const Evidence evidence = format->detect(input, head);
    if (evidence > strongest) best = format;
    strongest = std::max(strongest, evidence);
  }
  if (best == nullptr && input.is_directory()) {
    fail(ErrorCode::format, {.file = input.name()},
         "the directory is no spmap dataset, 10x folder or Parquet dataset; to convert the files "
         "in it, name them");
  }
  return best;
}

const Format& format_of_content(const Conversion& conversion) {
  const Input& first = conversion.inputs.front();
  const Format* format = marked_format(first);
  for (const Input& input : std::span(conversion.inputs).subspan(1)) {
    if (marked_format(input) == format) continue;
    fail(ErrorCode::format, {.file = input.name()},
         "its format differs from that of {}; convert each, then merge them",
         escaped(first.name()));
  }
  return format != nullptr ? *format : detect_text_format(first, conversion.options);
}

const Format& reader_of(const Format& format, const Input& input) {
  for (const Format* container : registered_formats()) {
    if (container->name != format.container) continue;
    if (!format.import || (!input.is_directory() && marked_format(input) == container)) {
      return *container;
    }
  }
  return format;
}

}  // namespace

void detect_format(Conversion& conversion) {
  const std::string& named = conversion.options.format;
  conversion.format = named.empty() ? &format_of_content(conversion) : &find_input_format(named);
  conversion.reader = &reader_of(*conversion.format, conversion.inputs.front());
}

bool is_dataset_directory(const std::filesystem::path& path) {
  return kind_of(path) == PathKind::directory && kind_of(path / kManifestName) != PathKind::missing;
}

void with_seekable_path(const Input& input,
                        const std::function<void(const std::filesystem::path&)>& read) {
  if (input.is_directory() || input.is_plain_file()) return read(input.path());
  const File copy = input.open_seekable();
  const std::string path = fmt::format("/dev/fd/{}", copy.descriptor());
  try {
    read(path);
  } catch (const Error& error) {
    const std::string_view message = error.what();
    if (!message.starts_with(path)) throw;
    throw Error(error.code(), escaped(input.name()) + std::string(message.substr(path.size())),
                error.system_error_number());
  }
}

}  // namespace spmap::detail
