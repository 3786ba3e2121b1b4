#pragma once

// A loader and a position as Python holds them. TensorFlow's threads share both.

#include <memory>
#include <mutex>

#include "batches.hpp"
#include "core/threads.hpp"
#include "loader/position.hpp"
#include "spmap/loader.hpp"

namespace spmap::python {

using detail::LoaderPosition;

/// What Python knows as _core.Loader.
struct BoundLoader {
  std::shared_ptr<Loader> loader;
  BatchToDict to_dict;
};

/// What Python knows as _core.Position. Copies are the same position.
class SharedPosition {
 public:
  explicit SharedPosition(const LoaderPosition& position)
      : position_(std::make_shared<LoaderPosition>(position)) {}

  /// Calls `action` with the position locked, so it must be brief and must not use Python.
  template <class Action>
  auto use(Action action) const {
    const std::scoped_lock lock(detail::process_mutex<SharedPosition>());
    return action(*position_);
  }
  LoaderPosition copy() const {
    return use([](const LoaderPosition& position) { return position; });
  }

 private:
  std::shared_ptr<LoaderPosition> position_;
};

}  // namespace spmap::python
