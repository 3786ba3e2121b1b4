#pragma once

// Holds back all samples of a write in which some fields arrive as entries in any order. Those
// fields are sorted on disk, within the plan's bound on memory; the others wait in a spool. At the
// end the fields are joined into batches again.

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string_view>
#include <vector>

#include "write/file_writer.hpp"

namespace spmap::detail {

/// Entries of one unordered field, within its shape and of its type.
struct CheckedEntries {
  std::size_t field;  ///< Its position among the unordered fields.
  std::size_t rank;
  Array coordinates;  ///< [entries, rank]; only the first column, the sample, is used.
  Array indices;      ///< int64 places in a sample.
  Array values;
};

class EntrySorter;

class UnorderedSamples {
 public:
  /// An error unless the unordered fields of `plan`, which must outlive this object, are sparse
  /// fields of its schema.
  explicit UnorderedSamples(const WritePlan& plan);
  ~UnorderedSamples();

  /// The fields that arrive in batches.
  const Schema& ordered_fields() const noexcept { return ordered_fields_; }
  void add_batch(const EncodedBatch& batch);

  CheckedEntries check_entries(std::string_view field, const Array& coordinates,
                               const Array& values) const;
  void add_entries(const CheckedEntries& entries);

  /// The samples that the entries so far need.
  std::int64_t least_samples() const;
  /// Those that replay() did not leave to its caller.
  std::int64_t duplicates_summed() const;
  /// Passes on samples 0 to `samples` with all fields, in order and on this thread.
  void replay(std::int64_t samples, const std::function<void(const Batch&)>& take);

 private:
  /// The latest batch of a sorter or of the spool. Each gives batches of its own lengths.
  struct Supply {
    Batch batch;
    std::int64_t first = 0;
    std::int64_t end = 0;
  };

  /// The samples from `first` on that all supplies have at hand.
  Batch join_from(std::int64_t first, std::int64_t samples);

  const WritePlan& plan_;
  Schema ordered_fields_;
  Schema unordered_fields_;
  BatchSpool spool_;
  std::vector<std::unique_ptr<EntrySorter>> sorters_;
  std::vector<Supply> supplies_;
};

}  // namespace spmap::detail
