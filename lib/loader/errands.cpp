#include "loader/errands.hpp"

#include <utility>

#include "core/threads.hpp"

namespace spmap::detail {

Errands::~Errands() {
  forget_tasks_of_parent();
  if (latest_.valid()) latest_.wait();
}

void Errands::start(std::int64_t label, std::function<void()> task) {
  const std::scoped_lock lock(process_mutex<Errands>());
  append(std::move(task));
  labelled_ = latest_;
  label_ = label;
}

void Errands::start(std::function<void()> task) {
  const std::scoped_lock lock(process_mutex<Errands>());
  append(std::move(task));
}

void Errands::wait_for(std::int64_t label) {
  std::unique_lock lock(process_mutex<Errands>());
  forget_tasks_of_parent();
  if (label != label_ || !labelled_.valid()) return;
  const std::shared_future<void> task = labelled_;
  lock.unlock();
  task.wait();
}

void Errands::append(std::function<void()> task) {
  forget_tasks_of_parent();
  auto in_turn = [earlier = latest_, task = std::move(task)]() mutable {
    if (earlier.valid()) std::exchange(earlier, {}).wait();
    task();
  };
  latest_ = std::async(std::launch::async | std::launch::deferred, std::move(in_turn));
}

void Errands::forget_tasks_of_parent() {
  if (fork_depth_ == fork_depth()) return;
  fork_depth_ = fork_depth();
  // Destroying them would wait for threads that this process does not have.
  [[maybe_unused]] const auto* abandoned = new std::pair(std::move(latest_), std::move(labelled_));
}

}  // namespace spmap::detail
