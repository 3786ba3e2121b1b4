#pragma once

// What all parts of the binding share: their entry points, errors, and options given by name.
// Throw a spmap::Error, as detail::fail() does, and Python gets an exception with its parts.

#include <nanobind/nanobind.h>

#include <initializer_list>
#include <string>
#include <string_view>

#include "core/fail.hpp"
#include "spmap/dataset.hpp"
#include "spmap/error.hpp"

namespace spmap::python {

namespace nb = nanobind;

void bind_batches(nb::module_& module);
void bind_inputs(nb::module_& module);
void bind_store(nb::module_& module);
void bind_downloads(nb::module_& module);
void bind_dataset(nb::module_& module);
void bind_math(nb::module_& module);
void bind_loader(nb::module_& module);
void bind_tensorflow(nb::module_& module);
void bind_writer(nb::module_& module);
void bind_update(nb::module_& module);
void bind_convert(nb::module_& module);

/// The name of the class that Python raises for this code. It needs no GIL.
const char* exception_name(ErrorCode code);
/// An exception of the class `kind` with the message and the parts of `error`.
nb::object to_exception(nb::handle kind, const Error& error);
/// The place and the cause of a Python exception. One that is not spmap's has only a cause.
Error to_error(nb::handle exception, ErrorCode code);
/// `exception` with the gaps in its place filled from `outer`, as by detail::placed(). A class that
/// spmap does not raise may need other arguments, so such an exception keeps its message.
nb::object placed(const ErrorPlace& outer, nb::handle exception);
[[noreturn]] void raise_exception(nb::handle exception);

template <class Value>
struct Choice {
  std::string_view name;
  Value value;
};

/// The value that `name` stands for; otherwise an error that lists the choices for `argument`.
template <class Value>
Value choose(std::string_view argument, std::string_view name,
             std::initializer_list<Choice<Value>> choices) {
  for (const auto& choice : choices) {
    if (choice.name == name) return choice.value;
  }
  std::string known;
  for (const auto& choice : choices) {
    known += (known.empty() ? "" : ", ") + detail::in_quotes(choice.name);
  }
  detail::fail(ErrorCode::invalid_argument, "{} must be one of {}, not {}", argument, known,
               detail::in_quotes(name));
}

inline Io parse_io(std::string_view name) {
  return choose<Io>("io", name, {{"mmap", Io::mmap}, {"pread", Io::pread}, {"direct", Io::direct}});
}

}  // namespace spmap::python
