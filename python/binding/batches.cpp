#include "batches.hpp"

#include <algorithm>
#include <utility>

#include "choices.hpp"
#include "gil.hpp"

namespace spmap::python {

nb::object to_python(Tensor tensor, Content content, bool single) {
  if (tensor.layout == Layout::csr) return nb::cast(SparseBatch{std::move(tensor), !single});
  if (tensor.layout == Layout::dense) {
    return to_numpy_or_scalar(tensor.values, Sizes(tensor.shape).subspan(single ? 1 : 0));
  }
  if (tensor.layout == Layout::ragged) {
    return single ? ragged_sample(tensor, content, 0)
                  : nb::cast(RaggedBatch{std::move(tensor), content});
  }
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

void bind_shared_methods(nb::handle batch_class) {
  static Imported to_tensorflow("spmap.tensorflow._tensors", "to_tensor");
  static Imported to_torch("spmap.torch._tensors", "to_tensor");
  nb::cpp_function_def([](nb::handle self) { return to_tensorflow(self); }, nb::scope(batch_class),
                       nb::name("to_tensorflow"), nb::is_method(),
                       "The batch as a TensorFlow tensor of the same kind.");
  nb::cpp_function_def([](nb::handle self, nb::handle layout) { return to_torch(self, layout); },
                       nb::scope(batch_class), nb::name("to_torch"), nb::is_method(),
                       nb::arg("layout") = nb::none(),
                       "The batch for PyTorch; `layout` is as for Dataset.to_torch.");
  batch_class.attr("__module__") = "spmap";
}

}  // namespace spmap::python
