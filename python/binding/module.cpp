// The extension module spmap._core, and the passage of errors between C++ and Python. The message
// of every error is made by spmap::Error, also of those that Python code raises.

#include "module.hpp"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/vector.h>

#include <exception>
#include <filesystem>
#include <optional>
#include <utility>
#include <vector>

#include "gil.hpp"
#include "numpy_array.hpp"

namespace spmap::python {
namespace {

using namespace nb::literals;

static_assert(NB_BACKEND_ABI_MAJOR == 1 && NB_BACKEND_ABI_MINOR == 0,
              "This nanobind needs a later nanobind-backend than pyproject.toml asks for.");

/// A message may quote a path or a name that is not UTF-8.
nb::object decoded(std::string_view text) {
  return checked(PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "backslashreplace"));
}

std::string content_of(const nb::object& bytes) {
  return {PyBytes_AsString(bytes.ptr()), static_cast<std::size_t>(PyBytes_Size(bytes.ptr()))};
}

/// Empty for None.
std::string encoded_text(nb::handle text) {
  if (text.is_none()) return {};
  return content_of(
      checked(PyUnicode_AsEncodedString(nb::str(text).ptr(), "utf-8", "backslashreplace")));
}

/// Empty for None.
std::string encoded_path(nb::handle path) {
  if (path.is_none()) return {};
  const nb::object text = checked(PyOS_FSPath(path.ptr()));
  return content_of(PyBytes_Check(text.ptr()) ? text
                                              : checked(PyUnicode_EncodeFSDefault(text.ptr())));
}

void set_parts(nb::handle exception, const Error& error) {
  const ErrorPlace& place = error.place();
  exception.attr("file") =
      place.file.empty()
          ? nb::none()
          : checked(PyUnicode_DecodeFSDefaultAndSize(place.file.data(), std::ssize(place.file)));
  exception.attr("field") = place.field.empty() ? nb::none() : decoded(place.field);
  exception.attr("sample") = place.sample;
  exception.attr("line") = place.line;
  exception.attr("cause") = decoded(error.cause());
  // Kept so that the error is whole if it returns to C++.
  if (!place.part.empty()) exception.attr("_part") = decoded(place.part);
  if (!place.duplicate.empty()) exception.attr("_duplicate") = place.duplicate;
  if (place.sample_count != 1) exception.attr("_sample_count") = place.sample_count;
}

nb::object exception_class(ErrorCode code) {
  const bool is_own =
      code == ErrorCode::corrupt || code == ErrorCode::format || code == ErrorCode::unsupported;
  return nb::module_::import_(is_own ? "spmap._errors" : "builtins").attr(exception_name(code));
}

void set_exception(nb::handle exception) {
  PyErr_SetObject(exception.type().ptr(), exception.ptr());
}

void translate_error(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    set_exception(to_exception(exception_class(error.code()), error));
  } catch (const std::filesystem::filesystem_error& error) {
    const int number = error.code().value();
    const nb::object exception = nb::handle(PyExc_OSError)(number, decoded(error.what()));
    set_parts(exception,
              Error(ErrorCode::io, {.file = error.path1().native()}, error.code().message()));
    set_exception(exception);
  }
}

nb::object make_error(nb::handle kind, nb::handle cause, nb::handle file, nb::handle field,
                      std::optional<std::int64_t> sample, std::optional<std::int64_t> line,
                      nb::handle part) {
  const ErrorPlace place{encoded_path(file), encoded_text(field), sample, line, encoded_text(part)};
  return to_exception(kind, Error(ErrorCode::invalid_argument, place, encoded_text(cause)));
}

void bind_errors(nb::module_& module) {
  module.def("make_error", make_error, "kind"_a, "cause"_a, "file"_a.none(), "field"_a.none(),
             "sample"_a.none(), "line"_a.none(), "part"_a.none());
  module.def(
      "placed",
      [](nb::handle exception, nb::handle file, nb::handle field) {
        return placed({encoded_path(file), encoded_text(field)}, exception);
      },
      "exception"_a, "file"_a.none(), "field"_a.none());
}

}  // namespace

