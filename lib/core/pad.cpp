// The padded layout: every sample of a csr or ragged tensor in a row of one length. Its shapes and
// types do not depend on the samples, so a compiled training step is traced once.

#include <algorithm>

#include "core/fail.hpp"
#include "core/layouts.hpp"
#include "core/structure.hpp"

namespace spmap::detail {
namespace {

void require_room(const Tensor& tensor, std::int64_t pad, SampleNumbers numbers) {
  const bool sparse = tensor.layout == Layout::csr;
  for (std::int64_t row = 0; row < tensor.samples(); ++row) {
    const std::int64_t length = integer_at(tensor.indptr, row + 1) - integer_at(tensor.indptr, row);
    if (length <= pad) continue;
    fail(ErrorCode::invalid_argument, {.sample = numbers(row)},
         "it has {} {}, but pad is {}; pad to the length of the longest sample{}", length,
         sparse ? "entries" : "items", pad, sparse ? ", or shorten the samples with top_k" : "");
  }
}

/// Copies each sample's part of `joined` to a row of `out` that has the `shape`, and clears the
/// rest of the row.
void spread_rows(const Array& joined, std::span<const std::int64_t> pointers, ShapeSpan shape,
                 Array& out) {
  out.reallocate(joined.dtype(), static_cast<std::size_t>(product(shape)));
  if (out.empty()) return;
  const auto item_bytes =
      product(shape.subspan(2)) * static_cast<std::int64_t>(size_of(joined.dtype()));
  std::byte* row = out.mutable_data();
  for (std::size_t sample = 0; sample + 1 < pointers.size(); ++sample) {
    std::byte* const row_end = row + shape[1] * item_bytes;
    row = std::copy(joined.data() + pointers[sample] * item_bytes,
                    joined.data() + pointers[sample + 1] * item_bytes, row);
    std::fill(row, row_end, std::byte{0});
    row = row_end;
  }
}

}  // namespace

void check_padding(const TensorFormat& format, Layout given) {
  constexpr ErrorCode kInvalid = ErrorCode::invalid_argument;
  if (format.pad < 1) fail(kInvalid, "pad must be at least 1, not {}", format.pad);
  if (given == Layout::dense) {
    fail(kInvalid, "pad is for sparse and ragged fields, but these samples are dense");
  }
  if (format.layout.value_or(Layout::padded) != Layout::padded) {
    fail(kInvalid, "pad contradicts {}; choose one of them",
         format.layout == Layout::dense ? "dense output" : "the choice of another layout");
  }
  if (!format.axes.empty()) fail(kInvalid, "pad contradicts axes, which is only for dense output");
}

void pad_samples(const Tensor& tensor, std::int64_t pad, SampleNumbers numbers, Tensor& out) {
  require_room(tensor, pad, numbers);
  const bool sparse = tensor.layout == Layout::csr;
  out.layout = Layout::padded;
  out.shape = sparse ? Shape{tensor.samples(), pad} : tensor.shape;
  out.shape[1] = pad;
  out.indptr = cast(tensor.indptr, DType::int64);
  const auto pointers = out.indptr.as<std::int64_t>();
  spread_rows(tensor.values, pointers, out.shape, out.values);
  if (sparse) {
    // Not the stored type, which may differ between the files that one model reads.
    const DType index_dtype = index_dtype_for(product(inner_sizes(tensor.shape)));
    spread_rows(cast(tensor.indices, index_dtype), pointers, out.shape, out.indices);
  } else {
    out.indices = Array();
  }
}

}  // namespace spmap::detail
