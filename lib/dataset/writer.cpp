// The public ways to write: Writer, save() and serialize(). Each feeds a SampleWriter, which has a
// batch checked and encoded (write/conform.hpp), and only then passes it to a destination.

#include "spmap/writer.hpp"

#include <unistd.h>

#include <algorithm>
#include <set>

#include "core/fail.hpp"
#include "core/layouts.hpp"
#include "core/schema.hpp"
#include "core/threads.hpp"
#include "dataset/annotations.hpp"
#include "dataset/destination.hpp"
#include "spmap/progress.hpp"
#include "spmap/scan.hpp"
#include "write/unordered_samples.hpp"

namespace spmap {
namespace detail {
namespace {

void check_fields_to_write(const WriteOptions& options) {
  check_schema(options.schema);
  for (const FieldSchema& field : options.schema) {
    if (!grows(field)) check_index_dtype(options, field, field.sample_shape);
  }
}

void check_write_options(const WriteOptions& options) {
  if (options.index_dtype && !is_index_dtype(*options.index_dtype)) {
    fail(ErrorCode::wrong_type, "the index dtype is {}; expected int32 or int64",
         name_of(*options.index_dtype));
  }
  if (options.threads < 0 || options.samples.value_or(0) < 0 || options.job_part.value_or(0) < 0) {
    fail(ErrorCode::invalid_argument, "threads, samples and job_part must not be negative");
  }
  check_attributes(options.attributes);
  check_fields_to_write(options);
}

Schema infer_schema(const Batch& batch) {
  Schema schema;
  for (const auto& [name, tensor] : batch.fields) schema.push_back(FieldSchema::of(name, tensor));
  check_schema(schema);
  return schema;
}

/// Whether sorting a coo tensor in memory would take too much of the budget.
bool needs_external_sort(const Tensor& tensor, const FieldSchema* field, std::size_t memory_bytes) {
  constexpr std::size_t kSortBytesPerEntry = 32;
  const std::size_t entries_and_rows =
      tensor.values.size() + static_cast<std::size_t>(tensor.samples()) / 2;
  return field != nullptr && field->kind == FieldKind::sparse &&
         entries_and_rows > memory_bytes / 2 / kSortBytesPerEntry &&
         std::ranges::equal(inner_sizes(tensor.shape), field->sample_shape);
}

/// Every sample takes a pointer, so a few entries in a vast shape would fill the disk.
void check_large_coo(const Tensor& coo) {
  check_structure(coo);
  if (coo.samples() > std::int64_t{1} << 32 && coo.samples() / 1000 > std::ssize(coo.values)) {
    fail(ErrorCode::invalid_argument,
         "{} samples are out of proportion to {} entries: each sample takes 4 bytes or more, so "
         "put a shorter axis first",
         coo.samples(), coo.values.size());
  }
}

/// A tensor of rank 1 as one csr or dense sample.
Tensor as_single_sample(const Tensor& given) {
  Tensor tensor = unfold_single_row(given);
  check_structure(tensor);
  if (tensor.layout == Layout::dense) return reshape(tensor, {1, tensor.shape[0]});
  if (tensor.layout == Layout::csr) tensor = to_format(tensor, {.layout = Layout::coo});
  return as_one_sample(tensor);
}

}  // namespace

/// Each public method has two halves. The first only checks and encodes, so its failure leaves the
/// writer as it was. After a failure in the second, nothing can be published any more.
class SampleWriter {
 public:
  explicit SampleWriter(WritePlan plan) : plan_(std::move(plan)) {
    const bool had_schema = !schema().empty();
    naming_the_file([&] {
      check_write_options(plan_.options);
      if (had_schema) put_hints(plan_.options.schema, plan_.options);
    });
    plan_.options.threads = thread_count(plan_.options.threads);
    destination_ = make_destination(plan_);
    naming_the_file([&] {
      if (!had_schema) check_fields_to_write(plan_.options);  // It may now be a dataset's.
      if (!plan_.options.unordered_fields.empty())
        unordered_ = std::make_unique<UnorderedSamples>(plan_);
      annotations_.attributes = plan_.options.attributes;
      if (!schema().empty()) fix_schema(schema());
    });
  }
  SampleWriter(const SampleWriter&) = delete;
  SampleWriter& operator=(const SampleWriter&) = delete;

  const Schema& schema() const noexcept { return plan_.options.schema; }
  std::int64_t samples() const noexcept { return samples_; }

