// --align and --source-field. Each input becomes a Dataset, if need be through a temporary file,
// and concatenate() makes one view of them. That view is then converted as any other.

#include <algorithm>
#include <boost/algorithm/string/replace.hpp>
#include <map>
#include <numeric>
#include <unordered_map>
#include <utility>

#include "convert/driver/import.hpp"
#include "convert/driver/join_notes.hpp"
#include "convert/driver/name_merger.hpp"
#include "convert/input/places.hpp"
#include "core/fail.hpp"
#include "core/schema.hpp"
#include "core/values.hpp"
#include "dataset/hints.hpp"
#include "view/align.hpp"
#include "view/concatenate.hpp"

namespace spmap::detail {
namespace {

/// An error unless each column has a key of its own. concatenate() checks that too, but knows
/// neither the user's name for a temporary file nor the option that helps.
void require_keys(const Field& field, const std::string& file, const ConvertOptions& options) {
  const ErrorPlace place{.file = file};
  const Keys keys = at_place(place, [&] { return keys_of(field, options.align_on); });
  const bool has_columns = field.schema().sample_shape != Shape{0};
  if (keys.empty() && has_columns && options.align_on) {
    fail(ErrorCode::format, place, "has no column data {} to align on",
         in_quotes(*options.align_on));
  }
  if (keys.empty() && has_columns)
    fail(ErrorCode::format, place, "has no column names to align by");
  std::unordered_map<std::string_view, std::size_t> columns;
  for (std::size_t column = 0; column < keys.size(); ++column) {
    if (keys[column].empty() && options.align_on)
      continue;  // concatenate() says that it is missing.
    const auto [first, is_new] = columns.try_emplace(keys[column], column);
    if (is_new) continue;
    fail(ErrorCode::format, place,
         "the columns {} and {} both have the {} {}; give --align-on with a key that is unique, "
         "such as gene_ids",
         first->second, column, options.align_on ? escaped(*options.align_on) : "name",
         in_quotes(keys[column]));
  }
}

class Joiner {
 public:
  Joiner(const Conversion& conversion, const Format& output, ConvertSummary& summary)
      : conversion_(conversion), options_(conversion.options), summary_(summary) {
    const bool aligns = options_.align != Align::none;
    if (!aligns) add_group(conversion.inputs);
    for (std::size_t i = 0; aligns && i < conversion.inputs.size(); ++i) {
      add_group({conversion.inputs[i]});
    }
    if (aligns && !options_.keep.empty()) relate_tables();
    std::vector<const Format*> formats;
    for (const Conversion& group : groups_) {
      if (std::ranges::count(formats, group.format) == 0) formats.push_back(group.format);
    }
    const auto takes_base = [](const Format* format) {
      return (format->input_options & kIndexBaseOption) != 0;
    };
    base_is_for_output_ = (output.output_options & kIndexBaseOption) != 0 &&
                          std::ranges::none_of(formats, takes_base);
    matrix_is_a_field_ = std::ranges::all_of(formats, [](auto* format) { return !!format->open; });
    check_taken_by(formats);
  }

  /// Makes the inputs one view.
  Dataset join();
  /// `options` without those that join() has applied.
  ConvertOptions remaining(ConvertOptions options, const Dataset& joined) const;
  /// The name for errors about all inputs.
  std::string name() const {
    const std::vector<Input>& inputs = conversion_.inputs;
    if (inputs.size() == 1) return inputs[0].name();
    return fmt::format("{} and {} more", inputs[0].name(), inputs.size() - 1);
  }
  const std::string& attributes() const { return attributes_; }

 private:
  void add_group(std::vector<Input> inputs);
  void relate_tables();
  void check_taken_by(const std::vector<const Format*>& formats) const;
  void read_groups();
  void check_parts() const;
  Dataset drop_what_earlier_lacks(Dataset data) const;
  Dataset fit_to_earlier(Dataset data) const;

