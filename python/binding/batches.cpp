// What a gather gives to Python: the classes SparseBatch and RaggedBatch, and dicts of them.

#include "batches.hpp"

#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <functional>
#include <numeric>
#include <utility>

#include "core/structure.hpp"
#include "gil.hpp"
#include "module.hpp"
#include "rows.hpp"

namespace spmap::python {
namespace {

using namespace nb::literals;
using detail::copy_of;

/// Adds to a class what SparseBatch and RaggedBatch have in common.
void bind_shared_methods(nb::handle batch_class) {
  static Imported to_tensorflow("spmap.tensorflow._tensors", "to_tensor");
  static Imported to_torch("spmap.torch._tensors", "to_tensor");
  nb::cpp_function_def(
      [](nb::handle self) { return to_tensorflow(self); }, nb::scope(batch_class),
      nb::name("to_tensorflow"), nb::is_method(),
      "The batch as a TensorFlow tensor of the same kind: sparse, ragged or of strings.");
  nb::cpp_function_def([](nb::handle self, nb::handle layout) { return to_torch(self, layout); },
                       nb::scope(batch_class), nb::name("to_torch"), nb::is_method(),
                       nb::arg("layout") = nb::none(),
                       "The batch for PyTorch; `layout` is as for `Dataset.to_torch`.");
  batch_class.attr("__module__") = "spmap";
}

Array copied_indices(nb::handle object) {
  return copy_of(as_index_array(from_numpy(object).values));
}

SparseBatch make_sparse_batch(nb::handle indptr, nb::handle indices, nb::handle values, Shape shape,
                              bool has_sample_axis) {
  const Tensor given = Tensor::csr(std::move(shape), copied_indices(indptr),
                                   copied_indices(indices), copy_of(from_numpy(values).values));
  return {without_gil([&] { return to_format(given, {.layout = Layout::csr}); }), has_sample_axis};
}

nb::object to_dense(const SparseBatch& batch) {
  const Tensor dense =
      without_gil([&] { return to_format(batch.tensor, {.layout = Layout::dense}); });
  return to_numpy(dense.values, batch.shape());
}

/// A sample with two axes is itself a matrix, whose rows have yet to be found.
nb::object as_matrix(nb::handle self) {
  const auto& batch = nb::cast<const SparseBatch&>(self);
  if (batch.has_sample_axis) return nb::borrow(self);
  const Shape shape(batch.shape().begin(), batch.shape().end());
  return to_python(without_gil([&] { return reshape(batch.tensor, shape); }));
}

void bind_sparse_batch(nb::module_& module) {
  static Imported to_scipy("spmap._scipy", "from_batch");
  nb::class_<SparseBatch> batch_class(
      module, "SparseBatch",
      "Samples of a sparse field, as CSR over the row-major flattening of each sample.\n\n"
      "The arrays belong to this batch alone, and may be changed. The constructor copies its\n"
      "arguments, sorts each row and sums duplicates.");
  batch_class
      .def(
          "__init__",
          [](SparseBatch* self, nb::handle indptr, nb::handle indices, nb::handle values,
             const Shape& shape) {
            new (self) SparseBatch(make_sparse_batch(indptr, indices, values, shape, true));
          },
          "indptr"_a, "indices"_a, "values"_a, "shape"_a)
      .def_prop_ro(
          "indptr", [](SparseBatch& self) { return self.indptr.get(self.tensor.indptr); },
          "Sample i has the entries `indptr[i]` to `indptr[i + 1]` (exclusive).")
      .def_prop_ro(
          "indices", [](SparseBatch& self) { return self.indices.get(self.tensor.indices); },
          "The place of each entry in its flattened sample, ascending within a sample.")
      .def_prop_ro(
          "values", [](SparseBatch& self) { return self.values.get(self.tensor.values); },
          "The value of each entry.")
      .def_prop_ro(
          "shape", [](const SparseBatch& self) { return to_shape_tuple(self.shape()); },
          "The dense shape. A sample that was chosen with an int has no sample axis.")
      .def_prop_ro(
          "dtype", [](const SparseBatch& self) { return numpy_dtype(self.tensor.dtype()); },
          "The type of the values.")
      .def_prop_ro(
          "nnz", [](const SparseBatch& self) { return self.tensor.values.size(); },
          "The number of entries.")
      .def("__len__",
           [](const SparseBatch& self) {
             if (self.shape().empty())
               detail::fail(ErrorCode::wrong_type, "len() of a sample without axes");
             return self.shape().front();
           })
      .def(
          "to_scipy", [](nb::handle self) { return to_scipy(self); },
          "A csr_array that shares these arrays, or a coo_array if the batch is not 2-D.\n\n"
          "SciPy has no 16-bit floats, so those become float32.")
      .def("to_dense", to_dense, "The batch as an ndarray.")
      .def("__getstate__",
           [](const SparseBatch& self) {
             const Tensor& tensor = self.tensor;
             return nb::make_tuple(to_numpy(tensor.indptr), to_numpy(tensor.indices),
                                   to_numpy(tensor.values), tensor.shape, self.has_sample_axis);
           })
      .def(
          "__setstate__",
          [](SparseBatch* self, const nb::tuple& state) {
            new (self) SparseBatch(make_sparse_batch(
                state[0], state[1], state[2], nb::cast<Shape>(state[3]), nb::cast<bool>(state[4])));
          })
      .def("__repr__", [](const SparseBatch& self) {
        return nb::str("<spmap.SparseBatch: {} {}, {:,} entries>")
            .format(name_of(self.tensor.dtype()), to_shape_tuple(self.shape()),
                    self.tensor.values.size());
      });
  bind_shared_methods(batch_class);
}

std::int64_t index_at(const Array& indices, std::int64_t place) {
  return indices.dtype() == DType::int32 ? indices.as<std::int32_t>()[place]
                                         : indices.as<std::int64_t>()[place];
}

/// The shape of `items` items of a ragged tensor.
Shape shape_of_items(const Tensor& tensor, std::int64_t items) {
  Shape shape(tensor.shape.begin() + 1, tensor.shape.end());
  shape.front() = items;
  return shape;
}

/// Items `first` to `end`, checked each time because Python can change the offsets.
Array item_values(const Tensor& tensor, std::int64_t first, std::int64_t end) {
  const std::int64_t item_size = std::accumulate(tensor.shape.begin() + 2, tensor.shape.end(),
                                                 std::int64_t{1}, std::multiplies());
  if (first < 0 || end < first || (item_size != 0 && end > std::ssize(tensor.values) / item_size)) {
    detail::fail(ErrorCode::invalid_argument, "offsets {} and {} do not mark a run of the values",
                 first, end);
  }
  return tensor.values.slice(first * item_size, (end - first) * item_size);
}

/// One sample of a ragged tensor, as an ndarray, str or bytes.
nb::object ragged_sample(const Tensor& tensor, Content content, std::int64_t sample) {
  const std::int64_t first = index_at(tensor.indptr, sample);
  const std::int64_t end = index_at(tensor.indptr, sample + 1);
  const Array values = item_values(tensor, first, end);
  if (content == Content::numbers) return to_numpy(values, shape_of_items(tensor, end - first));
  const auto* const text = reinterpret_cast<const char*>(values.data());
  return checked(content == Content::utf8 ? PyUnicode_DecodeUTF8(text, end - first, nullptr)
                                          : PyBytes_FromStringAndSize(text, end - first));
}

nb::object ragged_values(const RaggedBatch& batch) {
  const std::int64_t items = index_at(batch.tensor.indptr, batch.tensor.samples());
  return to_numpy(item_values(batch.tensor, 0, items), shape_of_items(batch.tensor, items));
}

nb::list ragged_list(const RaggedBatch& batch) {
  nb::list samples;
  for (std::int64_t sample = 0; sample < batch.tensor.samples(); ++sample) {
    samples.append(ragged_sample(batch.tensor, batch.content, sample));
  }
  return samples;
}

nb::object ragged_item(const RaggedBatch& batch, nb::handle index) {
  const ChosenRows rows = choose_rows(index, batch.tensor.samples());
  if (!rows.single) detail::fail(ErrorCode::wrong_type, "a RaggedBatch takes one int as its index");
  return ragged_sample(batch.tensor, batch.content, rows.numbers.front());
}

RaggedBatch make_ragged_batch(nb::handle offsets, nb::handle values, std::string_view content) {
  const NumpyArray items = from_numpy(values);
  if (items.shape.empty())
    detail::fail(ErrorCode::invalid_argument, "values must have at least one axis");
  const Array bounds = copy_of(cast(from_numpy(offsets).values, DType::int64));
  const auto numbers = bounds.as<std::int64_t>();
  if (numbers.empty() || numbers.front() != 0 || numbers.back() != items.shape.front() ||
      !std::is_sorted(numbers.begin(), numbers.end())) {
    detail::fail(ErrorCode::invalid_argument,
                 "offsets must rise from 0 to len(values), which is {}", items.shape.front());
  }
  const Content meaning = parse_content(content);
  if (meaning != Content::numbers &&
      (items.values.dtype() != DType::uint8 || items.shape.size() != 1)) {
    detail::fail(ErrorCode::wrong_type, "the values of strings must be a 1-D array of uint8");
  }
  const Shape item_shape(items.shape.begin() + 1, items.shape.end());
  return {Tensor::ragged(bounds, copy_of(items.values), item_shape), meaning};
}

void bind_ragged_batch(nb::module_& module) {
  nb::class_<RaggedBatch> batch_class(
      module, "RaggedBatch",
      "Samples of a ragged field: sample i is `values[offsets[i]:offsets[i + 1]]`.\n\n"
      "Indexing with an int, and iterating, give ndarrays, or str or bytes for strings. The\n"
      "constructor copies its arguments.");
  batch_class
      .def(
          "__init__",
          [](RaggedBatch* self, nb::handle offsets, nb::handle values, std::string_view content) {
            new (self) RaggedBatch(make_ragged_batch(offsets, values, content));
          },
          "offsets"_a, "values"_a, "content"_a = "numbers")
      .def_prop_ro(
          "offsets", [](RaggedBatch& self) { return self.offsets.get(self.tensor.indptr); },
          "Where each sample begins in `values`, and where the last one ends.")
      .def_prop_ro("values", ragged_values, "All samples, joined along their first axis.")
      .def_prop_ro(
          "shape", [](const RaggedBatch& self) { return to_shape_tuple(self.tensor.shape); },
          "The shape, with None for the ragged axis.")
      .def_prop_ro(
          "dtype", [](const RaggedBatch& self) { return numpy_dtype(self.tensor.dtype()); },
          "The type of the values; uint8 for strings.")
      .def_prop_ro(
          "content", [](const RaggedBatch& self) { return name_of(self.content); },
          "The samples are 'numbers', or strings of 'utf8' or 'bytes'.")
      .def("__len__", [](const RaggedBatch& self) { return self.tensor.samples(); })
      .def("__getitem__", ragged_item)
      .def("__iter__", [](const RaggedBatch& self) { return nb::iter(ragged_list(self)); })
      .def("tolist", ragged_list, "A list of the samples, each an ndarray, str or bytes.")
      .def("__reduce__",
           [](const RaggedBatch& self) {
             return nb::make_tuple(nb::type<RaggedBatch>(),
                                   nb::make_tuple(to_numpy(self.tensor.indptr), ragged_values(self),
                                                  name_of(self.content)));
           })
      .def("__repr__", [](const RaggedBatch& self) {
        const bool numbers = self.content == Content::numbers;
        return nb::str("<spmap.RaggedBatch: {} {}>")
            .format(numbers ? name_of(self.tensor.dtype()) : name_of(self.content),
                    to_shape_tuple(self.tensor.shape));
      });
  bind_shared_methods(batch_class);
}

/// A named tuple, because that is what JAX, PyTorch and TensorFlow all take as a tree of arrays.
nb::handle padded_batch_class() {
  static Imported padded_batch("spmap._loader", "PaddedBatch");
  return padded_batch.get();
}

nb::object make_padded_batch(const Tensor& padded) {
  const bool has_indices = !padded.indices.empty();
  return padded_batch_class()(has_indices ? to_numpy(padded.indices, padded.shape) : nb::none(),
                              to_numpy(padded.values, padded.shape), to_numpy(lengths_of(padded)));
}

}  // namespace

Array lengths_of(const Tensor& padded) {
  const auto pointers = padded.indptr.as<std::int64_t>();
  Array lengths = Array::allocate(DType::int64, pointers.size() - 1);
  std::transform(pointers.begin() + 1, pointers.end(), pointers.begin(),
                 lengths.as_mutable<std::int64_t>().begin(), std::minus());
  return cast(lengths, detail::index_dtype_for(padded.shape[1]));
}

bool is_padded_batch(nb::handle object) {
  return PyTuple_Check(object.ptr()) && nb::isinstance(object, padded_batch_class());
}

Tensor SparseBatch::to_coo() const {
  Tensor entries = to_format(tensor, {.layout = Layout::coo});
  if (has_sample_axis) return entries;
  const std::size_t rank = shape().size();
  const auto with_sample = entries.indices.as<std::int64_t>();
  Array coordinates = Array::allocate(DType::int64, entries.values.size() * rank);
  const auto without_sample = coordinates.as_mutable<std::int64_t>();
  for (std::size_t entry = 0; entry < entries.values.size(); ++entry) {
    std::copy_n(with_sample.data() + entry * (rank + 1) + 1, rank,
                without_sample.data() + entry * rank);
  }
  entries.indices = std::move(coordinates);
  entries.shape.erase(entries.shape.begin());
  return entries;
}

nb::object to_python(Tensor tensor, Content content, bool single) {
  if (tensor.layout == Layout::csr) return nb::cast(SparseBatch{std::move(tensor), !single});
  if (tensor.layout == Layout::dense) {
    return to_numpy_or_scalar(tensor.values, Sizes(tensor.shape).subspan(single ? 1 : 0));
  }
  if (tensor.layout == Layout::ragged) {
    return single ? ragged_sample(tensor, content, 0)
                  : nb::cast(RaggedBatch{std::move(tensor), content});
  }
  if (tensor.layout == Layout::padded) return make_padded_batch(tensor);
  const std::int64_t table_shape[] = {std::ssize(tensor.values), std::ssize(tensor.shape)};
  return nb::make_tuple(to_numpy(tensor.indices, table_shape), to_numpy(tensor.values),
                        to_shape_tuple(tensor.shape));
}

BatchToDict::BatchToDict(const Schema& schema) {
  for (const FieldSchema& field : schema) {
    labels_.emplace(field.name,
                    Label{nb::str(field.name.data(), field.name.size()), field.content});
  }
}

nb::dict BatchToDict::operator()(Batch&& batch, bool single) const {
  nb::dict tensors;
  for (auto& [name, tensor] : batch.fields) {
    const Label& label = labels_.at(name);
    tensors[label.name] = to_python(std::move(tensor), label.content, single);
  }
  return tensors;
}

Content parse_content(std::string_view name) {
  return choose<Content>(
      "content", name,
      {{"numbers", Content::numbers}, {"utf8", Content::utf8}, {"bytes", Content::bytes}});
}

Array as_index_array(const Array& integers) {
  return integers.dtype() == DType::int32 ? integers : cast(integers, DType::int64);
}

void bind_batches(nb::module_& module) {
  bind_sparse_batch(module);
  bind_ragged_batch(module);
  // What SciPy and the frameworks need of a SparseBatch, beyond its public members.
  module.def("has_sample_axis", [](const SparseBatch& batch) { return batch.has_sample_axis; });
  module.def("as_matrix", as_matrix);
  module.def("to_coo", [](const SparseBatch& batch) {
    return to_python(without_gil([&] { return batch.to_coo(); }));
  });
}

}  // namespace spmap::python
