#pragma once

// Choosing the samples for a Prefetcher: those that the coming batches need, and those that past
// ones no longer do.

#include <cstdint>
#include <memory>

#include "dataset/prefetcher.hpp"
#include "loader/order.hpp"
#include "spmap/loader.hpp"

namespace spmap::detail {

/// Each step has its own part of the work, so steps may come on any thread, and slightly out of
/// order. It goes on working after fork.
class ReadAhead {
 public:
  virtual ~ReadAhead() = default;

  /// Call these around the gathering of the step's batch.
  virtual void before(const EpochOrder& order, std::int64_t step) = 0;
  virtual void after(const EpochOrder& /*order*/, std::int64_t /*step*/) {}
};

/// The read-ahead for the options' order, over a dataset of `samples` samples. `prefetcher` must
/// outlive it.
std::unique_ptr<ReadAhead> make_read_ahead(const Prefetcher& prefetcher, std::int64_t samples,
                                           const LoaderOptions& options);
/// What make_read_ahead() gives for uncached files. It holds the samples in memory itself, so it
/// serves one pass at a time.
std::unique_ptr<ReadAhead> make_holding_read_ahead(const Prefetcher& prefetcher,
                                                   const LoaderOptions& options);

}  // namespace spmap::detail
