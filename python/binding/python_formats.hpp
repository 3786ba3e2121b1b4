#pragma once

// What the importers and the exporters that are written in Python share.

#include <exception>
#include <stdexcept>
#include <string>
#include <utility>

#include "convert/format.hpp"
#include "gil.hpp"
#include "module.hpp"

namespace spmap::python {

void bind_importers(nb::module_& module);
void bind_exporters(nb::module_& module);

/// The command line prints what() and nothing else, so it wants no traceback there.
inline thread_local bool runs_command = false;

/// A copy of the registered format of this name, or else a new one.
inline detail::Format format_to_register(const std::string& name) {
  for (const detail::Format* known : detail::registered_formats()) {
    if (known->name == name) return *known;
  }
  return {.name = name};
}

/// An ImportJob or ExportJob that Python may hold on to. What the driver throws is kept, so that it
/// gets it back as it is, whatever the Python code makes of it.
template <class Job>
class LentJob {
 public:
  explicit LentJob(const Job& job) : job_(&job) {}

  const Job& job() const {
    if (job_ == nullptr) detail::fail(ErrorCode::invalid_argument, "the conversion has ended");
    return *job_;
  }

  template <class Call>
  decltype(auto) guarded(Call call) {
    const Job& lent = job();
    try {
      return call(lent);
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
  const Job* job_;
  std::exception_ptr thrown_;
};

/// Call it while `error` is being handled. A fault of the data becomes an Error, in which the
/// driver can correct the file's name. For the command line, any exception does.
[[noreturn]] inline void rethrow_to_driver(const nb::python_error& error) {
  static Imported format_error("spmap._errors", "FormatError");
  if (!runs_command && !error.matches(format_error.get())) throw;
  // Names from the file may hold characters that steer a terminal.
  const Error fault = to_error(error.value(), ErrorCode::format);
  ErrorPlace place = fault.place();
  place.part = detail::escaped(place.part);
  throw Error(ErrorCode::format, std::move(place), detail::escaped(fault.cause()));
}

/// Calls `module.function(arguments..., lent)`, and takes the job back. It needs the GIL.
template <class Lent, class... Arguments>
void call_with_job(const std::string& module, const std::string& function, Lent job,
                   Arguments... arguments) {
  const nb::object lent = nb::cast(std::move(job));
  try {
    nb::module_::import_(module.c_str()).attr(function.c_str())(std::move(arguments)..., lent);
  } catch (const nb::python_error& error) {
    nb::cast<Lent&>(lent).end();
    rethrow_to_driver(error);
  }
  nb::cast<Lent&>(lent).end();
}

}  // namespace spmap::python
