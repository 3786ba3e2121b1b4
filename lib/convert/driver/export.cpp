#include "convert/driver/export.hpp"

#include <utility>

#include "convert/driver/spmap_input.hpp"
#include "core/fail.hpp"
#include "io/pending_file.hpp"

namespace spmap::detail {
namespace {

/// The spmap file through which other input passes. Its name is removed as soon as it is open.
class Intermediate {
 public:
  explicit Intermediate(const std::filesystem::path& target)
      : target_(target), path_(temporary_path(directory_of(target))) {}

  Dataset write_and_open(Conversion conversion, ConvertSummary& summary) const {
    conversion.target = path_;
    conversion.options.sync = false;
    conversion.options.index_dtype.reset();
    try {
      run_import(conversion, summary);
      Dataset data = open(path_, {.io = conversion.options.io});
      try_remove(path_);
      return data;
    } catch (...) {
      try_remove(path_);
      throw;
    }
  }

  /// With the name that the user knows in place of this file's.
  Error renamed(const Error& error) const {
    std::string message = error.what();
    const std::string own = escaped(path_.native());
    for (auto at = message.find(own); at != std::string::npos; at = message.find(own)) {
      message.replace(at, own.size(), escaped(target_.native()));
    }
    return {error.code(), message, error.system_error_number()};
  }

 private:
  std::filesystem::path target_;
  std::filesystem::path path_;
};

bool is_exported_as_it_is(const Conversion& conversion) {
  const ConvertOptions& options = conversion.options;
  return conversion.format->open && conversion.inputs.size() == 1 && !options.shape &&
         !options.dtype && !options.transpose && !options.skip_damaged && !conversion.like;
}

}  // namespace

void run_export(Conversion conversion, const Format& output, const ConvertOptions& given,
                ConvertSummary& summary) {
  ConvertOptions options = given;
  if ((conversion.format->input_options & kIndexBaseOption) != 0) options.index_base.reset();
  if (!conversion.format->open) options.matrix.reset();
  PendingFile target(conversion.target);
  const Intermediate intermediate(conversion.target);
  try {
    const Dataset data = is_exported_as_it_is(conversion)
                             ? open_spmap_input(conversion.inputs.front(), options.io)
                             : intermediate.write_and_open(std::move(conversion), summary);
    const Field tensor = tensor_field(data, options.matrix);
    output.write({data, tensor.name(), options, target.file(), summary});
    summary.samples = data.size();
  } catch (const Error& error) {
    throw intermediate.renamed(error);
  }
  summary.size_bytes = target.file().regular_size().value_or(0);
  target.publish(options.sync);
}

}  // namespace spmap::detail
