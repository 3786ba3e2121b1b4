#pragma once

// Choosing the reads of an uncached source, both for a gather and for reading ahead.

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "read/block.hpp"
#include "read/held_ranges.hpp"

namespace spmap::detail {

/// Ranges of blocks that an uncached source is to read, as few reads of whole pieces.
class ReadPlan {
 public:
  struct Part : SourceRange {
    const Block* block;
    bool is_to_be_kept;
    std::size_t label;
  };
  using TakeRead = std::function<void(std::shared_ptr<HeldRange>, std::span<const Part>)>;

  /// The range must not be empty.
  void add(const Block& block, std::uint64_t offset, std::uint64_t size_bytes,
           std::size_t label = 0);
  /// Sorts and merges the parts, and calls `take(range, members)` for each read, in file order.
  /// Nothing is read until the range is given to start().
  void for_each_read(const TakeRead& take);
  static void start(HeldRange& range, bool urgent);

  /// Starts the reads, as far as there is room to hold them, and empties the plan.
  Hold hold(bool urgent);

 private:
  void widen_kept_parts();

  std::vector<Part> parts_;
};

}  // namespace spmap::detail
