#include "remote/remote_reader.hpp"

#include <algorithm>
#include <condition_variable>
#include <utility>
#include <vector>

#include "core/fail.hpp"
#include "remote/transfers.hpp"

namespace spmap::detail {
namespace {

using RangeState = WantedRange::State;

ByteRange whole_pages_of(ByteRange range, std::uint64_t size_bytes) {
  const std::uint64_t end = (range.end + kCachePageBytes - 1) / kCachePageBytes * kCachePageBytes;
  return {range.first - range.first % kCachePageBytes, std::min(end, size_bytes)};
}

Header header_in(const std::string& url, std::span<const std::byte> head,
                 std::uint64_t size_bytes) {
  return at_place({.file = url}, [&] {
    return parse_header(head.first(std::min(head.size(), sizeof(Header))), size_bytes);
  });
}

}  // namespace

/// Runs Transfers on a thread of the pool, for as long as there is something to do.
class RemoteReader::Dispatcher {
 public:
  Dispatcher() = default;
  Dispatcher(const Dispatcher&) = delete;
  Dispatcher& operator=(const Dispatcher&) = delete;
  ~Dispatcher() {
    std::unique_lock lock(mutex_);
    is_stopped_ = true;
    doorbell_->ring();
    changed_.wait(lock, [this] { return !is_running_; });
  }

  /// The range must be waiting.
  void add(const RemoteReader& reader, const std::shared_ptr<WantedRange>& wanted) {
    {
      const std::lock_guard lock(mutex_);
      add_locked(reader, wanted);
    }
    doorbell_->ring();
  }

  /// Returns once the bytes are in place. Several threads may wait for one range.
  void await(const RemoteReader& reader, const std::shared_ptr<WantedRange>& wanted) {
    constexpr std::chrono::milliseconds kBetweenChecks{50};
    int misses = 0;
    std::unique_lock lock(mutex_);
    const auto ask_again = [&] {
      wanted->state = RangeState::waiting;
      wanted->manner.urgent = true;
      add_locked(reader, wanted);
      doorbell_->ring();
    };
    // The store may be back since a read ahead found it down.
    if (wanted->state == RangeState::failed && is_outage(wanted->error.value())) ask_again();
    while (wanted->state != RangeState::done) {
      if (wanted->state == RangeState::failed) throw Error(wanted->error.value());
      if (wanted->state != RangeState::cached) {
        changed_.wait_for(lock, kBetweenChecks);
        lock.unlock();
        heed_interruptions();
        lock.lock();
        continue;
      }
      wanted->state = RangeState::being_read_from_cache;
      lock.unlock();
      const bool is_read = read_from_cache(*wanted);
      lock.lock();
      if (is_read) {
        wanted->state = RangeState::done;
        changed_.notify_all();
      } else {
        wanted->manner.skips_cache = ++misses > 1;
        ask_again();
      }
    }
  }

 private:
  static bool read_from_cache(const WantedRange& wanted) noexcept try {
    const RemoteFile& file = *wanted.file;
    return file.cache->read(file.content.value(), wanted.range.first,
                            {wanted.into.get(), wanted.range.size()},
                            !wanted.manner.is_verified_later);
  } catch (const std::exception&) {
    return false;
  }

  void add_locked(const RemoteReader& reader, const std::shared_ptr<WantedRange>& wanted) {
    added_.push_back(wanted);
    if (!is_running_) is_running_ = run_in_background([this, &reader] { run(reader); });
    if (!is_running_) fail_waiting(added_, EAGAIN);
  }

  void run(const RemoteReader& reader) noexcept {
    std::vector<std::weak_ptr<WantedRange>> taken;
    std::unique_lock lock(mutex_, std::defer_lock);
    do {
      if (lock) lock.unlock();
      try {
        serve(reader, taken);
      } catch (const std::exception&) {
        const std::lock_guard failing(mutex_);
        fail_waiting(taken, ENOMEM);
      }
      lock.lock();
    } while (!added_.empty() && !is_stopped_);
    is_running_ = false;
    changed_.notify_all();
  }

  /// Until nothing has been wanted for a while. `taken` has at least the ranges that are not
  /// settled.
  void serve(const RemoteReader& reader, std::vector<std::weak_ptr<WantedRange>>& taken) {
    constexpr std::chrono::milliseconds kBetweenPolls{5};
    constexpr std::chrono::milliseconds kLinger{200};
    const auto settle = [this](WantedRange& wanted, RangeState state, std::optional<Error> error) {
      const std::lock_guard lock(mutex_);
      wanted.error = std::move(error);
      wanted.state = state;
      changed_.notify_all();
    };
    Transfers transfers(reader.options_, reader.cache_ ? &*reader.cache_ : nullptr, doorbell_,
                        settle);
    do {
      std::unique_lock lock(mutex_);
      if (is_stopped_) return;
      const std::vector<std::weak_ptr<WantedRange>> added = std::exchange(added_, {});
      lock.unlock();
      if (taken.size() + added.size() > taken.capacity()) {
        std::erase_if(taken, [](const auto& wanted) { return wanted.expired(); });
      }
      taken.insert(taken.end(), added.begin(), added.end());
      for (const auto& each : added) {
        if (const std::shared_ptr<WantedRange> wanted = each.lock()) transfers.add(wanted);
      }
      transfers.poll();
    } while (doorbell_->wait_for(transfers.is_idle() ? kLinger : kBetweenPolls) ||
             !transfers.is_idle());
  }

