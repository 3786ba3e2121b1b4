// The exporters that are written in Python, and the scan by which they read.

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>

#include "batches.hpp"
#include "dataset/scan.hpp"
#include "io/file.hpp"
#include "python_formats.hpp"
#include "store.hpp"

namespace spmap::python {
namespace {

using detail::ExportJob;
using BoundExport = LentJob<ExportJob>;

/// Makes `module.function(job)` the exporter of a registered format. `module.check(target)` is
/// called before any input is read.
void register_exporter(const std::string& name, const std::string& module,
                       const std::string& function, const std::string& check) {
  detail::Format format = format_to_register(name);
  format.check_can_write = [=](const std::filesystem::path& target) {
    const GilHeld held;
    try {
      nb::module_::import_(module.c_str()).attr(check.c_str())(path_to_python(target));
    } catch (const nb::python_error& error) {
      rethrow_to_driver(error);
    }
  };
  format.write = [=](const ExportJob& job) {
    const GilHeld held;
    call_with_job(module, function, BoundExport(job));
  };
  detail::register_format(std::move(format));
}

template <auto kList>
void add_to_summary(const BoundExport& self, const std::string& phrase) {
  detail::add_phrase(self.job().summary.*kList, phrase);
}

void report_writing(BoundExport& self, std::uint64_t done, std::uint64_t total) {
  self.guarded([&](const ExportJob&) { ProgressScope::report({"writing", done, total}); });
}

void scan_batches(const BoundDataset& dataset, const nb::callable& visit, std::size_t chunk_bytes,
                  int threads) {
  const auto pass_on = [&](std::int64_t first, const Batch& batch) {
    with_gil([&] { visit(first, dataset.to_dict(Batch(batch))); });
  };
  without_gil([&] {
    scan(dataset.data, pass_on,
         {.chunk_bytes = chunk_bytes, .threads = threads, .activity = "writing"});
  });
}

std::int64_t chunk_end(const BoundDataset& dataset, std::int64_t first, std::int64_t end,
                       std::size_t size_bytes) {
  return without_gil([&] { return detail::end_of_samples(dataset.data, first, end, size_bytes); });
}

}  // namespace

void bind_exporters(nb::module_& module) {
  nb::class_<BoundExport>(module, "ExportJob")
      .def_prop_ro("data", [](const BoundExport& self) { return BoundDataset(self.job().data); })
      .def_prop_ro("tensor", [](const BoundExport& self) { return self.job().tensor; })
      .def_prop_ro("options", [](const BoundExport& self) { return self.job().options; })
      .def_prop_ro("target",
                   [](const BoundExport& self) { return path_to_python(self.job().file.name()); })
      .def_prop_ro("descriptor",
                   [](const BoundExport& self) { return self.job().file.descriptor(); })
      .def("note_assumed", add_to_summary<&ConvertSummary::assumed>)
      .def("note_left_out", add_to_summary<&ConvertSummary::left_out>)
      .def("report", report_writing);
  module.def("register_exporter", register_exporter);
  module.def("scan", scan_batches);
  module.def("chunk_end", chunk_end);
}

}  // namespace spmap::python
