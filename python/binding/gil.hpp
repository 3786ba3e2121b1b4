#pragma once

// Releasing the GIL and calling into Python, safely also while the interpreter exits.

#include <nanobind/nanobind.h>
#include <unistd.h>

#include <utility>

#include "spmap/progress.hpp"

namespace spmap::python {

namespace nb = nanobind;

/// Runs `call`, a C call that may take the GIL and throws nothing.
///
/// Before Python 3.14, a daemon thread that takes the GIL during exit is ended by a forced
/// unwind, which aborts the process on its way through C++. This parks the thread instead, as 3.14
/// does.
template <class Call>
auto parking_at_exit(Call call) {
  struct Parker {
    bool unwinding = true;
    ~Parker() {
      while (unwinding) pause();
    }
  } parker;
  auto result = call();
  parker.unwinding = false;
  return result;
}

/// Releases the GIL while it lives. Long calls of the library then run Python's signal handlers
/// now and then, and are cancelled by what those raise, such as KeyboardInterrupt.
class GilReleased {
 public:
  GilReleased();
  ~GilReleased();
  GilReleased(const GilReleased&) = delete;
  GilReleased& operator=(const GilReleased&) = delete;

 private:
  ProgressScope signals_;
  PyThreadState* thread_;
};

/// Holds the GIL while it lives, on any thread.
class GilHeld {
 public:
  GilHeld() : state_(parking_at_exit(PyGILState_Ensure)) {}
  ~GilHeld() { PyGILState_Release(state_); }
  GilHeld(const GilHeld&) = delete;
  GilHeld& operator=(const GilHeld&) = delete;

 private:
  PyGILState_STATE state_;
};

template <class Call>
decltype(auto) without_gil(Call&& call) {
  const GilReleased released;
  return std::forward<Call>(call)();
}

template <class Call>
decltype(auto) with_gil(Call&& call) {
  const GilHeld held;
  return std::forward<Call>(call)();
}

/// Takes over a new reference from the C API; null stands for the exception that it has set.
nb::object checked(PyObject* result);

/// A function or class of a Python module, which is imported on first use. Keep it in a static.
class Imported {
 public:
  constexpr Imported(const char* module, const char* name) : module_(module), name_(name) {}

  nb::handle get();
  nb::object operator()(nb::handle first, nb::handle second = {});
  nb::object call(const nb::tuple& arguments);

 private:
  const char* module_;
  const char* name_;
  PyObject* object_ = nullptr;  // Never released, since statics outlive the interpreter.
};

}  // namespace spmap::python
