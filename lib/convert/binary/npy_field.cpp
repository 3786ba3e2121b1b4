#include "convert/binary/npy_field.hpp"

#include "convert/binary/npy.hpp"
#include "convert/input/places.hpp"
#include "core/fail.hpp"
#include "io/pending_file.hpp"
#include "remote/scope.hpp"

namespace spmap::detail {

Field read_npy_field(const std::filesystem::path& path, const std::filesystem::path& target) {
  const std::string name(kTensorField);
  std::optional<ScratchFolder> folder;
  if (is_url(target)) folder.emplace(target);
  const std::filesystem::path copy =
      temporary_path(folder                                   ? folder->path()
                     : kind_of(target) == PathKind::directory ? target
                                                              : directory_of(target));
  NpyArray array(Input(path, copy).open_last());
  const NpyHeader& header = array.header();
  if (header.shape.empty() || (header.holds_strings() && header.shape.size() > 1)) {
    fail(ErrorCode::format, array.place(), "an array of the shape {} has no value for each sample",
         shape_text(header.shape));
  }
  if (header.holds_strings()) return text_column_data(name, array.read_strings(header.items))[name];

  const std::int64_t row_bytes = header.row_items() * static_cast<std::int64_t>(header.item_bytes);
  require_in_memory({}, row_bytes, 1, array.place(), "a row");
  array.use_c_order(copy);
  const Shape sample_shape(header.shape.begin() + 1, header.shape.end());
  Writer writer(copy,
                {.schema = {{name, FieldKind::dense, array.dtype(), sample_shape}}, .sync = false});
  Shape shape = header.shape;
  for (std::int64_t left = header.shape[0]; left > 0; left -= shape[0]) {
    shape[0] = std::min(left, items_within(4 << 20, row_bytes));
    writer.extend({{name, Tensor::dense(shape, array.read(shape[0] * header.row_items()))}});
  }
  writer.finish();
  const std::shared_ptr<void> remover(nullptr, [&](void*) { try_remove(copy); });
  return open(copy, {.io = Io::pread})[name];
}

}  // namespace spmap::detail
