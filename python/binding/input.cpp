#include "input.hpp"

#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <string>
#include <utility>

#include "batches.hpp"
#include "core/fail.hpp"
#include "core/layouts.hpp"
#include "gil.hpp"
#include "module.hpp"
#include "numpy_array.hpp"

namespace spmap::python {
namespace {

using namespace nb::literals;

/// What spmap.sparse() and spmap.ragged() return.
struct Marked {
  FieldKind kind;
  nb::object value;
};

bool is_string(nb::handle object) {
  return PyUnicode_Check(object.ptr()) || PyBytes_Check(object.ptr());
}

Array borrow_into(Input& input, nb::handle object, bool bfloat16_bits = false) {
  NumpyArray array = from_numpy(object);
  input.owners.push_back(std::move(array.owner));
  input.tensor.shape = std::move(array.shape);
  if (!bfloat16_bits) return std::move(array.values);
  if (size_of(array.values.dtype()) != 2)
    detail::fail(ErrorCode::wrong_type, "bfloat16 has 16 bits");
  return Array::borrow(DType::bfloat16, array.values.data(), array.values.size());
}

Input dense_input(nb::handle values, bool bfloat16_bits) {
  Input input;
  input.tensor.layout = Layout::dense;
  input.tensor.values = borrow_into(input, values, bfloat16_bits);
  return input;
}

Input csr_input(const Shape& shape, nb::handle indptr, nb::handle indices, nb::handle values,
                bool bfloat16_bits) {
  Input input;
  input.tensor = Tensor::csr(shape, as_index_array(borrow_into(input, indptr)),
                             as_index_array(borrow_into(input, indices)),
                             borrow_into(input, values, bfloat16_bits));
  return input;
}

Input coo_input(const Shape& shape, nb::handle coordinates, nb::handle values, bool bfloat16_bits) {
  Input input;
  input.tensor = Tensor::coo(shape, as_index_array(borrow_into(input, coordinates)),
                             borrow_into(input, values, bfloat16_bits));
  return input;
}

Input strings_input(const nb::list& items) {
  const bool text = items.empty() || PyUnicode_Check(nb::handle(items[0]).ptr());
  std::vector<std::string> strings;
  for (const nb::handle item : items) {
    if (text ? !PyUnicode_Check(item.ptr()) : !PyBytes_Check(item.ptr())) {
      detail::fail(ErrorCode::wrong_type, "expected only str or only bytes, but item {} is a {}",
                   strings.size(), nb::inst_name(item).c_str());
    }
    Py_ssize_t size = text ? 0 : PyBytes_Size(item.ptr());
    const char* const bytes =
        text ? PyUnicode_AsUTF8AndSize(item.ptr(), &size) : PyBytes_AsString(item.ptr());
    if (bytes == nullptr) throw nb::python_error();
    strings.emplace_back(bytes, size);
  }
  return {Tensor::strings(strings), text ? Content::utf8 : Content::bytes};
}

/// `input` holds a tensor in the shape that the user sees.
Input with_sample_axis(Input input, Samples samples) {
  Tensor& tensor = input.tensor;
  if (samples == Samples::many) {
    if (!tensor.shape.empty()) return input;
    detail::fail(ErrorCode::invalid_argument,
                 "expected a first axis that counts the samples, not a lone number");
  }
  if (tensor.layout == Layout::dense) {
    tensor.shape.insert(tensor.shape.begin(), 1);
  } else if (tensor.layout != Layout::ragged) {
    Shape shape = tensor.shape;
    shape.insert(shape.begin(), 1);
    tensor = without_gil([&] { return reshape(tensor, shape); });
  } else if (tensor.samples() != 1) {
    detail::fail(ErrorCode::invalid_argument,
                 "one sample has one ragged axis or one string, but this value holds {} of them; "
                 "give many samples to extend()",
                 tensor.samples());
  }
  return input;
}

void refuse_padded(nb::handle object) {
  if (!is_padded_batch(object)) return;
  detail::fail(ErrorCode::wrong_type,
               "a PaddedBatch has lost the shape of its samples, so it cannot be stored; read the "
               "samples without pad, or store its arrays as fields of their own");
}

Input ragged_input(nb::handle value, Samples samples) {
  static Imported join_ragged("spmap._inputs", "join_ragged");
  refuse_padded(value);
  if (samples == Samples::many) return to_input(join_ragged(value), samples);
  Input input = to_input(value, samples);
  Tensor& tensor = input.tensor;
  if (tensor.layout == Layout::ragged) return input;
  if (tensor.layout != Layout::dense || tensor.shape.size() < 2) {
    detail::fail(ErrorCode::wrong_type,
                 "a sample of a ragged field must be a dense array with at least one axis");
  }
  tensor = Tensor::ragged(std::vector<std::int64_t>{0, tensor.shape[1]}, tensor.values,
                          Shape(tensor.shape.begin() + 2, tensor.shape.end()));
  return input;
}

Input marked_input(const Marked& marked, Samples samples) {
  if (marked.kind == FieldKind::ragged) return ragged_input(marked.value, samples);
  Input input = to_input(marked.value, samples);
  if (input.tensor.layout == Layout::ragged) {
    detail::fail(ErrorCode::wrong_type, "spmap.sparse() takes numbers of a fixed shape");
  }
  input.drop_zeros = input.tensor.layout == Layout::dense;
  return input;
}

Input string_input(nb::handle string, Samples samples) {
  if (samples == Samples::many) {
    detail::fail(ErrorCode::wrong_type,
                 "expected a list with a string for each sample, not one string");
  }
  nb::list items;
  items.append(string);
  return strings_input(items);
}

Input reshaped_input(nb::handle object, const Shape& shape) {
  Input input = to_input(object, Samples::many);
  input.tensor = without_gil([&] { return reshape(input.tensor, shape); });
  return input;
}

/// Checked, and in a layout that slice_input() can cut.
Input sliceable_input(nb::handle object) {
  Input input = to_input(object, Samples::many);
  without_gil([&] {
    detail::check_structure(input.tensor);
    if (input.tensor.layout == Layout::coo) input.tensor = detail::to_csr(input.tensor, {});
  });
  return input;
}

Input slice_input(Input input, std::int64_t first, std::int64_t end) {
  input.tensor = detail::slice_samples(input.tensor, first, end);
  return input;
}

/// Lets a list stand for a ragged sample, and an empty one for any shape and type of item.
Input input_for(const FieldSchema& field, nb::handle value, Samples samples) {
  const bool needs_mark = field.kind == FieldKind::ragged && !nb::isinstance<Marked>(value);
  Input input = needs_mark ? ragged_input(value, samples) : to_input(value, samples);
  Tensor& tensor = input.tensor;
  if (field.kind == FieldKind::ragged && tensor.layout == Layout::ragged &&
      input.content == Content::numbers && tensor.values.empty() && tensor.shape.size() == 2) {
    tensor.shape.insert(tensor.shape.end(), field.sample_shape.begin() + 1,
                        field.sample_shape.end());
  } else if ((input.content == Content::numbers) != (field.content == Content::numbers) &&
             tensor.samples() != 0) {
    detail::fail(ErrorCode::wrong_type, "{}",
                 field.content == Content::numbers ? "expected numbers, not strings"
                                                   : "expected strings, not numbers");
  }
  return input;
}

constexpr const char* kTupleFields[] = {"x", "y", "weight"};

/// A tuple such as (image, label) holds fields, in the order of the schema or of kTupleFields.
/// Dicts in it name their own. Zero for anything else, also for a tuple of numbers, which is one
/// array unless the schema says otherwise.
std::size_t count_fields_in_tuple(nb::handle sample, const Schema& schema) {
  if (!PyTuple_CheckExact(sample.ptr())) return 0;
  const std::size_t count = nb::len(sample);
  if (count > 1 && count == schema.size()) return count;
  bool has_only_numbers = true;
  for (const nb::handle item : nb::borrow<nb::tuple>(sample)) has_only_numbers &= is_number(item);
  if (has_only_numbers) return 0;
  if (count <= std::size(kTupleFields)) return count;
  detail::fail(ErrorCode::wrong_type,
               "a tuple stands for (x, y) or (x, y, weight); give {} fields as a dict", count);
}

}  // namespace

Input to_input(nb::handle object, Samples samples) {
  static Imported simplify("spmap._inputs", "simplify");
  if (is_numeric(object)) return with_sample_axis(dense_input(object, false), samples);
  if (is_string(object)) return string_input(object, samples);
  if (nb::isinstance<Marked>(object)) return marked_input(nb::cast<const Marked&>(object), samples);
  if (nb::isinstance<Input>(object)) return with_sample_axis(nb::cast<Input>(object), samples);
  if (nb::isinstance<RaggedBatch>(object)) {
    const auto& batch = nb::cast<const RaggedBatch&>(object);
    return with_sample_axis({batch.tensor, batch.content}, samples);
  }
  if (nb::isinstance<SparseBatch>(object)) {
    const auto& batch = nb::cast<const SparseBatch&>(object);
    if (batch.has_sample_axis) return with_sample_axis({batch.tensor}, samples);
    if (samples == Samples::one) return {batch.tensor};
    return with_sample_axis({without_gil([&] { return batch.to_coo(); })}, samples);
  }
  refuse_padded(object);
  return to_input(simplify(object), samples);
}

InputBatch::InputBatch(std::string_view file, nb::handle object, Samples samples,
                       const Schema& schema)
    : file_(file), schema_(schema), positions_(schema) {
  static Imported mapping_class("collections.abc", "Mapping");
  // SciPy's dok_array is a dict too.
  if (!PyDict_CheckExact(object.ptr()) &&
      (!nb::isinstance(object, mapping_class.get()) || nb::hasattr(object, "nnz"))) {
    const std::size_t count = count_fields_in_tuple(object, schema);
    if (count == 0) add(nb::str("x"), object, samples);
    const auto is_in_schema = [&](const char* name) { return positions_.find(name).has_value(); };
    const bool has_usual_names =
        count != schema.size() || (count <= std::size(kTupleFields) &&
                                   std::all_of(kTupleFields, kTupleFields + count, is_in_schema));
    for (std::size_t i = 0; i < count; ++i) {
      const nb::object item = object[i];
      if (PyDict_CheckExact(item.ptr())) {
        for (const auto [name, value] : nb::borrow<nb::dict>(item)) add(name, value, samples);
      } else {
        add(nb::str(has_usual_names ? kTupleFields[i] : schema[i].name.c_str()), item, samples);
      }
    }
    return;
  }
  const auto items = nb::steal<nb::list>(checked(PyMapping_Items(object.ptr())).release());
  batch_.fields.reserve(items.size());
  inputs_.reserve(items.size());
  for (const nb::handle item : items) add(item[0], item[1], samples);
}

void InputBatch::add(nb::handle name, nb::handle value, Samples samples) {
  std::string_view text;
  if (!nb::try_cast(name, text)) {
    detail::fail(ErrorCode::wrong_type, "a field's name must be a str, not {}",
                 nb::repr(name).c_str());
  }
  const std::optional<std::size_t> position = positions_.find(text, inputs_.size());
  const auto place = [&] { return ErrorPlace{std::string(file_), std::string(text)}; };
  try {
    inputs_.push_back(position ? input_for(schema_[*position], value, samples)
                               : to_input(value, samples));
  } catch (const Error& error) {
    throw detail::placed(place(), error);
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_TypeError) && !error.matches(PyExc_ValueError)) throw;
    raise_exception(placed(place(), error.value()));
  }
  batch_.fields.emplace_back(text, std::move(inputs_.back().tensor));
}

