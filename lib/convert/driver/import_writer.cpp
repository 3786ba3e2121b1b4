#include "convert/driver/import_writer.hpp"

#include <algorithm>
#include <utility>

#include "convert/driver/attributes.hpp"
#include "convert/driver/duplicates.hpp"
#include "convert/driver/entries.hpp"
#include "convert/driver/target_schema.hpp"
#include "convert/format.hpp"
#include "convert/limits.hpp"
#include "core/fail.hpp"
#include "core/layouts.hpp"
#include "core/schema.hpp"

namespace spmap::detail {

using Order = ImportOutput::Order;

template <class Step>
void ImportWriter::naming_input(const Step& step) {
  try {
    step();
  } catch (const Error& error) {
    if (error.code() == ErrorCode::io || error.code() == ErrorCode::corrupt) throw;
    // The writer blames its own file for what it is given.
    std::string_view cause = error.what();
    const std::string target = escaped(conversion_.target.string()) + ": ";
    if (cause.starts_with(target)) cause.remove_prefix(target.size());
    fail(ErrorCode::format, "{}: {}", name_, cause);
  }
}

ImportWriter::ImportWriter(const Conversion& conversion, Findings& findings,
                           ConvertSummary& summary)
    : conversion_(conversion), findings_(findings), summary_(summary) {
  if (conversion.appended_to) names_.start_from(*conversion.appended_to, true);
  if (conversion.like) names_.start_from(*conversion.like, false);
}

void ImportWriter::start_input(const Input& input) {
  name_ = input.name();
  has_begun_ = false;
  batch_samples_ = 0;
  parts_.push_back({samples_, {}});
}

void ImportWriter::begin(ImportPlan plan) {
  if (!plan.format.empty()) {
    check_input_options(conversion_.options, find_input_format(plan.format));
    summary_.format = plan.format;
  }
  naming_input([&] {
    if (has_begun_ || tensor_ >= plan.schema.size()) {
      fail(ErrorCode::invalid_argument, "an importer must begin once, with at least one field");
    }
    plan_ = std::move(plan);
    has_begun_ = true;
    if (!plan_->has_sample_axis) plan_->samples = 1;
    parts_.back().sample_shape = given_tensor().sample_shape;
    open_or_continue();
    extent_.resize(given_tensor().sample_shape.size() + 1);
    if (!shares_samples_) extent_[0] = 0;
  });
}

std::optional<Shape> ImportWriter::wanted_shape() const {
  return conversion_.options.shape ? conversion_.options.shape : findings_.declared_shape;
}

const FieldSchema& ImportWriter::stored_tensor() const {
  return *find_field(output_->schema(), given_tensor().name);
}

Order ImportWriter::order_for(const Schema& schema) const {
  const ConvertOptions& options = conversion_.options;
  const Shape& given = given_tensor().sample_shape;
  const Shape& stored = find_field(schema, given_tensor().name)->sample_shape;
  const bool is_alone = conversion_.inputs.size() == 1;
  if (!plan_->has_sample_axis && is_alone && schema.size() == 1 && stored.size() == 1 &&
      !options.append && options.shard_size_bytes == 0) {
    return Order::vector;
  }
  if (!plan_->unordered && !findings_.unordered_rows) return Order::rows;
  const bool knows_shape = is_fully_known(inner_sizes(stored)) && !width_comes_at_end_ &&
                           (is_fully_known(inner_sizes(given)) || given.size() == stored.size());
  // The writer learns of trailing empty samples only from a count that it is given at the start.
  const bool knows_samples = plan_->shares_samples || is_alone;
  return knows_shape && knows_samples ? Order::entries : Order::spooled_entries;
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

void ImportWriter::open_or_continue() {
  Schema schema = target_schema(plan_->schema, tensor_, wanted_shape(), conversion_);
  const FieldSchema& tensor = *find_field(schema, given_tensor().name);
  if (!output_) {
    shares_samples_ = plan_->shares_samples;
    const Order order = order_for(schema);
    const auto position = static_cast<std::size_t>(&tensor - schema.data());
    if (order == Order::entries) keep_declared_width(schema[position].sample_shape);
    output_.emplace(conversion_, order, std::move(schema), position, plan_->samples);
    return;
  }
  if (plan_->unordered && output_->order() == Order::rows) {
    findings_.unordered_rows = true;
    start_over();
  }
  // One input's declared shape holds for those that declare none.
  const FieldSchema* stored = find_field(output_->schema(), tensor.name);
  if (stored != nullptr && !wanted_shape() && grows(*stored) != grows(tensor)) {
    findings_.declared_shape = (grows(tensor) ? *stored : tensor).sample_shape;
    start_over();
  }
  require_same_fields(schema, output_->schema(), conversion_.inputs.front().name());
  if (plan_->shares_samples != shares_samples_ ||
      (shares_samples_ && given_tensor().sample_shape != parts_.front().sample_shape)) {
    fail(ErrorCode::invalid_argument, "its rank, or whether it declares a shape, differs from {}",
         conversion_.inputs.front().name());
  }
}

void ImportWriter::start_over() {
  wants_to_start_over_ = true;
  throw StartOver{};
}

void ImportWriter::fit_to_stored_shape(Tensor& tensor) const {
  const Shape& stored = stored_tensor().sample_shape;
  if (!wanted_shape() || tensor.layout == Layout::ragged) return;
  if (tensor.layout == Layout::coo) {
    check_structure(tensor, {samples_ + batch_samples_});
    tensor = to_csr(tensor, {samples_ + batch_samples_});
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
    Batch fitted = batch;
    names_.recode(fitted);
    const auto tensor = std::ranges::find(fitted.fields, given_tensor().name, &Batch::Field::first);
    if (tensor != fitted.fields.end() && output_->order() == Order::rows) {
      fit_to_stored_shape(tensor->second);
    } else if (tensor != fitted.fields.end()) {
      Array coordinates = coordinates_of(tensor->second, batch_samples_);
      take_entries(std::move(coordinates), tensor->second.values);
      fitted.fields.erase(tensor);
    }
    if (!fitted.fields.empty()) output_->extend(fitted);
    batch_samples_ += batch.samples();
  });
}

void ImportWriter::add_entries(const Array& coordinates, const Array& values) {
  naming_input([&] {
    if (!has_begun_ || !plan_->unordered) {
      fail(ErrorCode::invalid_argument, "an importer of entries must begin with an unordered plan");
    }
    take_entries(cast(coordinates, DType::int64), values);
  });
}

void ImportWriter::take_entries(Array coordinates, const Array& values) {
  const Shape shape =
      with_sample_axis(plan_->samples.value_or(kAnySize), given_tensor().sample_shape);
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
  output_->add_entries(entries);
}

void ImportWriter::end_input(std::optional<std::int64_t> width) {
  if (!has_begun_) return;
  naming_input([&] {
    const std::int64_t samples = std::max({plan_->samples.value_or(0), batch_samples_, extent_[0]});
    if (output_->order() != Order::rows) {
      require_proportion(samples, entries_ + batch_samples_);
    } else if (batch_samples_ != samples) {
      fail(ErrorCode::format, "holds {} of the {} samples it declares", batch_samples_, samples);
    }
    samples_ = shares_samples_ ? samples : samples_ + samples;
    if (width && width_at_end_ && width != width_at_end_) {
      fail(ErrorCode::format, "has {} rows, but the input before it has {}", *width,
           *width_at_end_);
    }
    width_at_end_ = width;
    names_.end_input(plan_->schema, samples > 0);
  });
}

void ImportWriter::settle_shape() {
  const Shape& given = given_tensor().sample_shape;
  Shape stored = stored_tensor().sample_shape;
  if (width_at_end_) extent_[1] = *width_at_end_;
  const bool ends_at_extent =
      !is_fully_known(inner_sizes(stored)) ||
      (!is_fully_known(inner_sizes(given)) && given.size() != stored.size());
  if (ends_at_extent || width_at_end_ || (output_->order() == Order::vector && !wanted_shape())) {
    const Shape found = is_fully_known(given) ? given : Shape(extent_.begin() + 1, extent_.end());
    const bool stays_open = grows(stored_tensor()) && (ends_at_extent || conversion_.appended_to);
    stored = stored_sample_shape(found, wanted_shape());
    if (stays_open) stored[0] = kAnySize;
  }
  keep_declared_width(stored);
  output_->settle(samples_, stored, with_sample_axis(kAnySize, inner_sizes(extent_)));
}

void ImportWriter::finish() {
  if (conversion_.inputs.size() > 1) {
    name_ =
        fmt::format("{} and {} more", conversion_.inputs[0].name(), conversion_.inputs.size() - 1);
  }
  if (!output_) fail(ErrorCode::format, "{}: the input is empty", name_);
  naming_input([&] {
    if (output_->order() == Order::spooled_entries || output_->order() == Order::vector) {
      settle_shape();
    }
    const WriteSummary written = output_->finish(names_, attributes_);
    summary_.samples = written.samples;
    summary_.size_bytes = written.size_bytes;
  });
}

void ImportWriter::set_column_names(std::vector<std::string> names) {
  if (!has_begun_) fail(ErrorCode::format, "{}: an importer must call begin() first", name_);
  set_column_names_of(given_tensor().name, std::move(names));
}

void ImportWriter::set_column_names_of(std::string_view field, std::vector<std::string> names) {
  if (names.empty()) return;
  if (field == given_tensor().name) {
    const Shape& stored = stored_tensor().sample_shape;
    if (!std::ranges::equal(inner_sizes(stored), inner_sizes(given_tensor().sample_shape)) ||
        stored.empty() ||
        (stored[0] != kAnySize && stored[0] != std::ssize(names) && wanted_shape())) {
      note_left_out("the column names, which do not suit the shape of a sample");
      return;
    }
  }
  naming_input([&] { names_.set_columns(field, std::move(names)); });
}

void ImportWriter::set_category_names(std::string_view field, std::vector<std::string> names) {
  names_.set_categories(field, names);
}

void ImportWriter::add_attributes(const std::string& json) {
  for (const std::string& key : merge_attributes(attributes_, json)) {
    note_left_out(fmt::format("the attribute {} of {}, which differs from an earlier input's",
                              in_quotes(key), name_));
  }
}

void ImportWriter::note_assumed(std::string phrase) {
  add_phrase(summary_.assumed, std::move(phrase));
}

void ImportWriter::note_left_out(std::string phrase) {
  add_phrase(summary_.left_out, std::move(phrase));
}

std::size_t ImportWriter::batch_bytes() const noexcept {
  return std::clamp<std::size_t>(conversion_.options.memory_bytes / 32, 16 << 10, 8 << 20);
}

std::optional<RepeatedEntry> ImportWriter::repeated_entry(const Error& error) const {
  const Shape stored = duplicate_in_message(error.what());
  if (stored.empty() || !plan_ || stored.size() != stored_tensor().sample_shape.size() + 1) {
    return std::nullopt;
  }
  const auto part = shares_samples_
                        ? parts_.begin()
                        : std::ranges::upper_bound(parts_, stored[0], {}, &Part::first_sample) - 1;
  RepeatedEntry repeated;
  if (!shares_samples_) repeated.input = static_cast<std::size_t>(part - parts_.begin());
  Shape given = part->sample_shape;
  if (!is_fully_known(inner_sizes(given)) && given.size() + 1 != stored.size()) {
    given.assign(extent_.begin() + 1, extent_.end());
  }
  repeated.coordinates = stored;
  if (is_fully_known(inner_sizes(given))) {
    const Shape shape = with_sample_axis(kAnySize, stored_tensor().sample_shape);
    const Array coordinates = coordinates_in({Layout::coo, shape, {}, stored, {}}, given);
    const auto numbers = coordinates.as<std::int64_t>();
    repeated.coordinates.assign(numbers.begin(), numbers.end());
  }
  repeated.coordinates[0] -= part->first_sample;
  return repeated;
}

}  // namespace spmap::detail
