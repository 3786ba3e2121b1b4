// `spmap update`: reads the files that its flags name, and gives their fields to update().

#include "spmap/update.hpp"

#include "commands.hpp"
#include "convert/binary/npy_field.hpp"
#include "core/fail.hpp"
#include "dataset/column_merge.hpp"
#include "inspect.hpp"
#include "interruption.hpp"
#include "io/file.hpp"
#include "terminal.hpp"

namespace spmap::cli {
namespace {

constexpr const char* kSampleNames = "sample_name";

bool has_sample_names(const Dataset& data) {
  return data.contains(kSampleNames) && data[kSampleNames].schema().content == Content::utf8;
}

/// Values are matched by position, so names in another order would mean wrong ones.
void require_same_names(const std::vector<std::string>& given,
                        const std::vector<std::string>& stored, const std::filesystem::path& file,
                        std::string_view item) {
  const auto [own, other] = std::ranges::mismatch(given, stored);
  if (own == given.end() || other == stored.end()) return;
  detail::fail(ErrorCode::invalid_argument, {.file = file.string()},
               "values are matched by position, but it has {} where {} {} is {}",
               detail::in_quotes(*own), item, own - given.begin(), detail::in_quotes(*other));
}

/// The file's fields, without the names of its samples if they are those of `stored`.
Dataset open_samples(const std::filesystem::path& file, const Dataset& stored) {
  const Dataset data = open(file);
  if (!has_sample_names(data) || !has_sample_names(stored)) return data;
  require_same_names(detail::read_as_text(data[kSampleNames]),
                     detail::read_as_text(stored[kSampleNames]), file, "sample");
  return data.drop({kSampleNames});
}

Field read_field(const NamedValue& source, const UpdateCommand& command, const Dataset& stored) {
  const auto& [name, text] = source;
  const std::filesystem::path file = text;
  if (file.extension() == ".npy") {
    const bool is_directory = detail::kind_of(command.target) == detail::PathKind::directory;
    return detail::read_npy_field(
        file, (is_directory ? command.target / ".." : command.target.parent_path()) / ".");
  }
  const Dataset data = name == kSampleNames ? open(file) : open_samples(file, stored);
  const std::vector<Field> fields = data.fields();
  if (fields.size() == 1) return fields[0];
  return data[data.contains(name) || !data.contains("x") ? name : "x"];
}

/// The samples of the file are the columns of the field.
Dataset open_columns(const NamedValue& source, const Dataset& stored,
                     const UpdateOptions& options) {
  const auto& [field, file] = source;
  const Dataset data = open(std::filesystem::path(file));
  if (!has_sample_names(data)) return data;
  std::vector<std::string> names;
  for (const auto& [name, added] : options.fields) {
    if (name == field) names = added.column_names();
  }
  if (names.empty() && stored.contains(field)) names = stored[field].column_names();
  require_same_names(detail::read_as_text(data[kSampleNames]), names, file, "column");
  return names.empty() ? data : data.drop({kSampleNames});
}

UpdateOptions options_of(const UpdateCommand& command) {
  UpdateOptions options = command.options;
  const Dataset stored = open(command.target);
  for (const std::filesystem::path& file : command.all_fields_of) {
    for (const Field& field : open_samples(file, stored).fields()) {
      options.fields.emplace_back(field.name(), field);
    }
  }
  for (const NamedValue& source : command.fields) {
    options.fields.emplace_back(source.first, read_field(source, command, stored));
  }
  for (const NamedValue& source : command.column_data) {
    if (options.column_data.emplace(source.first, open_columns(source, stored, options)).second)
      continue;
    throw UsageError("--column-data names the field " + detail::in_quotes(source.first) + " twice");
  }
  return options;
}

}  // namespace

int execute(const UpdateCommand& command) {
  {
    const Interruption interruption;
    update(command.target, options_of(command));
  }
  const Dataset data = open(command.target);
  tell(fmt::format("updated {}: {}, {}", detail::escaped(command.target.string()),
                   count_text(data.fields().size(), "field", "fields"), extent_text(data)));
  return kExitFine;
}

}  // namespace spmap::cli
