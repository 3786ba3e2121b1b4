// spmap.convert, the command line, and the importers that are written in Python.

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <exception>
#include <stdexcept>

#include "batches.hpp"
#include "cli.hpp"
#include "convert/format.hpp"
#include "gil.hpp"
#include "input.hpp"
#include "module.hpp"
#include "numpy_array.hpp"

namespace spmap::python {
namespace {

using detail::ImportPlan;
using detail::ImportSink;

/// An ImportSink for Python. What the real one throws is kept, so that it reaches the driver as it
/// is, whatever the importer makes of it.
class BoundSink {
 public:
  explicit BoundSink(const detail::ImportJob& job) : job_(&job) {}

  const detail::ImportJob& job() const {
    if (job_ == nullptr) detail::fail(ErrorCode::invalid_argument, "the import has ended");
    return *job_;
  }

  template <class Call>
  void with_sink(Call call) {
    ImportSink& sink = job().sink;
    try {
      call(sink);
    } catch (...) {
      thrown_ = std::current_exception();
      throw std::runtime_error("the conversion has stopped");
    }
  }

  void end() {
    job_ = nullptr;
    if (thrown_) std::rethrow_exception(std::exchange(thrown_, nullptr));
  }

 private:
  const detail::ImportJob* job_;
  std::exception_ptr thrown_;
};

/// The command line prints what() and nothing else, so it wants no traceback there.
thread_local bool runs_command = false;

void call_importer(const std::string& module, const std::string& function,
                   const std::filesystem::path& path, const detail::ImportJob& job) {
  const GilHeld held;
  const nb::object bound = nb::cast(BoundSink(job));
  try {
    nb::module_::import_(module.c_str())
        .attr(function.c_str())(path, ConvertOptions(job.options), bound);
  } catch (const nb::python_error& error) {
    nb::cast<BoundSink&>(bound).end();
    // A fault of the input becomes an Error, in which the driver can correct the file's name.
    static Imported format_error("spmap._errors", "FormatError");
    if (!runs_command && !error.matches(format_error.get())) throw;
    // Names from the file may hold characters that steer a terminal.
    const Error fault = to_error(error.value(), ErrorCode::format);
    ErrorPlace place = fault.place();
    place.part = detail::escaped(place.part);
    throw Error(ErrorCode::format, std::move(place), detail::escaped(fault.cause()));
  }
  nb::cast<BoundSink&>(bound).end();
}

/// Makes `module.function(path, options, sink)` the importer of a format. One that is registered
/// keeps the rest of its entry. A new one is known by its first bytes, `magic`, and takes the
/// `options` that are named.
void register_importer(const std::string& name, const std::string& module,
                       const std::string& function, const nb::bytes& magic,
                       const std::vector<std::string>& options) {
  detail::Format format{.name = name};
  for (const detail::Format* known : detail::registered_formats()) {
    if (known->name == name) format = *known;
  }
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
      call_importer(module, function, path, job);
    });
  };
  detail::register_format(std::move(format));
}

void begin_import(BoundSink& self, std::string format, Schema schema, std::int64_t samples,
                  bool unordered, std::optional<int> index_base) {
  schema.at(0).index_base = index_base;
  ImportPlan plan{std::move(format), std::move(schema), samples, unordered};
  if (index_base) plan.index_rule = 0;
  self.with_sink([&](ImportSink& sink) { without_gil([&] { sink.begin(std::move(plan)); }); });
}

