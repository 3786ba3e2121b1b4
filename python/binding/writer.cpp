// Saving whole tensors, and the classes Writer and DatasetJob.

#include "spmap/writer.hpp"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <functional>
#include <mutex>

#include "batches.hpp"
#include "convert/format.hpp"
#include "dataset/annotations.hpp"
#include "dataset/column_data.hpp"
#include "dataset/column_merge.hpp"
#include "dataset/destination.hpp"
#include "gil.hpp"
#include "input.hpp"
#include "io/file.hpp"
#include "module.hpp"
#include "numpy_array.hpp"
#include "remote/scope.hpp"
#include "spmap/dataset_job.hpp"

namespace spmap::python {
namespace {

using namespace nb::literals;
using Path = std::filesystem::path;
using Names = std::vector<std::string>;
using NamesByField = std::map<std::string, Names>;

Duplicates parse_duplicates(std::string_view name) {
  return choose<Duplicates>("duplicates", name,
                            {{"sum", Duplicates::sum}, {"error", Duplicates::error}});
}

/// A Writer that Python threads may share, and whose first batch may hold strings.
class BoundWriter {
 public:
  BoundWriter(const Path& path, const WriteOptions& options)
      : name_(path.native()),
        options_(options),
        writer_(without_gil([&] { return Writer(path, options); })) {
    path_ = detail::is_url(path) ? path : std::filesystem::absolute(path);
    if (detail::is_url(path)) remote_ = *detail::RemoteScope::current();
    schema_ = writer_->schema();
  }

  void add(nb::handle object, Samples samples) {
    InputBatch input(name_, object, samples, schema_);
    if (options_.schema.empty()) input.require_same_ranks();
    if (!schema_.empty()) {
      locked([&] { open_writer().extend(input.batch()); });
    } else {
      Schema fixed = locked([&] {
        add_first(input);
        apply_waiting_settings();
        return writer_->schema();
      });
      if (schema_.empty()) schema_ = std::move(fixed);  // Another thread may be reading it.
    }
    samples_ += input.batch().samples();
  }

  /// Waits for the first batch if there is no schema yet, since a setting may name a field.
  void configure(std::function<void(Writer&)> setting) {
    locked([&] {
      if (open_writer().schema().empty()) {
        settings_.push_back(std::move(setting));
      } else {
        setting(*writer_);
      }
    });
  }

  /// The names of the new shards.
  Names finish() {
    return locked([&] {
      remote_ = {};  // The scope has its own copy, and a closed writer must not hold the store.
      std::optional<Writer> ending = std::exchange(writer_, std::nullopt);
      return ending ? ending->finish().shards : Names();
    });
  }

  void abandon() {
    locked([&] {
      writer_.reset();
      remote_ = {};
    });
  }

  std::int64_t samples() const noexcept { return samples_; }

 private:
  template <class Call>
  std::invoke_result_t<Call> locked(Call call) {
    const GilReleased released;
    const std::scoped_lock lock(mutex_);
    std::optional<detail::RemoteScope> scope;
    if (remote_.store) scope.emplace(remote_);
    return call();
  }

  Writer& open_writer() {
    if (!writer_) detail::fail(ErrorCode::invalid_argument, "the writer is closed");
    return *writer_;
  }

  /// A setting that is refused is dropped, and the first batch taken back, since its call fails.
  void apply_waiting_settings() {
    for (auto setting = settings_.begin(); setting != settings_.end(); ++setting) {
      try {
        (*setting)(*writer_);
      } catch (...) {
        settings_.erase(setting);
        const std::optional<Writer> with_batch = std::exchange(writer_, std::nullopt);
        writer_.emplace(path_, options_);
        throw;
      }
    }
    settings_.clear();
  }

  void add_first(InputBatch& input) {
    WriteOptions options = options_;
    if (open_writer().schema().empty()) options.schema = input.prepare_to_fix_schema();
    if (options.schema.empty()) {
      writer_->extend(input.batch());
      return;
    }
    // Only a schema can say that bytes are strings, so begin again with one.
    Writer with_schema(path_, std::move(options));
    with_schema.extend(input.batch());
    writer_ = std::move(with_schema);
  }