  void note_unshared(const std::string& field) const {
    add_phrase(summary_.left_out,
               fmt::format("the field {}, whose columns the parts do not share", in_quotes(field)));
  }
  Field tensor_of(const Dataset& data) const {
    return tensor_field(data, matrix_is_a_field_ ? options_.matrix : std::nullopt);
  }
  const std::optional<Dataset>& earlier() const {
    return conversion_.appended_to ? conversion_.appended_to : conversion_.like;
  }
  std::string earlier_name() const {
    return conversion_.appended_to ? conversion_.target : options_.like;
  }

  const Conversion& conversion_;
  const ConvertOptions& options_;
  ConvertSummary& summary_;
  /// The inputs that are imported together: each by itself if they are aligned, and otherwise all,
  /// since a guess such as the index base then holds across them.
  std::vector<Conversion> groups_;
  std::vector<Dataset> parts_;                      // One for each input.
  std::map<std::string, std::string> temporaries_;  // The input that each such file stands for.
  std::string attributes_;
  std::multimap<std::string, Error> unknown_keeps_;
  bool base_is_for_output_ = false;
  bool matrix_is_a_field_ = false;
};

void Joiner::add_group(std::vector<Input> inputs) {
  Conversion& group = groups_.emplace_back(Conversion{.inputs = std::move(inputs),
                                                      .target = conversion_.target,
                                                      .options = options_,
                                                      .is_part = true});
  explaining_foreign_format(group.inputs.front(), [&] { choose_format(group); });
  group.options = only_input_options(options_, group.format->input_options);
  if (options_.align != Align::none) {
    group.options.shape.reset();  // It is that of the result.
    if (group.format->open) group.options.dtype.reset();
    group.unknown_keeps = &unknown_keeps_;
    return;
  }
  group.like = conversion_.like;
  group.appended_to = conversion_.appended_to;
  if (group.appended_to && group.appended_to->contains(options_.source_field.value())) {
    group.appended_to = group.appended_to->drop({options_.source_field.value()});
  }
  inherit_index_base(group);
}

// Text has no types, so all tables and the earlier data decide which columns --keep takes, and as
// what.
void Joiner::relate_tables() {
  const std::optional<Dataset>& old = earlier();
  PartContext context{.earlier = old ? &*old : nullptr,
                      .shared_state = std::make_shared<std::any>()};
  const auto is_table = [](const Conversion& group) { return group.reader->name == "table"; };
  for (const Conversion& group : groups_) {
    if (is_table(group)) context.later_inputs.push_back(&group.inputs.front());
  }
  for (Conversion& group : groups_) {
    if (!is_table(group)) continue;
    context.later_inputs.erase(context.later_inputs.begin());
    group.context = context;
  }
}

void Joiner::check_taken_by(const std::vector<const Format*>& formats) const {
  ConvertOptions options = options_;
  if (base_is_for_output_) options.index_base.reset();
  check_input_options(options, formats);
}

void Joiner::read_groups() {
  std::vector<const Format*> formats;
  for (Conversion& group : groups_) {
    // Among other formats, --matrix names what becomes their "x".
    if (group.format->open && !matrix_is_a_field_) group.options.matrix.reset();
    summary_.format = group.format->name;
    explaining_foreign_format(group.inputs.front(), [&] {
      const ImportedData imported = open_or_import(group, summary_);
      if (imported.samples_by_input.empty()) {
        fail(ErrorCode::format, {.file = name()},
             "their rows are numbered across the files, so --source-field cannot tell them apart");
      }
      if (!imported.temporary.empty()) temporaries_[imported.temporary] = group.inputs[0].name();
      std::int64_t first = 0;
      for (const std::int64_t samples : imported.samples_by_input) {
        const bool is_all = samples == imported.data.size();
        parts_.push_back(is_all ? imported.data : imported.data.slice(first, first + samples));
        first += samples;
      }
    });
    const std::string& file = group.inputs.front().name();
    if (options_.align != Align::none) require_keys(tensor_of(parts_.back()), file, options_);
    for (const std::string& key : merge_attributes(attributes_, parts_.back().attributes())) {
      add_phrase(summary_.left_out, differing_attribute(key, file));
    }
    // Only now is it known which format an HDF5 file holds.
    const Format* format =
        summary_.format == group.format->name ? group.format : &find_input_format(summary_.format);
    if (std::ranges::count(formats, format) == 0) formats.push_back(format);
  }
  check_taken_by(formats);
  summary_.format.clear();
  for (const Format* format : formats) {
    summary_.format += (summary_.format.empty() ? "" : ", ") + format->name;
  }
}

void Joiner::check_parts() const {
  const auto choosing = std::ranges::count_if(groups_, [](const Conversion& group) {
    return !group.options.keep.empty() && !group.format->open;
  });
  for (const auto& [name, error] : unknown_keeps_) {
    const auto repeats = std::ranges::count(options_.keep, name);
    if (std::cmp_greater_equal(unknown_keeps_.count(name), choosing * repeats)) throw Error(error);
  }
  const auto has_labels = [](const Dataset& part) { return part.contains(kLabelField); };
  if (options_.label && !options_.transpose && std::ranges::none_of(parts_, has_labels)) {
    fail(ErrorCode::format, {.file = name()}, "no input has the label {}",
         in_quotes(*options_.label));
  }
  for (std::size_t i = 0; options_.source_field && i < parts_.size(); ++i) {
    if (!parts_[i].contains(*options_.source_field)) continue;
    fail(ErrorCode::format, {.file = conversion_.inputs[i].name()},
         "has a field {} already; give --source-field another name",
         in_quotes(*options_.source_field));
  }
}

// The fields of a dataset are fixed. Without --keep, one that it lacks is a mistake in the options,
// and so an error later.
Dataset Joiner::drop_what_earlier_lacks(Dataset data) const {
  const Dataset& old = conversion_.appended_to.value();
  for (const FieldSchema& field : data.schema()) {
    const bool is_extra = !options_.keep.empty() && !old.fields().empty() &&
                          !old.contains(field.name) && field.name != options_.source_field &&
                          field.name != tensor_of(data).name();
    if (is_extra) {
      add_phrase(summary_.left_out, fmt::format("the field {}, which {} lacks",
                                                in_quotes(field.name), escaped(earlier_name())));
    } else if (is_left_out_by_aligning(field.name, {old, data})) {
      note_unshared(field.name);
    } else {
      continue;
    }
    data = data.drop({field.name});
  }
  return data;
}

// A union with none of the earlier samples puts the earlier columns first. When appending, it also
// fills the fields that the inputs lack.
Dataset Joiner::fit_to_earlier(Dataset data) const {
  const Dataset& old = earlier().value();
  const bool appends = conversion_.appended_to.has_value();
  if (appends) data = drop_what_earlier_lacks(data);
  std::vector<std::string> wanted;
  std::vector<std::string> shared;
  for (const FieldSchema& field : data.schema()) {
    // It follows the columns of "x", though the earlier data has no such layer.
    if (field.name.starts_with(kLayersPrefix) && !old.contains(field.name)) {
      shared.push_back(field.name);
    }
  }
  for (const Field& field : old.fields()) {
    const std::string& field_name = field.name();
    const bool has_keys =
        !keys_of(field, options_.align_on).empty() || !field.column_names().empty();
    if (data.contains(field_name) ? has_keys : appends) wanted.push_back(field_name);
    if (appends && !data.contains(field_name) && field.kind() == FieldKind::dense &&
        field.dtype() < DType::float16 && field.category_names().empty() &&
        !holds_times(field.schema())) {
      fail(ErrorCode::format, {.file = name()},
           "lacks the field {} of {}, whose {} values cannot be missing", in_quotes(field_name),
           escaped(earlier_name()), name_of(field.dtype()));
    }
    if (data.contains(field_name) && has_keys) shared.push_back(field_name);
  }
  const Dataset fitted =
      concatenate({old.select(wanted).slice(0, 0), data.select(shared)},
                  {.align = Align::union_, .align_on = options_.align_on.value_or("")});
  for (Field field : fitted.fields()) {
    const Field stored =
        old.contains(field.name()) ? old[field.name()] : earlier_tensor(old, options_);
    const std::int64_t width = width_of(stored.schema());
    const std::int64_t added = width_of(field.schema()) - width;
    if (added > 0 && options_.align == Align::intersection) {
      std::vector<std::int64_t> columns(static_cast<std::size_t>(width));
      std::iota(columns.begin(), columns.end(), 0);
      field = field.select_columns(columns);
    } else if (added > 0 && !(appends && stored.has_open_width())) {
      Keys keys = keys_of(field, options_.align_on);
      if (keys.empty()) keys = field.column_names();
      fail(ErrorCode::format, {.file = name(), .field = field.name()},
           "the width of {} is fixed, and it lacks {} of the columns, such as {}; give --align "
           "intersection to leave those out",
           escaped(earlier_name()), added, in_quotes(keys.at(width)));
    }
    data = data.assign({{field.name(), field}});
  }
  return data;
}

Dataset Joiner::join() {
  const bool aligns = options_.align != Align::none;
  const bool follows_earlier = aligns && earlier().has_value();
  if (follows_earlier) require_keys(earlier_tensor(*earlier(), options_), earlier_name(), options_);
  read_groups();
  check_parts();
  ConcatenateOptions how{.align = follows_earlier ? Align::union_ : options_.align,
                         .align_on = options_.align_on.value_or(""),
                         .source_field = options_.source_field.value_or("")};
  std::vector<std::filesystem::path> paths;
  for (const Input& input : conversion_.inputs) paths.emplace_back(unquoted_name(input.name()));
  how.part_names = distinct_file_names(std::move(paths));
  try {
    Dataset joined = concatenate(parts_, how);
    for (const Dataset& part : parts_) {
      for (const FieldSchema& field : part.schema()) {
        if (!joined.contains(field.name)) note_unshared(field.name);
      }
    }
    if (follows_earlier) joined = fit_to_earlier(joined);
    for (std::size_t i = 0; aligns && i < parts_.size(); ++i) {
      note_what_aligning_changes({parts_[i], tensor_of(parts_[i]), conversion_.inputs[i].name()},
                                 joined, tensor_of(joined), options_, summary_);
    }
    return joined;
  } catch (const Error& error) {
    if (error.code() == ErrorCode::io || error.code() == ErrorCode::corrupt) throw;
    // It is a fault of the data, not of the options, and may name temporary files.
    ErrorPlace place = error.place();
    std::string cause = error.cause();
    if (place.file.empty()) place.file = name();
    for (const auto& [temporary, input] : temporaries_) {
      if (place.file == temporary) place.file = input;
      boost::replace_all(cause, escaped(temporary), escaped(input));
    }
    throw Error(ErrorCode::format, std::move(place), std::move(cause));
  }
}

ConvertOptions Joiner::remaining(ConvertOptions options, const Dataset& joined) const {
  if (options.dtype == tensor_of(joined).dtype()) options.dtype.reset();
  options.format.clear();
  options.transpose = false;
  options.align = Align::none;
  options.align_on.reset();
  options.source_field.reset();
  if (!options.keep.empty()) options.keep = {"all"};
  return only_input_options(std::move(options),
                            kKeepOption | (base_is_for_output_ ? kIndexBaseOption : kEveryFormat) |
                                (matrix_is_a_field_ ? kMatrixOption : kEveryFormat));
}

}  // namespace

Conversion join_inputs(const Conversion& conversion, const Format& output, ConvertOptions& options,
                       ConvertSummary& summary) {
  Joiner joiner(conversion, output, summary);
  const Dataset joined = joiner.join();
  // More inputs are likely to follow in a directory, and to bring more columns.
  const bool may_grow = options.align == Align::union_ && !conversion.options.shape &&
                        (options.append || options.shard_size_bytes != 0);
  options = joiner.remaining(options, joined);
  Conversion rest{.inputs = {Input(joined, joiner.name())},
                  .target = conversion.target,
                  .options = joiner.remaining(conversion.options, joined),
                  .like = conversion.like,
                  .appended_to = conversion.appended_to,
                  .attributes = joiner.attributes()};
  for (const Field& field : joined.fields()) {
    if (may_grow && field.kind() == FieldKind::sparse && field.shape().size() == 2 &&
        !field.column_names().empty()) {
      rest.open_fields.push_back(field.name());
    }
  }
  return rest;
}

}  // namespace spmap::detail
