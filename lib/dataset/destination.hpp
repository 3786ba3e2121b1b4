#pragma once

// Where a writer's samples go, and how they are published: as one file, as a buffer, or as shards
// of a dataset directory.

#include <filesystem>
#include <functional>
#include <memory>
#include <vector>

#include "core/private_api.hpp"
#include "spmap/dataset.hpp"
#include "write/file_writer.hpp"

namespace spmap::detail {

/// If it is destroyed before finish() has published its samples, it leaves nothing behind.
class Destination {
 public:
  virtual ~Destination() = default;

  /// By the first call of any method, the plan's schema must be fixed.
  virtual void append(const EncodedBatch& batch) = 0;
  virtual WriteSummary finish(const Annotations& annotations) = 0;
  /// In place of finish(): completes the new files without publishing them. Their paths are valid
  /// while this object lives.
  virtual std::vector<std::filesystem::path> finish_unpublished(const Annotations& annotations) = 0;
};

/// The destination that `plan`, which must outlive it, asks for. It fails at once if the path
/// cannot be written. It sets the plan's scratch target. When appending, a plan without a schema
/// gets the dataset's, and one whose schema does not suit the dataset is an error.
std::unique_ptr<Destination> make_destination(WritePlan& plan);

/// Calls `take` for each of its batches in turn.
using BatchSource = std::function<void(const std::function<void(const Batch&)>& take)>;

/// save(), as `plan` says.
WriteSummary save_dataset(WritePlan plan, const Dataset& data);
WriteSummary save_fields(WritePlan plan, const Batch& fields);
WriteSummary save_batches(WritePlan plan, const BatchSource& source);

/// Takes back what `writer`, whose schema must be fixed, has been given so far, for an import that
/// must write it again in another form. Nothing is synced or published. The result has no older
/// samples of a dataset, and is valid while `writer` lives; the writer refuses all later calls.
/// Its count is added to `duplicates_summed`.
SPMAP_PRIVATE_API SPMAP_API Dataset open_unpublished(Writer& writer,
                                                     std::int64_t& duplicates_summed);

}  // namespace spmap::detail
