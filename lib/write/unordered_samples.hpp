#pragma once

#include <cstdint>
#include <deque>
#include <functional>

#include "write/destination.hpp"
#include "write/entry_sorter.hpp"
#include "write/spill.hpp"

namespace spmap::detail {

/// Holds back all samples of a write in which some fields arrive as entries in any order, and joins
/// the fields again at the end.
class UnorderedSamples {
 public:
  /// An error unless the plan's unordered fields are sparse fields of its schema.
  explicit UnorderedSamples(const WritePlan& plan);

  /// The fields that arrive in batches.
  const Schema& ordered_fields() const noexcept { return ordered_fields_; }
  void add_batch(const EncodedBatch& batch);

  struct CheckedEntries {
    EntrySorter& sorter;
    Array indices;
    Array values;
  };
  /// Changes nothing. Errors do not name the file.
  CheckedEntries check_entries(std::string_view field, const Array& coordinates,
                               const Array& values);

  /// The samples that the entries so far need.
  std::int64_t least_samples() const;
  /// Passes on samples 0 to `samples`, with all fields.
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
  std::deque<EntrySorter> sorters_;
  std::vector<Supply> supplies_;
};

}  // namespace spmap::detail
