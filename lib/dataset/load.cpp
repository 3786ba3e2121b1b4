#include "spmap/load.hpp"

#include "core/fail.hpp"
#include "core/layouts.hpp"
#include "dataset/view.hpp"

namespace spmap {

Tensor load_tensor(const std::filesystem::path& path, const LoadOptions& options,
                   std::optional<DType> dtype, std::optional<DType> index_dtype) {
  using namespace detail;
  const Dataset data = open(path, {.verify = options.verify.value_or(true), .io = options.io});
  const std::vector<Field> fields = data.fields();
  const Field field = !options.field.empty() ? data[options.field]
                      : fields.size() == 1   ? fields[0]
                                             : data["x"];
  const std::string place =
      fmt::format("{}: field {}", escaped(path.native()), in_quotes(field.name()));
  if (index_dtype && (field.kind() != FieldKind::sparse || !is_index_dtype(*index_dtype))) {
    fail(ErrorCode::wrong_type,
         "{}: expected a sparse field and int32 or int64 indices, not {} and {}", place,
         name_of(field.kind()), name_of(*index_dtype));
  }

  Tensor tensor = field.load(options.verify);
  const bool changes_indices =
      index_dtype && tensor.layout == Layout::csr &&
      (tensor.indptr.dtype() != index_dtype || tensor.indices.dtype() != index_dtype);
  const bool copies = dtype.value_or(field.dtype()) != field.dtype() || changes_indices;
  if (copies && !options.verify && field.is_mappable()) tensor = field.load(true);
  if (index_dtype && tensor.layout == Layout::coo) tensor = as_one_sample(tensor);
  try {
    if (dtype) cast_tensor(tensor, *dtype, {});
    if (index_dtype) {
      tensor.indptr = cast(tensor.indptr, *index_dtype);
      tensor.indices = cast(tensor.indices, *index_dtype);
    }
  } catch (const Error& error) {
    fail_within(place, error);
  }
  if (!data.has_sample_axis()) tensor.shape = field.shape();
  return tensor;
}

}  // namespace spmap
