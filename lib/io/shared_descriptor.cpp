#include "io/shared_descriptor.hpp"

#include <fcntl.h>
#include <sys/resource.h>

#include <algorithm>
#include <deque>

#include "core/fail.hpp"
#include "core/threads.hpp"

namespace spmap::detail {
namespace {

/// The descriptors that are open, oldest first. Use it under the mutex.
std::deque<const SharedDescriptor*>& open_descriptors() {
  static auto* const descriptors = new std::deque<const SharedDescriptor*>();
  return *descriptors;
}

std::size_t descriptor_allowance() {
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return 16;
  return std::clamp<std::size_t>(limit.rlim_cur / 4, 1, 4096);
}

}  // namespace

SharedDescriptor::SharedDescriptor(File file, std::filesystem::path absolute_path, bool pinned)
    : path_(std::move(absolute_path)), name_(file.name()), pinned_(pinned) {
  auto shared = std::make_shared<const File>(std::move(file));
  if (pinned_) {
    file_ = std::move(shared);
  } else {
    shared->read_at(0, header_);
    keep(std::move(shared));
  }
}

SharedDescriptor::~SharedDescriptor() {
  if (pinned_) return;
  const std::lock_guard lock(process_mutex<SharedDescriptor>());
  if (file_) std::erase(open_descriptors(), this);
}

std::shared_ptr<const File> SharedDescriptor::get() const {
  if (pinned_) return file_;
  {
    const std::lock_guard lock(process_mutex<SharedDescriptor>());
    if (file_) return file_;
  }
  std::optional<File> file = File::try_open(path_, O_RDONLY | O_NONBLOCK, name_);
  if (!file) fail_system(name_, "open again", errno);
  Header header{};
  file->read_at(0, header);
  if (header != header_) {
    fail(ErrorCode::corrupt, "{}: the file was replaced after it was opened", escaped(name_));
  }
  auto shared = std::make_shared<const File>(std::move(*file));
  keep(shared);
  return shared;
}

void SharedDescriptor::keep(std::shared_ptr<const File> file) const {
  const std::size_t allowance = descriptor_allowance();
  const std::lock_guard lock(process_mutex<SharedDescriptor>());
  if (file_) return;
  auto& descriptors = open_descriptors();
  for (; descriptors.size() >= allowance; descriptors.pop_front())
    descriptors.front()->file_.reset();
  descriptors.push_back(this);
  file_ = std::move(file);
}

}  // namespace spmap::detail
