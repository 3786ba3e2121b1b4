// `spmap update`: reads the files that its flags name, and updates the target with their fields.

#include <unordered_map>

#include "commands.hpp"
#include "convert/binary/npy_field.hpp"
#include "convert/input/places.hpp"
#include "core/fail.hpp"
#include "core/schema.hpp"
#include "dataset/column_merge.hpp"
#include "dataset/updater.hpp"
#include "inspect.hpp"
#include "interruption.hpp"
#include "remote/scope.hpp"
#include "terminal.hpp"

namespace spmap::cli {
namespace {

using Names = std::vector<std::string>;

/// Empty if it has none.
Names sample_names_of(const Dataset& data) {
  if (!data.contains(detail::kSampleNameField)) return {};
  const Field names = data[detail::kSampleNameField];
  return names.schema().content == Content::utf8 ? detail::read_as_text(names) : Names();
}

/// For each of `wanted`, its position in `given`. `item` is "sample" or "column".
std::vector<std::int64_t> match_by_name(const Names& given, const Names& wanted,
                                        const std::string& file, std::string_view item) {
  const auto refuse = [&](std::string_view cause, const std::string& name) {
    detail::fail(ErrorCode::invalid_argument, {.file = file},
                 "its names are not those of the {}s in their order, and cannot be matched: {} {}",
                 item, detail::in_quotes(name), cause);
  };
  constexpr std::int64_t kTaken = -1;
  std::unordered_map<std::string_view, std::int64_t> places;
  for (const std::string& name : given) {
    if (!places.emplace(name, std::ssize(places)).second) refuse("occurs twice in it", name);
  }
  std::vector<std::int64_t> rows;
  for (const std::string& name : wanted) {
    const auto place = places.find(name);
    if (place == places.end()) refuse("is not in it", name);
    if (place->second == kTaken) refuse("occurs twice in the target", name);
    rows.push_back(std::exchange(place->second, kTaken));
  }
  return rows;
}

/// The fields of `file` in the order of `wanted`, if both sides have names.
Dataset open_table(const std::string& file, const Names& wanted, std::string_view item) {
  Dataset data = open(std::filesystem::path(file));
  // A converted table has an "x" even if none of its columns went there.
  if (data.contains("x") && data["x"].schema().sample_shape == Shape{0}) data = data.drop({"x"});
  if (wanted.empty()) return data;
  const Names given = sample_names_of(data);
  if (given.empty()) {
    tell(fmt::format("assumed: {} has no sample_name, and is in the order of the {}s",
                     detail::escaped(file), item));
    return data;
  }
  if (given != wanted) {
    data = data.subset(match_by_name(given, wanted, file, item));
    tell(fmt::format("matched by name: {} of the {} rows of {}", count_text(wanted.size()),
                     count_text(given.size()), detail::escaped(file)));
  }
  return data.drop({std::string(detail::kSampleNameField)});
}

/// Gathers the options that the files of a command stand for.
class SourceReader {
 public:
  /// `stays` has the fields that are not dropped.
  SourceReader(const UpdateCommand& command, Dataset stays)
      : command_(command), stays_(std::move(stays)), options_(command.options) {}

  UpdateOptions read() {
    for (const std::filesystem::path& file : command_.all_fields_of) add_all_fields(file);
    for (const auto& [name, source] : command_.fields) {
      options_.fields.emplace_back(name, read_field(name, source));
    }
    for (const auto& [field, file] : command_.column_data) {
      if (options_.column_data.emplace(field, open_table(file, column_names(field), "column"))
              .second)
        continue;
      throw UsageError("--column-data names the field " + detail::in_quotes(field) + " twice");
    }
    return std::move(options_);
  }

 private:
  Dataset open_samples(const std::string& file) const {
    return open_table(file, sample_names_of(stays_), "sample");
  }

  void add_all_fields(const std::string& file) {
    for (const Field& field : open_samples(file).fields()) {
      // A table's numbers are in "x", and must not take the place of the target's matrix.
      if (field.name() == "x" && stays_.contains("x")) {
        tell(fmt::format("left out: the field 'x' of {0}; to store it, give --field NAME={0}:x",
                         detail::escaped(file)));
      } else {
        options_.fields.emplace_back(field.name(), field);
      }
    }
  }

  Field read_field(const std::string& name, const std::string& source) const {
    if (source.ends_with(".npy")) return detail::read_npy_field(source, command_.target);
    const std::size_t colon = source.rfind(':');
    // The colons of a URL's scheme and port come before its path.
    const std::size_t path_start =
        detail::is_url(source) ? source.find('/', source.find("://") + 3) : 0;
    const bool names_field = colon != source.npos && colon >= path_start &&
                             detail::kind_of_guess(source) == detail::PathKind::missing;
    const std::string file = names_field ? source.substr(0, colon) : source;
    const std::string wanted = names_field ? source.substr(colon + 1) : name;
    // New names of the samples cannot be matched by the old ones.
    const bool takes_names = name == detail::kSampleNameField || wanted == detail::kSampleNameField;
    const Dataset data = takes_names ? open_table(file, {}, "") : open_samples(file);
    if (names_field || data.contains(wanted)) return data[wanted];
    if (data.fields().size() == 1) return data.fields()[0];
    detail::fail(ErrorCode::unknown_field, {.file = file},
                 "there is no field {}; choose one of {} as FILE:FIELD", detail::in_quotes(wanted),
                 detail::names_text(data.schema()));
  }

  /// Those that the field will have.
  Names column_names(const std::string& field) const {
    for (const auto& [name, added] : options_.fields) {
      if (name == field && !added.column_names().empty()) return added.column_names();
    }
    return stays_.contains(field) ? stays_[field].column_names() : Names();
  }

  const UpdateCommand& command_;
  Dataset stays_;
  UpdateOptions options_;
};

void tell_changes(const UpdateOptions& options, const Dataset& stays) {
  for (const std::string& name : options.drop) tell("dropped: " + detail::in_quotes(name));
  for (const auto& [name, field] : options.fields) {
    tell(fmt::format("{}: {}, {}", stays.contains(name) ? "replaced" : "added",
                     detail::in_quotes(name), detail::describe(field.schema())));
  }
  for (const auto& [field, entries] : options.column_data) {
    tell(fmt::format("column data of {}: {}", detail::in_quotes(field),
                     detail::names_text(entries.schema())));
  }
}

}  // namespace

int execute(const UpdateCommand& command) {
  {
    const Interruption interruption;
    // It comes first, to notice a writer that changes the samples while the files are read.
    detail::Updater updater(command.target, command.options.sync);
    const Dataset stays = updater.stored().drop(command.options.drop);
    const UpdateOptions options = SourceReader(command, stays).read();
    updater.commit(options);
    tell_changes(options, stays);
  }
  const Dataset data = open(command.target);
  tell(fmt::format("updated {}: {}, {}", detail::escaped(command.target.string()),
                   count_text(data.fields().size(), "field", "fields"), extent_text(data)));
  return kExitFine;
}

}  // namespace spmap::cli