  /// Call it under the lock.
  void fail_waiting(std::vector<std::weak_ptr<WantedRange>>& ranges, int error_number) {
    for (const auto& each : std::exchange(ranges, {})) {
      const std::shared_ptr<WantedRange> wanted = each.lock();
      if (!wanted || wanted->state != RangeState::waiting) continue;
      wanted->error =
          Error(ErrorCode::io, {.file = wanted->file->url},
                "cannot read: the system has no thread or memory to give", error_number);
      wanted->state = RangeState::failed;
    }
    changed_.notify_all();
  }

  const std::shared_ptr<Doorbell> doorbell_ = std::make_shared<Doorbell>();
  std::mutex mutex_;  // Guards all below, and changes to the states of the ranges.
  std::condition_variable changed_;
  std::vector<std::weak_ptr<WantedRange>> added_;
  bool is_running_ = false;
  bool is_stopped_ = false;
};

/// The pages around a range, as one wanted range for each segment.
class RemoteReader::Read final : public PendingRead {
 public:
  /// Requests may be widened within `around`, or if whole files are read within the file.
  Read(std::shared_ptr<RemoteReader> reader, const std::shared_ptr<const RemoteFile>& file,
       ByteRange range, ByteRange around, WantedRange::Manner manner)
      : reader_(std::move(reader)), skipped_bytes_(range.first % kCachePageBytes) {
    const std::uint64_t size_bytes = file->content.value().size_bytes;
    const ByteRange pages = whole_pages_of(range, size_bytes);
    const std::weak_ptr<const void> whole_read = reader_->whole_files_read();
    around = whole_read.expired() ? whole_pages_of(around.joined(range), size_bytes)
                                  : ByteRange{0, size_bytes};
    memory_ = allocate_sectors(whole_pages_of(pages, UINT64_MAX).size());
    for (std::uint64_t first = pages.first; first < pages.end; first = parts_.back()->range.end) {
      const std::uint64_t start = first - first % kSegmentBytes;
      const ByteRange segment{start, start + kSegmentBytes};
      const auto& part = parts_.emplace_back(std::make_shared<WantedRange>());
      part->file = file;
      part->range = pages.within(segment);
      part->surroundings = around.within(segment);
      part->into = {memory_, memory_.get() + (first - pages.first)};
      part->whole_read = whole_read;
      part->manner = manner;
      if (file->cache != nullptr && !manner.skips_cache &&
          file->cache->prepare_read(file->content.value(), part->range)) {
        part->state = RangeState::cached;
      } else {
        reader_->dispatcher_->get().add(*reader_, part);
      }
    }
  }

  const std::byte* wait() override {
    for (const std::shared_ptr<WantedRange>& part : parts_) {
      if (part->state != RangeState::done) reader_->dispatcher_->get().await(*reader_, part);
    }
    return memory_.get() + skipped_bytes_;
  }

 private:
  std::shared_ptr<RemoteReader> reader_;
  std::uint64_t skipped_bytes_;
  std::shared_ptr<std::byte> memory_;
  std::vector<std::shared_ptr<WantedRange>> parts_;
};

class RemoteReader::FileSource final : public Source {
 public:
  /// `head` is the start of the file. `size_bytes` counts a tail, if one is known.
  FileSource(std::shared_ptr<RemoteReader> reader, RemoteFile file, std::vector<std::byte> head,
             std::uint64_t size_bytes)
      : Source(file.url, size_bytes),
        reader_(std::move(reader)),
        file_(std::make_shared<const RemoteFile>(std::move(file))),
        head_(std::move(head)) {
    const Header& header = file_->header.value();
    head_bytes_ = std::min<std::uint64_t>(head_.size(), header.file_size);
    head_.resize(head_bytes_ + kBytesAfterBlocks);
    // Small tables come with the metadata, which proves them to be the file's own.
    constexpr std::uint64_t kMostTableBytes = 64 << 10;
    const std::uint64_t table_bytes =
        header.metadata_offset / kPieceBytes * sizeof(std::uint64_t) + header.metadata_size / 4;
    const std::uint64_t before = table_bytes <= kMostTableBytes ? table_bytes : 0;
    tail_ = {header.metadata_offset - std::min(before, header.metadata_offset), header.file_size};
  }

