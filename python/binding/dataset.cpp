// Opening, and the classes Dataset and Field.

#include "spmap/dataset.hpp"
#include "dataset/storage.hpp"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "batches.hpp"
#include "gil.hpp"
#include "module.hpp"
#include "rows.hpp"

namespace spmap::python {
namespace {

using namespace nb::literals;

ChosenRows rows_in(const Dataset& data, nb::handle index) {
  if (!data.has_sample_axis()) data.gather({});  // Throws, with the reason.
  return choose_rows(index, data.size());
}

nb::object gather_field(const BoundField& self, nb::handle index, const TensorFormat& format) {
  const ChosenRows rows = rows_in(self.data, index);
  return to_python(without_gil([&] { return self.field.gather(rows.numbers, format); }),
                   self.field.schema().content, rows.single);
}

nb::object gather_dense(const BoundField& self, nb::handle index) {
  if (self.field.kind() == FieldKind::ragged) {
    const std::string cause = fmt::format("field {} is ragged, and has no dense form",
                                          detail::in_quotes(self.field.name()));
    const nb::object exception = to_exception(PyExc_TypeError, Error(ErrorCode::wrong_type, cause));
    exception.attr("field") = self.field.name();
    raise_exception(exception);
  }
  return gather_field(self, index, {.layout = Layout::dense});
}

nb::object load_field(const BoundField& self, std::optional<bool> verify) {
  Tensor tensor = without_gil([&] { return self.field.load(verify); });
  if (self.data.has_sample_axis()) return to_python(std::move(tensor), self.field.schema().content);
  // The coordinates of a rank-1 tensor are the indices of one row.
  Array indptr = Array::allocate(DType::int64, 2);
  indptr.as_mutable<std::int64_t>()[0] = 0;
  indptr.as_mutable<std::int64_t>()[1] = std::ssize(tensor.values);
  return to_python(Tensor::csr({1, tensor.shape.front()}, indptr, tensor.indices, tensor.values),
                   Content::numbers, true);
}

nb::list to_strings(const std::vector<std::string>& names) {
  nb::list strings;
  for (const std::string& name : names) {
    strings.append(
        checked(PyUnicode_DecodeUTF8(name.data(), std::ssize(name), "backslashreplace")));
  }
  return strings;
}

/// A Python Field belongs to a dataset, so a view of one is returned as a dataset with only that.
template <class Make>
BoundDataset field_view(const BoundField& self, const Make& make) {
  return BoundDataset(without_gil([&] {
    return self.data.select({}).assign({{self.field.name(), make(self.field)}});
  }));
}

template <class T>
std::vector<T> vector_of(nb::handle array) {
  const NumpyArray given = from_numpy(array);
  const std::span<const T> values = given.values.as<T>();
  return {values.begin(), values.end()};
}

template <class Columns>
BoundDataset select_columns(const BoundField& self, const Columns& columns, std::string_view name) {
  const auto missing =
      choose<Missing>("missing", name, {{"error", Missing::error}, {"zero", Missing::zero}});
  return field_view(self,
                    [&](const Field& field) { return field.select_columns(columns, missing); });
}

void bind_field_views(nb::class_<BoundField>& fields) {
  fields.def("_select_named", select_columns<std::vector<std::string>>)
      .def("_select_numbered",
           [](const BoundField& self, nb::handle numbers, std::string_view missing) {
             return select_columns(self, vector_of<std::int64_t>(numbers), missing);
           })
      .def("_normalize",
           [](const BoundField& self, std::string_view name, double total) {
             const auto norm = choose<Norm>("norm", name, {{"l1", Norm::l1}, {"l2", Norm::l2}});
             return field_view(self,
                               [&](const Field& field) { return field.normalize(norm, total); });
           })
      .def("_log1p",
           [](const BoundField& self) { return field_view(self, std::mem_fn(&Field::log1p)); })
      .def("_scale_all",
           [](const BoundField& self, double factor) {
             return field_view(self, [&](const Field& field) { return field.scale(factor); });
           })
      .def("_scale_columns",
           [](const BoundField& self, nb::handle array) {
             const std::vector<double> factors = vector_of<double>(array);
             return field_view(self, [&](const Field& field) { return field.scale(factors); });
           })
      .def("_top_k", [](const BoundField& self, std::int64_t k) {
        return field_view(self, [&](const Field& field) { return field.top_k(k); });
      });
}

void bind_field(nb::module_& module) {
  nb::class_<BoundField> fields(module, "Field");
  bind_field_views(fields);
  fields
      .def("__init__",
           [](BoundField* self, const BoundDataset& dataset, std::string_view name) {
             new (self) BoundField{dataset.data, dataset.data[name]};
           })
      .def_prop_ro(
          "name", [](const BoundField& self) { return self.field.name(); }, "The field's name.")
      .def_prop_ro(
          "kind", [](const BoundField& self) { return name_of(self.field.kind()); },
          "Whether the field is 'sparse', 'dense' or 'ragged'.")
      .def_prop_ro(
          "shape", [](const BoundField& self) { return to_shape_tuple(self.field.shape()); },
          "The shape with the sample axis. A ragged axis is None.")
      .def_prop_ro(
          "dtype", [](const BoundField& self) { return numpy_dtype(self.field.dtype()); },
          "The type of the values; uint8 for strings.")
      .def_prop_ro(
          "content", [](const BoundField& self) { return name_of(self.field.schema().content); },
          "The samples are 'numbers', or strings of 'utf8' or 'bytes'.")
      .def_prop_ro(
          "encoding", [](const BoundField& self) { return name_of(self.field.encoding()); },
          "'packed' if the field is packed in any shard, else 'plain'.")
      .def_prop_ro(
          "nnz",
          [](const BoundField& self) { return without_gil([&] { return self.field.nnz(); }); },
          "The number of stored values. Some views read all samples to count them.")
      .def("__len__", [](const BoundField& self) { return self.data.size(); })
      .def(
          "__getitem__",
          [](const BoundField& self, nb::handle rows) { return gather_field(self, rows, {}); },
          nb::arg().none())
      .def("dense", gather_dense, "rows"_a.none() = nb::ellipsis(),
           "The samples `rows`, by default all, read straight into an ndarray.")
      .def_prop_ro("_schema", [](const BoundField& self) { return self.field.schema(); })
      .def_prop_ro("_is_mappable", [](const BoundField& self) { return self.field.is_mappable(); })
      .def_prop_ro("_has_open_width",
                   [](const BoundField& self) { return self.field.has_open_width(); })
      .def("_column_names",
           [](const BoundField& self) {
             return to_strings(without_gil([&] { return self.field.column_names(); }));
           })
      .def("_category_names",
           [](const BoundField& self) {
             return to_strings(without_gil([&] { return self.field.category_names(); }));
           })
      .def("_column_data",
           [](const BoundField& self) {
             return BoundDataset(without_gil([&] { return self.field.column_data(); }));
           })
      .def("_load", load_field, "verify"_a.none())
      .def("_sum", [](const BoundField& self) {
        return to_python(without_gil([&] { return self.field.sum(); }));
      });
}

nb::list split_dataset(const BoundDataset& self, const std::vector<double>& shares,
                       std::optional<std::uint64_t> seed, const std::string& stratify,
                       const std::string& groups) {
  nb::list parts;
  for (Dataset& part : without_gil([&] {
         return self.data.split(shares, seed, {stratify, groups});
       })) {
    parts.append(BoundDataset(std::move(part)));
  }
  return parts;
}

/// The path and present digest of each file or directory that was opened, with globs expanded.
nb::list origins_of(const BoundDataset& self) {
  nb::list origins;
  for (const auto& [path, digest] : detail::origins_of(self.data)) {
    origins.append(nb::make_tuple(checked(PyUnicode_DecodeFSDefault(path.c_str())), digest));
  }
  return origins;
}

BoundDataset assign_fields(const BoundDataset& self, const std::vector<std::string>& names,
                           const std::vector<const BoundField*>& fields) {
  std::vector<std::pair<std::string, Field>> named;
  for (std::size_t i = 0; i < names.size(); ++i) named.emplace_back(names[i], fields.at(i)->field);
  return BoundDataset(self.data.assign(named));
}

void bind_dataset_class(nb::module_& module) {
  nb::class_<BoundDataset>(module, "Dataset")
      .def("__len__", [](const BoundDataset& self) { return self.data.size(); })
      .def_prop_ro("has_sample_axis",
                   [](const BoundDataset& self) { return self.data.has_sample_axis(); })
      .def_prop_ro("names",
                   [](const BoundDataset& self) {
                     nb::list names;
                     for (const Field& field : self.data.fields()) names.append(field.name());
                     return names;
                   })
      .def_prop_ro("attributes", [](const BoundDataset& self) { return self.data.attributes(); })
      .def_prop_ro("digest", [](const BoundDataset& self) { return self.data.digest(); })
      .def("origins", origins_of)
      .def(
          "gather",
          [](const BoundDataset& self, nb::handle index) {
            const ChosenRows rows = rows_in(self.data, index);
            return self.to_dict(without_gil([&] { return self.data.gather(rows.numbers); }),
                                rows.single);
          },
          nb::arg().none())
      .def(
          "rows",
          [](const BoundDataset& self, nb::handle index) {
            return to_numpy(rows_in(self.data, index).numbers);
          },
          nb::arg().none())
      .def("verify", [](const BoundDataset& self) { without_gil([&] { self.data.verify(); }); })
      .def("subset",
           [](const BoundDataset& self, nb::handle index) {
             const ChosenRows rows = rows_in(self.data, index);
             return BoundDataset(without_gil([&] { return self.data.subset(rows.numbers); }));
           })
      .def("slice", [](const BoundDataset& self, std::int64_t first,
                       std::int64_t end) { return BoundDataset(self.data.slice(first, end)); })
      .def("split", split_dataset, "shares"_a, "seed"_a.none(), "stratify"_a, "groups"_a)
      .def("select",
           [](const BoundDataset& self, const std::vector<std::string>& names) {
             return BoundDataset(self.data.select(names));
           })
      .def("drop",
           [](const BoundDataset& self, const std::vector<std::string>& names) {
             return BoundDataset(self.data.drop(names));
           })
      .def("assign", assign_fields)
      .def("source_samples",
           [](const BoundDataset& self) {
             return to_numpy(without_gil([&] { return self.data.source_samples(); }));
           })
      .def("reshape", [](const BoundDataset& self, std::string_view name, const Shape& shape) {
        return BoundDataset(self.data.reshape(name, shape));
      });
}

template <class Paths>
BoundDataset open_paths(const Paths& paths, bool verify, std::optional<std::string_view> io,
                        const std::string& digest, bool copy_on_write) {
  const OpenOptions options{.verify = verify,
                            .io = io ? parse_io(*io) : Io::automatic,
                            .digest = digest,
                            .copy_on_write = copy_on_write};
  return BoundDataset(without_gil([&] { return open(paths, options); }));
}

/// Keeps a Python object's memory in place; a bytearray cannot be resized meanwhile.
class ExportedBuffer {
 public:
  explicit ExportedBuffer(nb::handle object) {
    if (PyObject_GetBuffer(object.ptr(), &view_, PyBUF_SIMPLE) != 0) throw nb::python_error();
  }
  ExportedBuffer(const ExportedBuffer&) = delete;
  ExportedBuffer& operator=(const ExportedBuffer&) = delete;
  ~ExportedBuffer() {
    if (Py_IsInitialized() != 0) with_gil([this] { PyBuffer_Release(&view_); });
  }

