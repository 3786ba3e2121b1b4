// The source for Io::direct: a file that is read with O_DIRECT, through io/read_queue.hpp.

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/vfs.h>

#include <algorithm>
#include <atomic>
#include <vector>

#include "io/closable_file.hpp"
#include "io/read_queue.hpp"
#include "io/source.hpp"
#include "io/system_calls.hpp"
#include "spmap/error.hpp"

namespace spmap::detail {
namespace {

/// Empty if the system refuses, or if the path now leads to another file.
std::optional<File> open_direct(const Source& cached) {
  const auto& [path, identity] = *cached.location();
  // O_NONBLOCK, since the path may lead to a pipe by now.
  std::optional<File> file = File::try_open(path, O_RDONLY | O_DIRECT | O_NONBLOCK, cached.name());
  try {
    if (!file || file->identity() != identity) return std::nullopt;
  } catch (const Error&) {
    return std::nullopt;
  }
  // With O_NONBLOCK, io_uring would fail the reads that have to wait for their turn.
  if (fcntl(file->descriptor(), F_SETFL, O_DIRECT) != 0) return std::nullopt;
  return file;
}

/// Newer kernels accept O_DIRECT there, but it only adds a copy.
bool is_in_memory(const File& file) {
  struct statfs status {};
  return fstatfs(file.descriptor(), &status) == 0 && status.f_type == TMPFS_MAGIC;
}

class DirectSource final : public Source,
                           public DirectFile,
                           public std::enable_shared_from_this<DirectSource> {
 public:
  DirectSource(std::shared_ptr<const Source> cached, std::optional<File> file, bool pinned)
      : Source(cached->name(), cached->size_bytes()),
        cached_(std::move(cached)),
        is_refused_(!file),
        file_(file ? std::move(*file) : File()) {
    if (!is_refused_ && !pinned) file_.unpin();
  }

  void read(std::span<const Read> reads) const override {
    if (is_refused()) return cached_->read(reads);
    if (reads.size() == 1) return read_alone(reads[0]);
    std::vector<std::shared_ptr<PendingRead>> pending;
    for (const auto& [offset, into] : reads) {
      pending.push_back(start_read({offset, offset + into.size()}, {}, true));
    }
    // The last ends last, so this thread sleeps only once.
    for (std::size_t i = reads.size(); i-- > 0;) {
      std::copy_n(pending[i]->wait(), reads[i].into.size(), reads[i].into.data());
    }
  }

  bool is_uncached() const noexcept override { return true; }
  std::shared_ptr<PendingRead> start_read(ByteRange range, ByteRange /*block*/,
                                          bool urgent) const override {
    return queue_read(shared_from_this(), {range.first, range.end}, urgent);
  }

  bool is_refused() const noexcept override { return is_refused_; }

  std::shared_ptr<const File> try_open() const noexcept override try {
    if (is_refused()) return nullptr;
    if (std::shared_ptr<const File> open = file_.get()) return open;
    std::optional<File> file = open_direct(*cached_);
    return file ? file_.reopened(std::move(*file)) : nullptr;
  } catch (const std::bad_alloc&) {
    return nullptr;
  }

  /// If anything goes wrong, the cached source gets the bytes or says why not.
  void read_now(SectorRange range, std::byte* sectors) const override {
    if (const std::shared_ptr<const File> file = try_open()) {
      const ssize_t count = uninterrupted([&] {
        return system_calls().pread(file->descriptor(), sectors, range.size_bytes(),
                                    static_cast<off_t>(range.offset()));
      });
      if (range.is_read_by(count)) return;
      // Some file systems accept the flag, and refuse the reads or want larger sectors.
      if (count < 0 && errno == EINVAL) is_refused_ = true;
    }
    cached_->read(range.first, {sectors + (range.first - range.offset()), range.end - range.first});
  }

 private:
  /// Handing one read to another thread would only delay it.
  void read_alone(const Read& read) const {
    constexpr std::uint64_t kStepBytes = 2 << 20;
    for (std::uint64_t done = 0; done < read.into.size(); done += kStepBytes) {
      const std::uint64_t count = std::min(kStepBytes, read.into.size() - done);
      const SectorRange range{read.offset + done, read.offset + done + count};
      const std::shared_ptr<std::byte> sectors = allocate_sectors(range.size_bytes());
      read_now(range, sectors.get());
      std::copy_n(sectors.get() + (range.first - range.offset()), count, read.into.data() + done);
    }
  }

  std::shared_ptr<const Source> cached_;
  mutable std::atomic<bool> is_refused_;
  ClosableFile file_;
};

}  // namespace

std::shared_ptr<const Source> direct_source(std::shared_ptr<const Source> cached, bool pinned,
                                            bool or_null) {
  std::optional<File> file = open_direct(*cached);
  if (file && is_in_memory(*file)) file.reset();
  if (!file && or_null) return nullptr;
  return std::make_shared<const DirectSource>(std::move(cached), std::move(file), pinned);
}

}  // namespace spmap::detail
