#include "remote/range_cache.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <thread>
#include <tuple>

#include "core/fail.hpp"
#include "io/system_calls.hpp"

namespace spmap::detail {
namespace {

namespace fs = std::filesystem;

/// A page's hash in the high bits, and its slot, counted in pages, in the low. 0 if it is not
/// there.
using PageEntry = std::uint64_t;
constexpr PageEntry kSlotMask = 0xffff;

constexpr std::string_view kSegmentSuffix = ".segment";
/// Holds the size of all segments. Its first byte is locked while that changes, and claims are
/// locks on later bytes.
constexpr const char* kUsageName = "usage";

constexpr std::uint64_t pages_in(std::uint64_t size_bytes) {
  return (size_bytes + kCachePageBytes - 1) / kCachePageBytes;
}

std::uint64_t table_bytes_of(const FileContent& file, std::uint64_t byte) {
  const std::uint64_t bytes =
      std::min(kSegmentBytes, file.size_bytes - (byte - byte % kSegmentBytes));
  return pages_in(pages_in(bytes) * sizeof(PageEntry)) * kCachePageBytes;
}

std::uint64_t entry_offset_of(std::uint64_t byte) {
  return byte % kSegmentBytes / kCachePageBytes * sizeof(PageEntry);
}

std::uint64_t offset_in(PageEntry entry) { return (entry & kSlotMask) * kCachePageBytes; }

/// It depends on the file and the place too, so no other page can pass for this one.
PageEntry hash_of_page(const FileContent& file, std::uint64_t first,
                       std::span<const std::byte> page) {
  return (checksum(page) ^ file.digest.low ^ first * 0x9e3779b97f4a7c15U) & ~kSlotMask;
}

/// Pages `first` to `end` of bytes that begin at a page.
template <class Byte>
std::span<Byte> pages_of(std::span<Byte> bytes, std::size_t first, std::size_t end) {
  return bytes.first(std::min<std::size_t>(bytes.size(), end * kCachePageBytes))
      .subspan(first * kCachePageBytes);
}

/// Calls `take(first, end)` for each run of pages that follow each other in the segment's file too.
template <class Take>
void for_each_run_of_slots(std::span<const PageEntry> entries, const Take& take) {
  for (std::size_t first = 0, end = 1; first < entries.size(); first = end++) {
    while (end < entries.size() &&
           offset_in(entries[end]) == offset_in(entries[end - 1]) + kCachePageBytes) {
      ++end;
    }
    take(first, end);
  }
}

/// The file is for its owner alone, whatever the umask. O_NONBLOCK, since it may be a pipe by now.
std::optional<File> open_private(const fs::path& path, int flags) {
  const int descriptor = uninterrupted([&] {
    return system_calls().open(path.c_str(), flags | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK, 0600);
  });
  if (descriptor < 0) return std::nullopt;
  return File(descriptor, path.string());
}

/// Zeros for what the table lacks.
std::vector<PageEntry> read_entries(const std::optional<File>& segment, ByteRange range) {
  std::vector<PageEntry> entries(pages_in(range.size()));
  if (!segment) return entries;
  system_calls().pread(segment->descriptor(), entries.data(), entries.size() * sizeof(PageEntry),
                       static_cast<off_t>(entry_offset_of(range.first)));
  return entries;
}

/// Setting the time costs a write of the file system's, so a run of reads sets it only once.
void note_use(const File& segment) {
  constexpr std::chrono::milliseconds kSameUse{20};
  struct stat status {};
  if (system_calls().fstat(segment.descriptor(), &status) != 0) return;
  const auto used = std::chrono::seconds(status.st_mtim.tv_sec) +
                    std::chrono::nanoseconds(status.st_mtim.tv_nsec);
  if (std::chrono::system_clock::now().time_since_epoch() - used < kSameUse) return;
  futimens(segment.descriptor(), nullptr);
}

fs::path default_cache_place() {
  const char* const given = std::getenv("XDG_CACHE_HOME");  // NOLINT(concurrency-mt-unsafe)
  if (given != nullptr && given[0] == '/') return fs::path(given) / "spmap";
  const char* const home = std::getenv("HOME");  // NOLINT(concurrency-mt-unsafe)
  if (home != nullptr && home[0] == '/') return fs::path(home) / ".cache/spmap";
  fail(ErrorCode::invalid_argument,
       "there is no place for the cache, since neither XDG_CACHE_HOME nor HOME is set; give a "
       "cache_dir, or a cache_size of 0");
}

/// With its missing parents. Returns an errno, or 0.
int make_private_folders(const fs::path& folder) {
  if (system_calls().mkdir(folder.c_str(), 0700) == 0) return 0;
  if (errno != ENOENT || !folder.has_relative_path()) return errno == EEXIST ? 0 : errno;
  if (const int error = make_private_folders(folder.parent_path())) return error;
  return system_calls().mkdir(folder.c_str(), 0700) == 0 || errno == EEXIST ? 0 : errno;
}

/// The lock on the usage file, while it lives.
class UsageLock {
 public:
  /// It gives up soon, since the holder may have been stopped.
  explicit UsageLock(const File& usage) : usage_(usage) {
    constexpr std::chrono::seconds kLongestWait{2};
    const auto deadline = std::chrono::steady_clock::now() + kLongestWait;
    while (system_calls().lock(usage.descriptor(), F_WRLCK, 0) != 0) {
      const bool is_taken = errno == EAGAIN || errno == EACCES || errno == EINTR;
      if (!is_taken || std::chrono::steady_clock::now() > deadline) {
        fail_system(usage.name(), "lock", errno);
      }
      std::this_thread::sleep_for(std::chrono::microseconds(100));
    }
  }
  // Closing is not enough, since a forked child would keep the lock alive.
  ~UsageLock() { system_calls().lock(usage_.descriptor(), F_UNLCK, 0); }
  UsageLock(const UsageLock&) = delete;
  UsageLock& operator=(const UsageLock&) = delete;

