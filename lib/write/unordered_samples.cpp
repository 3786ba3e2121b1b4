#include "write/unordered_samples.hpp"

#include <algorithm>

#include "core/fail.hpp"
#include "core/layouts.hpp"
#include "core/schema.hpp"
#include "core/threads.hpp"
#include "spmap/progress.hpp"

namespace spmap::detail {

UnorderedSamples::UnorderedSamples(const WritePlan& plan)
    : plan_(plan), spool_(plan.scratch_target) {
  const WriteOptions& options = plan.options;
  for (const std::string& name : options.unordered_fields) {
    const FieldSchema* field = find_field(options.schema, name);
    if (field != nullptr && field->kind == FieldKind::sparse) continue;
    fail(ErrorCode::invalid_argument, "the unordered field {} must be a sparse field of the schema",
         in_quotes(name));
  }
  for (const FieldSchema& field : options.schema) {
    const bool unordered = std::ranges::count(options.unordered_fields, field.name) != 0;
    (unordered ? unordered_fields_ : ordered_fields_).push_back(field);
  }
  for (const FieldSchema& field : unordered_fields_) {
    sorters_.emplace_back(field, plan.scratch_target,
                          options.memory_bytes / unordered_fields_.size());
  }
}

void UnorderedSamples::add_batch(const EncodedBatch& batch) {
  Batch rows;
  for (std::size_t i = 0; i < batch.size(); ++i) {
    rows.fields.emplace_back(ordered_fields_[i].name, batch[i].rows);
  }
  spool_.push(rows);
}

UnorderedSamples::CheckedEntries UnorderedSamples::check_entries(std::string_view field,
                                                                 const Array& coordinates,
                                                                 const Array& values) {
  const FieldSchema* schema = find_field(unordered_fields_, field);
  if (schema == nullptr) {
    fail(ErrorCode::unknown_field, "{} is not an unordered field; those are {}", in_quotes(field),
         names_text(unordered_fields_));
  }
  try {
    const Shape bounds =
        with_sample_axis(plan_.options.samples.value_or(kAnySize), schema->sample_shape);
    Tensor entries = Tensor::coo(Shape(bounds.size(), 1), coordinates, values);
    check_structure(entries);
    Array indices = flatten_coordinates(coordinates, bounds, {});
    cast_tensor(entries, schema->dtype, {});
    return {sorters_[static_cast<std::size_t>(schema - unordered_fields_.data())],
            std::move(indices), std::move(entries.values)};
  } catch (const Error& error) {
    fail_within("field " + in_quotes(field), error);
  }
}

std::int64_t UnorderedSamples::least_samples() const {
  std::int64_t samples = 0;
  for (const EntrySorter& sorter : sorters_) samples = std::max(samples, sorter.row_count());
  return samples;
}

Batch UnorderedSamples::join_from(std::int64_t first, std::int64_t samples) {
  supplies_.resize(sorters_.size() + (ordered_fields_.empty() ? 0 : 1));
  std::int64_t end = samples;
  for (std::size_t i = 0; i < supplies_.size(); ++i) {
    Supply& supply = supplies_[i];
    if (supply.end == first) {
      supply.batch.fields.clear();
      if (i < sorters_.size()) {
        supply.batch.fields.emplace_back(unordered_fields_[i].name, sorters_[i].next_rows(samples));
      } else {
        spool_.pop(supply.batch);
      }
      supply.first = std::exchange(supply.end, first + supply.batch.samples());
    }
    end = std::min(end, supply.end);
  }
  Batch joined;
  for (const Supply& supply : supplies_) {
    std::ranges::move(slice_samples(supply.batch, first - supply.first, end - supply.first).fields,
                      std::back_inserter(joined.fields));
  }
  return joined;
}

void UnorderedSamples::replay(std::int64_t samples, const std::function<void(const Batch&)>& take) {
  Batch next = samples == 0 ? Batch() : join_from(0, samples);
  for (std::int64_t done = 0; done < samples;) {
    const Batch current = std::exchange(next, {});
    done += current.samples();
    // The next batch is merged while this one is written.
    const bool worth_a_thread = size_bytes_of(current, 0, current.samples()) >= 512U << 10U;
    parallel_for(done < samples ? 2 : 1, worth_a_thread ? plan_.options.threads : 1,
                 [&](std::size_t task) {
                   if (task == 0) return take(current);
                   next = join_from(done, samples);
                 });
    ProgressScope::report(
        {"sorting", static_cast<std::uint64_t>(done), static_cast<std::uint64_t>(samples)});
  }
}

}  // namespace spmap::detail
