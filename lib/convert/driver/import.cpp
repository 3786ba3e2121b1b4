// Stacks the samples of all inputs, gives them the wanted shape and type, and writes them.
//
// Each input is read once. While the plan is known, what an importer gives goes straight to the
// writer: as rows, or as entries that the writer sorts. If the shape or the number of samples shows
// only at the end, entries wait in a spool. When a late line corrects the plan (the first index 0,
// list of labels or row out of order), what was written is taken back, changed and written anew.

#include "convert/driver/import.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

#include "convert/driver/entries.hpp"
#include "convert/driver/import_output.hpp"
#include "convert/driver/name_merger.hpp"
#include "convert/driver/transposer.hpp"
#include "convert/limits.hpp"
#include "core/fail.hpp"
#include "core/layouts.hpp"
#include "core/schema.hpp"
#include "dataset/hints.hpp"
#include "spmap/progress.hpp"

namespace spmap::detail {
namespace {

constexpr const char* kUnsuitedNames = "the column names, which are for samples of another shape";
constexpr const char* kUnsuitedData = "the column data, which is for samples of another shape";

Tensor* tensor_in(Batch& batch, std::string_view name) {
  const auto found = std::ranges::find(batch.fields, name, &Batch::Field::first);
  return found == batch.fields.end() ? nullptr : &found->second;
}

/// `numbers` as int64 values that may be changed.
std::span<std::int64_t> writable_integers(Array& numbers) {
  numbers = copy_of(cast(numbers, DType::int64));
  return numbers.as_mutable<std::int64_t>();
}

ImportJob job_for(const Conversion& conversion, const Input& input, const ConvertOptions& options,
                  ImportSink& sink, std::shared_ptr<std::any> state) {
  const auto& earlier = conversion.appended_to ? conversion.appended_to : conversion.like;
  return {.input = input,
          .options = options,
          .sink = sink,
          .earlier = earlier ? &*earlier : nullptr,
          .earlier_index_base = conversion.earlier_index_base,
          .appends = conversion.appended_to.has_value(),
          .shared_state = std::move(state)};
}

/// Looks for one entry in text, and throws at its second line.
class DuplicateFinder final : public ImportSink {
 public:
  explicit DuplicateFinder(Shape coordinates) : wanted_(std::move(coordinates)) {}

  void search(const Format& format, const ImportJob& job) {
    input_name_ = job.input.name();
    format.import(job);
  }

  void add_entry_lines(const Array& coordinates, const Array& values,
                       const LineOfEntry& line_of) override {
    const std::size_t rank = wanted_.size();
    const auto numbers = coordinates.as<std::int64_t>();
    if (numbers.size() != values.size() * rank) return;
    for (std::size_t entry = 0; entry < values.size(); ++entry) {
      if (!std::ranges::equal(numbers.subspan(entry * rank, rank), wanted_)) continue;
      if (!first_place_.empty()) {
        const Shape in_sample(wanted_.begin() + 1, wanted_.end());
        fail(ErrorCode::format,
             {.file = input_name_, .line = line_of(entry), .duplicate = in_sample},
             "a duplicate of the entry in {}", first_place_);
      }
      first_place_ = fmt::format("{}, line {}", escaped(input_name_), line_of(entry));
    }
  }

 private:
  Shape wanted_;
  std::string input_name_;
  std::string first_place_;
};

/// The sink of all inputs. Its errors name the input, and are never invalid_argument.
class ImportWriter final : public ImportSink {
 public:
  ImportWriter(const Conversion& conversion, ConvertSummary& summary)
      : conversion_(conversion),
        summary_(summary),
        output_(conversion),
        attributes_(conversion.attributes) {
    if (conversion.appended_to) names_.start_from(*conversion.appended_to, true);
    if (conversion.like) names_.start_from(*conversion.like, false);
  }

  void start_input(const Input& input);
  /// `width` is that of a transposed matrix whose plan had none.
  void end_input(std::optional<std::int64_t> width);
  void finish();
  std::vector<std::int64_t> samples_by_input() const;
  /// If `error` is about a duplicate entry, throws one that names its two lines.
  void name_duplicate_lines(const Error& error) const;

  void begin(ImportPlan plan) override;
  void extend(const Batch& batch) override;
  void add_entries(const Array& coordinates, const Array& values) override;
  void start_indices_at_zero() override;
  void make_label_lists(DType dtype) override;
  void set_column_names(std::vector<std::string> names) override;
  void set_column_data(std::string_view field, const Dataset& data) override;
  void add_attributes(const std::string& json) override;

