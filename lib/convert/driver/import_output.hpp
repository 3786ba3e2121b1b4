#pragma once

// The target of an import: the fields that it stores, and the writer with the spool in front of it.

#include <cstdint>
#include <optional>
#include <string>

#include "convert/driver/import.hpp"
#include "convert/driver/name_merger.hpp"
#include "write/spill.hpp"

namespace spmap::detail {

/// The shape in which samples of the shape `given` are stored. Either may hold kAnySize.
Shape stored_sample_shape(const Shape& given, const std::optional<Shape>& wanted);

/// The fields that the writer gets for an input's, whose tensor is `schema[tensor]`.
Schema target_schema(Schema schema, std::size_t tensor, const std::optional<Shape>& wanted,
                     const Conversion& conversion);

/// An error unless samples with the fields `given` can follow those with `stored`. `where` names
/// the latter.
void require_same_fields(const Schema& given, const Schema& stored, std::string_view where);

/// A batch whose only field has this name, which no real field can have, holds entries of the
/// tensor as entries.hpp describes them.
inline const std::string kEntriesField;

/// Takes the batches and entries of an import. They go to the writer, or to a spool on disk while
/// the writer's options are not known. Either way they can be taken back, so that the options can
/// change.
class ImportOutput {
 public:
  explicit ImportOutput(const Conversion& conversion);

  /// Change them only while nothing has been added, or while spooling.
  WriteOptions& options() noexcept { return options_; }
  const WriteOptions& options() const noexcept { return options_; }

  bool is_spooling() const noexcept { return spool_.has_value(); }
  /// Call it only while nothing has been added.
  void start_spooling() { spool_.emplace(conversion_.target); }

  /// Entries go to the one field of options().unordered_fields.
  void add(const Batch& batch);
  /// Returns all that was added, and leaves this object empty and not spooling. What was spooled
  /// comes back as it was given. What was written comes back as batches of the stored rows.
  BatchSpool take_back();

  /// Publishes what was written.
  WriteSummary finish(NameMerger& names, const std::string& attributes);
  /// Publishes the spooled entries of one sample as a tensor of rank 1.
  WriteSummary finish_without_sample_axis(NameMerger& names, const std::string& attributes);

 private:
  Writer& writer();

  const Conversion& conversion_;
  WriteOptions options_;
  std::int64_t duplicates_summed_ = 0;  // By writers whose samples were taken back.
  std::optional<BatchSpool> spool_;
  std::optional<Writer> writer_;  // Made on first use, since the first lines often change a plan.
};

}  // namespace spmap::detail
