#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>

#include "core/threads.hpp"
#include "loader/batch_source.hpp"
#include "spmap/loader.hpp"

namespace spmap {

/// What a loader shares with its passes. mutex() guards all of it.
struct Loader::Shared {
  struct Position {
    std::uint64_t epoch = 0;
    std::int64_t start = 0;
  };

  std::shared_ptr<const detail::BatchSource> source;
  /// Where the next pass begins.
  Position next;
  /// Whether set_epoch() chose that, so that the end of a pass must leave it alone.
  bool next_is_chosen = false;
  /// After the last batch that was delivered.
  Position reached;
  /// Only the pass with this number moves the positions.
  std::uint64_t latest_pass = 0;
  /// The length of that pass, while it is under way.
  std::optional<std::int64_t> steps_under_way;

  /// One for all loaders, so that fork never leaves it locked. Hold it briefly.
  static std::mutex& mutex() { return detail::process_mutex<Shared>(); }

  /// Takes the lock, and so gives a copy that is consistent.
  Shared snapshot() const {
    const std::scoped_lock lock(mutex());
    return *this;
  }
};

}  // namespace spmap