  void set_other_column_names(std::string_view field, std::vector<std::string> names) override {
    const auto width = plan_.least_widths.find(std::string(field));
    const bool are_partial = width != plan_.least_widths.end() && std::ssize(names) < width->second;
    naming_input([&] { names_.set_columns(field, std::move(names), are_partial); });
  }
  void set_category_names(std::string_view field, const std::vector<std::string>& names) override {
    names_.set_categories(field, names);
  }
  void note_assumed(std::string phrase) override {
    add_phrase(summary_.assumed, std::move(phrase));
  }
  void note_left_out(std::string phrase) override {
    add_phrase(summary_.left_out, std::move(phrase));
  }
  void note_unknown_keep(std::string name, std::string cause) override {
    Error error(ErrorCode::format, {.file = name_}, std::move(cause));
    if (conversion_.unknown_keeps == nullptr) throw Error(error);
    conversion_.unknown_keeps->emplace(std::move(name), std::move(error));
  }
  void note_lost(const Damage& damage) override { summary_.lost.push_back(damage); }
  void note_lines(const LineCounts& lines) override {
    const LineCounts old = summary_.lines.value_or(LineCounts());
    summary_.lines = {old.data + lines.data, old.header + lines.header, old.comment + lines.comment,
                      old.blank + lines.blank};
  }
  std::size_t batch_bytes() const noexcept override {
    return std::clamp<std::size_t>(conversion_.options.memory_bytes / 32, 16 << 10, 8 << 20);
  }

 private:
  /// An input that has begun.
  struct Part {
    const Input* input;
    std::int64_t first_sample;
    Shape sample_shape;
    bool guesses_index_base;
  };
  /// Changes one batch that was taken back. Its rows, if it has any, start at `first_sample`.
  using Change = std::function<void(Batch& batch, std::int64_t first_sample)>;

  template <class Step>
  void naming_input(const Step& step) {
    try {
      step();
    } catch (const Error& error) {
      if (error.code() == ErrorCode::io || error.code() == ErrorCode::corrupt) throw;
      ErrorPlace place = error.place();
      place.file = name_;  // The writer blames its own file for what it is given.
      throw Error(ErrorCode::format, std::move(place), error.cause());
    }
  }

  const FieldSchema& given_tensor() const { return plan_.schema[plan_.tensor]; }
  const FieldSchema& stored_tensor() const { return output_.options().schema[stored_position_]; }
  FieldSchema& stored_tensor() { return output_.options().schema[stored_position_]; }
  const std::optional<Shape>& wanted_shape() const {
    return conversion_.options.shape ? conversion_.options.shape : declared_shape_;
  }
  /// Whether the tensor goes to the writer as entries, rather than as rows.
  bool sorts() const { return !output_.options().unordered_fields.empty(); }
  std::size_t part_of(std::int64_t sample) const {
    return std::ranges::upper_bound(parts_, sample, {}, &Part::first_sample) - parts_.begin() - 1;
  }

  /// Whether the stored tensor has the input's columns, of which there are `count`.
  bool keeps_columns(std::int64_t count) const;
  void note_relation_to_earlier_data();
  void note_what_is_replaced();
  void drop_outdated_hints();
  void begin_first(Schema schema);
  void begin_later(const Schema& schema);
  void start_sorting();
  void keep_declared_width(Shape& stored) const;
  void fit_to_stored_shape(Tensor& tensor, std::int64_t first_sample) const;
  void take_batch(Batch batch);
  void take_entries(Array coordinates, const Array& values);
  void add_again(BatchSpool& taken_back, const Change& change = {});
  void shift_rows(Tensor& rows, std::int64_t first_sample) const;
  Shape final_sample_shape();

  const Conversion& conversion_;
  ConvertSummary& summary_;
  ImportOutput output_;
  NameMerger names_;
  std::string attributes_;
  std::vector<Part> parts_;
  std::size_t stored_position_ = 0;  // Of the tensor, in the output's schema.
  std::int64_t samples_ = 0;         // Of the inputs that have ended.
  std::int64_t entries_ = 0;
  bool has_input_without_fields_ = false;
  bool shares_samples_ = false;
  bool drops_sample_axis_ = false;
  /// The shape of a sample, if some inputs declare it and others do not.
  std::optional<Shape> declared_shape_;
  std::optional<std::int64_t> width_at_end_;
  /// The largest coordinates of entries, plus 1. That of the samples is for the current input,
  /// unless the inputs share their samples.
  Shape extent_;