  void read(std::span<const Source::Read> reads) const override {
    if (reads.size() == 1 && try_read_split_metadata(reads[0])) return;
    std::vector<std::shared_ptr<PendingRead>> pending;
    for (const auto& [offset, into] : reads) {
      const ByteRange range{offset, offset + into.size()};
      pending.push_back(start(range, tail_.contains(range) ? tail_ : range, {.urgent = true}));
    }
    for (std::size_t i = 0; i < reads.size(); ++i) {
      std::copy_n(pending[i]->wait(), reads[i].into.size(), reads[i].into.data());
    }
  }

  bool is_uncached() const noexcept override { return true; }
  bool is_remote() const noexcept override { return true; }

  std::shared_ptr<PendingRead> start_read(ByteRange range, ByteRange block,
                                          bool urgent) const override {
    constexpr std::uint64_t kBytesPerSpareByte = 25;
    reader_->spare_bytes_ += static_cast<std::int64_t>(range.size() / kBytesPerSpareByte);
    return start(range, reader_->expects_whole_reads() ? block : range,
                 {.urgent = urgent, .is_verified_later = true});
  }

  bool may_read_spare(std::uint64_t size_bytes) const noexcept override {
    if (reader_->expects_whole_reads()) return true;
    if (reader_->spare_bytes_ < static_cast<std::int64_t>(size_bytes)) return false;
    reader_->spare_bytes_ -= static_cast<std::int64_t>(size_bytes);
    return true;
  }

  bool distrust(std::span<const ByteRange> ranges) const override {
    for (const ByteRange range : file_->cache != nullptr ? ranges : ranges.first(0)) {
      for (std::uint64_t byte = range.first - range.first % kSegmentBytes; byte < range.end;
           byte += kSegmentBytes) {
        file_->cache->forget(file_->content.value(), byte);
      }
    }
    if (std::ranges::any_of(ranges, [&](ByteRange range) { return range.first < head_bytes_; })) {
      head_bytes_ = sizeof(Header);  // That has a hash of its own.
    }
    if (last_distrusted_ == ranges[0].first) return false;
    RemoteReader::Read(reader_, file_, {0, sizeof(Header)}, {},
                       {.urgent = true, .skips_cache = true})
        .wait();
    last_distrusted_ = ranges[0].first;
    return true;
  }

  std::shared_ptr<const Source> without_cache() const override {
    RemoteFile file = *file_;
    file.cache = nullptr;
    // A small file is then read by one request, however many parts of it are looked at.
    return reader_->open_known(std::move(file),
                               size_bytes() <= kSegmentBytes ? kSegmentBytes : kCachePageBytes);
  }

 private:
  /// Bytes of the head, which live as long as the source.
  struct ReadInHead final : PendingRead {
    explicit ReadInHead(const std::byte* its_bytes) : bytes(its_bytes) {}
    const std::byte* wait() override { return bytes; }
    const std::byte* bytes;
  };

  /// Metadata that lies in two segments takes one request past the cache. Its two parts would each
  /// need the header read again, and opening must take few requests.
  bool try_read_split_metadata(const Source::Read& read) const {
    const Header& header = file_->header.value();
    if (!file_->listed_as.empty() || read.offset != header.metadata_offset ||
        read.into.size() != header.metadata_size ||
        read.offset / kSegmentBytes == (header.file_size - 1) / kSegmentBytes) {
      return false;
    }
    const std::vector<std::byte> bytes =
        reader_->read_unknown(name(), {read.offset, header.file_size + 1});
    if (bytes.size() != read.into.size()) return false;  // The usual way says what is wrong.
    std::ranges::copy(bytes, read.into.begin());
    return true;
  }

  std::shared_ptr<PendingRead> start(ByteRange range, ByteRange around,
                                     WantedRange::Manner manner) const {
    if (range.end <= head_bytes_ || range.empty()) {
      return std::make_shared<ReadInHead>(head_.data() + (range.empty() ? 0 : range.first));
    }
    return std::make_shared<RemoteReader::Read>(reader_, file_, range, around, manner);
  }

