#include "io/closable_file.hpp"

#include <sys/resource.h>

#include <algorithm>
#include <deque>
#include <utility>

#include "core/threads.hpp"

namespace spmap::detail {
namespace {

/// Oldest first. Use it under the process mutex.
std::deque<const ClosableFile*>& unpinned_and_open() {
  static auto* const files = new std::deque<const ClosableFile*>();
  return *files;
}

}  // namespace

ClosableFile::~ClosableFile() {
  if (pinned_) return;
  const std::lock_guard lock(process_mutex<ClosableFile>());
  if (file_) std::erase(unpinned_and_open(), this);
}

void ClosableFile::unpin() {
  pinned_ = false;
  keep_open(std::exchange(file_, nullptr));
}

std::shared_ptr<const File> ClosableFile::get() const {
  if (pinned_) return file_;
  const std::lock_guard lock(process_mutex<ClosableFile>());
  return file_;
}

std::shared_ptr<const File> ClosableFile::reopened(File file) const {
  auto shared = std::make_shared<const File>(std::move(file));
  keep_open(shared);
  return shared;
}

void ClosableFile::keep_open(std::shared_ptr<const File> file) const {
  rlimit limit{.rlim_cur = 64, .rlim_max = 64};
  getrlimit(RLIMIT_NOFILE, &limit);
  const auto allowance = std::clamp<std::size_t>(limit.rlim_cur / 4, 1, 4096);
  const std::lock_guard lock(process_mutex<ClosableFile>());
  if (file_) return;
  auto& files = unpinned_and_open();
  for (; files.size() >= allowance; files.pop_front()) files.front()->file_.reset();
  files.push_back(this);
  file_ = std::move(file);
}

}  // namespace spmap::detail