  std::string name_;  ///< The path as it was given, for errors.
  Path path_;
  WriteOptions options_;
  // Guarded by the GIL.
  Schema schema_;
  std::int64_t samples_ = 0;
  // Guarded by mutex_, which is taken only without the GIL.
  std::mutex mutex_;
  RemoteOptions remote_;  ///< Without a store for a local path.
  std::optional<Writer> writer_;
  std::vector<std::function<void(Writer&)>> settings_;
};

/// Calls `write` with a whole Tensor or Batch, and options that describe it.
template <class Write>
auto write_whole(std::string_view file, nb::handle tensors, WriteOptions options, Write write) {
  InputBatch input(file, tensors, Samples::many, options.schema);
  return without_gil([&] {
    if (options.schema.empty()) options.schema = input.prepare_to_fix_schema();
    const auto& fields = input.batch().fields;
    if (fields.size() != 1) return write(input.batch(), options);
    // A tensor of rank 1 is stored differently when it is alone, whatever its name.
    const auto& [name, tensor] = fields.front();
    if (tensor.shape.size() != 1) return write(input.batch(), options);
    if (options.schema.empty()) options.schema = {FieldSchema::of(name, tensor)};
    return write(tensor, options);
  });
}

void save_tensors(const Path& path, nb::handle tensors, const WriteOptions& options) {
  write_whole(path.native(), tensors, options,
              [&](const auto& data, const WriteOptions& all) { save(path, data, all); });
}

nb::bytes serialize_tensors(nb::handle tensors, const WriteOptions& options) {
  const std::vector<std::byte> bytes =
      write_whole("", tensors, options,
                  [](const auto& data, const WriteOptions& all) { return serialize(data, all); });
  return nb::bytes(bytes.data(), bytes.size());
}

void init_field_schema(FieldSchema* self, const std::string& name, std::string_view kind,
                       std::string_view dtype, const Shape& sample_shape,
                       std::string_view content) {
  new (self) FieldSchema{.name = name,
                         .kind = choose<FieldKind>("kind", kind,
                                                   {{"sparse", FieldKind::sparse},
                                                    {"dense", FieldKind::dense},
                                                    {"ragged", FieldKind::ragged}}),
                         .dtype = parse_dtype(dtype),
                         .sample_shape = sample_shape,
                         .content = parse_content(content)};
}

void init_write_options(WriteOptions* self, const Schema& schema, std::string_view encoding,
                        std::string_view duplicates, std::optional<std::string_view> index_dtype,
                        const std::string& attributes, bool sync, std::uint64_t shard_size_bytes,
                        bool append, std::optional<std::int64_t> job_part,
                        const std::map<std::string, std::int64_t>& least_widths,
                        NamesByField column_names,
                        const std::map<std::string, const BoundDataset*>& column_data,
                        NamesByField category_names, std::map<std::string, std::string> hints) {
  new (self) WriteOptions{
      .schema = schema,
      .encoding = choose<Encoding>("encoding", encoding,
                                   {{"plain", Encoding::plain}, {"packed", Encoding::packed}}),
      .duplicates = parse_duplicates(duplicates),
      .index_dtype = index_dtype ? std::optional(parse_dtype(*index_dtype)) : std::nullopt,
      .attributes = attributes,
      .sync = sync,
      .shard_size_bytes = shard_size_bytes,
      .append = append,
      .job_part = job_part,
      .column_names = std::move(column_names),
      .category_names = std::move(category_names),
      .internal = {.least_widths = least_widths, .hints = std::move(hints)}};
  for (const auto& [field, data] : column_data) self->column_data.emplace(field, data->data);
}

void bind_options(nb::module_& module) {
  nb::class_<FieldSchema>(module, "FieldSchema")
      .def("__init__", init_field_schema)
      .def_rw("hints", &FieldSchema::hints)
      .def_prop_ro("dtype", [](const FieldSchema& self) { return name_of(self.dtype); })
      .def_prop_ro("sample_shape",
                   [](const FieldSchema& self) { return to_shape_tuple(self.sample_shape); });
  nb::class_<WriteOptions>(module, "WriteOptions")
      .def("__init__", init_write_options, nb::kw_only(), "schema"_a, "encoding"_a, "duplicates"_a,
           "index_dtype"_a.none(), "attributes"_a, "sync"_a, "shard_size_bytes"_a, "append"_a,
           "job_part"_a.none(), "least_widths"_a, "column_names"_a, "column_data"_a,
           "category_names"_a, "hints"_a = std::map<std::string, std::string>());
}

void bind_writer_class(nb::module_& module) {
  nb::class_<BoundWriter>(module, "Writer")
      .def(nb::init<const Path&, const WriteOptions&>())
      .def(
          "append", [](BoundWriter& self, nb::handle sample) { self.add(sample, Samples::one); },
          "sample"_a.none(),
          "Adds one sample: a dict from field name to value, or a lone value for field 'x'.\n\n"
          "A sample that is refused leaves the writer as it was.")
      .def(
          "extend", [](BoundWriter& self, nb::handle samples) { self.add(samples, Samples::many); },
          "samples"_a.none(),
          "Adds many samples: a tensor or a dict of tensors, whose first axis counts them.")
      .def_prop_ro("_samples", &BoundWriter::samples)
      .def("_set_column_names",
           [](BoundWriter& self, const std::string& field, const Names& names) {
             self.configure([=](Writer& writer) { writer.set_column_names(field, names); });
           })
      .def("_set_category_names",
           [](BoundWriter& self, const std::string& field, const Names& names) {
             self.configure([=](Writer& writer) { writer.set_category_names(field, names); });
           })
      .def("_set_column_data",
           [](BoundWriter& self, const std::string& field, const BoundDataset& dataset) {
             self.configure([field, data = dataset.data](Writer& writer) {
               writer.set_column_data(field, data);
             });
           })
      .def("_set_hints",
           [](BoundWriter& self, const std::string& field, const std::string& json) {
             self.configure([=](Writer& writer) { detail::set_hints(writer, field, json); });
           })
      .def("_set_attributes",
           [](BoundWriter& self, const std::string& json) {
             self.configure([=](Writer& writer) { writer.set_attributes(json); });
           })
      .def("_finish", &BoundWriter::finish)
      .def("_abandon", &BoundWriter::abandon);
}

/// Sorts the entries of one sparse field on disk, for a caller that needs them as rows.
class EntrySorter {
 public:
  /// The scratch files go beside `near`, and errors name it.
  EntrySorter(const FieldSchema& field, std::int64_t samples, const Path& near,
              std::size_t memory_bytes, std::string_view duplicates)
      : near_(near), field_(field.name) {
    const WriteOptions options{.schema = {field},
                               .duplicates = parse_duplicates(duplicates),
                               .sync = false,
                               .unordered_fields = {field.name},
                               .samples = samples,
                               .memory_bytes = memory_bytes};
    naming_near([&] { writer_.emplace(detail::temporary_path_beside(near), options); });
  }

