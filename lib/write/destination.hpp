#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "layout/metadata.hpp"
#include "spmap/writer.hpp"

namespace spmap::detail {

/// What stays the same throughout a write.
struct WritePlan {
  /// With the schema once it is fixed, and the number of threads resolved.
  WriteOptions options{};
  std::string name{};  ///< For messages; escaped.
  /// Temporary files go beside it. Empty when writing to memory.
  std::filesystem::path scratch_target{};
  bool has_sample_axis = true;
  /// Memory that stays as it is until the write ends, so that it need not be spilled.
  std::vector<std::span<const std::byte>> lasting{};
};

/// What is known only when a write ends. The lists are in schema order, or empty.
struct Annotations {
  std::string attributes{};
  std::vector<FieldNames> names{};
  /// The least first size of each field that grows.
  std::vector<std::int64_t> widths{};
};

/// Some samples of one field, ready to be stored.
struct EncodedField {
  Tensor rows;  ///< Canonical, and of the stored type.
  /// If packed: the records, and int64 offsets of them from 0.
  Array records{};
  Array record_offsets{};
};
/// In schema order.
using EncodedBatch = std::vector<EncodedField>;

/// Where a writer's samples go: a file, memory or shards. Destroyed unfinished, it leaves nothing.
class Destination {
 public:
  virtual ~Destination() = default;

  /// `plan` is the same object in every call.
  virtual void append(const WritePlan& plan, const EncodedBatch& batch) = 0;
  virtual WriteSummary finish(const WritePlan& plan, const Annotations& annotations) = 0;
};

}  // namespace spmap::detail
