#include "write/sample_writer.hpp"

#include <unistd.h>

#include <algorithm>

#include "core/fail.hpp"
#include "core/schema.hpp"
#include "core/structure.hpp"
#include "core/values.hpp"
#include "layout/metadata.hpp"
#include "write/conform.hpp"

namespace spmap::detail {
namespace {

void check_write_options(const WriteOptions& options) {
  if (options.index_dtype && !is_index_dtype(*options.index_dtype)) {
    fail(ErrorCode::wrong_type, "the index dtype is {}; expected int32 or int64",
         name_of(*options.index_dtype));
  }
  if (options.threads < 0 || options.samples.value_or(0) < 0 || options.job_part.value_or(0) < 0) {
    fail(ErrorCode::invalid_argument, "threads, samples and job_part must not be negative");
  }
  check_attributes(options.attributes);
  check_schema(options.schema);
  for (const FieldSchema& field : options.schema) {
    if (field.kind != FieldKind::sparse || grows(field)) continue;
    try {
      check_index_dtype(options, field, field.sample_shape);
    } catch (const Error& error) {
      fail_within("field " + in_quotes(field.name), error);
    }
  }
}

}  // namespace

void check_plan(const WritePlan& plan) {
  try {
    check_write_options(plan.options);
  } catch (const Error& error) {
    fail_within(plan.name, error);
  }
}

Schema schema_of(const Batch& batch) {
  Schema schema;
  for (const auto& [name, tensor] : batch.fields) schema.push_back(FieldSchema::of(name, tensor));
  return schema;
}

/// Runs a step that changes nothing if it throws.
template <class Step>
auto SampleWriter::refusable(const Step& step) {
  try {
    if (owner_ != getpid()) {
      fail(ErrorCode::invalid_argument,
           "the writer belongs to the process that made it; let each process append with its own");
    }
    if (!destination_) {
      fail(ErrorCode::invalid_argument, "{}",
           finished_ ? "the writer has finished" : "the writer has failed, and cannot go on");
    }
    return step();
  } catch (const Error& error) {
    fail_within(plan_.name, error);
  }
}

/// Runs a step after whose failure nothing may be published.
template <class Step>
auto SampleWriter::irreversible(const Step& step) {
  try {
    return step();
  } catch (...) {
    destination_.reset();
    unordered_.reset();
    throw;
  }
}

SampleWriter::SampleWriter(WritePlan plan, std::unique_ptr<Destination> destination)
    : plan_(std::move(plan)), destination_(std::move(destination)), owner_(getpid()) {
  annotations_.attributes = plan_.options.attributes;
  fix_schema(plan_.options.schema);
  if (!plan_.options.unordered_fields.empty()) refusable([&] { unordered_.emplace(plan_); });
}

void SampleWriter::fix_schema(Schema schema) {
  annotations_.names.resize(schema.size());
  annotations_.widths.resize(schema.size());
  plan_.options.schema = std::move(schema);
}

void SampleWriter::extend(const Batch& batch) {
  const bool is_first = schema().empty();
  const Schema inferred = is_first ? schema_of(batch) : Schema();
  Batch arranged;
  const std::vector<EncodedBatch> parts = refusable([&] {
    if (batch.fields.empty()) fail(ErrorCode::invalid_argument, "the batch has no fields");
    if (is_first) check_schema(inferred);
    const Schema& expected = unordered_ ? unordered_->ordered_fields()
                             : is_first ? inferred
                                        : schema();
    arranged = arrange_batch(batch, expected, samples_);
    const std::int64_t limit = plan_.options.samples.value_or(kInt64Max);
    if (arranged.samples() > limit - samples_) {
      fail(ErrorCode::invalid_argument, "there are more samples than the {} expected", limit);
    }
    return encode_batch(arranged, expected, plan_.options, samples_);
  });
  irreversible([&] {
    if (is_first) fix_schema(inferred);
    note_widths(arranged);
    if (arranged.samples() == 0) return;
    for (const EncodedBatch& part : parts) {
      if (unordered_) {
        unordered_->add_batch(part);
      } else {
        destination_->append(plan_, part);
      }
    }
    samples_ += arranged.samples();
  });
}

void SampleWriter::note_widths(const Batch& arranged) {
  for (std::size_t i = 0; i < schema().size(); ++i) {
    const Tensor* tensor = grows(schema()[i]) ? arranged.find(schema()[i].name) : nullptr;
    if (tensor != nullptr)
      annotations_.widths[i] = std::max(annotations_.widths[i], tensor->shape[1]);
  }
}

void SampleWriter::add_entries(std::string_view field, const Array& coordinates,
                               const Array& values) {
  const UnorderedSamples::CheckedEntries checked = refusable([&] {
    if (!unordered_) {
      fail(ErrorCode::invalid_argument, "field {} is not among WriteOptions::unordered_fields",
           in_quotes(field));
    }
    return unordered_->check_entries(field, coordinates, values);
  });
  if (values.empty()) return;
  irreversible([&] {
    checked.sorter.add(
        {coordinates, coordinates.size() / values.size(), checked.indices, checked.values});
  });
}

void SampleWriter::set_names(std::string_view field, Names FieldNames::*list, Names names) {
  refusable([&] {
    const FieldSchema* found = find_field(schema(), field);
    if (found == nullptr) {
      fail(ErrorCode::unknown_field, "there is no field {} to name; the fields so far are {}",
           in_quotes(field), names_text(schema()));
    }
    if (const auto bad = std::ranges::find_if_not(names, is_utf8); bad != names.end()) {
      fail(ErrorCode::invalid_argument, "field {}: the name {} is not valid UTF-8",
           in_quotes(field), in_quotes(*bad));
    }
    if (list == &FieldNames::columns && !names.empty() && !grows(*found) &&
        std::ssize(names) != width_of(*found)) {
      fail(ErrorCode::invalid_argument,
           "field {}: {} column names do not suit samples of the shape {}", in_quotes(field),
           names.size(), shape_text(found->sample_shape));
    }
    annotations_.names[static_cast<std::size_t>(found - schema().data())].*list = std::move(names);
  });
}

void SampleWriter::set_attributes(std::string json) {
  refusable([&] { check_attributes(json); });
  annotations_.attributes = std::move(json);
}

void SampleWriter::write_held_back_samples() {
  const std::int64_t needed = unordered_->least_samples();
  if (unordered_->ordered_fields().empty()) samples_ = plan_.options.samples.value_or(needed);
  if (needed > samples_) {
    fail(ErrorCode::invalid_argument,
         "{}: fields of unequal length: there is an entry in sample {}, but {} has {} samples",
         plan_.name, needed - 1, in_quotes(unordered_->ordered_fields()[0].name), samples_);
  }
  std::int64_t done = 0;
  unordered_->replay(samples_, [&](const Batch& batch) {
    const std::vector<EncodedBatch> parts = refusable([&] {
      const Batch arranged = arrange_batch(batch, schema(), done);
      note_widths(arranged);
      return encode_batch(arranged, schema(), plan_.options, done);
    });
    for (const EncodedBatch& part : parts) destination_->append(plan_, part);
    done += batch.samples();
  });
  unordered_.reset();
}

void SampleWriter::settle_widths() {
  for (std::size_t i = 0; i < schema().size(); ++i) {
    const std::int64_t named = std::ssize(annotations_.names[i].columns);
    if (!grows(schema()[i]) || named == 0) continue;
    if (named < annotations_.widths[i]) {
      fail(ErrorCode::invalid_argument, "{}: field {}: there are {} column names for {} columns",
           plan_.name, in_quotes(schema()[i].name), named, annotations_.widths[i]);
    }
    Shape shape = schema()[i].sample_shape;
    shape[0] = annotations_.widths[i] = named;
    refusable([&] { check_index_dtype(plan_.options, schema()[i], shape); });
  }
}

WriteSummary SampleWriter::finish() {
  refusable([] {});
  return irreversible([&] {
    if (unordered_) write_held_back_samples();
    if (plan_.options.samples.value_or(samples_) != samples_) {
      fail(ErrorCode::invalid_argument, "{}: there are {} samples, but {} were expected",
           plan_.name, samples_, *plan_.options.samples);
    }
    settle_widths();
    WriteSummary summary = destination_->finish(plan_, annotations_);
    destination_.reset();
    finished_ = true;
    return summary;
  });
}

}  // namespace spmap::detail
