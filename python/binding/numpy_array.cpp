#include "numpy_array.hpp"

#define NPY_NO_DEPRECATED_API NPY_1_7_API_VERSION
#include <numpy/arrayobject.h>
#include <numpy/arrayscalars.h>

#include <array>
#include <memory>
#include <optional>
#include <string_view>

#include "core/fail.hpp"
#include "gil.hpp"

namespace spmap::python {
namespace {

struct NumpyType {
  int number;
  char kind;
};

/// By the number of a DType.
constexpr std::array<NumpyType, 16> kNumpyTypes{{
    {NPY_NOTYPE, 0},
    {NPY_BOOL, 'b'},
    {NPY_INT8, 'i'},
    {NPY_INT16, 'i'},
    {NPY_INT32, 'i'},
    {NPY_INT64, 'i'},
    {NPY_UINT8, 'u'},
    {NPY_UINT16, 'u'},
    {NPY_UINT32, 'u'},
    {NPY_UINT64, 'u'},
    {NPY_FLOAT16, 'f'},
    {NPY_NOTYPE, 0},
    {NPY_FLOAT32, 'f'},
    {NPY_FLOAT64, 'f'},
    {NPY_COMPLEX64, 'c'},
    {NPY_COMPLEX128, 'c'},
}};

/// Null without ml_dtypes.
PyArray_Descr* bfloat16_descriptor() {
  static Imported scalar_type("ml_dtypes", "bfloat16");
  static std::optional<PyArray_Descr*> descriptor;  // Guarded by the GIL.
  if (descriptor) return *descriptor;
  try {
    descriptor = PyArray_DescrFromTypeObject(scalar_type.get().ptr());
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_ImportError)) throw;
    descriptor = nullptr;
  }
  return *descriptor;
}

/// A new reference.
PyArray_Descr* descriptor_of(DType dtype) {
  if (dtype != DType::bfloat16) {
    return PyArray_DescrFromType(kNumpyTypes[static_cast<std::size_t>(dtype)].number);
  }
  PyArray_Descr* const descriptor = bfloat16_descriptor();
  if (descriptor == nullptr) return PyArray_DescrFromType(NPY_FLOAT32);
  Py_INCREF(reinterpret_cast<PyObject*>(descriptor));
  return descriptor;
}

DType dtype_of_array(PyArrayObject* array) {
  PyArray_Descr* const descriptor = PyArray_DESCR(array);
  if (PyTypeNum_ISUSERDEF(descriptor->type_num)) {
    const nb::str name = nb::type_name(reinterpret_cast<PyObject*>(descriptor->typeobj));
    if (std::string_view(name.c_str()).ends_with("bfloat16")) return DType::bfloat16;
  } else {
    const auto size = static_cast<std::size_t>(PyArray_ITEMSIZE(array));
    for (std::size_t number = 1; number < kNumpyTypes.size(); ++number) {
      const auto dtype = static_cast<DType>(number);
      if (kNumpyTypes[number].kind == descriptor->kind && size_of(dtype) == size) return dtype;
    }
  }
  detail::fail(ErrorCode::wrong_type,
               "expected bool, integers or floats of at most 64 bits, or complex numbers of at "
               "most 128, not dtype {}",
               nb::str(nb::handle(reinterpret_cast<PyObject*>(descriptor))).c_str());
}

PyArrayObject* as_array(nb::handle object) {
  return reinterpret_cast<PyArrayObject*>(object.ptr());
}

nb::object keeper_of(const Array& values) {
  auto copy = std::make_unique<Array>(values);
  nb::object capsule = checked(PyCapsule_New(copy.get(), nullptr, [](PyObject* self) {
    delete static_cast<Array*>(PyCapsule_GetPointer(self, nullptr));
  }));
  [[maybe_unused]] const Array* owned_by_capsule = copy.release();
  return capsule;
}

}  // namespace

void import_numpy() {
  if (PyArray_ImportNumPyAPI() < 0) throw nb::python_error();
}

