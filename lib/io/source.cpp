// The sources with memory or the page cache behind them: a buffer, a mapped file, and a file behind
// pread.

#include "io/source.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <boost/interprocess/mapped_region.hpp>
#include <chrono>

#include "core/fail.hpp"
#include "io/closable_file.hpp"
#include "io/file.hpp"
#include "io/system_calls.hpp"

namespace spmap::detail {
namespace {

namespace ipc = boost::interprocess;

/// Without O_NONBLOCK, opening a pipe would wait for its writer.
constexpr int kSourceFlags = O_RDONLY | O_NONBLOCK;

std::uint64_t start_of_page(std::uint64_t offset) {
  return offset - offset % static_cast<std::uint64_t>(getpagesize());
}

/// Calls `advise(offset, size_bytes)` in steps, since one piece of advice reads no more than the
/// device's read-ahead, which is at least 128 KiB.
template <class Advise>
void advise_in_steps(std::uint64_t first, std::uint64_t end, const Advise& advise) {
  constexpr std::uint64_t kStepBytes = 128 << 10;
  for (first = start_of_page(first); first < end; first += kStepBytes) {
    advise(first, std::min(kStepBytes, end - first));
  }
}

void advise_file(const File& file, std::uint64_t offset, std::uint64_t size_bytes, int advice) {
  posix_fadvise(file.descriptor(), static_cast<off_t>(offset), static_cast<off_t>(size_bytes),
                advice);
}

class BufferSource : public Source {
 public:
  BufferSource(std::string name, std::span<const std::byte> bytes,
               std::shared_ptr<const void> owner)
      : Source(std::move(name), bytes.size()), data_(bytes.data()), owner_(std::move(owner)) {}

  void read(std::span<const Read> reads) const override {
    for (const auto& [offset, into] : reads) std::copy_n(data_ + offset, into.size(), into.data());
  }
  const std::byte* mapping() const noexcept override { return data_; }

 private:
  const std::byte* data_;
  std::shared_ptr<const void> owner_;
};

/// A mapped file. It holds no descriptor.
class MappedSource final : public BufferSource {
 public:
  /// Null where reads must use pread: the process has mapped its share of files or of addresses,
  /// or the file system cannot map.
  static std::shared_ptr<const Source> try_map(const File& file, const Location& location,
                                               bool writable) {
    constexpr int kMostMappedFiles = 16'000;  // A process has about 65,000 mappings in all.
    if (mapped_files >= kMostMappedFiles) return nullptr;
    try {
      auto region = std::make_shared<const ipc::mapped_region>(
          Mappable{file.descriptor()}, writable ? ipc::copy_on_write : ipc::read_only, 0,
          location.identity.size_bytes, nullptr, MAP_NORESERVE);
      return std::make_shared<const MappedSource>(file.name(), region, location, writable);
    } catch (const ipc::interprocess_exception& error) {
      const int error_number = error.get_native_error();
      if (error_number != ENOMEM && error_number != ENODEV) {
        fail_system(file.name(), "map", error_number);
      }
      return writable ? try_map(file, location, false) : nullptr;
    }
  }

  MappedSource(std::string name, const std::shared_ptr<const ipc::mapped_region>& region,
               Location location, bool writable)
      : BufferSource(std::move(name),
                     {static_cast<const std::byte*>(region->get_address()), region->get_size()},
                     region),
        location_(std::move(location)),
        writable_(writable) {
    ++mapped_files;
  }
  ~MappedSource() override { --mapped_files; }

  bool is_writable() const noexcept override { return writable_; }
  const Location* location() const noexcept override { return &location_; }

  void hint(Hint hint, std::uint64_t first, std::uint64_t end) const override {
    if (hint == Hint::will_need) {
      advise_in_steps(first, end, [this](std::uint64_t offset, std::uint64_t size_bytes) {
        advise(offset, offset + size_bytes, MADV_WILLNEED);
      });
    } else if (hint == Hint::map_now) {
#ifdef MADV_POPULATE_READ
      advise(first, end, MADV_POPULATE_READ);
#endif
    } else if (!writable_) {  // Unmapping private pages would lose their changes.
      // A page fault also maps the cached pages this near, which would otherwise stay mapped.
      constexpr std::uint64_t kFaultAroundBytes = 64 << 10;
      advise(first - std::min(first, kFaultAroundBytes),
             std::min(end + kFaultAroundBytes, size_bytes()), MADV_DONTNEED);
      if (hint != Hint::evict) return;
      const std::optional<File> file = File::try_open(location_.path, kSourceFlags, name());
      if (file) advise_file(*file, first, end - first, POSIX_FADV_DONTNEED);
    }
  }

 private:
  /// Lets Boost map a descriptor that was opened here; its own are opened without O_CLOEXEC.
  struct Mappable {
    int descriptor;
    ipc::mapping_handle_t get_mapping_handle() const {
      return ipc::ipcdetail::mapping_handle_from_file_handle(descriptor);
    }
  };