  // Of the current input.
  const Input* input_ = nullptr;
  std::string name_;
  ImportPlan plan_;  // That of the last input that had one.
  bool has_begun_ = false;
  std::int64_t batch_samples_ = 0;
  std::optional<RowCollector> collector_;  // While its entries come row by row.
};

void ImportWriter::start_input(const Input& input) {
  input_ = &input;
  name_ = input.name();
  has_begun_ = false;
  batch_samples_ = 0;
}

void ImportWriter::begin(ImportPlan plan) {
  if (!plan.format.empty()) {
    if (!conversion_.is_part)
      check_input_options(conversion_.options, find_input_format(plan.format));
    summary_.format = plan.format;
  }
  if (plan.schema.empty() && plan.samples == 0) {
    has_input_without_fields_ = true;
    return;
  }
  naming_input([&] {
    if (has_begun_ || plan.tensor >= plan.schema.size()) {
      fail(ErrorCode::invalid_argument, "an importer must begin once, with at least one field");
    }
    plan_ = std::move(plan);
    has_begun_ = true;
    if (!plan_.has_sample_axis) plan_.samples = 1;
    // Other fields would have to wait for the collected rows.
    plan_.may_be_in_row_order &= plan_.schema.size() == 1;
    const FieldSchema& given = given_tensor();
    if (plan_.index_rule && given.index_base != plan_.index_rule) {
      plan_.schema[plan_.tensor].internal.index_base_given_for = conversion_.format->name;
    }
    note_relation_to_earlier_data();
    drop_outdated_hints();
    parts_.push_back({input_, samples_, given.sample_shape, plan_.guesses_index_base});
    Schema schema = target_schema(plan_.schema, plan_.tensor, wanted_shape(), conversion_);
    if (parts_.size() == 1) {
      begin_first(std::move(schema));
    } else {
      begin_later(schema);
    }
    names_.begin_input(plan_.schema);
    if (!sorts() && plan_.may_be_in_row_order) {
      collector_.emplace(given.sample_shape.at(0), given.dtype, batch_bytes(), [this](Tensor rows) {
        take_batch({{given_tensor().name, std::move(rows)}});
      });
    } else if (!sorts() && plan_.unordered) {
      start_sorting();
    }
    extent_.resize(given.sample_shape.size() + 1);
    if (!shares_samples_) extent_[0] = 0;
  });
}

void ImportWriter::note_relation_to_earlier_data() {
  const std::optional<int> base = given_tensor().index_base;
  if (base && conversion_.earlier_index_base && base != conversion_.earlier_index_base) {
    note_assumed(fmt::format(
        "indices start at {0} here, though at {1} in the source of the earlier data; if they start "
        "at {1} here too, give --index-base {1}",
        *base, *conversion_.earlier_index_base));
  }
  if (plan_.shares_samples && conversion_.appended_to && conversion_.appended_to->size() > 0) {
    note_assumed(fmt::format(
        "the rows are numbered anew, as samples from {} on; to merge entries into the same rows, "
        "convert all files in one call",
        conversion_.appended_to->size()));
  }
}

// An append puts its attributes and column data in the place of the dataset's. Whoever gives --keep
// wants to hear of that.
void ImportWriter::note_what_is_replaced() {
  if (!conversion_.appended_to || conversion_.options.keep.empty()) return;
  std::string known = conversion_.appended_to->attributes();
  for (const std::string& key : merge_attributes(known, attributes_)) {
    note_left_out(fmt::format("the dataset's earlier attribute {}", in_quotes(key)));
  }
  for (const Field& field : conversion_.appended_to->fields()) {
    const std::optional<Dataset>& added = names_.column_data(field.name());
    if (!added) continue;
    for (const std::string& entry : differing_entries(field.column_data(), *added, true)) {
      note_left_out(fmt::format("the dataset's earlier column data {}", in_quotes(entry)));
    }
  }
}

void ImportWriter::drop_outdated_hints() {
  FieldSchema& tensor = plan_.schema[plan_.tensor];
  const ConvertOptions& options = conversion_.options;
  if (options.dtype.value_or(tensor.dtype) != tensor.dtype) drop_value_hints(tensor.hints);
  if (options.shape && options.shape->size() != tensor.sample_shape.size()) {
    for (const char* key : {"column_index_name", "layout"}) set_text_hint(tensor.hints, key, "");
  }
}

void ImportWriter::begin_first(Schema schema) {
  const ConvertOptions& options = conversion_.options;
  shares_samples_ = plan_.shares_samples;
  stored_position_ = find_field(schema, given_tensor().name) - schema.data();
  drops_sample_axis_ = !plan_.has_sample_axis && conversion_.inputs.size() == 1 &&
                       schema.size() == 1 && schema[0].sample_shape.size() == 1 &&
                       !options.append && options.shard_size_bytes == 0 && !conversion_.is_part;
  output_.options().schema = std::move(schema);
  output_.options().internal.least_widths = plan_.least_widths;
  // That of the tensor counts columns of the input's shape.
  if (options.shape) output_.options().internal.least_widths.erase(given_tensor().name);
  if (drops_sample_axis_) start_sorting();
}

void ImportWriter::begin_later(const Schema& schema) {
  const std::string first_name = escaped(conversion_.inputs.front().name());
  const auto require_fit = [&](const Schema& given) {
    require_same_fields(given, output_.options().schema, first_name);
    if (plan_.shares_samples != shares_samples_ ||
        (shares_samples_ && given_tensor().sample_shape != parts_.front().sample_shape)) {
      fail(ErrorCode::invalid_argument, "its rank, or whether it declares a shape, differs from {}",
           first_name);
    }
  };
  // One input's declared shape holds for those that declare none.
  const FieldSchema& tensor = *find_field(schema, given_tensor().name);
  FieldSchema& stored = stored_tensor();
  if (wanted_shape() || tensor.name != stored.name || grows(stored) == grows(tensor)) {
    return require_fit(schema);
  }
  const bool was_open = grows(stored);
  declared_shape_ = (was_open ? tensor : stored).sample_shape;
  const Shape earlier_shape = std::exchange(stored.sample_shape, *declared_shape_);
  require_fit(target_schema(plan_.schema, plan_.tensor, declared_shape_, conversion_));
  if (!was_open) return;
  const bool is_reshaped =
      !std::ranges::equal(inner_sizes(earlier_shape), inner_sizes(stored.sample_shape));
  const std::int64_t columns = is_reshaped ? -1 : width_of(stored);
  if (names_.drop_columns_unless(stored.name, columns)) note_left_out(kUnsuitedNames);
  if (names_.drop_column_data_unless(stored.name, columns)) note_left_out(kUnsuitedData);
  if (output_.is_spooling()) return;
  BatchSpool written = output_.take_back();
  try {
    add_again(written);
  } catch (const Error& error) {
    if (error.sample()) name_ = parts_[part_of(*error.sample())].input->name();
    throw;
  }
}

void ImportWriter::start_sorting() {
  BatchSpool rows = output_.take_back();
  WriteOptions& options = output_.options();
  options.unordered_fields = {stored_tensor().name};
  const Shape& given = given_tensor().sample_shape;
  Shape& stored = stored_tensor().sample_shape;
  const bool width_comes_at_end =
      conversion_.options.transpose && !is_fully_known(given) && !shares_samples_;
  const bool knows_shape = is_fully_known(inner_sizes(stored)) && !width_comes_at_end &&
                           (is_fully_known(inner_sizes(given)) || given.size() == stored.size());
  // The writer learns of trailing empty samples only from a count that it is given at the start.
  const bool knows_samples = shares_samples_ || conversion_.inputs.size() == 1;
  if (knows_shape && knows_samples && !drops_sample_axis_) {
    keep_declared_width(stored);
    options.samples = plan_.samples;
  } else {
    output_.start_spooling();
  }
  add_again(rows);
}

// Entries carry no shape, so an open width would end at the last column that has one. A shard of
// a fixed width widens the dataset, and leaves it open.
void ImportWriter::keep_declared_width(Shape& stored) const {
  if (!conversion_.appended_to || stored.empty() || stored[0] != kAnySize) return;
  std::int64_t widest = 0;
  for (const Part& part : parts_) {
    const Shape given = width_at_end_ ? Shape{*width_at_end_} : part.sample_shape;
    if (!is_fully_known(given)) return;
    if (!given.empty()) widest = std::max(widest, stored_sample_shape(given, stored)[0]);
  }
  const Field earlier = (*conversion_.appended_to)[given_tensor().name];
  if (widest > width_of(earlier.schema())) stored[0] = widest;
}

void ImportWriter::fit_to_stored_shape(Tensor& tensor, std::int64_t first_sample) const {
  const Shape& stored = stored_tensor().sample_shape;
  if (!wanted_shape() || tensor.layout == Layout::ragged) return;
  if (tensor.layout == Layout::coo) {
    check_structure(tensor, {first_sample});
    tensor = to_csr(tensor, {first_sample});
  }
  Shape shape = with_sample_axis(tensor.samples(), stored);
  if (!is_fully_known(stored)) {
    const std::int64_t size = product(inner_sizes(tensor.shape));
    const std::int64_t inner = std::max<std::int64_t>(product(inner_sizes(stored)), 1);
    shape[1] = size / inner + (size % inner != 0 ? 1 : 0);
  }
  tensor.shape = std::move(shape);  // The writer checks the arrays against it.
}

void ImportWriter::extend(const Batch& batch) {
  naming_input([&] {
    if (!has_begun_) fail(ErrorCode::invalid_argument, "an importer must call begin() first");
    take_batch(batch);
  });
}

void ImportWriter::take_batch(Batch batch) {
  const std::int64_t samples = batch.samples();
  names_.recode(batch);
  const auto tensor = std::ranges::find(batch.fields, given_tensor().name, &Batch::Field::first);
  if (tensor != batch.fields.end() && sorts()) {
    Array coordinates = coordinates_of(tensor->second, batch_samples_);
    take_entries(std::move(coordinates), tensor->second.values);
    batch.fields.erase(tensor);
  } else if (tensor != batch.fields.end()) {
    fit_to_stored_shape(tensor->second, samples_ + batch_samples_);
    entries_ += std::ssize(tensor->second.values);
  }
  if (!batch.fields.empty()) output_.add(batch);
  batch_samples_ += samples;
}

void ImportWriter::add_entries(const Array& coordinates, const Array& values) {
  naming_input([&] {
    if (!has_begun_ || !plan_.unordered) {
      fail(ErrorCode::invalid_argument, "an importer of entries must begin with an unordered plan");
    }
    Array wide = cast(coordinates, DType::int64);
    if (collector_) {
      if (collector_->add(wide.as<std::int64_t>(), values)) return;
      start_sorting();
      take_entries(collector_->held_coordinates(), collector_->held_values());
      collector_.reset();
    }
    take_entries(std::move(wide), values);
  });
}

void ImportWriter::take_entries(Array coordinates, const Array& values) {
  const Shape shape =
      with_sample_axis(plan_.samples.value_or(kAnySize), given_tensor().sample_shape);
  if (coordinates.size() != values.size() * shape.size()) {
    fail(ErrorCode::invalid_argument, "{} coordinates do not suit {} entries of rank {}",
         coordinates.size(), values.size(), shape.size());
  }
  if (values.empty()) return;
  Tensor entries{Layout::coo, shape, {}, std::move(coordinates), values};
  grow_extent(entries, extent_);
  entries.indices = with_samples_shifted(entries, shares_samples_ ? 0 : samples_);
  entries.shape[0] = kAnySize;
  entries_ += std::ssize(values);
  // Taking entries back from the writer costs a pointer for each sample. Until there are enough
  // entries to allow that many samples, they wait in the spool.
  if (parts_.back().guesses_index_base && !output_.is_spooling() &&
      !is_in_proportion(extent_[0], entries_)) {
    BatchSpool written = output_.take_back();
    output_.start_spooling();
    add_again(written);
  }
  output_.add({{kEntriesField, std::move(entries)}});
}

void ImportWriter::add_again(BatchSpool& taken_back, const Change& change) {
  const std::string& name = stored_tensor().name;
  std::int64_t next_sample = 0;
  std::uint64_t done = 0;
  const auto add = [&](Batch& batch, std::int64_t first_sample) {
    if (change) change(batch, first_sample);
    if (Tensor* rows = tensor_in(batch, name)) fit_to_stored_shape(*rows, first_sample);
    done += batch.fields.front().second.values.size();
    output_.add(batch);
  };
  for (Batch batch; taken_back.pop(batch);) {
    const std::int64_t first_sample = next_sample;
    Tensor* rows = tensor_in(batch, name);
    if (rows != nullptr) next_sample += rows->samples();
    if (rows != nullptr && sorts()) {
      rows->shape = {rows->samples(), product(inner_sizes(rows->shape))};
      Array coordinates = coordinates_of(*rows, first_sample);
      const Tensor entries{Layout::coo, {kAnySize, kAnySize}, {}, coordinates, rows->values};
      Batch alone{{kEntriesField, entries}};
      if (!entries.values.empty()) add(alone, first_sample);
      std::erase_if(batch.fields, [&](const Batch::Field& field) { return field.first == name; });
    }
    if (!batch.fields.empty()) add(batch, first_sample);
    ProgressScope::report({sorts() ? "sorting" : "rewriting", done, 0});
  }
}

/// Adds 1 to the flat indices of those rows whose inputs guessed their base.
void ImportWriter::shift_rows(Tensor& rows, std::int64_t first_sample) const {
  const auto indices = writable_integers(rows.indices);
  std::int64_t width = 0;
  for (std::int64_t row = 0, entry = 0; row < rows.samples(); ++row) {
    const std::int64_t shift = parts_[part_of(first_sample + row)].guesses_index_base ? 1 : 0;
    for (const std::int64_t end = integer_at(rows.indptr, row + 1); entry < end; ++entry) {
      indices[entry] += shift;
      if (indices[entry] == kInt64Max) fail(ErrorCode::format, "an index is past the limit");
      width = std::max(width, indices[entry] + 1);
    }
  }
  rows.shape = {rows.samples(), width};
}

void ImportWriter::start_indices_at_zero() {
  if (std::ranges::none_of(parts_, &Part::guesses_index_base)) return;
  naming_input([&] {
    const bool was_spooling = output_.is_spooling();
    BatchSpool given = output_.take_back();
    if (was_spooling) output_.start_spooling();
    if (parts_.front().guesses_index_base && !conversion_.appended_to) {
      stored_tensor().index_base = 0;
    }
    if (plan_.guesses_index_base) plan_.schema[plan_.tensor].index_base = 0;

    // As entries, the indices are the samples of a transposed matrix, or both axes of one whose
    // inputs share their samples. An input that has entries then gains a sample at its start, and
    // that moves the inputs after it. `shifts` has the sum so far for each input.
    std::vector<std::int64_t> shifts(parts_.size(), shares_samples_ ? 1 : 0);
    const std::int64_t end = samples_ + (has_begun_ ? extent_[0] : 0);
    for (std::size_t i = 0; sorts() && !shares_samples_ && i < parts_.size(); ++i) {
      const std::int64_t part_end = i + 1 < parts_.size() ? parts_[i + 1].first_sample : end;
      const bool gains = parts_[i].guesses_index_base && part_end > parts_[i].first_sample;
      shifts[i] = (i == 0 ? 0 : shifts[i - 1]) + (gains ? 1 : 0);
    }
    add_again(given, [&](Batch& batch, std::int64_t first_sample) {
      if (Tensor* rows = tensor_in(batch, stored_tensor().name)) shift_rows(*rows, first_sample);
      Tensor* entries = tensor_in(batch, kEntriesField);
      if (entries == nullptr) return;
      const auto pairs = writable_integers(entries->indices);
      for (std::size_t i = 0; i < pairs.size(); i += 2) {
        pairs[i] += shifts[part_of(pairs[i])];
        pairs[i + 1] += shares_samples_ ? 1 : 0;
      }
    });

    if (shares_samples_) {
      for (std::int64_t& size : extent_) size += size > 0 && size < kInt64Max ? 1 : 0;
    } else if (sorts()) {
      for (std::size_t i = 1; i < parts_.size(); ++i) parts_[i].first_sample += shifts[i - 1];
      samples_ = has_begun_ ? parts_.back().first_sample : samples_ + shifts.back();
      if (parts_.back().guesses_index_base && extent_[0] > 0) ++extent_[0];
    }
    for (Part& part : parts_) part.guesses_index_base = false;
  });
}

void ImportWriter::make_label_lists(DType dtype) {
  if (parts_.empty()) return;
  const FieldSchema lists{std::string(kLabelField), FieldKind::ragged, dtype, {kAnySize}};
  const auto put_lists = [&](Schema& schema) {
    const auto labels = std::ranges::find(schema, kLabelField, &FieldSchema::name);
    *(labels != schema.end() ? labels : schema.emplace(schema.begin() + 1)) = lists;
  };
  naming_input([&] {
    put_lists(plan_.schema);
    if (conversion_.appended_to) {
      // Its fields are fixed, so this only refuses lists that it has no place for.
      target_schema(plan_.schema, plan_.tensor, wanted_shape(), conversion_);
      return;
    }
    const bool was_spooling = output_.is_spooling();
    BatchSpool given = output_.take_back();
    if (was_spooling) output_.start_spooling();
    put_lists(output_.options().schema);
    add_again(given, [&](Batch& batch, std::int64_t /*first_sample*/) {
      if (batch.find(kEntriesField) != nullptr) return;
      std::vector<std::int64_t> offsets(static_cast<std::size_t>(batch.samples()) + 1);
      Tensor* labels = tensor_in(batch, kLabelField);
      if (labels == nullptr) {
        batch.fields.emplace_back(kLabelField,
                                  Tensor::ragged(std::move(offsets), Array::allocate(dtype, 0)));
      } else if (labels->layout != Layout::ragged) {
        std::iota(offsets.begin(), offsets.end(), 0);
        *labels = Tensor::ragged(std::move(offsets), labels->values);
      }
    });
  });
}

void ImportWriter::end_input(std::optional<std::int64_t> width) {
  if (!has_begun_) return;
  naming_input([&] {
    if (collector_) collector_->finish(plan_.samples.value_or(0));
    collector_.reset();
    const std::int64_t samples = std::max({plan_.samples.value_or(0), batch_samples_, extent_[0]});
    if (sorts()) {
      const bool may_be_ids = (conversion_.reader->input_options & kIdsOption) != 0;
      require_proportion(samples, entries_ + batch_samples_,
                         may_be_ids ? "; if the lines hold ids, not positions, give --ids" : "");
    } else if (batch_samples_ != samples) {
      fail(ErrorCode::format, "holds {} of the {} samples it declares", batch_samples_, samples);
    }
    samples_ = shares_samples_ ? samples : samples_ + samples;
    if (width && width_at_end_ && width != width_at_end_) {
      fail(ErrorCode::format, "has {} rows, but the input before it has {}", *width,
           *width_at_end_);
    }
    width_at_end_ = width;
    names_.end_input(plan_.schema, samples > 0);
  });
}

/// The shape to store spooled entries in, now that all of them have been seen.
Shape ImportWriter::final_sample_shape() {
  const Shape& given = given_tensor().sample_shape;
  Shape stored = stored_tensor().sample_shape;
  if (width_at_end_) extent_[1] = *width_at_end_;
  const bool ends_at_extent =
      !is_fully_known(inner_sizes(stored)) ||
      (!is_fully_known(inner_sizes(given)) && given.size() != stored.size());
  if (ends_at_extent || width_at_end_ || (drops_sample_axis_ && !wanted_shape())) {
    const Shape found = is_fully_known(given) ? given : Shape(extent_.begin() + 1, extent_.end());
    const bool stays_open = grows(stored_tensor()) && (ends_at_extent || conversion_.appended_to);
    stored = stored_sample_shape(found, wanted_shape());
    if (stays_open) stored[0] = kAnySize;
  }
  keep_declared_width(stored);
  return stored;
}

void ImportWriter::finish() {
  if (conversion_.inputs.size() > 1) {
    name_ =
        fmt::format("{} and {} more", conversion_.inputs[0].name(), conversion_.inputs.size() - 1);
  }
  if (parts_.empty() && !has_input_without_fields_) {
    fail(ErrorCode::format, {.file = name_}, "the input is empty");
  }
  naming_input([&] {
    if (output_.is_spooling()) stored_tensor().sample_shape = final_sample_shape();
    if (output_.is_spooling() && !drops_sample_axis_) {
      BatchSpool spooled = output_.take_back();
      output_.options().samples = samples_;
      add_again(spooled, [&](Batch& batch, std::int64_t /*first_sample*/) {
        // Reshaping needs the sizes that the entries' own shape leaves open.
        Tensor* entries = tensor_in(batch, kEntriesField);
        if (entries != nullptr && entries->shape.size() > 2 &&
            entries->shape.size() != stored_tensor().sample_shape.size() + 1 &&
            !is_fully_known(inner_sizes(entries->shape))) {
          entries->shape = with_sample_axis(kAnySize, inner_sizes(extent_));
        }
      });
    }
    note_what_is_replaced();
    const WriteSummary written = drops_sample_axis_
                                     ? output_.finish_without_sample_axis(names_, attributes_)
                                     : output_.finish(names_, attributes_);
    summary_.samples = written.samples;
    summary_.size_bytes = written.size_bytes;
    if (written.duplicates_summed == 0) return;
    note_assumed(fmt::format(
        "{} summed with an earlier entry at the same place; --duplicates error refuses that",
        written.duplicates_summed == 1
            ? "1 duplicate is"
            : fmt::format("{} duplicates are", written.duplicates_summed)));
  });
}

std::vector<std::int64_t> ImportWriter::samples_by_input() const {
  if (shares_samples_ && parts_.size() > 1) return {};
  std::vector<std::int64_t> samples(conversion_.inputs.size());
  for (std::size_t i = 0; i < parts_.size(); ++i) {
    const std::int64_t end = i + 1 < parts_.size() ? parts_[i + 1].first_sample : samples_;
    samples[parts_[i].input - conversion_.inputs.data()] = end - parts_[i].first_sample;
  }
  return samples;
}

bool ImportWriter::keeps_columns(std::int64_t count) const {
  if (!has_begun_) fail(ErrorCode::format, {.file = name_}, "an importer must call begin() first");
  const Shape& stored = stored_tensor().sample_shape;
  return std::ranges::equal(inner_sizes(stored), inner_sizes(given_tensor().sample_shape)) &&
         !stored.empty() && (stored[0] == kAnySize || stored[0] == count || !wanted_shape());
}

void ImportWriter::set_column_names(std::vector<std::string> names) {
  const bool are_kept = keeps_columns(std::ssize(names));
  if (names.empty()) return;
  if (!are_kept) return note_left_out(kUnsuitedNames);
  set_other_column_names(given_tensor().name, std::move(names));
}

void ImportWriter::set_column_data(std::string_view field, const Dataset& data) {
  if (!keeps_columns(data.size()) && field == given_tensor().name) {
    return note_left_out(kUnsuitedData);
  }
  naming_input([&] {
    for (const std::string& entry : names_.add_column_data(field, data)) {
      note_left_out(fmt::format("the column data {} of {}, which differs from the data before it",
                                in_quotes(entry), escaped(name_)));
    }
  });
}

void ImportWriter::add_attributes(const std::string& json) {
  for (const std::string& key : merge_attributes(attributes_, json)) {
    note_left_out(differing_attribute(key, name_));
  }
}

// The writer finds a duplicate only after sorting, when its line is forgotten. So the text is read
// a second time, for nothing but that entry.
void ImportWriter::name_duplicate_lines(const Error& error) const {
  const Shape& in_sample = error.place().duplicate;
  if (!conversion_.reader->lists_entries_by_line || in_sample.empty() || parts_.empty() ||
      in_sample.size() != stored_tensor().sample_shape.size()) {
    return;
  }
  const std::int64_t sample = error.sample().value_or(0);
  const Part& found = parts_[shares_samples_ ? 0 : part_of(sample)];
  Shape coordinates = with_sample_axis(sample - found.first_sample, in_sample);
  // Undo --shape and --transpose.
  Shape given = found.sample_shape;
  if (!is_fully_known(inner_sizes(given)) && given.size() != in_sample.size()) {
    given.assign(extent_.begin() + 1, extent_.end());
  }
  if (is_fully_known(inner_sizes(given))) {
    const Shape shape = with_sample_axis(kAnySize, stored_tensor().sample_shape);
    const Array reshaped = coordinates_in({Layout::coo, shape, {}, coordinates, {}}, given);
    const auto numbers = reshaped.as<std::int64_t>();
    coordinates = Shape(numbers.begin(), numbers.end());
  }
  if (conversion_.options.transpose) std::ranges::reverse(coordinates);

  ConvertOptions options = conversion_.options;
  options.index_base = given_tensor().index_base;
  DuplicateFinder finder(std::move(coordinates));
  const auto state = std::make_shared<std::any>();
  for (const Part& part : parts_) {
    if (!shares_samples_ && &part != &found) continue;
    ImportJob job = job_for(conversion_, *part.input, options, finder, state);
    // No input is the last, so that an importer keeps what the next one needs.
    job.later_inputs = {&part.input, 1};
    finder.search(*conversion_.reader, job);
  }
}

}  // namespace

std::vector<std::int64_t> run_import(const Conversion& conversion, ConvertSummary& summary) {
  std::vector<const Input*> inputs;
  inputs.reserve(conversion.inputs.size());
  for (const Input& input : conversion.inputs) inputs.push_back(&input);
  const auto state = std::make_shared<std::any>();
  const bool transposes = conversion.options.transpose;
  ImportWriter writer(conversion, summary);
  try {
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      writer.start_input(*inputs[i]);
      Transposer transposer(writer, inputs[i]->name(), !conversion.options.keep.empty());
      ImportSink& sink = transposes ? static_cast<ImportSink&>(transposer) : writer;
      ImportJob job = job_for(conversion, *inputs[i], conversion.options, sink, state);
      job.later_inputs = std::span(inputs).subspan(i + 1);
      if (const auto& context = conversion.context) {
        job.earlier = context->earlier;
        job.later_inputs = context->later_inputs;
        job.shared_state = context->shared_state;
      }
      conversion.reader->import(job);
      inputs[i]->release();
      writer.end_input(transposer.finish());
    }
    writer.finish();
  } catch (const Error& error) {
    writer.name_duplicate_lines(error);
    throw;
  }
  return writer.samples_by_input();
}

}  // namespace spmap::detail