void InputBatch::require_same_ranks() const {
  std::size_t next = 0;
  for (const auto& [name, tensor] : batch_.fields) {
    const std::optional<std::size_t> position = positions_.find(name, next++);
    if (!position || tensor.shape.size() == schema_[*position].sample_shape.size() + 1) continue;
    detail::fail(ErrorCode::invalid_argument, {.field = name},
                 "expected samples of shape {}, not {}",
                 detail::shape_text(schema_[*position].sample_shape),
                 detail::shape_text(Sizes(tensor.shape).subspan(1)));
  }
}

Schema InputBatch::prepare_to_fix_schema() {
  Schema schema;
  bool has_strings = false;
  for (std::size_t place = 0; place < inputs_.size(); ++place) {
    auto& [name, tensor] = batch_.fields[place];
    if (inputs_[place].drop_zeros) {
      tensor = to_format(tensor, {.layout = tensor.shape.size() == 1 ? Layout::coo : Layout::csr});
    }
    schema.push_back(FieldSchema::of(name, tensor));
    schema.back().content = inputs_[place].content;
    has_strings = has_strings || inputs_[place].content != Content::numbers;
  }
  return has_strings ? schema : Schema();
}

void bind_inputs(nb::module_& module) {
  nb::class_<Marked>(module, "Marked", "A value that is marked by spmap.sparse or spmap.ragged.")
      .def(
          "__init__",
          [](Marked* self, std::string_view kind, nb::object value) {
            new (self)
                Marked{kind == "ragged" ? FieldKind::ragged : FieldKind::sparse, std::move(value)};
          },
          "kind"_a, "value"_a.none())
      .def_ro("value", &Marked::value)
      .def_prop_ro("kind", [](const Marked& self) { return name_of(self.kind); })
      .def("__reduce__",
           [](const Marked& self) {
             return nb::make_tuple(nb::type<Marked>(),
                                   nb::make_tuple(name_of(self.kind), self.value));
           })
      .def("__repr__", [](const Marked& self) {
        return nb::str("spmap.{}({!r})").format(name_of(self.kind), self.value);
      });
  nb::class_<Input>(module, "Input")
      .def_static("csr", csr_input, "shape"_a, "indptr"_a, "indices"_a, "values"_a,
                  "bfloat16"_a = false)
      .def_static("coo", coo_input, "shape"_a, "coordinates"_a, "values"_a, "bfloat16"_a = false)
      .def_static("dense", dense_input, "values"_a, "bfloat16"_a = false)
      .def_static("strings", strings_input)
      .def_static("reshaped", reshaped_input)
      .def_static("sliceable", sliceable_input)
      .def("slice", slice_input)
      .def("__len__", [](const Input& self) { return self.tensor.samples(); });
}

}  // namespace spmap::python
