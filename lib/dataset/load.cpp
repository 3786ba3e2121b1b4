// A whole field, or a range of it, as one tensor: the file's own memory where that is possible, and
// otherwise a copy.

#include "spmap/load.hpp"

#include <algorithm>
#include <array>
#include <bit>

#include "core/buffer_pool.hpp"
#include "core/fail.hpp"
#include "core/layouts.hpp"
#include "core/prefetch.hpp"
#include "core/schema.hpp"
#include "core/threads.hpp"
#include "dataset/scan.hpp"
#include "spmap/progress.hpp"
#include "spmap/spans.hpp"

namespace spmap {
namespace detail {
namespace {

// A field that can be mapped has one part, of one file.
const std::shared_ptr<const ShardSet>& set_of(const ViewField& field) { return field.parts[0].set; }
const FieldReader& reader_of(const ViewField& field) {
  return set_of(field)->reader(field.parts[0].position, 0);
}
CheckedSamples& checked_samples_of(const ViewField& field) {
  return set_of(field)->checked_samples(field.parts[0].position);
}

/// O(1), and unchecked. The arrays keep the files open.
Tensor map_whole_field(const View& view, const ViewField& field) {
  const FieldReader& reader = reader_of(field);
  const auto map = [&field](const Block& block, DType dtype) {
    const std::size_t size = block.size_bytes() / size_of(dtype);
    if (!block.source().is_writable())
      return Array::borrow(dtype, block.mapped(), size, set_of(field));
    return Array::borrow_writable(dtype, const_cast<std::byte*>(block.mapped()), size,
                                  set_of(field));
  };
  Tensor tensor = Tensor::dense(with_sample_axis(view.rows.size(), field.schema.sample_shape),
                                map(*reader.values, field.schema.dtype));
  if (reader.pointers != nullptr) {
    tensor.layout = Layout::ragged;
    tensor.indptr = map(*reader.pointers, reader.info->pointer_dtype);
  }
  if (reader.indices != nullptr) {
    tensor.layout = Layout::csr;
    tensor.indices = map(*reader.indices, reader.info->index_dtype);
  }
  return tensor;
}

/// Where a sample of a mappable field lies. It is checked as by a gather, but only the first time.
Extent checked_extent(const ViewField& field, std::int64_t row) {
  const FieldReader& reader = reader_of(field);
  CheckedSamples& checked = checked_samples_of(field);
  if (checked.contains(row)) return mapped_extent({&reader, row});
  const Extent extent = check_mapped_sample({&reader, row}, unit_size(field.schema));
  // The user may change the samples of a copy-on-write image.
  if (!reader.values->source().is_writable()) checked.add(row, field.parts[0].end);
  return extent;
}

/// Checked as a gather is. Only the pointers are copied.
Tensor map_samples(const View& view, const ViewField& field, std::int64_t first, std::int64_t end) {
  const FieldReader& reader = reader_of(field);
  std::vector<std::int64_t> pointers = {0};
  Extent all{0, 0};
  for (std::int64_t row = first; row < end; ++row) {
    const Extent extent = checked_extent(field, row);
    if (row == first) all.first = extent.first;
    all.size += extent.size;
    if (reader.pointers != nullptr) pointers.push_back(static_cast<std::int64_t>(all.size));
  }
  Tensor tensor = map_whole_field(view, field);
  tensor.shape[0] = end - first;
  const std::uint64_t per_unit = reader.unit_bytes / size_of(field.schema.dtype);
  tensor.values = tensor.values.slice(all.first * per_unit, all.size * per_unit);
  if (reader.indices != nullptr) tensor.indices = tensor.indices.slice(all.first, all.size);
  if (reader.pointers != nullptr) {
    const bool narrow = reader.form == Form::int32_indices && pointers.back() <= kInt32Max;
    tensor.indptr = cast(std::move(pointers), narrow ? DType::int32 : DType::int64);
  }
  return tensor;
}

/// The row pointers {0, units} of one sample, which the caller may change. They are cut from a
/// slab, since taking memory for each pair would cost more than all else in a view.
template <class Pointer>
Array pointers_of_one(std::uint64_t units) {
  using Slab = std::array<std::array<Pointer, 2>, 64>;
  // The destructor of a static object may take a view after this thread's slab is gone.
  thread_local bool has_ended = false;
  thread_local struct Current {
    std::shared_ptr<Slab> slab;
    std::size_t taken = 0;
    ~Current() { has_ended = true; }
  } current;
  if (has_ended) [[unlikely]]
    return cast(std::vector<std::uint64_t>{0, units}, dtype_of<Pointer>());
  if (current.taken % std::tuple_size_v<Slab> == 0) current.slab = std::make_shared<Slab>();
  auto& pair = (*current.slab)[current.taken++ % std::tuple_size_v<Slab>];
  pair[1] = static_cast<Pointer>(units);
  return Array::borrow_writable(dtype_of<Pointer>(), pair.data(), 2, current.slab);
}

/// As map_samples(), for one sample of a read-only mapping that has been checked.
Tensor map_checked_sample(const ViewField& field, std::int64_t row) {
  const FieldReader& reader = reader_of(field);
  const auto [first, units] = mapped_extent({&reader, row});
  const std::byte* const indices = reader.mapped_indices + first * reader.index_bytes;
  const std::byte* const values = reader.mapped_values + first * reader.unit_bytes;
  // The entries arrive from memory while the tensor is made.
  constexpr std::ptrdiff_t kMostPrefetchedBytes = 4 * kLineBytes;
  const auto ahead_bytes = static_cast<std::ptrdiff_t>(units * reader.unit_bytes);
  for (std::ptrdiff_t line = 0; line <= kMostPrefetchedBytes; line += kLineBytes) {
    if (reader.mapped_indices != nullptr) prefetch(indices, std::min(line, ahead_bytes));
    prefetch(values, std::min(line, ahead_bytes));
  }
  const FieldSchema& schema = field.schema;
  const bool sparse = schema.kind == FieldKind::sparse;
  const bool dense = schema.kind == FieldKind::dense;
  const bool narrow = reader.form == Form::int32_indices && units <= kInt32Max;
  const std::size_t value_count =
      units * reader.unit_bytes >> std::countr_zero(size_of(schema.dtype));
  return {.layout = sparse  ? Layout::csr
                    : dense ? Layout::dense
                            : Layout::ragged,
          .shape = with_sample_axis(1, schema.sample_shape),
          .indptr = dense    ? Array()
                    : narrow ? pointers_of_one<std::int32_t>(units)
                             : pointers_of_one<std::int64_t>(units),
          .indices = sparse ? Array::borrow(reader.info->index_dtype, indices, units, set_of(field))
                            : Array(),
          .values = Array::borrow(schema.dtype, values, value_count, set_of(field))};
}

/// Only reading tells how many entries some steps leave.
std::int64_t count_after_steps(const View& view, const ViewField& field) {
  std::int64_t values = 0;
  const auto count = [&](std::int64_t /*first*/, const Batch& batch) {
    values += std::ssize(batch.fields[0].second.values);
  };
  scan(only_field(view, field), count, {.activity = "counting"});
  return values;
}

/// O(1) for all samples of the files, unless a step changes the entries.
std::int64_t count_all_values(const View& view, const ViewField& field) {
  if (field.schema.kind == FieldKind::dense) {
    return product(Shape{view.rows.size(), unit_size(field.schema)});
  }
  std::int64_t values = 0;
  for (const FieldPart& part : field.parts) {
    if (std::ranges::count(part.steps, Step::Reach::entries, &Step::reach) != 0) {
      return count_after_steps(view, field);
    }
    if (part.set) values += part.stored().info.entries;
  }
  if (view.has_all_rows_of(field)) return values;
  values = 0;
  const auto count = [&](std::int64_t first, std::int64_t end, Batch& /*batch*/) -> ChunkFinish {
    std::int64_t found = 0;
    view.locate(field, row_range(first, end), [&](const LocatedRows& located) {
      found += count_values(located.samples, field.schema, located.numbers);
    });
    return [&, end, found] {
      values += found;
      report_samples("counting", end, view.rows.size());
    };
  };
  scan_ranges(only_field(view, field), count, {}, false);
  return values;
}

/// Opens the shards, so that nothing is allocated on a manifest's word alone.
void open_shards(const View& view, const ViewField& field) {
  view.for_each_stretch(field, 0, view.rows.size(), 0, [](const auto&... /*stretch*/) {});
}

Tensor allocate_whole(const View& view, const ViewField& field) {
  const auto values = static_cast<std::size_t>(count_all_values(view, field));
  Tensor whole = Tensor::dense(with_sample_axis(view.rows.size(), field.schema.sample_shape),
                               Array::allocate(field.schema.dtype, values));
  if (field.schema.kind == FieldKind::dense) return whole;
  const DType index_dtype = values > kInt32Max ? DType::int64 : field.index_dtype;
  whole.layout = field.schema.kind == FieldKind::sparse ? Layout::csr : Layout::ragged;
  whole.indptr.reallocate(index_dtype, static_cast<std::size_t>(view.rows.size()) + 1);
  std::fill_n(whole.indptr.mutable_data(), size_of(index_dtype), std::byte{});
  if (whole.layout == Layout::csr) whole.indices.reallocate(index_dtype, values);
  return whole;
}

/// Some consecutive samples, and where they go in the whole field.
struct Chunk {
  Tensor tensor;
  std::int64_t first_sample = 0;
  std::size_t first_value = 0;
};

void copy_into(const Array& part, std::size_t first, Array& whole) {
  std::ranges::copy(bytes_of(cast(part, whole.dtype())),
                    whole.mutable_data() + first * size_of(whole.dtype()));
}

void place_chunk(const Chunk& chunk, std::int64_t values_per_unit, Tensor& whole) {
  const Tensor& part = chunk.tensor;
  copy_into(part.values, chunk.first_value, whole.values);
  if (whole.layout == Layout::dense) return;
  if (whole.layout == Layout::csr) copy_into(part.indices, chunk.first_value, whole.indices);
  const std::int64_t base = static_cast<std::int64_t>(chunk.first_value) / values_per_unit;
  visit_index_dtype(whole.indptr.dtype(), [&]<class Pointer>(Pointer) {
    Pointer* out = mutable_data_of<Pointer>(whole.indptr) + chunk.first_sample;
    for (std::int64_t i = 1; i <= part.samples(); ++i) {
      out[i] = static_cast<Pointer>(base + integer_at(part.indptr, i));
    }
  });
}

/// Where a chunk goes is known only once those before it are read. So the scan hands each on to a
/// second set of tasks, which move the chunks into place on all cores.
Tensor copy_whole_field(const View& view, const ViewField& field) {
  open_shards(view, field);
  Tensor whole = allocate_whole(view, field);
  if (whole.layout == Layout::dense && whole.values.empty()) return whole;
  const auto refuse_count = [&] {
    fail(ErrorCode::corrupt, view.place(field),
         "its samples do not have the {} entries that the metadata gives", whole.values.size());
  };
  const std::int64_t per_unit = whole.layout == Layout::ragged ? unit_size(field.schema) : 1;
  const int threads = whole.values.size_bytes() < 1 << 20 ? 1 : thread_count(0);
  std::vector<Chunk> chunks(2 * static_cast<std::size_t>(threads));
  OrderedTasks moves(threads, [&](std::int64_t number) {
    place_chunk(std::exchange(chunks[number % std::ssize(chunks)], {}), per_unit, whole);
  });
  std::size_t values = 0;
  const auto move_into_place = [&](std::int64_t first, const Batch& batch) {
    const Tensor& part = batch.fields[0].second;
    if (part.values.size() > whole.values.size() - values) refuse_count();
    if (moves.pending() == std::ssize(chunks)) moves.finish_next();
    chunks[moves.added() % std::ssize(chunks)] = {part, first, values};
    moves.add();
    values += part.values.size();
  };
  scan(only_field(view, field), move_into_place, {.keep_mapped = true, .activity = "loading"});
  while (moves.pending() > 0) moves.finish_next();
  if (values != whole.values.size()) refuse_count();
  return whole;
}

}  // namespace

MappedSamples map_for_spans(const Field& of, DType dtype, DType index_dtype) {
  const View& view = ViewAccess::view(of);
  const ViewField& field = ViewAccess::field(of);
  if (of.kind() != FieldKind::sparse) {
    fail(ErrorCode::wrong_type, view.place(field), "spans are of a sparse field, not of a {} one",
         name_of(of.kind()));
  }
  view.check_range(0, view.rows.size());
  open_shards(view, field);  // is_mappable() would hide why a shard cannot be opened.
  if (!of.is_mappable()) {
    const char* const cause = !field.is_stored()                 ? "its samples are computed"
                              : of.encoding() != Encoding::plain ? "it is packed"
                              : set_of(field)->contents().shards.size() != 1
                                  ? "it is not in one file"
                              : !view.has_all_rows_of(field) ? "it is a subset"
                                                             : "its file is not mapped";
    fail(ErrorCode::invalid_argument, view.place(field),
         "it has no spans, since {}; view() reads any field", cause);
  }
  Tensor whole = map_whole_field(view, field);
  if (of.dtype() != dtype || whole.indices.dtype() != index_dtype) {
    fail(ErrorCode::wrong_type, view.place(field), "it has {} values and {} indices, not {} and {}",
         name_of(of.dtype()), name_of(whole.indices.dtype()), name_of(dtype), name_of(index_dtype));
  }
  std::uint64_t* const checked = checked_samples_of(field).words(view.rows.size());
  if (checked == nullptr) refuse_allocation(static_cast<double>(view.rows.size()) / 8);
  return {std::move(whole), checked};
}

}  // namespace detail

std::int64_t Field::nnz() const {
  return detail::count_all_values(*view_, view_->fields[position_]);
}

bool Field::is_mappable() const noexcept {
  const detail::ViewField& field = view_->fields[position_];
  if (!field.is_stored() || !view_->has_all_rows_of(field)) return false;
  const auto& shards = detail::set_of(field)->contents().shards;
  if (shards.size() != 1 || encoding() != Encoding::plain || shards[0]->is_remote()) return false;
  try {
    return shards[0]->reader().source().mapping() != nullptr;
  } catch (const std::exception&) {
    return false;  // The read that follows reports it.
  }
}

Tensor Field::load(std::optional<bool> verify) const {
  const detail::ViewField& field = view_->fields[position_];
  // The user of a rank-1 tensor gets coordinates, which are a copy; and what is copied is verified.
  const bool as_coordinates = !view_->set->has_sample_axis();
  const bool maps = is_mappable();
  if (maps && verify.value_or(as_coordinates)) detail::verify_field_of_one_file(field.parts[0]);
  Tensor whole =
      maps ? detail::map_whole_field(*view_, field) : detail::copy_whole_field(*view_, field);
  if (!as_coordinates) return whole;
  return Tensor::coo({whole.shape[1]}, cast(whole.indices, DType::int64), whole.values);
}

Tensor Field::view(std::int64_t first, std::int64_t last) const {
  view_->check_range(first, last);
  if (!is_mappable()) return gather(detail::row_range(first, last));
  return detail::map_samples(*view_, view_->fields[position_], first, last);
}

Tensor Field::view(std::int64_t row) const {
  const detail::ViewField& field = view_->fields[position_];
  const bool is_checked = row >= 0 && row < view_->rows.size() && field.is_stored() &&
                          view_->has_all_rows_of(field) &&
                          detail::checked_samples_of(field).contains(row);
  if (!is_checked) {
    view_->check_rows({&row, 1});
    if (!is_mappable() || detail::reader_of(field).values->source().is_writable()) {
      return view(row, row + 1);
    }
    detail::checked_extent(field, row);
  }
  return detail::map_checked_sample(field, row);
}

Tensor load_tensor(const std::filesystem::path& path, const LoadOptions& options,
                   std::optional<DType> dtype, std::optional<DType> index_dtype) {
  using namespace detail;
  const Dataset data = open(path, {.verify = options.verify.value_or(true), .io = options.io});
  const std::vector<Field> fields = data.fields();
  const Field field = !options.field.empty() ? data[options.field]
                      : fields.size() == 1   ? fields[0]
                                             : data["x"];
  const ErrorPlace place{path.string(), field.name()};
  if (index_dtype && (field.kind() != FieldKind::sparse || !is_index_dtype(*index_dtype))) {
    fail(ErrorCode::wrong_type, place,
         "expected a sparse field and int32 or int64 indices, not {} and {}", name_of(field.kind()),
         name_of(*index_dtype));
  }

  Tensor tensor = field.load(options.verify);
  const bool changes_indices =
      index_dtype && tensor.layout == Layout::csr &&
      (tensor.indptr.dtype() != index_dtype || tensor.indices.dtype() != index_dtype);
  const bool copies = dtype.value_or(field.dtype()) != field.dtype() || changes_indices;
  if (copies && !options.verify && field.is_mappable()) tensor = field.load(true);
  if (index_dtype && tensor.layout == Layout::coo) tensor = as_one_sample(tensor);
  at_place(place, [&] {
    if (dtype) cast_tensor(tensor, *dtype, {});
    if (index_dtype) {
      tensor.indptr = cast(tensor.indptr, *index_dtype);
      tensor.indices = cast(tensor.indices, *index_dtype);
    }
  });
  if (!data.has_sample_axis()) tensor.shape = field.shape();
  return tensor;
}

}  // namespace spmap
