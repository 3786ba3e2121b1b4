#pragma once

#include <cstdint>
#include <functional>
#include <future>

#include "core/threads.hpp"

namespace spmap::detail {

/// Runs tasks one after another, each on a thread that ends with it. Safe on any thread. A forked
/// child forgets its parent's tasks.
class Errands {
 public:
  Errands() = default;
  Errands(const Errands&) = delete;
  Errands& operator=(const Errands&) = delete;
  /// Waits for the tasks.
  ~Errands();

  /// If the system has no thread to give, the task runs when it is waited for.
  void start(std::int64_t label, std::function<void()> task);
  /// The same for a task that only later tasks wait for.
  void start(std::function<void()> task);
  /// Waits for the latest task that has a label, if it has this one.
  void wait_for(std::int64_t label);

 private:
  void append(std::function<void()> task);
  void forget_tasks_of_parent();

  // Guarded by process_mutex<Errands>().
  std::shared_future<void> latest_;
  std::shared_future<void> labelled_;
  std::int64_t label_ = 0;
  std::uint64_t fork_depth_ = fork_depth();
};

}  // namespace spmap::detail
