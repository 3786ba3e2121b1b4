// The importers that are written in Python, and the sink that they are given.

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <algorithm>

#include "batches.hpp"
#include "convert/input/input.hpp"
#include "convert/input/places.hpp"
#include "input.hpp"
#include "numpy_array.hpp"
#include "python_formats.hpp"
#include "store.hpp"

namespace spmap::python {
namespace {

using namespace nb::literals;
using detail::ImportPlan;
using detail::ImportSink;

/// An ImportSink for Python.
class BoundSink : public LentJob<detail::ImportJob> {
 public:
  using LentJob::LentJob;

  template <class Call>
  void with_sink(Call call) {
    guarded([&](const detail::ImportJob& job) { call(job.sink); });
  }

  void begin(ImportPlan plan) {
    if (!plan.schema.empty()) tensor_ = plan.schema.at(plan.tensor).name;
    with_sink([&](ImportSink& sink) { without_gil([&] { sink.begin(std::move(plan)); }); });
  }

  const std::string& tensor() const noexcept { return tensor_; }

 private:
  std::string tensor_;
};

/// Makes `module.function(path, options, sink)` the importer of a format. One that is registered
/// keeps the rest of its entry. A new one is known by its first bytes, `magic`, and takes the
/// `options` that are named.
void register_importer(const std::string& name, const std::string& module,
                       const std::string& function, const nb::bytes& magic,
                       const std::vector<std::string>& options) {
  detail::Format format = format_to_register(name);
  if (magic.size() != 0) {
    format.detect = [mark = std::string(magic.c_str(), magic.size())](const detail::Input&,
                                                                      std::string_view head) {
      return detail::certain_if(head.starts_with(mark));
    };
  }
  for (const detail::OptionInfo& option : detail::kOptions) {
    if (std::ranges::count(options, option.name) != 0) format.input_options |= option.bit;
  }
  format.import = [=](const detail::ImportJob& job) {
    detail::with_seekable_path(job.input, [&](const std::filesystem::path& path) {
      const GilHeld held;
      call_with_job(module, function, BoundSink(job), path, job.options);
    });
  };
  detail::register_format(std::move(format));
}

void begin_import(BoundSink& self, std::string format, Schema schema,
                  std::optional<std::int64_t> samples, bool unordered,
                  std::optional<int> index_base, std::optional<std::size_t> tensor,
                  bool has_sample_axis, std::map<std::string, std::int64_t> least_widths) {
  const std::size_t position = tensor ? *tensor : detail::tensor_position(schema);
  if (index_base) schema.at(position).index_base = index_base;
  ImportPlan plan{.format = std::move(format),
                  .schema = std::move(schema),
                  .samples = samples,
                  .unordered = unordered,
                  .has_sample_axis = has_sample_axis,
                  .tensor = position,
                  .least_widths = std::move(least_widths)};
  if (index_base) plan.index_rule = 0;
  self.begin(std::move(plan));
}

void begin_triplets(BoundSink& self, Schema schema, std::optional<std::int64_t> samples,
                    std::optional<int> index_base, bool is_guess) {
  schema.at(0).index_base = index_base;
  ImportPlan plan{.schema = std::move(schema),
                  .samples = samples,
                  .unordered = true,
                  .shares_samples = true,
                  .guesses_index_base = is_guess,
                  .names_columns_last = !index_base};
  self.begin(std::move(plan));
}

/// A dict that the inputs of one conversion share.
nb::dict shared_state(const BoundSink& self) {
  auto& state = self.job().state(std::shared_ptr<nb::dict>());
  const auto release = [](nb::dict* dict) {
    const GilHeld held;
    delete dict;
  };
  if (!state) state.reset(new nb::dict(), release);
  return *state;
}

std::optional<BoundDataset> earlier_data(const BoundSink& self) {
  const Dataset* earlier = self.job().earlier;
  return earlier == nullptr ? std::nullopt : std::optional(BoundDataset(*earlier));
}

/// Empty without earlier data.
std::optional<std::vector<std::string>> earlier_column_names(const BoundSink& self) {
  const Dataset* earlier = self.job().earlier;
  if (earlier == nullptr || !earlier->contains(detail::kTensorField)) return std::nullopt;
  return without_gil([&] { return (*earlier)[detail::kTensorField].column_names(); });
}

/// The names in the folder at `url`; none if the store does not allow to list it.
nb::list list_remote(BoundSink& self, const std::filesystem::path& url) {
  const auto list = [&] { return detail::store_for_input(url)->list(url); };
  const auto entries = self.guarded([&](const detail::ImportJob&) {
    return without_gil([&] { return detail::unless_denied(list); });
  });
  nb::list names;
  for (const detail::FolderEntry& entry : entries) names.append(path_to_python(entry.name));
  return names;
}

void extend_import(BoundSink& self, const nb::dict& fields) {
  std::vector<Input> inputs;
  Batch batch;
  for (const auto [name, value] : fields) {
    inputs.push_back(to_input(value, Samples::many));
    batch.fields.emplace_back(nb::cast<std::string>(name), inputs.back().tensor);
  }
  self.with_sink([&](ImportSink& sink) { without_gil([&] { sink.extend(batch); }); });
}

void add_imported_entries(BoundSink& self, nb::handle coordinate_array, nb::handle value_array) {
  const NumpyArray coordinates = from_numpy(coordinate_array);
  const NumpyArray values = from_numpy(value_array);
  self.with_sink([&](ImportSink& sink) {
    without_gil([&] { sink.add_entries(coordinates.values, values.values); });
  });
}

void set_imported_column_names(BoundSink& self, std::vector<std::string> names,
                               const std::optional<std::string>& field) {
  self.with_sink([&](ImportSink& sink) {
    if (!field || field == self.tensor()) return sink.set_column_names(std::move(names));
    sink.set_other_column_names(*field, std::move(names));
  });
}

void set_imported_column_data(BoundSink& self, const std::string& field,
                              const BoundDataset& given) {
  // The copy refers to no Python object, so the driver may drop it without the GIL.
  self.with_sink(
      [&](ImportSink& sink) { sink.set_column_data(field, restore(serialize(given.data))); });
}

template <auto kMethod, class... Arguments>
void call_sink(BoundSink& self, Arguments... arguments) {
  self.with_sink([&](ImportSink& sink) { (sink.*kMethod)(std::move(arguments)...); });
}

void bind_import_sink(nb::module_& module) {
  using Names = std::vector<std::string>;
  nb::class_<BoundSink>(module, "ImportSink")
      .def("begin", begin_import, "format"_a, "schema"_a, "samples"_a.none(), "unordered"_a,
           "index_base"_a.none(), "tensor"_a.none() = nb::none(), "has_sample_axis"_a = true,
           "least_widths"_a = std::map<std::string, std::int64_t>())
      .def("begin_triplets", begin_triplets, nb::arg(), nb::arg().none(), nb::arg().none(),
           nb::arg())
      .def("start_indices_at_zero", call_sink<&ImportSink::start_indices_at_zero>)
      .def_prop_ro("state", shared_state)
      .def_prop_ro("is_last_input",
                   [](const BoundSink& self) { return self.job().later_inputs.empty(); })
      .def_prop_ro("earlier_index_base",
                   [](const BoundSink& self) { return self.job().earlier_index_base; })
      .def("earlier_column_names", earlier_column_names)
      .def("extend", extend_import)
      .def("add_entries", add_imported_entries)
      .def_prop_ro("target",
                   [](const BoundSink& self) { return path_to_python(self.job().input.target()); })
      .def_prop_ro("name",
                   [](const BoundSink& self) { return path_to_python(self.job().input.name()); })
      .def("list_remote", list_remote)
      .def_prop_ro("earlier", earlier_data)
      .def_prop_ro("appends", [](const BoundSink& self) { return self.job().appends; })
      .def("set_column_names", set_imported_column_names, "names"_a, "field"_a.none() = nb::none())
      .def("add_attributes", call_sink<&ImportSink::add_attributes, std::string>)
      .def("set_column_data", set_imported_column_data)
      .def("set_category_names", call_sink<&ImportSink::set_category_names, std::string, Names>)
      .def("note_assumed", call_sink<&ImportSink::note_assumed, std::string>)
      .def("note_left_out", call_sink<&ImportSink::note_left_out, std::string>)
      .def("note_unknown_keep", call_sink<&ImportSink::note_unknown_keep, std::string, std::string>)
      .def("batch_bytes",
           [](BoundSink& self) {
             std::size_t size_bytes = 0;
             self.with_sink([&](ImportSink& sink) { size_bytes = sink.batch_bytes(); });
             return size_bytes;
           })
      .def("report", [](BoundSink& self, std::uint64_t done, std::uint64_t total) {
        self.with_sink([&](ImportSink&) { ProgressScope::report({"reading", done, total}); });
      });
}

}  // namespace

void bind_importers(nb::module_& module) {
  bind_import_sink(module);
  module.def("register_importer", register_importer, "format"_a, "module"_a, "function"_a,
             "magic"_a = nb::bytes(""), "options"_a = std::vector<std::string>());
}

}  // namespace spmap::python