  std::span<const std::byte> bytes() const {
    return {static_cast<const std::byte*>(view_.buf), static_cast<std::size_t>(view_.len)};
  }

 private:
  Py_buffer view_{};
};

BoundDataset restore_buffer(nb::handle object, bool verify) {
  const auto buffer = std::make_shared<const ExportedBuffer>(object);
  return BoundDataset(
      without_gil([&] { return restore(buffer->bytes(), {.verify = verify}, buffer); }));
}

BoundDataset concatenate_datasets(
    const std::vector<const BoundDataset*>& datasets, std::optional<std::string_view> align,
    const std::string& align_on, const std::string& source_field,
    const std::vector<std::string>& part_names,
    const std::map<std::string, std::vector<std::string>>& category_names) {
  ConcatenateOptions options{.align_on = align_on,
                             .source_field = source_field,
                             .part_names = part_names,
                             .internal = {.category_names = category_names}};
  if (align) {
    options.align = choose<Align>(
        "align", *align, {{"union", Align::union_}, {"intersection", Align::intersection}});
  }
  std::vector<Dataset> parts;
  parts.reserve(datasets.size());
  for (const BoundDataset* dataset : datasets) parts.push_back(dataset->data);
  return BoundDataset(without_gil([&] { return concatenate(parts, options); }));
}

}  // namespace

void bind_dataset(nb::module_& module) {
  bind_dataset_class(module);
  bind_field(module);
  const auto def_open = [&module](const char* name, auto function) {
    module.def(name, function, nb::arg(), nb::arg(), nb::arg().none(), nb::arg(), nb::arg());
  };
  def_open("open", open_paths<std::filesystem::path>);
  def_open("open_all", open_paths<std::vector<std::filesystem::path>>);
  module.def("restore", restore_buffer, nb::arg().none(), nb::arg());
  module.def("concatenate", concatenate_datasets, nb::arg(), nb::arg().none(), nb::arg(), nb::arg(),
             nb::arg(), nb::arg());
}

}  // namespace spmap::python