nb::object numpy_dtype(DType dtype) {
  return checked(reinterpret_cast<PyObject*>(descriptor_of(dtype)));
}

nb::object to_numpy(const Array& values, Sizes shape) {
  if (values.dtype() == DType::bfloat16 && bfloat16_descriptor() == nullptr) {
    return to_numpy(cast(values, DType::float32), shape);
  }
  static_assert(sizeof(npy_intp) == sizeof(std::int64_t));
  // NumPy allocates for itself if it is given no memory, and then takes flags to mean column-major.
  void* const memory = values.empty() ? nullptr : const_cast<std::byte*>(values.data());
  const int flags = memory != nullptr && values.writable() ? NPY_ARRAY_WRITEABLE : 0;
  nb::object array = checked(PyArray_NewFromDescr(
      &PyArray_Type, descriptor_of(values.dtype()), static_cast<int>(shape.size()),
      reinterpret_cast<const npy_intp*>(shape.data()), nullptr, memory, flags, nullptr));
  if (memory != nullptr &&
      PyArray_SetBaseObject(as_array(array), keeper_of(values).release().ptr()) != 0) {
    throw nb::python_error();
  }
  return array;
}

nb::object to_numpy(const Array& values) {
  const auto size = static_cast<std::int64_t>(values.size());
  return to_numpy(values, {&size, 1});
}

nb::object to_numpy_or_scalar(const Array& values, Sizes shape) {
  return checked(PyArray_Return(as_array(to_numpy(values, shape).release())));
}

nb::tuple to_shape_tuple(Sizes shape) {
  auto tuple = nb::steal<nb::tuple>(checked(PyTuple_New(std::ssize(shape))).release());
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    nb::object size = nb::none();
    if (shape[axis] != kAnySize) size = checked(PyLong_FromLongLong(shape[axis]));
    PyTuple_SetItem(tuple.ptr(), static_cast<Py_ssize_t>(axis), size.release().ptr());
  }
  return tuple;
}

NumpyArray from_numpy(nb::handle object) {
  nb::object owner = nb::borrow(object);
  if (!PyArray_CheckExact(object.ptr()) || !PyArray_ISCARRAY_RO(as_array(object))) {
    constexpr int kFlags = NPY_ARRAY_CARRAY_RO | NPY_ARRAY_NOTSWAPPED | NPY_ARRAY_ENSUREARRAY;
    owner = checked(parking_at_exit(
        [&] { return PyArray_CheckFromAny(object.ptr(), nullptr, 0, 0, kFlags, nullptr); }));
  }
  if ((PyList_Check(object.ptr()) || PyTuple_Check(object.ptr())) &&
      PyArray_TYPE(as_array(owner)) == NPY_DOUBLE) {
    // The items may be integers, which NumPy has rounded.
    static Imported exact_array("spmap._inputs", "exact_array");
    const nb::object exact = exact_array(object);
    if (PyArray_TYPE(as_array(exact)) != NPY_DOUBLE) owner = exact;
  }
  PyArrayObject* const array = as_array(owner);
  const DType dtype = dtype_of_array(array);
  const auto size = static_cast<std::size_t>(PyArray_SIZE(array));
  // NumPy calls an empty array aligned wherever it points.
  return {.values = Array::borrow(dtype, size == 0 ? nullptr : PyArray_DATA(array), size),
          .shape = Shape(PyArray_DIMS(array), PyArray_DIMS(array) + PyArray_NDIM(array)),
          .owner = std::move(owner)};
}

bool is_number(nb::handle object) {
  PyObject* const pointer = object.ptr();
  return PyLong_Check(pointer) || PyFloat_Check(pointer) || PyComplex_Check(pointer) ||
         PyArray_IsScalar(pointer, Number) || PyArray_IsScalar(pointer, Bool);
}

bool is_numeric(nb::handle object) {
  if (!PyArray_CheckExact(object.ptr())) return is_number(object);
  return std::string_view("OSTU").find(PyArray_DESCR(as_array(object))->kind) ==
         std::string_view::npos;
}

}  // namespace spmap::python
