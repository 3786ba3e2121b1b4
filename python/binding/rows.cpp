#include "rows.hpp"

#include <algorithm>
#include <string_view>
#include <type_traits>

#include "gil.hpp"
#include "module.hpp"
#include "numpy_array.hpp"

namespace spmap::python {
namespace {

using Numbers = std::vector<std::int64_t>;

[[noreturn]] void refuse_index(std::string_view what) {
  static Imported error_class("spmap._errors", "IndexTypeError");
  const std::string cause = fmt::format(
      "samples are chosen with an int, a slice, or a 1-D list or array of ints or bools, not {}",
      what);
  raise_exception(to_exception(error_class.get(), Error(ErrorCode::wrong_type, cause)));
}

template <class Number>
[[noreturn]] void fail_range(const Number& row, std::int64_t samples) {
  detail::fail(ErrorCode::out_of_range, "row {} is out of range for {} samples", row, samples);
}

std::int64_t from_start(std::int64_t row, std::int64_t samples) {
  if (row < -samples || row >= samples) fail_range(row, samples);
  return row < 0 ? row + samples : row;
}

std::int64_t row_of_int(PyObject* integer, std::int64_t samples) {
  int overflow = 0;
  const std::int64_t row = PyLong_AsLongLongAndOverflow(integer, &overflow);
  if (overflow != 0) fail_range(std::string(nb::str(nb::handle(integer)).c_str()), samples);
  return from_start(row, samples);
}

Numbers rows_of_slice(nb::handle slice, std::int64_t samples) {
  Py_ssize_t first = 0;
  Py_ssize_t end = samples;
  Py_ssize_t step = 1;
  if (slice.ptr() != Py_Ellipsis && PySlice_Unpack(slice.ptr(), &first, &end, &step) != 0) {
    throw nb::python_error();
  }
  Numbers rows(PySlice_AdjustIndices(samples, &first, &end, step));
  for (std::int64_t place = 0; place < std::ssize(rows); ++place) {
    rows[place] = first + place * step;
  }
  return rows;
}

Numbers rows_of_mask(const Array& mask, std::int64_t samples) {
  if (mask.empty()) return {};  // As in NumPy.
  if (std::ssize(mask) != samples) {
    detail::fail(ErrorCode::out_of_range, "expected a mask of {} samples, not of {}", samples,
                 mask.size());
  }
  Numbers rows;
  for (std::int64_t row = 0; row < samples; ++row) {
    if (mask.data()[row] != std::byte{0}) rows.push_back(row);
  }
  return rows;
}

template <class Integer>
Numbers rows_of_integers(const Array& integers, std::int64_t samples) {
  const auto given = integers.as<Integer>();
  Numbers rows(given.begin(), given.end());
  for (std::int64_t& row : rows) {
    if (row >= 0 && row < samples) continue;
    if (std::is_unsigned_v<Integer>) fail_range(static_cast<Integer>(row), samples);
    row = from_start(row, samples);
  }
  return rows;
}

NumpyArray index_array(nb::handle index) {
  try {
    return from_numpy(index);
  } catch (const Error&) {
    refuse_index(fmt::format("this {}", nb::inst_name(index).c_str()));
  }
}

ChosenRows rows_of_array(nb::handle index, std::int64_t samples) {
  const NumpyArray array = index_array(index);
  const DType dtype = array.values.dtype();
  const bool single = array.shape.empty();
  if (array.shape.size() > 1) refuse_index(fmt::format("{} axes", array.shape.size()));
  if (dtype == DType::int64) return {rows_of_integers<std::int64_t>(array.values, samples), single};
  if (dtype == DType::int32) return {rows_of_integers<std::int32_t>(array.values, samples), single};
  if (dtype == DType::uint64) {
    return {rows_of_integers<std::uint64_t>(array.values, samples), single};
  }
  if (dtype == DType::boolean) {
    if (single) refuse_index("a lone bool; to compare a field, read it first: field[:] == 1");
    return {rows_of_mask(array.values, samples)};
  }
  if (dtype > DType::uint64) refuse_index(name_of(dtype));
  return {rows_of_integers<std::int64_t>(cast(array.values, DType::int64), samples), single};
}

ChosenRows rows_of_list(nb::handle list, std::int64_t samples) {
  std::vector<PyObject*> items(PyList_Size(list.ptr()));
  for (Py_ssize_t at = 0; at < std::ssize(items); ++at) items[at] = PyList_GetItem(list.ptr(), at);
  if (!std::all_of(items.begin(), items.end(),
                   [](auto* item) { return PyLong_CheckExact(item); })) {
    return rows_of_array(list, samples);
  }
  Numbers rows(items.size());
  std::transform(items.begin(), items.end(), rows.begin(),
                 [&](PyObject* item) { return row_of_int(item, samples); });
  return {std::move(rows)};
}

}  // namespace

ChosenRows choose_rows(nb::handle index, std::int64_t samples) {
  PyObject* const object = index.ptr();
  if (PyLong_CheckExact(object)) return {{row_of_int(object, samples)}, true};
  if (is_numeric(index)) return rows_of_array(index, samples);
  if (PyList_Check(object)) return rows_of_list(index, samples);
  if (PySlice_Check(object) || object == Py_Ellipsis) return {rows_of_slice(index, samples)};
  if (PyTuple_Check(object)) refuse_index("a tuple; index further axes on the result");
  if (PyRange_Check(object)) return rows_of_list(checked(PySequence_List(object)), samples);
  if (PyIndex_Check(object) != 0 && !nb::hasattr(index, "__array__")) {
    return choose_rows(checked(PyNumber_Index(object)), samples);
  }
  return rows_of_array(index, samples);
}

}  // namespace spmap::python