void begin_triplets(BoundSink& self, Schema schema, std::optional<std::int64_t> samples,
                    std::optional<int> index_base, bool is_guess) {
  schema.at(0).index_base = index_base;
  ImportPlan plan{.format = "parquet",
                  .schema = std::move(schema),
                  .samples = samples,
                  .unordered = true,
                  .shares_samples = true,
                  .guesses_index_base = is_guess,
                  .names_columns_last = !index_base};
  self.with_sink([&](ImportSink& sink) { without_gil([&] { sink.begin(std::move(plan)); }); });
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

/// Empty without earlier data.
std::optional<std::vector<std::string>> earlier_column_names(const BoundSink& self) {
  const Dataset* earlier = self.job().earlier;
  if (earlier == nullptr || !earlier->contains(detail::kTensorField)) return std::nullopt;
  return (*earlier)[detail::kTensorField].column_names();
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

/// Keeps strings, or an array of integers, as the tensor's column data.
void set_imported_column_data(BoundSink& self, const std::string& name, nb::handle items) {
  std::optional<Dataset> data;
  if (nb::isinstance<nb::list>(items)) {
    data = detail::text_column_data(name, nb::cast<std::vector<std::string>>(items));
  } else {
    const Input numbers = to_input(items, Samples::many);
    data = restore(serialize(Batch{{name, numbers.tensor}}));
  }
  self.with_sink([&](ImportSink& sink) { sink.set_column_data(detail::kTensorField, *data); });
}

template <auto kMethod, class... Arguments>
void call_sink(BoundSink& self, Arguments... arguments) {
  self.with_sink([&](ImportSink& sink) { (sink.*kMethod)(std::move(arguments)...); });
}

void bind_import_sink(nb::module_& module) {
  using Names = std::vector<std::string>;
  nb::class_<BoundSink>(module, "ImportSink")
      .def("begin", begin_import, nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg().none())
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
      .def("set_column_names", call_sink<&ImportSink::set_column_names, Names>)
      .def("set_column_data", set_imported_column_data)
      .def("set_category_names", call_sink<&ImportSink::set_category_names, std::string, Names>)
      .def("note_assumed", call_sink<&ImportSink::note_assumed, std::string>)
      .def("note_left_out", call_sink<&ImportSink::note_left_out, std::string>)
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

void set_named_options(ConvertOptions& options, const std::optional<std::string>& dtype,
                       const std::optional<std::string>& index_dtype, std::string_view duplicates,
                       std::string_view io, std::optional<std::string_view> empty,
                       std::optional<std::string_view> align) {
  if (align) {
    options.align = choose<Align>(
        "align", *align, {{"union", Align::union_}, {"intersection", Align::intersection}});
  }
  if (empty) {
    options.empty =
        choose<EmptyCells>("empty", *empty, {{"zero", EmptyCells::zero}, {"nan", EmptyCells::nan}});
  }
  options.io = parse_io(io);
  if (dtype) options.dtype = parse_dtype(*dtype);
  if (index_dtype) options.index_dtype = parse_dtype(*index_dtype);
  options.duplicates = choose<Duplicates>("duplicates", duplicates,
                                          {{"sum", Duplicates::sum}, {"error", Duplicates::error}});
}

void bind_convert_options(nb::module_& module) {
  nb::class_<ConvertOptions> options(module, "ConvertOptions");
  options.def(nb::init<>())
      .def("set_named", set_named_options, nb::arg().none(), nb::arg().none(), nb::arg(), nb::arg(),
           nb::arg().none(), nb::arg().none())
      .def_prop_ro("aligns", [](const ConvertOptions& self) { return self.align != Align::none; });
  for (const detail::OptionInfo& option : detail::kOptions) {
    const auto bind = [&]<class Value>(Value ConvertOptions::*member) {
      constexpr bool kIsNamed =
          std::is_enum_v<Value> || std::is_same_v<Value, std::optional<DType>>;
      // def_rw() would move the value, in which GCC 12 sees an uninitialised optional.
      if constexpr (!kIsNamed) {
        options.def_prop_rw(
            option.name, [member](const ConvertOptions& self) { return self.*member; },
            [member](ConvertOptions& self, const Value& value) { self.*member = value; });
      }
    };
    std::visit(bind, option.member);
  }
}

nb::list escaped_list(const std::vector<std::string>& phrases) {
  nb::list list;
  for (const std::string& phrase : phrases) list.append(detail::escaped(phrase));
  return list;
}

nb::tuple run_convert(const nb::list& inputs, const std::filesystem::path& target,
                      const ConvertOptions& options) {
  std::vector<detail::ConvertSource> sources;
  for (const nb::handle input : inputs) {
    if (nb::isinstance<BoundDataset>(input)) {
      sources.emplace_back(nb::cast<const BoundDataset&>(input).data);
    } else {
      sources.emplace_back(nb::cast<std::filesystem::path>(input));
    }
  }
  const ConvertSummary summary =
      without_gil([&] { return detail::run_conversion(sources, target, options); });
  nb::list lost;
  for (const Damage& damage : summary.lost) {
    lost.append(nb::make_tuple(damage.first_sample, damage.last_sample));
  }
  nb::dict lines;
  if (summary.lines) {
    lines["data"] = summary.lines->data;
    lines["header"] = summary.lines->header;
    lines["comment"] = summary.lines->comment;
    lines["blank"] = summary.lines->blank;
  }
  return nb::make_tuple(summary.format, summary.samples, summary.size_bytes,
                        escaped_list(summary.assumed), escaped_list(summary.left_out), lost, lines);
}

int run_command(const std::vector<nb::bytes>& encoded) {
  std::vector<std::string> arguments;
  arguments.reserve(encoded.size());
  for (const nb::bytes& argument : encoded) arguments.emplace_back(argument.c_str());
  runs_command = true;
  const int status = without_gil([&] { return cli::run(arguments); });
  runs_command = false;
  return status;
}

}  // namespace

void bind_convert(nb::module_& module) {
  bind_import_sink(module);
  bind_convert_options(module);
  module.def("names_other_format", &detail::names_other_format);
  module.def("register_importer", register_importer, nb::arg("format"), nb::arg("module"),
             nb::arg("function"), nb::arg("magic") = nb::bytes(""),
             nb::arg("options") = std::vector<std::string>());
  module.def("convert", run_convert);
  module.def("run_command", run_command);
}

}  // namespace spmap::python
