#pragma once

// Converting between the layouts of a tensor. Canonical csr lies in the middle: to_csr.cpp leads
// there from what a caller gives, and to_format.cpp from there to what a caller asks for.

#include <span>

#include "core/private_api.hpp"
#include "core/structure.hpp"
#include "spmap/writer.hpp"

namespace spmap::detail {

/// A checked csr, coo or dense tensor as csr. Entries keep their input order within a row, and a
/// dense tensor loses its zeros.
SPMAP_PRIVATE_API Tensor to_csr(const Tensor& tensor, SampleNumbers numbers);

/// A coo tensor of rank 1 as a single csr sample: it may be far too long for a pointer at each
/// position.
Tensor as_one_sample(const Tensor& coo);

/// The row-major place in its sample of each entry of `coordinates` ([entries, rank]), as int64. A
/// coordinate outside `shape` is an error; a size of kAnySize there has no upper bound.
SPMAP_PRIVATE_API Array flatten_coordinates(const Array& coordinates, ShapeSpan shape,
                                            SampleNumbers numbers);

/// Whether each row of a checked csr tensor has strictly ascending indices within its sample.
bool is_canonical(const Tensor& tensor);

/// Sorts the rows of a checked csr tensor, and sums duplicates in input order or refuses them. An
/// index out of range is an error. Rows that are in order already are not copied.
SPMAP_PRIVATE_API void make_canonical(Tensor& tensor, Duplicates duplicates, SampleNumbers numbers);

/// Makes `out` a tensor in the field's own layout. Its arrays hold the samples already: sample i is
/// the units `starts[i]` to `starts[i + 1]`.
void finish_tensor(std::span<const std::int64_t> starts, const FieldSchema& schema,
                   DType index_dtype, DType pointer_dtype, Tensor& out);

// The forms that a batch is returned in. Inputs are checked and canonical; `out` is another tensor,
// whose memory is reused.

/// Whether `format` asks for the field as it is stored.
bool is_stored_format(const FieldSchema& schema, const TensorFormat& format);
/// Casts a gathered tensor and changes its layout, as `format` asks.
void convert_gathered(Tensor& gathered, const TensorFormat& format, SampleNumbers numbers,
                      Tensor& out);
void csr_to_coo(const Tensor& csr, Tensor& out);
/// `axes` is empty, or the order of a sample's axes.
void csr_to_dense(const Tensor& csr, std::span<const int> axes, Tensor& out);
void transpose_dense(const Tensor& dense, std::span<const int> axes, Tensor& out);

inline bool asks_for_padding(const TensorFormat& format) {
  return format.pad != 0 || format.layout == Layout::padded;
}
/// An error unless such a format is whole, and suits a tensor of the `given` layout.
void check_padding(const TensorFormat& format, Layout given);
/// Pads a csr or ragged tensor. The pointers become int64, and the indices int32 if that holds the
/// size of a sample.
void pad_samples(const Tensor& tensor, std::int64_t pad, SampleNumbers numbers, Tensor& out);

}  // namespace spmap::detail
