// The writing side of PythonStore. Each method calls the function of its name in
// spmap/_remote/writing.py.

#include "store.hpp"

namespace spmap::python {
namespace {

nb::object call_writing(const char* function, const nb::tuple& arguments) {
  const nb::object module =
      checked(parking_at_exit([] { return PyImport_ImportModule("spmap._remote.writing"); }));
  const nb::object callable = module.attr(function);
  return checked(
      parking_at_exit([&] { return PyObject_Call(callable.ptr(), arguments.ptr(), nullptr); }));
}

nb::list urls_to_python(const std::vector<std::string>& urls) {
  nb::list names;
  for (const std::string& url : urls) names.append(path_to_python(url));
  return names;
}

}  // namespace

std::vector<std::optional<detail::ObjectVersion>> PythonStore::read_versions(
    const std::vector<std::string>& urls, std::size_t size_bytes) {
  return with_session([&](const nb::object& session) {
    std::vector<std::optional<detail::ObjectVersion>> versions;
    for (const nb::handle found :
         call_writing("read_versions", nb::make_tuple(session, urls_to_python(urls), size_bytes))) {
      versions.emplace_back();
      if (found.is_none()) continue;
      const auto bytes = nb::cast<nb::bytes>(found[1]);
      const auto* const first = static_cast<const std::byte*>(bytes.data());
      versions.back() = {path_from_python(found[0]), {first, first + bytes.size()}};
    }
    return versions;
  });
}

bool PythonStore::has_folder(const std::string& url) {
  return with_session([&](const nb::object& session) {
    return nb::cast<bool>(call_writing("has_folder", nb::make_tuple(session, path_to_python(url))));
  });
}

void PythonStore::require_writable(const std::string& url) {
  with_session([&](const nb::object& session) {
    call_writing("require_writable", nb::make_tuple(session, path_to_python(url)));
  });
}

void PythonStore::upload(const std::filesystem::path& file, const std::string& url) {
  with_session([&](const nb::object& session) {
    call_writing("upload", nb::make_tuple(session, path_to_python(file), path_to_python(url)));
  });
}

std::string PythonStore::probe_conditions(const std::string& url, bool any_size) {
  return with_session([&](const nb::object& session) {
    return path_from_python(
        call_writing("probe_conditions", nb::make_tuple(session, path_to_python(url), any_size)));
  });
}

detail::UploadAnswer PythonStore::upload_if(const std::filesystem::path& file,
                                            const std::string& url, const std::string& tag) {
  return with_session([&](const nb::object& session) {
    return nb::cast<detail::UploadAnswer>(call_writing(
        "upload_if",
        nb::make_tuple(session, path_to_python(file), path_to_python(url), path_to_python(tag))));
  });
}

void PythonStore::remove(const std::vector<std::string>& urls) {
  // Python may destroy a writer while an exception is on its way.
  const GilHeld held;
  const nb::error_scope exception_under_way;
  with_session([&](const nb::object& session) {
    call_writing("remove", nb::make_tuple(session, urls_to_python(urls)));
  });
}

std::string PythonStore::job_digits() {
  return with_session([&](const nb::object& session) {
    return path_from_python(call_writing("job_digits", nb::make_tuple(session)));
  });
}

}  // namespace spmap::python