const char* exception_name(ErrorCode code) {
  switch (code) {
    case ErrorCode::io:
      return "OSError";
    case ErrorCode::corrupt:
      return "CorruptError";
    case ErrorCode::format:
    case ErrorCode::unsupported:
      return "FormatError";
    case ErrorCode::invalid_argument:
      return "ValueError";
    case ErrorCode::wrong_type:
      return "TypeError";
    case ErrorCode::out_of_range:
      return "IndexError";
    case ErrorCode::unknown_field:
      return "KeyError";
  }
  return "RuntimeError";
}

nb::object to_exception(nb::handle kind, const Error& error) {
  const nb::object message = decoded(error.what());
  // Given the number, OSError picks its own subclass, such as FileNotFoundError.
  const bool has_number = error.code() == ErrorCode::io && error.system_error_number() != 0;
  if (has_number && kind.is(PyExc_OSError)) {
    // It does not know the numbers by which a store refuses us or cannot be reached.
    if (error.system_error_number() == EKEYREJECTED) kind = PyExc_PermissionError;
    if (error.system_error_number() == ECOMM) kind = PyExc_ConnectionError;
  }
  nb::object exception = has_number ? kind(error.system_error_number(), message) : kind(message);
  set_parts(exception, error);
  return exception;
}

Error to_error(nb::handle exception, ErrorCode code) {
  // Of another library's exception, an attribute with one of these names means something else.
  if (!nb::hasattr(exception, "cause") || !nb::hasattr(exception, "sample")) {
    return {code, encoded_text(exception)};
  }
  using Number = std::optional<std::int64_t>;
  ErrorPlace place{
      .file = encoded_path(exception.attr("file")),
      .field = encoded_text(exception.attr("field")),
      .sample = nb::cast<Number>(exception.attr("sample")),
      .line = nb::cast<Number>(exception.attr("line")),
      .part = encoded_text(nb::getattr(exception, "_part", nb::none())),
      .duplicate =
          nb::cast<std::vector<std::int64_t>>(nb::getattr(exception, "_duplicate", nb::list())),
      .sample_count = nb::cast<std::int64_t>(nb::getattr(exception, "_sample_count", nb::int_(1)))};
  const nb::object cause = exception.attr("cause");
  const Number number = nb::cast<Number>(nb::getattr(exception, "errno", nb::none()));
  return {code, std::move(place), encoded_text(cause.is_none() ? exception : nb::handle(cause)),
          static_cast<int>(number.value_or(0))};
}

nb::object placed(const ErrorPlace& outer, nb::handle exception) {
  const Error error = detail::placed(outer, to_error(exception, ErrorCode::io));
  const nb::handle kind = exception.type();
  if (!kind.is(PyExc_TypeError) && !kind.is(PyExc_ValueError) &&
      !kind.is(exception_class(ErrorCode::format)) &&
      !kind.is(exception_class(ErrorCode::corrupt))) {
    set_parts(exception, error);
    return nb::borrow(exception);
  }
  nb::object result = to_exception(kind, error);
  result.attr("__cause__") = exception.attr("__cause__");
  result.attr("__traceback__") = exception.attr("__traceback__");
  return result;
}

void raise_exception(nb::handle exception) {
  set_exception(exception);
  throw nb::python_error();
}

}  // namespace spmap::python

NB_MODULE(_core, module) {
  using namespace spmap::python;
  // Frameworks and daemon threads keep objects alive through exit, which is no fault.
  nb::set_leak_warnings(false);
  nb::register_exception_translator(translate_error);
  import_numpy();
  module.attr("__version__") = SPMAP_VERSION;
  bind_errors(module);
  bind_batches(module);
  bind_inputs(module);
  bind_store(module);
  bind_downloads(module);
  bind_dataset(module);
  bind_math(module);
  bind_loader(module);
  bind_tensorflow(module);
  bind_writer(module);
  bind_update(module);
  bind_convert(module);
}
