// The statistics and products of a field.

#include "batches.hpp"
#include "gil.hpp"
#include "module.hpp"
#include "numpy_array.hpp"

namespace spmap::python {
namespace {

nb::tuple column_stats(const BoundField& self) {
  const ColumnStats stats = without_gil([&] { return self.field.column_stats(); });
  return nb::make_tuple(to_numpy(stats.count), to_numpy(stats.sum), to_numpy(stats.mean),
                        to_numpy(stats.variance));
}

nb::tuple sample_stats(const BoundField& self) {
  const SampleStats stats = without_gil([&] { return self.field.sample_stats(); });
  return nb::make_tuple(to_numpy(stats.count), to_numpy(stats.sum));
}

nb::object multiply(const BoundField& self, nb::handle operand, bool transposed) {
  const NumpyArray array = detail::at_place({.field = self.field.name(), .part = "the operand"},
                                            [&] { return from_numpy(operand); });
  const Tensor dense = Tensor::dense(array.shape, array.values);
  const Tensor product = without_gil([&] {
    return transposed ? self.field.multiply_transposed(dense) : self.field.multiply(dense);
  });
  return to_numpy(product.values, product.shape);
}

}  // namespace

void bind_math(nb::module_& module) {
  module.def("column_stats", column_stats);
  module.def("sample_stats", sample_stats);
  module.def("multiply", multiply, nb::arg(), nb::arg().none(), nb::arg());
}

}  // namespace spmap::python
