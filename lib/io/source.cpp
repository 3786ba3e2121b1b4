#include "io/source.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>

#include "core/fail.hpp"
#include "io/mapping.hpp"

namespace spmap::detail {
namespace {

/// One piece of advice reads no more than the device's read-ahead, which is at least this.
constexpr std::uint64_t kFetchStepBytes = std::uint64_t{128} << 10;
/// A page fault also maps the cached pages this near, which would otherwise stay mapped for ever.
constexpr std::uint64_t kFaultAroundBytes = std::uint64_t{64} << 10;

std::uint64_t page_bytes() { return static_cast<std::uint64_t>(getpagesize()); }

}  // namespace

Source::Source(const std::filesystem::path& path, std::string name)
    : path_(absolute_path(path)), name_(escaped(name)) {
  // Without O_NONBLOCK, opening a pipe would wait for its writer.
  unsettled_ = File::try_open(path, O_RDONLY | O_NONBLOCK, std::move(name));
  if (!unsettled_) fail_system(name_, "open", errno);
  const std::optional<std::uint64_t> size_bytes = unsettled_->regular_size();
  if (!size_bytes)
    fail(ErrorCode::format, "{}: not an spmap file: it is not a regular file", name_);
  size_bytes_ = *size_bytes;
}

Source::Source(std::span<const std::byte> bytes, std::shared_ptr<const void> owner)
    : name_("<buffer>"), size_bytes_(bytes.size()), data_(bytes.data()), owner_(std::move(owner)) {}

void Source::settle(const Access& access) {
  if (!unsettled_) return;
  Mapping mapping;
  if (access.map) mapping = try_map(*unsettled_, size_bytes_, access.copy_on_write);
  if (mapping.data) {
    data_ = mapping.data.get();
    owner_ = std::move(mapping.data);
    writable_ = mapping.writable;
  } else {
    descriptor_.emplace(std::move(*unsettled_), path_, access.pinned);
  }
  unsettled_.reset();
}

void Source::read(std::uint64_t offset, std::span<std::byte> into) const {
  if (descriptor_) {
    descriptor_->get()->read_at(offset, into);
  } else if (unsettled_) {
    unsettled_->read_at(offset, into);
  } else {
    std::copy_n(data_ + offset, into.size(), into.data());
  }
}

void Source::fetch(std::uint64_t offset, std::uint64_t size_bytes) const {
  if (!is_file()) return;
  const std::shared_ptr<const File> file = descriptor_ ? descriptor_->get() : nullptr;
  const std::uint64_t end = std::min(offset + size_bytes, size_bytes_);
  for (offset -= offset % page_bytes(); offset < end; offset += kFetchStepBytes) {
    const std::uint64_t step = std::min(kFetchStepBytes, end - offset);
    if (file) {
      posix_fadvise(file->descriptor(), static_cast<off_t>(offset), static_cast<off_t>(step),
                    POSIX_FADV_WILLNEED);
    } else {
      madvise(const_cast<std::byte*>(data_) + offset, step, MADV_WILLNEED);
    }
  }
}

void Source::release(std::uint64_t offset, std::uint64_t size_bytes, bool evict) const {
  // Unmapping private pages would lose their changes.
  if (!is_file() || writable_ || size_bytes == 0) return;
  if (data_ != nullptr) {
    const std::uint64_t begin = offset - std::min(offset, kFaultAroundBytes);
    const std::uint64_t aligned = begin - begin % page_bytes();
    const std::uint64_t stop = std::min(offset + size_bytes + kFaultAroundBytes, size_bytes_);
    madvise(const_cast<std::byte*>(data_) + aligned, stop - aligned, MADV_DONTNEED);
  }
  const std::uint64_t page = page_bytes();
  const std::uint64_t first = (offset + page - 1) / page * page;
  const std::uint64_t end = std::min(offset + size_bytes, size_bytes_) / page * page;
  if (!evict || first >= end) return;
  const std::shared_ptr<const File> file =
      descriptor_ ? descriptor_->get()
                  : std::make_shared<const File>(File::open(path_, O_RDONLY | O_NONBLOCK));
  posix_fadvise(file->descriptor(), static_cast<off_t>(first), static_cast<off_t>(end - first),
                POSIX_FADV_DONTNEED);
}

std::uint64_t thread_disk_activity() noexcept {
  rusage usage{};
  getrusage(RUSAGE_THREAD, &usage);
  return static_cast<std::uint64_t>(usage.ru_majflt + usage.ru_inblock);
}

}  // namespace spmap::detail