  void advise(std::uint64_t first, std::uint64_t end, int advice) const {
    first = start_of_page(first);
    madvise(const_cast<std::byte*>(mapping()) + first, end - first, advice);
  }

  static inline std::atomic<int> mapped_files = 0;
  Location location_;
  bool writable_;
};

/// FUSE and network file systems count no blocks for getrusage, so a source counts its own waits.
thread_local std::uint64_t reads_that_slept = 0;

std::int64_t thread_sleeps() noexcept { return system_calls().thread_usage().ru_nvcsw; }

/// A file that is read with pread, so that an I/O error or a truncated file is an Error.
class PreadSource final : public Source {
 public:
  PreadSource(File file, Location location)
      : Source(file.name(), location.identity.size_bytes),
        location_(std::move(location)),
        file_(std::move(file)) {}

  /// From now on the file may be closed while many others are open.
  void unpin() {
    file()->read_at(0, header_);
    // The path of a dataset's shard leads through its anchor already.
    std::filesystem::path& path = location_.path;
    if (!path.native().starts_with("/proc/self/fd/")) path = real_path(path);
    file_.unpin();
  }

  /// An error (corrupt) if the file was closed, and its path now leads to one with another header.
  std::shared_ptr<const File> file() const {
    if (std::shared_ptr<const File> open = file_.get()) return open;
    std::optional<File> file = File::try_open(location_.path, kSourceFlags, name());
    if (!file) fail_system(name(), "open again", errno);
    HeaderBytes header{};
    file->read_at(0, header);
    if (header != header_) {
      fail(ErrorCode::corrupt, {.file = name()}, "the file was replaced after it was opened");
    }
    return file_.reopened(std::move(*file));
  }

  /// A call may be slow because it is large, or because its thread was not running. So the call
  /// after a slow one asks the system whether it slept.
  void read(std::span<const Read> reads) const override {
    constexpr std::chrono::microseconds kQuickCall{20};
    const std::shared_ptr<const File> open = file();
    const bool was_slow = was_slow_.load(std::memory_order_relaxed);
    const std::int64_t sleeps = was_slow ? thread_sleeps() : 0;
    const auto start = std::chrono::steady_clock::now();
    for (const auto& [offset, into] : reads) open->read_at(offset, into);
    const bool is_slow = std::chrono::steady_clock::now() - start > kQuickCall;
    if (was_slow && is_slow && thread_sleeps() != sleeps) ++reads_that_slept;
    // A quick call, such as for cached pointers, may come between slow ones.
    if (is_slow != was_slow && (is_slow || ++quick_calls_ % 8 == 0)) was_slow_ = is_slow;
  }

  void hint(Hint hint, std::uint64_t first, std::uint64_t end) const override {
    if (hint == Hint::evict) advise_file(*file(), first, end - first, POSIX_FADV_DONTNEED);
    if (hint != Hint::will_need) return;
    advise_in_steps(first, end, [open = file()](std::uint64_t offset, std::uint64_t size_bytes) {
      advise_file(*open, offset, size_bytes, POSIX_FADV_WILLNEED);
    });
  }

  const Location* location() const noexcept override { return &location_; }

 private:
  using HeaderBytes = std::array<std::byte, 64>;

  Location location_;
  ClosableFile file_;
  HeaderBytes header_{};
  mutable std::atomic<bool> was_slow_ = false;
  mutable std::atomic<unsigned> quick_calls_ = 0;
};

}  // namespace

std::shared_ptr<const Source> open_source(const std::filesystem::path& path, std::string name,
                                          const Source::Access& access,
                                          const std::function<void(const Source&)>& read_head) {
  std::filesystem::path absolute = absolute_path(path);
  std::optional<File> file = File::try_open(path, kSourceFlags, name);
  if (!file) fail_system(name, "open", errno);
  const std::optional<FileIdentity> identity = file->identity();
  if (!identity) {
    fail(ErrorCode::format, {.file = std::move(name)},
         "not an spmap file: it is not a regular file");
  }
  const auto unmapped = std::make_shared<PreadSource>(
      std::move(*file), Source::Location{std::move(absolute), *identity});
  read_head(*unmapped);
  if (access.map) {
    auto mapped =
        MappedSource::try_map(*unmapped->file(), *unmapped->location(), access.copy_on_write);
    if (mapped) return mapped;
  }
  if (!access.pinned) unmapped->unpin();
  return access.direct ? direct_source(unmapped, access.pinned, false) : unmapped;
}

std::shared_ptr<const Source> buffer_source(std::span<const std::byte> bytes,
                                            std::shared_ptr<const void> owner, std::string name) {
  return std::make_shared<const BufferSource>(std::move(name), bytes, std::move(owner));
}

std::uint64_t thread_disk_activity() noexcept {
  const rusage usage = system_calls().thread_usage();
  return static_cast<std::uint64_t>(usage.ru_majflt + usage.ru_inblock) + reads_that_slept;
}

}  // namespace spmap::detail
