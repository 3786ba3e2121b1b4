#include "remote/remote_reader.hpp"

#include <algorithm>
#include <utility>
#include <vector>

#include "core/fail.hpp"
#include "remote/dispatcher.hpp"

namespace spmap::detail {
namespace {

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
        part->state = WantedRange::State::cached;
      } else {
        reader_->dispatcher_->get().add(reader_->connection_, part);
      }
    }
  }

  const std::byte* wait() override {
    for (const std::shared_ptr<WantedRange>& part : parts_) {
      if (part->state != WantedRange::State::done)
        reader_->dispatcher_->get().await(reader_->connection_, part);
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
    : connection_{std::move(options)}, dispatcher_(std::make_unique<ForkedAnew<Dispatcher>>()) {
  if (connection_.options.timeout.count() <= 0) {
    fail(ErrorCode::invalid_argument, "the time limit of a store must be more than 0");
  }
  connection_.options.timeout =
      std::min<std::chrono::milliseconds>(connection_.options.timeout, std::chrono::years(1));
  if (connection_.options.cache_size_bytes != 0)
    connection_.cache.emplace(connection_.options.cache_dir, connection_.options.cache_size_bytes);
}

RemoteReader::~RemoteReader() = default;

/// One request, past the cache. The result is short where the object ends.
std::vector<std::byte> RemoteReader::read_unknown(const std::string& url, ByteRange range) {
  const auto wanted = std::make_shared<WantedRange>();
  wanted->file = std::make_shared<const RemoteFile>(RemoteFile{url});
  wanted->range = range;
  wanted->into = allocate_sectors(whole_pages_of({0, range.size()}, UINT64_MAX).size());
  wanted->manner.urgent = true;
  dispatcher_->get().add(connection_, wanted);
  dispatcher_->get().await(connection_, wanted);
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
                      .cache = connection_.cache ? &*connection_.cache : nullptr},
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
                     .cache = connection_.cache ? &*connection_.cache : nullptr},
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
  if (!connection_.cache || !connection_.cache->holds(size_bytes)) return nullptr;
  const std::lock_guard lock(process_mutex<RemoteReader>());
  std::weak_ptr<const void>& known = all_blocks ? whole_files_read_ : whole_blocks_read_;
  std::shared_ptr<const void> token = known.lock();
  if (!token) known = token = std::make_shared<char>();
  return token;
}

}  // namespace spmap::detail