  void extend(const Batch& batch) {
    Schema inferred;
    Annotations annotations;
    std::vector<EncodedBatch> parts;
    refusable([&] {
      if (batch.fields.empty()) fail(ErrorCode::invalid_argument, "the batch has no fields");
      if (schema().empty()) {
        inferred = infer_schema(batch);
        put_hints(inferred, plan_.options);
        annotations = annotations_in(plan_.options, inferred);
      }
      parts = encode_batch(batch, schema().empty() ? inferred : batch_fields(), plan_.options,
                           samples_);
      const std::int64_t limit = plan_.options.samples.value_or(kInt64Max);
      if (batch.samples() > limit - samples_) {
        fail(ErrorCode::invalid_argument, "there are more samples than the {} expected", limit);
      }
    });
    irreversible([&] {
      if (schema().empty()) fix_schema(std::move(inferred), std::move(annotations));
      store(parts);
    });
  }

  void add_entries(std::string_view field, const Array& coordinates, const Array& values) {
    CheckedEntries checked{};
    refusable([&] {
      if (!unordered_) {
        fail(ErrorCode::invalid_argument, "field {} is not among WriteOptions::unordered_fields",
             in_quotes(field));
      }
      checked = unordered_->check_entries(field, coordinates, values);
    });
    irreversible([&] { unordered_->add_entries(checked); });
  }

  void set_names(std::string_view field, Names FieldNames::*list, Names names) {
    refusable([&] { put_names(annotations_, schema(), field, list, std::move(names)); });
    if (list == &FieldNames::categories) plan_.options.category_names.erase(std::string(field));
  }

  /// As set_names(), but the last columns may have none, as after an append that brought no names.
  void set_first_column_names(const std::string& field, Names names) {
    const FieldSchema* target = find_field(schema(), field);
    if (target == nullptr || (!grows(*target) && std::ssize(names) >= width_of(*target))) {
      return set_names(field, &FieldNames::columns, std::move(names));
    }
    partly_named_.insert(position_of(field));
    annotations_.names[position_of(field)].columns = std::move(names);
  }

  void set_column_data(std::string_view field, const Dataset& data) {
    refusable([&] { put_column_data(annotations_, schema(), field, data); });
  }

  void set_hints(const std::string& field, const std::string& json) {
    refusable([&] { put_hints(plan_.options.schema, field, json); });
    plan_.options.internal.hints.erase(field);
  }

  void set_attributes(std::string json) {
    refusable([&] { check_attributes(json); });
    annotations_.attributes = std::move(json);
  }

  WriteSummary finish() {
    refusable([] {});
    WriteSummary summary;
    irreversible([&] {
      if (schema().empty()) fix_schema({});  // The options may name a field that never came.
      if (unordered_) store_held_back_samples();
      if (plan_.options.samples.value_or(samples_) != samples_) {
        fail(ErrorCode::invalid_argument, "there are {} samples, but {} were expected", samples_,
             *plan_.options.samples);
      }
      for (std::size_t i = 0; i < schema().size(); ++i) widen_to_annotations(i);
      summary = destination_->finish(annotations_);
      summary.duplicates_summed = duplicates_summed_;
    });
    destination_.reset();
    finished_ = true;
    return summary;
  }

  Dataset open_unpublished(std::int64_t& duplicates_summed) {
    refusable([] {});
    std::vector<std::filesystem::path> paths;
    irreversible([&] {
      plan_.options.sync = false;
      if (unordered_) store_held_back_samples();
      paths = destination_->finish_unpublished(annotations_);
    });
    finished_ = true;
    duplicates_summed += duplicates_summed_;
    return open(paths, {.io = Io::pread});
  }

  /// Writes tensors that are whole in memory, a chunk at a time, and finishes. What needs no change
  /// is neither copied nor spilled.
  WriteSummary write_whole(const Batch& fields) {
    Batch ordered;
    refusable([&] { ordered = set_large_coo_aside(fields); });
    for (const auto& [name, tensor] : ordered.fields) {
      plan_.borrowed_ranges.push_back(bytes_of(tensor.values));
      plan_.borrowed_ranges.push_back(bytes_of(tensor.indices));
    }
    const std::size_t chunk_bytes =
        std::min<std::size_t>(plan_.options.memory_bytes / 16, 64 << 20);
    for (const std::string& name : plan_.options.unordered_fields) {
      add_coo(name, fields[name], chunk_bytes / 32 + 1);
    }
    if (ordered.samples() == 0 && !ordered.fields.empty()) extend(ordered);
    while (samples_ < ordered.samples()) {
      extend(slice_samples(ordered, samples_, end_of_chunk(ordered, samples_, chunk_bytes)));
      ProgressScope::report({"writing", static_cast<std::uint64_t>(samples_),
                             static_cast<std::uint64_t>(ordered.samples())});
    }
    return finish();
  }

