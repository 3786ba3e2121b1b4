// The sum of a field over its samples.

#include <algorithm>

#include "core/fail.hpp"
#include "core/layouts.hpp"
#include "core/schema.hpp"
#include "core/values.hpp"
#include "dataset/scan.hpp"
#include "write/row_builder.hpp"

namespace spmap {
namespace detail {
namespace {

/// The sums at each place of a sample: in an array if samples are small, otherwise by sorting,
/// whose cost for each entry does not grow as that of a hash table does.
template <class Sum>
class Sums {
 public:
  explicit Sums(std::int64_t sample_size)
      : dense_(sample_size <= 1 << 22 ? static_cast<std::size_t>(sample_size) : 0),
        touched_(dense_.size()),
        sparse_({1, sample_size}, dtype_of<Sum>(), Duplicates::sum, 0) {}

  void add(const Tensor& csr) {
    if (dense_.empty()) return sparse_.add(csr.indices, csr.values);
    for (std::int64_t entry = 0; entry < std::ssize(csr.values); ++entry) {
      const auto index = static_cast<std::size_t>(integer_at(csr.indices, entry));
      touched_[index] = 1;
      if (add_value(dense_[index], data_of<Sum>(csr.values)[entry])) continue;
      fail(ErrorCode::invalid_argument, "the sum at index {} does not fit {}", index,
           name_of(dtype_of<Sum>()));
    }
  }

  /// As a tensor of rank 1.
  Tensor to_coo(std::int64_t sample_size) {
    if (dense_.empty()) {
      const Tensor row = sparse_.finish();
      return Tensor::coo({sample_size}, copy_of(row.indices), copy_of(row.values));
    }
    std::vector<std::int64_t> indices;
    std::vector<Sum> values;
    for (std::size_t index = 0; index < dense_.size(); ++index) {
      if (touched_[index] == 0) continue;
      indices.push_back(static_cast<std::int64_t>(index));
      values.push_back(dense_[index]);
    }
    return Tensor::coo({sample_size}, std::move(indices), std::move(values));
  }

 private:
  std::vector<Sum> dense_;
  std::vector<std::uint8_t> touched_;
  RowBuilder sparse_;
};

/// Other threads read and cast the chunks. One thread adds them up, in the order of the samples, so
/// that the rounding does not depend on the number of threads.
template <class Sum>
Tensor sum_as(const View& view, const ViewField& field, DType result_dtype) {
  const std::int64_t sample_size = unit_size(field.schema);
  Sums<Sum> sums(sample_size);
  const auto add = [&](const Tensor& csr) { at_place(view.place(field), [&] { sums.add(csr); }); };
  const auto add_in_turn = [&](std::int64_t /*first*/, const Batch& batch) {
    return [&add, csr = to_csr(batch.fields[0].second, {})] { add(csr); };
  };
  if (sample_size != 0) {
    parallel_scan(
        only_field(view, field), add_in_turn,
        {.formats = {{field.schema.name, {.dtype = dtype_of<Sum>()}}}, .activity = "summing"});
  }
  return at_place({.file = view.set->name(), .field = field.schema.name, .part = "its sum"}, [&] {
    const Tensor flat =
        to_format(sums.to_coo(sample_size), {.layout = Layout::coo, .dtype = result_dtype});
    return field.schema.sample_shape.empty() ? flat : reshape(flat, field.schema.sample_shape);
  });
}

}  // namespace
}  // namespace detail

Tensor Field::sum() const {
  using namespace detail;
  const View& view = *view_;
  const ViewField& field = view.fields[position_];
  view.check_has_samples();
  if (kind() == FieldKind::ragged) {
    fail(ErrorCode::wrong_type, view.place(field),
         "ragged samples have no common shape, so they cannot be summed");
  }
  const DType dtype = field.schema.dtype;
  if (is_complex(dtype)) return sum_as<std::complex<double>>(view, field, dtype);
  if (is_float(dtype)) return sum_as<double>(view, field, std::max(dtype, DType::float32));
  if (is_unsigned_integer(dtype)) return sum_as<std::uint64_t>(view, field, DType::uint64);
  return sum_as<std::int64_t>(view, field, DType::int64);
}

}  // namespace spmap
