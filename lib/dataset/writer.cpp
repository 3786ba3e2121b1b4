// The public ways to write: each chooses a destination, and feeds a SampleWriter.

#include "spmap/writer.hpp"

#include "core/fail.hpp"
#include "core/threads.hpp"
#include "dataset/shard_writer.hpp"
#include "io/file.hpp"
#include "spmap/scan.hpp"
#include "write/file_writer.hpp"
#include "write/sample_writer.hpp"
#include "write/write_whole.hpp"

namespace spmap {
namespace detail {
namespace {

bool wants_dataset(const WriteOptions& options) {
  return options.append || options.shard_size_bytes != 0 || options.job_part;
}

WritePlan make_plan(std::string_view name, WriteOptions options) {
  WritePlan plan{std::move(options), escaped(name)};
  check_plan(plan);
  plan.options.threads = thread_count(plan.options.threads);
  return plan;
}

std::unique_ptr<Destination> make_destination(const std::filesystem::path& path, WritePlan& plan) {
  if (!wants_dataset(plan.options)) {
    plan.scratch_target = absolute_path(path);
    return make_file_destination(path, plan.options.sync);
  }
  if (!plan.has_sample_axis) {
    fail(ErrorCode::invalid_argument,
         "{}: a lone tensor of rank 1 has no sample axis, so it cannot be appended or sharded",
         plan.name);
  }
  return make_dataset_destination(path, plan);
}

WriteSummary save_batch(const std::filesystem::path& path, const Batch& fields, WritePlan plan) {
  std::unique_ptr<Destination> destination = make_destination(path, plan);
  return write_whole(fields, std::move(plan), std::move(destination));
}

std::vector<std::byte> serialize_batch(const Batch& fields, WritePlan plan) {
  if (wants_dataset(plan.options)) {
    fail(ErrorCode::invalid_argument,
         "a buffer is one file, so it cannot be appended to or sharded");
  }
  std::vector<std::byte> bytes;
  write_whole(fields, std::move(plan), make_memory_destination(bytes));
  return bytes;
}

constexpr std::string_view kBufferName = "<buffer>";

}  // namespace
}  // namespace detail

class Writer::Impl : public detail::SampleWriter {
 public:
  using SampleWriter::SampleWriter;
};

Writer::Writer(const std::filesystem::path& path, WriteOptions options) {
  detail::WritePlan plan = detail::make_plan(path.native(), std::move(options));
  auto destination = detail::make_destination(path, plan);
  impl_ = std::make_unique<Impl>(std::move(plan), std::move(destination));
}
Writer::Writer(Writer&&) noexcept = default;
Writer& Writer::operator=(Writer&&) noexcept = default;
Writer::~Writer() = default;

void Writer::extend(const Batch& batch) { impl_->extend(batch); }
void Writer::add_entries(std::string_view field, const Array& coordinates, const Array& values) {
  impl_->add_entries(field, coordinates, values);
}
void Writer::set_column_names(std::string_view field, std::vector<std::string> names) {
  impl_->set_names(field, &detail::FieldNames::columns, std::move(names));
}
void Writer::set_category_names(std::string_view field, std::vector<std::string> names) {
  impl_->set_names(field, &detail::FieldNames::categories, std::move(names));
}
void Writer::set_attributes(std::string json) { impl_->set_attributes(std::move(json)); }
const Schema& Writer::schema() const noexcept { return impl_->schema(); }
std::int64_t Writer::samples() const noexcept { return impl_->samples(); }
WriteSummary Writer::finish() { return impl_->finish(); }

WriteSummary save(const std::filesystem::path& path, const Tensor& tensor,
                  const WriteOptions& options) {
  detail::WritePlan plan = detail::make_plan(path.native(), options);
  const Batch fields = detail::lone_tensor_batch(tensor, plan);
  return detail::save_batch(path, fields, std::move(plan));
}

WriteSummary save(const std::filesystem::path& path, const Batch& fields,
                  const WriteOptions& options) {
  return detail::save_batch(path, fields, detail::make_plan(path.native(), options));
}

WriteSummary save(const std::filesystem::path& path, const Dataset& data,
                  const WriteOptions& options) {
  WriteOptions inherited = options;
  if (inherited.schema.empty()) {
    inherited.schema = data.schema();
    // A lone tensor is copied as save() would write what load() returns.
    if (!data.has_sample_axis()) inherited.schema[0].index_base.reset();
  }
  if (inherited.attributes.empty()) inherited.attributes = data.attributes();
  inherited.unordered_fields.clear();
  detail::WritePlan plan = detail::make_plan(path.native(), std::move(inherited));
  plan.has_sample_axis = data.has_sample_axis();
  auto destination = detail::make_destination(path, plan);
  detail::SampleWriter writer(std::move(plan), std::move(destination));
  for (const Field& field : data.fields()) {
    writer.set_names(field.name(), &detail::FieldNames::columns, field.column_names());
    writer.set_names(field.name(), &detail::FieldNames::categories, field.category_names());
  }
  scan(data, [&](std::int64_t /*first_sample*/, const Batch& batch) { writer.extend(batch); },
       {.threads = options.threads, .activity = "copying"});
  return writer.finish();
}

std::vector<std::byte> serialize(const Tensor& tensor, const WriteOptions& options) {
  detail::WritePlan plan = detail::make_plan(detail::kBufferName, options);
  const Batch fields = detail::lone_tensor_batch(tensor, plan);
  return detail::serialize_batch(fields, std::move(plan));
}

std::vector<std::byte> serialize(const Batch& fields, const WriteOptions& options) {
  return detail::serialize_batch(fields, detail::make_plan(detail::kBufferName, options));
}

}  // namespace spmap