  /// Writes a dataset's samples, names and column data, and finishes. The threads that read also
  /// encode.
  WriteSummary write_dataset(const Dataset& data) {
    for (const Field& field : data.fields()) keep_annotations_of(field);
    const auto encode_chunk = [this](std::int64_t first_sample, const Batch& batch) {
      std::vector<EncodedBatch> parts;
      naming_the_file([&] { parts = encode_batch(batch, schema(), plan_.options, first_sample); });
      return [this, encoded = std::move(parts)] { irreversible([&] { store(encoded); }); };
    };
    parallel_scan(data, encode_chunk, {.threads = plan_.options.threads, .activity = "copying"});
    return finish();
  }

 private:
  template <class Step>
  void naming_the_file(const Step& step) const {
    try {
      step();
    } catch (const Error& error) {
      throw placed({.file = plan_.path.string()}, error);
    }
  }

  /// Runs a step that changes nothing if it throws.
  template <class Step>
  void refusable(const Step& step) const {
    naming_the_file([&] {
      if (owner_ != getpid()) {
        fail(ErrorCode::invalid_argument,
             "the writer belongs to the process that made it; let each process append with its "
             "own");
      }
      if (finished_ || !destination_) {
        fail(ErrorCode::invalid_argument, "{}",
             finished_ ? "the writer has finished" : "the writer has failed, and cannot go on");
      }
      step();
    });
  }

  /// Runs a step after whose failure nothing may be published.
  template <class Step>
  void irreversible(const Step& step) {
    try {
      naming_the_file(step);
    } catch (...) {
      destination_.reset();
      unordered_.reset();
      throw;
    }
  }

  void fix_schema(Schema fields) {
    put_hints(fields, plan_.options);
    fix_schema(fields, annotations_in(plan_.options, fields));
  }
  void fix_schema(Schema fields, Annotations annotations) {
    annotations.attributes = std::move(annotations_.attributes);
    annotations_ = std::move(annotations);
    plan_.options.schema = std::move(fields);
  }

  /// Takes those of a field that is copied, unless the options give others.
  void keep_annotations_of(const Field& field) {
    const WriteOptions& options = plan_.options;
    const std::string& name = field.name();
    if (!options.category_names.contains(name)) {
      set_names(name, &FieldNames::categories, field.category_names());
    }
    if (!options.column_data.contains(name)) set_column_data(name, field.column_data());
    if (options.column_names.contains(name)) return;
    Names names = field.column_names();
    const FieldSchema* target = find_field(schema(), name);
    const std::int64_t width = width_of(field.schema());
    if (target != nullptr && std::ssize(names) < width &&
        (grows(*target) || width_of(*target) == width)) {
      set_first_column_names(name, std::move(names));
    } else {
      set_names(name, &FieldNames::columns, std::move(names));
    }
  }

  std::size_t position_of(std::string_view field) const {
    return static_cast<std::size_t>(find_field(schema(), field) - schema().data());
  }

  /// The fields that a batch must have.
  const Schema& batch_fields() const {
    return unordered_ ? unordered_->ordered_fields() : schema();
  }

  /// Takes encoded samples of batch_fields().
  void store(const std::vector<EncodedBatch>& parts) {
    const Schema& fields = batch_fields();
    for (std::size_t i = 0; i < fields.size(); ++i) {
      if (!grows(fields[i])) continue;
      std::int64_t& width = annotations_.widths[unordered_ ? position_of(fields[i].name) : i];
      width = std::max(width, parts.front()[i].rows.shape[1]);
    }
    for (const EncodedBatch& part : parts) {
      const std::int64_t added = part.front().rows.samples();
      if (added == 0) continue;
      for (const EncodedField& field : part) duplicates_summed_ += field.duplicates_summed;
      if (unordered_) {
        unordered_->add_batch(part);
      } else {
        destination_->append(part);
      }
      samples_ += added;
    }
  }

