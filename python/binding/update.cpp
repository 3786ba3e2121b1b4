// spmap.update: Python converts each new field, and hands it to an Updater.

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <memory>

#include "batches.hpp"
#include "dataset/updater.hpp"
#include "gil.hpp"
#include "input.hpp"
#include "module.hpp"

namespace spmap::python {
namespace {

/// Can be ended without waiting for Python to collect it.
struct BoundUpdater {
  std::unique_ptr<detail::Updater> updater;
  std::string name;  ///< The path as it was given, for errors.

  detail::Updater& get() const {
    if (!updater) detail::fail(ErrorCode::invalid_argument, "the update has ended");
    return *updater;
  }
};

/// `tensors` is a dict of one field.
void add_new_tensor(BoundUpdater& self, nb::handle tensors, WriteOptions options) {
  InputBatch input(self.name, tensors, Samples::many, options.schema);
  without_gil([&] {
    if (options.schema.empty()) options.schema = input.prepare_to_fix_schema();
    const auto& [name, tensor] = input.batch().fields.at(0);
    self.get().add(name, tensor, std::move(options));
  });
}

/// Each of `chunks` is a dict of that one field.
void add_new_chunks(BoundUpdater& self, const std::string& name, std::int64_t samples,
                    nb::handle chunks) {
  const auto source = [&](const std::function<void(const Batch&)>& take) {
    const GilHeld held;
    for (const nb::handle chunk : chunks) {
      InputBatch input(self.name, chunk, Samples::many, {});
      without_gil([&] { take(input.batch()); });
    }
  };
  without_gil([&] { self.get().add(name, samples, source); });
}

void commit_update(BoundUpdater& self, std::vector<std::string> drop,
                   const std::map<std::string, const BoundDataset*>& column_data,
                   std::map<std::string, std::vector<std::string>> drop_column_data,
                   std::string attributes) {
  UpdateOptions options{.drop = std::move(drop),
                        .drop_column_data = std::move(drop_column_data),
                        .attributes = std::move(attributes)};
  for (const auto& [field, data] : column_data) options.column_data.emplace(field, data->data);
  without_gil([&] { self.get().commit(options); });
}

}  // namespace

void bind_update(nb::module_& module) {
  nb::class_<BoundUpdater>(module, "Updater")
      .def("__init__",
           [](BoundUpdater* self, const std::filesystem::path& path) {
             new (self) BoundUpdater{
                 without_gil([&] { return std::make_unique<detail::Updater>(path, true); }), path};
           })
      .def_prop_ro("stored",
                   [](const BoundUpdater& self) { return BoundDataset(self.get().stored()); })
      .def("add_field",
           [](BoundUpdater& self, const std::string& name, const BoundDataset& source,
              const std::string& own_name) {
             without_gil([&] { self.get().add(name, source.data[own_name]); });
           })
      .def("add_tensor", add_new_tensor)
      .def("add_chunks", add_new_chunks)
      .def("commit", commit_update)
      .def("end", [](BoundUpdater& self) { without_gil([&] { self.updater.reset(); }); });
}

}  // namespace spmap::python