  /// At least the size of all segments. Empty if the file is new or damaged.
  std::optional<std::uint64_t> used_bytes() const {
    Record record{};
    system_calls().pread(usage_.descriptor(), record.data(), sizeof record, 0);
    return record[1] == ~record[0] ? std::optional(record[0]) : std::nullopt;
  }
  void set_used_bytes(std::uint64_t bytes) const {
    const Record record{bytes, ~bytes};
    usage_.write_at(0, std::as_bytes(std::span(record)));
  }

 private:
  using Record = std::array<std::uint64_t, 2>;
  const File& usage_;
};

bool set_claim(const File& locks, short type, const FileContent& file, ByteRange range) {
  // Files whose ranges meet by chance only wait for each other.
  const std::uint64_t start = 1 + (file.digest.low >> 3) + range.first % (std::uint64_t{1} << 61);
  struct flock lock {};
  lock.l_type = type;
  lock.l_start = static_cast<off_t>(start);
  lock.l_len = static_cast<off_t>(range.size());
  return fcntl(locks.descriptor(), F_OFD_SETLK, &lock) == 0 || (errno != EAGAIN && errno != EACCES);
}

}  // namespace

RangeCache::RangeCache(const fs::path& parent, std::uint64_t most_bytes)
    : folder_(absolute_path(parent.empty() ? default_cache_place() : parent) /
              fmt::format("ranges-{}", geteuid())),
      most_bytes_(most_bytes) {
  try {
    make_folder();
  } catch (const Error& error) {
    const int number = error.system_error_number();
    if (number == ENOSPC || number == EDQUOT) return;
    throw Error(error.code(), error.place(),
                error.cause() + "; give another cache_dir, or a cache_size of 0", number);
  }
}

void RangeCache::make_folder() const {
  if (const int error = make_private_folders(folder_)) {
    fail_system(folder_.native(), "make the cache's folder", error);
  }
  struct stat status {};
  if (lstat(folder_.c_str(), &status) != 0) fail_system(folder_.native(), "use the cache", errno);
  if (!S_ISDIR(status.st_mode) || status.st_uid != geteuid() ||
      ((status.st_mode & 077) != 0 && chmod(folder_.c_str(), 0700) != 0)) {
    throw Error(ErrorCode::io, {.file = folder_.string()},
                "the cache needs a folder of this user's own here", EACCES);
  }
}

// A full cache is emptied by a tenth, and the tables take a little.
bool RangeCache::holds(std::uint64_t size_bytes) const noexcept {
  return size_bytes <= most_bytes_ - most_bytes_ / 8;
}

bool RangeCache::takes_writes() const noexcept { return Clock::now() >= next_write_.load(); }

fs::path RangeCache::path_of(const FileContent& file, std::uint64_t byte) const {
  return fmt::format("{}/{:016x}{:016x}-{}{}", folder_.native(), file.digest.high, file.digest.low,
                     byte / kSegmentBytes, kSegmentSuffix);
}

ByteRange RangeCache::missing(const FileContent& file, ByteRange range) const {
  const std::vector<PageEntry> entries =
      read_entries(open_private(path_of(file, range.first), O_RDONLY), range);
  const auto first = std::ranges::find(entries, 0) - entries.begin();
  const auto end = entries.rend() - std::find(entries.rbegin(), entries.rend(), 0);
  if (first >= end) return {};
  return {range.first + static_cast<std::uint64_t>(first) * kCachePageBytes,
          std::min(range.end, range.first + static_cast<std::uint64_t>(end) * kCachePageBytes)};
}

bool RangeCache::prepare_read(const FileContent& file, ByteRange range) const {
  const std::optional<File> segment = open_private(path_of(file, range.first), O_RDONLY);
  const std::vector<PageEntry> entries = read_entries(segment, range);
  if (!segment || std::ranges::count(entries, 0) != 0) return false;
  note_use(*segment);
  for_each_run_of_slots(entries, [&](std::size_t start, std::size_t stop) {
    posix_fadvise(segment->descriptor(), static_cast<off_t>(offset_in(entries[start])),
                  static_cast<off_t>((stop - start) * kCachePageBytes), POSIX_FADV_WILLNEED);
  });
  return true;
}

bool RangeCache::read(const FileContent& file, std::uint64_t first, std::span<std::byte> into,
                      bool checks_hashes) const {
  // Hashed while they are still in the CPU's cache.
  constexpr std::size_t kStepPages = 64;
  const std::optional<File> segment = open_private(path_of(file, first), O_RDONLY);
  const std::vector<PageEntry> entries = read_entries(segment, {first, first + into.size()});
  if (std::ranges::count(entries, 0) != 0) return false;
  bool is_whole = true;
  for_each_run_of_slots(entries, [&](std::size_t page, std::size_t end) {
    while (is_whole && page < end) {
      const std::size_t stop = std::min(end, page + kStepPages);
      const std::span<std::byte> part = pages_of(into, page, stop);
      is_whole =
          system_calls().pread(segment->descriptor(), part.data(), part.size(),
                               static_cast<off_t>(offset_in(entries[page]))) == std::ssize(part);
      if (!checks_hashes) page = stop;
      for (; is_whole && page < stop; ++page) {
        is_whole =
            (entries[page] & ~kSlotMask) ==
            hash_of_page(file, first + page * kCachePageBytes, pages_of(into, page, page + 1));
      }
    }
  });
  if (!is_whole) forget(file, first);
  return is_whole;
}

void RangeCache::write(const FileContent& file, std::uint64_t first,
                       std::span<const std::byte> bytes) const {
  constexpr std::chrono::seconds kPauseAfterFailure{5};
  if (!takes_writes()) return;
  const std::vector<PageEntry> known =
      read_entries(open_private(path_of(file, first), O_RDONLY), {first, first + bytes.size()});
  const auto new_pages = static_cast<std::uint64_t>(std::ranges::count(known, 0));
  if (new_pages == 0) return;
  try {
    std::uint64_t offset = 0;
    const std::optional<File> segment = grow(file, first, new_pages * kCachePageBytes, offset);
    for (std::size_t start = 0, end = 0; segment && start < known.size(); start = end + 1) {
      std::vector<PageEntry> entries;
      for (end = start; end < known.size() && known[end] == 0; ++end) {
        entries.push_back(
            hash_of_page(file, first + end * kCachePageBytes, pages_of(bytes, end, end + 1)) |
            (offset / kCachePageBytes + entries.size()));
      }
      if (entries.empty()) continue;
      segment->write_at(offset, pages_of(bytes, start, end));
      segment->write_at(entry_offset_of(first + start * kCachePageBytes),
                        std::as_bytes(std::span(entries)));
      offset += entries.size() * kCachePageBytes;
    }
  } catch (const Error&) {
    next_write_ = Clock::now() + kPauseAfterFailure;
  }
}

std::optional<File> RangeCache::open_usage() const {
  return open_private(folder_ / kUsageName, O_RDWR | O_CREAT);
}

/// Opens the segment, made longer by `more_bytes`, which begin at `old_bytes`. Empty if the cache
/// is too small for that.
std::optional<File> RangeCache::grow(const FileContent& file, std::uint64_t byte,
                                     std::uint64_t more_bytes, std::uint64_t& old_bytes) const {
  constexpr std::uint64_t kOwnBytes = 2 * kCachePageBytes;  // The folder and the usage file.
  const std::uint64_t table_bytes = table_bytes_of(file, byte);
  const std::uint64_t needed_bytes = kOwnBytes + table_bytes + more_bytes;
  if (needed_bytes > most_bytes_) return std::nullopt;
  make_folder();  // The user may have deleted it.
  const std::optional<File> usage = open_usage();
  if (!usage) fail_system(folder_.native(), "write", errno);
  const UsageLock lock(*usage);
  std::uint64_t used_bytes = lock.used_bytes().value_or(UINT64_MAX);
  if (used_bytes > most_bytes_ - needed_bytes) {
    used_bytes = evict_down_to(most_bytes_ - std::max(needed_bytes, most_bytes_ / 10));
  }
  // The count comes first, so that a kill leaves it too high and never too low.
  lock.set_used_bytes(used_bytes + table_bytes + more_bytes);

  const fs::path path = path_of(file, byte);
  std::optional<File> segment = open_private(path, O_RDWR | O_CREAT);
  if (!segment) fail_system(path.native(), "write", errno);
  const std::uint64_t found_bytes = segment->regular_size().value_or(UINT64_MAX);
  if (found_bytes > 2 * kSegmentBytes) {  // Only damage makes it so large.
    try_remove(path);
    return std::nullopt;
  }
  old_bytes = std::max(table_bytes, pages_in(found_bytes) * kCachePageBytes);
  if (ftruncate(segment->descriptor(), static_cast<off_t>(old_bytes + more_bytes)) != 0) {
    fail_system(path.native(), "write", errno);
  }
  lock.set_used_bytes(used_bytes + old_bytes + more_bytes - found_bytes);
  return segment;
}

/// Counts the segments anew, and returns the size of those that stay.
std::uint64_t RangeCache::evict_down_to(std::uint64_t most_bytes) const {
  std::vector<std::tuple<std::int64_t, std::int64_t, std::uint64_t, std::string>> segments;
  std::uint64_t used_bytes = 0;
  for (std::string& name : list_directory(folder_)) {
    struct stat status {};
    if (!name.ends_with(kSegmentSuffix) || lstat((folder_ / name).c_str(), &status) != 0) continue;
    segments.emplace_back(status.st_mtim.tv_sec, status.st_mtim.tv_nsec, status.st_size,
                          std::move(name));
    used_bytes += static_cast<std::uint64_t>(status.st_size);
  }
  std::ranges::sort(segments);
  for (const auto& [seconds, nanoseconds, size_bytes, name] : segments) {
    if (used_bytes <= most_bytes) break;
    if (try_remove(folder_ / name)) used_bytes -= size_bytes;
  }
  if (used_bytes > most_bytes) fail_system(folder_.native(), "make room", ENOSPC);
  return used_bytes;
}

bool RangeCache::forget(const FileContent& file, std::uint64_t byte) const {
  return system_calls().unlink(path_of(file, byte).c_str()) == 0;
}

RangeCache::Claims::Claims(const RangeCache& cache) : locks_(cache.open_usage()) {}

bool RangeCache::Claims::try_claim(const FileContent& file, ByteRange range) const noexcept {
  return !locks_ || set_claim(*locks_, F_WRLCK, file, range);
}

void RangeCache::Claims::release(const FileContent& file, ByteRange range) const noexcept {
  if (locks_) set_claim(*locks_, F_UNLCK, file, range);
}

}  // namespace spmap::detail