  void store_held_back_samples() {
    // From here on, batches have all fields and go to the destination.
    const std::unique_ptr<UnorderedSamples> held_back = std::move(unordered_);
    const Schema& ordered = held_back->ordered_fields();
    const std::int64_t needed = held_back->least_samples();
    const std::int64_t total = ordered.empty() ? plan_.options.samples.value_or(needed) : samples_;
    if (needed > total) {
      fail(ErrorCode::invalid_argument,
           "fields of unequal length: there is an entry in sample {}, but {} has {} samples",
           needed - 1, in_quotes(ordered[0].name), total);
    }
    samples_ = 0;
    held_back->replay(total, [&](const Batch& batch) {
      store(encode_batch(batch, schema(), plan_.options, samples_));
    });
    duplicates_summed_ += held_back->duplicates_summed();
  }

  /// A field that grows is as wide as its column names and its column data.
  void widen_to_annotations(std::size_t position) {
    const FieldSchema& field = schema()[position];
    if (!grows(field)) return;
    const std::int64_t names = std::ssize(annotations_.names[position].columns);
    const Array& block = annotations_.column_data[position];
    const std::int64_t items = block.empty() ? 0 : restore(bytes_of(block)).size();
    if (names == 0 && block.empty()) return;
    std::int64_t& width = annotations_.widths[position];
    width = std::max({width, names, items});
    if (names != 0 && names < width && !partly_named_.contains(position)) {
      fail(ErrorCode::invalid_argument, {.field = field.name},
           "there are {} column names for {} columns", names, width);
    }
    if (!block.empty() && items < width) {
      fail(ErrorCode::invalid_argument, {.field = field.name},
           "there are {} items of column data for {} columns", items, width);
    }
    Shape shape = field.sample_shape;
    shape[0] = width;
    check_index_dtype(plan_.options, field, shape);
  }

  /// Fixes the schema, and makes unordered fields of the coo tensors that are too large to sort in
  /// memory. Returns the other tensors, arranged.
  Batch set_large_coo_aside(const Batch& fields) {
    if (fields.fields.empty()) fail(ErrorCode::invalid_argument, "there are no fields to save");
    if (schema().empty()) fix_schema(infer_schema(fields));
    WriteOptions& options = plan_.options;
    Batch ordered;
    for (const Batch::Field& field : fields.fields) {
      const Tensor& tensor = field.second;
      // Repeated fields and those of unequal length go the usual way, which reports them.
      if (tensor.layout == Layout::coo && fields.find(field.first) == &tensor &&
          tensor.samples() == fields.samples() &&
          options.samples.value_or(fields.samples()) == fields.samples() &&
          needs_external_sort(tensor, find_field(schema(), field.first), options.memory_bytes)) {
        at_place({.field = field.first}, [&] { check_large_coo(tensor); });
        options.unordered_fields.push_back(field.first);
        options.samples = tensor.samples();
      } else {
        ordered.fields.push_back(field);
      }
    }
    if (!options.unordered_fields.empty()) unordered_ = std::make_unique<UnorderedSamples>(plan_);
    return arrange_batch(ordered, batch_fields(), options, 0);
  }

  void add_coo(std::string_view field, const Tensor& coo, std::size_t entries_at_once) {
    const std::size_t rank = coo.shape.size();
    for (std::size_t first = 0; first < coo.values.size(); first += entries_at_once) {
      const std::size_t count = std::min(entries_at_once, coo.values.size() - first);
      add_entries(field, coo.indices.slice(first * rank, count * rank),
                  coo.values.slice(first, count));
      ProgressScope::report({"sorting", first, coo.values.size()});
    }
  }