  std::shared_ptr<RemoteReader> reader_;
  std::shared_ptr<const RemoteFile> file_;
  std::vector<std::byte> head_;
  mutable std::atomic<std::uint64_t> head_bytes_ = 0;
  ByteRange tail_;
  mutable std::atomic<std::uint64_t> last_distrusted_ = UINT64_MAX;
};

RemoteReader::RemoteReader(RemoteOptions options)
    : options_(std::move(options)), dispatcher_(std::make_unique<ForkedAnew<Dispatcher>>()) {
  if (options_.timeout.count() <= 0) {
    fail(ErrorCode::invalid_argument, "the time limit of a store must be more than 0");
  }
  options_.timeout = std::min<std::chrono::milliseconds>(options_.timeout, std::chrono::years(1));
  if (options_.cache_size_bytes != 0) cache_.emplace(options_.cache_dir, options_.cache_size_bytes);
}

RemoteReader::~RemoteReader() = default;

/// One request, past the cache. The result is short where the object ends.
std::vector<std::byte> RemoteReader::read_unknown(const std::string& url, ByteRange range) {
  const auto wanted = std::make_shared<WantedRange>();
  wanted->file = std::make_shared<const RemoteFile>(RemoteFile{url});
  wanted->range = range;
  wanted->into = allocate_sectors(whole_pages_of({0, range.size()}, UINT64_MAX).size());
  wanted->manner.urgent = true;
  dispatcher_->get().add(*this, wanted);
  dispatcher_->get().await(*this, wanted);
  return {wanted->into.get(), wanted->into.get() + wanted->received_bytes};
}

std::shared_ptr<const Source> RemoteReader::open(const std::string& url, bool allows_tail) {
  std::vector<std::byte> head = read_unknown(url, {0, kCachePageBytes});
  const Header header =
      header_in(url, head, head.size() < kCachePageBytes ? head.size() : INT64_MAX);
  return make_source({.url = url,
                      .content = FileContent{header.digest, header.file_size},
                      .header = header,
                      .allows_tail = allows_tail,
                      .cache = cache_ ? &*cache_ : nullptr},
                     std::move(head));
}

std::shared_ptr<const Source> RemoteReader::read_whole(const std::string& url) {
  constexpr std::uint64_t kMostBytes = 1 << 30;
  for (std::uint64_t asked_bytes = kSegmentBytes;;) {
    const auto bytes =
        std::make_shared<std::vector<std::byte>>(read_unknown(url, {0, asked_bytes}));
    const bool is_all = bytes->size() < asked_bytes;
    const Header header = header_in(url, *bytes, is_all ? bytes->size() : INT64_MAX);
    if (header.file_size < asked_bytes) return buffer_source(*bytes, bytes, url);
    if (header.file_size > kMostBytes) {
      fail(ErrorCode::format, {.file = url}, "it has {} bytes; the limit in a store is {}",
           header.file_size, kMostBytes);
    }
    asked_bytes = header.file_size + kSegmentBytes;  // It may grow meanwhile.
  }
}

std::shared_ptr<const Source> RemoteReader::open_listed(const std::string& url,
                                                        const FileContent& content,
                                                        std::string_view what, bool allows_tail) {
  return open_known({.url = url,
                     .content = content,
                     .listed_as = what,
                     .allows_tail = allows_tail,
                     .cache = cache_ ? &*cache_ : nullptr},
                    kCachePageBytes);
}

std::shared_ptr<const Source> RemoteReader::open_known(RemoteFile file, std::uint64_t head_bytes) {
  const std::uint64_t size_bytes = file.content.value().size_bytes;
  std::vector<std::byte> head(std::min(head_bytes, size_bytes));
  Read read(shared_from_this(), std::make_shared<RemoteFile>(file), {0, head.size()}, {},
            {.urgent = true});
  std::copy_n(read.wait(), head.size(), head.data());
  file.header = header_in(file.url, head, size_bytes);
  return make_source(std::move(file), std::move(head));
}

std::shared_ptr<const Source> RemoteReader::make_source(RemoteFile file,
                                                        std::vector<std::byte> head) {
  const std::uint64_t end = file.content.value().size_bytes;
  // Who allows a tail wants to know of it. For the others, the request for the metadata fails.
  const std::uint64_t size_bytes =
      file.allows_tail ? end + read_unknown(file.url, {end, end + kSegmentBytes}).size()
                       : std::max<std::uint64_t>(end, head.size());
  file.allows_tail = size_bytes > end;
  return std::make_shared<FileSource>(shared_from_this(), std::move(file), std::move(head),
                                      size_bytes);
}

bool RemoteReader::expects_whole_reads() const noexcept {
  const std::lock_guard lock(process_mutex<RemoteReader>());
  return !whole_blocks_read_.expired() || !whole_files_read_.expired();
}

std::weak_ptr<const void> RemoteReader::whole_files_read() const {
  const std::lock_guard lock(process_mutex<RemoteReader>());
  return whole_files_read_;
}

std::shared_ptr<const void> RemoteReader::expect_whole_reads(std::uint64_t size_bytes,
                                                             bool all_blocks) {
  if (!cache_ || !cache_->holds(size_bytes)) return nullptr;
  const std::lock_guard lock(process_mutex<RemoteReader>());
  std::weak_ptr<const void>& known = all_blocks ? whole_files_read_ : whole_blocks_read_;
  std::shared_ptr<const void> token = known.lock();
  if (!token) known = token = std::make_shared<char>();
  return token;
}

}  // namespace spmap::detail
