// What converters ask of the store. spmap/_remote/downloads.py and folders.py do the work.

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>

#include "core/threads.hpp"
#include "module.hpp"
#include "store.hpp"

namespace spmap::python {

using detail::PathKind;

PathKind PythonStore::kind_of(const std::string& url) {
  static Imported look("spmap._remote.folders", "kind_of");
  const std::string kind = with_session([&](const nb::object& session) {
    return nb::cast<std::string>(look(session, path_to_python(url)));
  });
  if (kind == "missing") return PathKind::missing;
  return kind == "regular" ? PathKind::regular : PathKind::directory;
}

std::vector<detail::FolderEntry> PythonStore::list(const std::string& url) {
  static Imported entries_in("spmap._remote.folders", "entries_in");
  return with_session([&](const nb::object& session) {
    std::vector<detail::FolderEntry> entries;
    for (const nb::handle entry : entries_in(session, path_to_python(url))) {
      const PathKind kind = nb::cast<bool>(entry[1]) ? PathKind::directory : PathKind::regular;
      entries.push_back({path_from_python(entry[0]), kind});
    }
    return entries;
  });
}

bool PythonStore::has_object(const std::string& url) {
  static Imported look("spmap._remote.folders", "has_object");
  return with_session([&](const nb::object& session) {
    return nb::cast<bool>(look(session, path_to_python(url)));
  });
}

detail::Downloaded PythonStore::download(const std::string& url, const detail::File& file,
                                         std::optional<std::uint64_t> most_bytes) {
  static Imported fetch("spmap._remote.downloads", "download");
  return with_session([&](const nb::object& session) {
    const nb::object got =
        fetch.call(nb::make_tuple(session, path_to_python(url), file.descriptor(), most_bytes));
    return detail::Downloaded{path_from_python(got[0]), nb::cast<bool>(got[1])};
  });
}

void PythonStore::download_folder(const std::string& url, const std::filesystem::path& folder) {
  static Imported fetch("spmap._remote.folders", "download_folder");
  with_session([&](const nb::object& session) {
    fetch.call(nb::make_tuple(session, path_to_python(url), path_to_python(folder)));
  });
}

void bind_downloads(nb::module_& module) {
  module.def("heed_interruptions", &detail::heed_interruptions);
  module.def("report_download", [](std::uint64_t done_bytes, std::uint64_t total_bytes) {
    ProgressScope::report({"downloading", done_bytes, total_bytes});
  });
}

}  // namespace spmap::python