  WritePlan plan_;
  std::unique_ptr<Destination> destination_;  // Null once the writer has published or failed.
  bool finished_ = false;
  pid_t owner_ = getpid();  // A forked child shares the open files, and must not write to them.
  std::unique_ptr<UnorderedSamples> unordered_;  // Null unless samples are being held back.
  Annotations annotations_;
  std::set<std::size_t> partly_named_;  // Copied fields that an append has widened without names.
  std::int64_t samples_ = 0;
  std::int64_t duplicates_summed_ = 0;
};

WriteSummary save_dataset(WritePlan plan, const Dataset& data) {
  if (data.fields().empty() && data.size() != 0) {
    fail(ErrorCode::invalid_argument, {.file = plan.path.string()}, "there are no fields to save");
  }
  WriteOptions& options = plan.options;
  plan.has_sample_axis = data.has_sample_axis();
  options.unordered_fields.clear();
  if (options.attributes.empty()) options.attributes = data.attributes();
  if (options.schema.empty()) {
    options.schema = data.schema();
    // A tensor of rank 1 gets the bytes that saving the result of load() would give.
    if (!plan.has_sample_axis) options.schema[0].index_base.reset();
    for (FieldSchema& field : options.schema) {
      if (!plan.has_sample_axis || !data[field.name].has_open_width()) continue;
      options.internal.least_widths[field.name] = std::exchange(field.sample_shape[0], kAnySize);
    }
  }
  for (FieldSchema& field : options.schema) {
    if (data.contains(field.name)) carry_hints(data[field.name], options, field);
  }
  return SampleWriter(std::move(plan)).write_dataset(data);
}

WriteSummary save_fields(WritePlan plan, const Batch& fields) {
  plan.options.unordered_fields.clear();
  return SampleWriter(std::move(plan)).write_whole(fields);
}

WriteSummary save_batches(WritePlan plan, const BatchSource& source) {
  SampleWriter writer(std::move(plan));
  source([&](const Batch& batch) { writer.extend(batch); });
  return writer.finish();
}

namespace {

/// A sparse tensor of rank 1 becomes one sample here. Beyond this, only the stored flag differs.
WriteSummary save_lone_tensor(WritePlan plan, const Tensor& tensor) {
  Schema& schema = plan.options.schema;
  const bool has_schema = schema.size() == 1;
  const std::string name = has_schema ? schema[0].name : "x";
  const bool sparse = has_schema ? schema[0].kind == FieldKind::sparse
                                 : tensor.layout == Layout::csr || tensor.layout == Layout::coo;
  if (!sparse || tensor.shape.size() != 1) return save_fields(std::move(plan), {{name, tensor}});
  plan.has_sample_axis = false;
  plan.options.samples.reset();
  if (has_schema) schema[0].sample_shape = tensor.shape;
  const Tensor sample = at_place({.file = plan.path.string(), .field = name},
                                 [&] { return as_single_sample(tensor); });
  return save_fields(std::move(plan), {{name, sample}});
}

}  // namespace
}  // namespace detail

class Writer::Impl : public detail::SampleWriter {
 public:
  using SampleWriter::SampleWriter;
};

struct detail::WriterAccess {
  static SampleWriter& impl(Writer& writer) { return *writer.impl_; }
};

Dataset detail::open_unpublished(Writer& writer, std::int64_t& duplicates_summed) {
  return WriterAccess::impl(writer).open_unpublished(duplicates_summed);
}

void detail::set_first_column_names(Writer& writer, const std::string& field, Names names) {
  WriterAccess::impl(writer).set_first_column_names(field, std::move(names));
}

void detail::set_hints(Writer& writer, const std::string& field, const std::string& json) {
  WriterAccess::impl(writer).set_hints(field, json);
}

Writer::Writer(const std::filesystem::path& path, WriteOptions options)
    : impl_(std::make_unique<Impl>(detail::WritePlan{std::move(options), path})) {}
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
void Writer::set_column_data(std::string_view field, const Dataset& data) {
  impl_->set_column_data(field, data);
}
void Writer::set_attributes(std::string json) { impl_->set_attributes(std::move(json)); }
const Schema& Writer::schema() const noexcept { return impl_->schema(); }
std::int64_t Writer::samples() const noexcept { return impl_->samples(); }
WriteSummary Writer::finish() { return impl_->finish(); }

WriteSummary save(const std::filesystem::path& path, const Tensor& tensor,
                  const WriteOptions& options) {
  return detail::save_lone_tensor({options, path}, tensor);
}

WriteSummary save(const std::filesystem::path& path, const Batch& fields,
                  const WriteOptions& options) {
  return detail::save_fields({options, path}, fields);
}

WriteSummary save(const std::filesystem::path& path, const Dataset& data,
                  const WriteOptions& options) {
  return detail::save_dataset({options, path}, data);
}

std::vector<std::byte> serialize(const Tensor& tensor, const WriteOptions& options) {
  std::vector<std::byte> bytes;
  detail::save_lone_tensor({options, "<buffer>", &bytes}, tensor);
  return bytes;
}

std::vector<std::byte> serialize(const Batch& fields, const WriteOptions& options) {
  std::vector<std::byte> bytes;
  detail::save_fields({options, "<buffer>", &bytes}, fields);
  return bytes;
}

std::vector<std::byte> serialize(const Dataset& data, const WriteOptions& options) {
  std::vector<std::byte> bytes;
  detail::save_dataset({options, "<buffer>", &bytes}, data);
  return bytes;
}

}  // namespace spmap
