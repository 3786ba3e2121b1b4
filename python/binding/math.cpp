// The statistics and products of a field.

#include "module.hpp"

namespace spmap::python {

void bind_math(nb::module_& /*module*/) {}

}  // namespace spmap::python
