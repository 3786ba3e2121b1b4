#include "write/write_whole.hpp"

#include <algorithm>

#include "core/fail.hpp"
#include "core/layouts.hpp"
#include "core/schema.hpp"
#include "core/structure.hpp"
#include "spmap/progress.hpp"
#include "write/conform.hpp"
#include "write/sample_writer.hpp"

namespace spmap::detail {
namespace {

/// Whether sorting a coo tensor in memory would take too much of the budget.
bool needs_external_sort(const Tensor& tensor, const FieldSchema* field, std::size_t memory_bytes) {
  constexpr std::size_t kSortBytesPerEntry = 32;
  const std::size_t entries_and_rows =
      tensor.values.size() + static_cast<std::size_t>(tensor.samples()) / 2;
  return tensor.layout == Layout::coo && field != nullptr && field->kind == FieldKind::sparse &&
         entries_and_rows > memory_bytes / 2 / kSortBytesPerEntry &&
         std::ranges::equal(inner_sizes(tensor.shape), field->sample_shape);
}

/// Every sample takes a pointer, so a few entries in a vast shape would fill the disk.
void check_coo(const std::string& name, const Tensor& coo) {
  try {
    check_structure(coo);
    if (coo.samples() <= std::int64_t{1} << 32 || coo.samples() / 1000 <= std::ssize(coo.values))
      return;
    fail(ErrorCode::invalid_argument,
         "{} samples are out of proportion to {} entries: each sample takes 4 bytes or more, so "
         "put a shorter axis first",
         coo.samples(), coo.values.size());
  } catch (const Error& error) {
    fail_within("field " + in_quotes(name), error);
  }
}

struct SplitFields {
  Batch ordered;  // Arranged.
  Batch unordered;
};

SplitFields split_fields(const Batch& fields, WriteOptions& options) {
  if (fields.fields.empty()) fail(ErrorCode::invalid_argument, "there are no fields to save");
  if (options.schema.empty()) options.schema = schema_of(fields);
  check_schema(options.schema);
  SplitFields split;
  Schema ordered_fields = options.schema;
  options.unordered_fields.clear();
  for (const auto& [name, tensor] : fields.fields) {
    // Fields of unequal length go the usual way, which reports them.
    if (tensor.samples() == fields.samples() &&
        options.samples.value_or(fields.samples()) == fields.samples() &&
        needs_external_sort(tensor, find_field(ordered_fields, name), options.memory_bytes)) {
      check_coo(name, tensor);
      split.unordered.fields.emplace_back(name, tensor);
      options.unordered_fields.push_back(name);
      options.samples = tensor.samples();
      std::erase_if(ordered_fields, [&](const FieldSchema& field) {
        return field.name == options.unordered_fields.back();
      });
    } else {
      split.ordered.fields.emplace_back(name, tensor);
    }
  }
  split.ordered = arrange_batch(split.ordered, ordered_fields, 0);
  return split;
}

void add_coo(const Batch::Field& field, std::size_t chunk_bytes, SampleWriter& writer) {
  const Tensor& coo = field.second;
  const std::size_t rank = coo.shape.size();
  const std::size_t step = chunk_bytes / 32 + 1;
  for (std::size_t first = 0; first < coo.values.size(); first += step) {
    const std::size_t count = std::min(step, coo.values.size() - first);
    writer.add_entries(field.first, coo.indices.slice(first * rank, count * rank),
                       coo.values.slice(first, count));
    ProgressScope::report({"sorting", first, coo.values.size()});
  }
}

Tensor as_single_sample(const Tensor& given) {
  Tensor tensor = unfold_single_row(given);
  check_structure(tensor);
  if (tensor.layout == Layout::dense) return reshape(tensor, {1, tensor.shape[0]});
  if (tensor.layout == Layout::csr) tensor = to_format(tensor, {.layout = Layout::coo});
  return as_one_sample(tensor);
}

}  // namespace

WriteSummary write_whole(const Batch& fields, WritePlan plan,
                         std::unique_ptr<Destination> destination) {
  SplitFields split;
  try {
    split = split_fields(fields, plan.options);
  } catch (const Error& error) {
    fail_within(plan.name, error);
  }
  const Batch& ordered = split.ordered;
  for (const auto& [name, tensor] : ordered.fields) {
    plan.lasting.push_back(bytes_of(tensor.values));
    plan.lasting.push_back(bytes_of(tensor.indices));
  }
  const std::size_t chunk_bytes = std::min<std::size_t>(plan.options.memory_bytes / 16, 64 << 20);
  SampleWriter writer(std::move(plan), std::move(destination));
  for (const Batch::Field& field : split.unordered.fields) add_coo(field, chunk_bytes, writer);
  if (ordered.samples() == 0 && !ordered.fields.empty()) writer.extend(ordered);
  for (std::int64_t first = 0; first < ordered.samples(); first = writer.samples()) {
    writer.extend(slice_samples(ordered, first, end_of_chunk(ordered, first, chunk_bytes)));
    ProgressScope::report({"writing", static_cast<std::uint64_t>(writer.samples()),
                           static_cast<std::uint64_t>(ordered.samples())});
  }
  return writer.finish();
}

Batch lone_tensor_batch(const Tensor& tensor, WritePlan& plan) {
  Schema& schema = plan.options.schema;
  const bool has_schema = schema.size() == 1;
  const std::string name = has_schema ? schema[0].name : "x";
  const bool sparse = has_schema ? schema[0].kind == FieldKind::sparse
                                 : tensor.layout == Layout::csr || tensor.layout == Layout::coo;
  if (!sparse || tensor.shape.size() != 1) return {{name, tensor}};
  plan.has_sample_axis = false;
  plan.options.samples.reset();
  if (has_schema) schema[0].sample_shape = tensor.shape;
  try {
    return {{name, as_single_sample(tensor)}};
  } catch (const Error& error) {
    fail_within(fmt::format("{}: field {}", plan.name, in_quotes(name)), error);
  }
}

}  // namespace spmap::detail