  void add(nb::handle coordinate_array, nb::handle value_array) {
    const NumpyArray coordinates = from_numpy(coordinate_array);
    const NumpyArray values = from_numpy(value_array);
    naming_near([&] { writer_.value().add_entries(field_, coordinates.values, values.values); });
  }

  /// The field, in a file that never gets a name.
  BoundDataset finish() {
    std::optional<Dataset> sorted;
    naming_near([&] {
      sorted = detail::open_unpublished(writer_.value(), duplicates_summed_);
      writer_.reset();
    });
    return BoundDataset(std::move(sorted).value());
  }

  std::int64_t duplicates_summed() const noexcept { return duplicates_summed_; }

 private:
  template <class Step>
  void naming_near(const Step& step) const {
    try {
      without_gil(step);
    } catch (const Error& error) {
      ErrorPlace place = error.place();
      place.file = near_.string();
      throw Error(error.code(), std::move(place), error.cause(), error.system_error_number());
    }
  }

  Path near_;
  std::string field_;
  std::optional<Writer> writer_;
  std::int64_t duplicates_summed_ = 0;
};

void bind_entry_sorter(nb::module_& module) {
  nb::class_<EntrySorter>(module, "EntrySorter")
      .def(nb::init<const FieldSchema&, std::int64_t, const Path&, std::size_t, std::string_view>())
      .def("add", &EntrySorter::add)
      .def("finish", &EntrySorter::finish)
      .def_prop_ro("duplicates_summed", &EntrySorter::duplicates_summed);
}

/// Can be ended without waiting for Python to collect it.
struct BoundJob {
  std::optional<DatasetJob> job;
};

void bind_job(nb::module_& module) {
  nb::class_<BoundJob>(module, "DatasetJob")
      .def("__init__",
           [](BoundJob* self, const Path& directory, const WriteOptions& options) {
             new (self) BoundJob{without_gil([&] { return DatasetJob(directory, options); })};
           })
      .def("commit",
           [](BoundJob& self, const Names& shards) {
             without_gil([&] { self.job.value().commit(shards); });
           })
      .def("end", [](BoundJob& self) { without_gil([&] { self.job.reset(); }); });
}

void bind_column_data(nb::module_& module) {
  module.def("no_column_data",
             [] { return BoundDataset(detail::sample_without_fields().slice(0, 0)); });
  module.def("encode_column_data", [](const BoundDataset& dataset) {
    const Array block = without_gil([&] { return detail::encode_column_data(dataset.data); });
    return nb::bytes(block.data(), block.size_bytes());
  });
  module.def("merge_column_data", [](const BoundDataset& old, const BoundDataset& added) {
    return BoundDataset(
        without_gil([&] { return detail::merge_column_data(old.data, added.data); }));
  });
}

}  // namespace

void bind_writer(nb::module_& module) {
  bind_options(module);
  bind_writer_class(module);
  bind_entry_sorter(module);
  bind_job(module);
  bind_column_data(module);
  module.def("save", save_tensors);
  module.def("save_dataset",
             [](const Path& path, const BoundDataset& dataset, const WriteOptions& options) {
               without_gil([&] { save(path, dataset.data, options); });
             });
  module.def("serialize", serialize_tensors);
  module.def("serialize_dataset", [](const BoundDataset& dataset, const WriteOptions& options) {
    const std::vector<std::byte> bytes =
        without_gil([&] { return serialize(dataset.data, options); });
    return nb::bytes(bytes.data(), bytes.size());
  });
  module.def("refuse_url", &detail::refuse_url);
  module.def("clean", [](const Path& path) { return without_gil([&] { return clean(path); }); });
}

}  // namespace spmap::python
