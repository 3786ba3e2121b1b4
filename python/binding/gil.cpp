#include "gil.hpp"

namespace spmap::python {
namespace {

void run_signal_handlers(const Progress& /*progress*/) {
  const GilHeld held;
  if (PyErr_CheckSignals() != 0) throw nb::python_error();
}

}  // namespace

GilReleased::GilReleased() : signals_(run_signal_handlers), thread_(PyEval_SaveThread()) {}

GilReleased::~GilReleased() {
  parking_at_exit([this] {
    PyEval_RestoreThread(thread_);
    return true;
  });
}

nb::object checked(PyObject* result) {
  if (result == nullptr) throw nb::python_error();
  return nb::steal(result);
}

nb::handle Imported::get() {
  if (object_ == nullptr) {
    const nb::object module =
        checked(parking_at_exit([this] { return PyImport_ImportModule(module_); }));
    object_ = checked(PyObject_GetAttrString(module.ptr(), name_)).release().ptr();
  }
  return object_;
}

nb::object Imported::operator()(nb::handle first, nb::handle second) {
  PyObject* const function = get().ptr();
  // Without `second`, its null pointer ends the list.
  return checked(parking_at_exit(
      [&] { return PyObject_CallFunctionObjArgs(function, first.ptr(), second.ptr(), nullptr); }));
}

nb::object Imported::call(const nb::tuple& arguments) {
  PyObject* const function = get().ptr();
  return checked(parking_at_exit([&] { return PyObject_CallObject(function, arguments.ptr()); }));
}

}  // namespace spmap::python
