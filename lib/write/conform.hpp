#pragma once

// From the tensors that a caller gives to the rows that are stored. These functions change
// nothing, so a refused batch leaves a writer usable, and they are safe on any thread. Their errors
// name the field and the sample, counted from `first_sample`, but not the file.

#include <cstdint>
#include <span>
#include <vector>

#include "spmap/writer.hpp"

namespace spmap::detail {

/// Some samples of one field, ready to be stored.
struct EncodedField {
  /// Canonical, and of the stored type. It keeps its own first size if the field grows.
  Tensor rows;
  /// If packed: the records, int64 offsets of them from 0, and the RecordFeatures of each.
  Array records{};
  Array record_offsets{};
  Array record_features{};
  std::int64_t duplicates_summed = 0;
};
/// In schema order.
using EncodedBatch = std::vector<EncodedField>;

/// Checks a batch's structure against `schema`, whose every field it must have. Returns its tensors
/// in schema order and none of them coo, so that the batch can be sliced.
Batch arrange_batch(const Batch& batch, const Schema& schema, const WriteOptions& options,
                    std::int64_t first_sample);

/// Arranges, casts, sorts and packs a batch. A large one is cut into parts that are encoded at
/// once. There is at least one part, and the parts may share the batch's memory.
std::vector<EncodedBatch> encode_batch(const Batch& batch, const Schema& schema,
                                       const WriteOptions& options, std::int64_t first_sample);

/// An error unless the index type that was asked for, if any, covers a sample of `sample_shape`.
void check_index_dtype(const WriteOptions& options, const FieldSchema& field,
                       std::span<const std::int64_t> sample_shape);

}  // namespace spmap::detail
