// spmap.convert and the command line.

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "batches.hpp"
#include "cli.hpp"
#include "convert/format.hpp"
#include "gil.hpp"
#include "module.hpp"
#include "python_formats.hpp"

namespace spmap::python {
namespace {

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
      .def_prop_ro("duplicates",
                   [](const ConvertOptions& self) {
                     return self.duplicates == Duplicates::sum ? "sum" : "error";
                   })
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
  bind_convert_options(module);
  bind_importers(module);
  bind_exporters(module);
  module.def("names_other_format", &detail::names_other_format);
  module.def("convert", run_convert);
  module.def("run_command", run_command);
}

}  // namespace spmap::python
