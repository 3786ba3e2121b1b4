#include "remote/transfers.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

#include "core/fail.hpp"
#include "core/layouts.hpp"

namespace spmap::detail {
namespace {

using WantedState = WantedRange::State;

/// Whether `range` may reach into the checksum tables, whose place only the metadata gives. They
/// have at most 8 bytes for each 512, and 8 more for each block, which takes more in the metadata.
bool may_reach_tables(const Header& header, ByteRange range) {
  return range.end + header.file_size / 64 + header.metadata_size > header.metadata_offset;
}

void require_same_header(const RemoteFile& file, std::span<const std::byte> head) {
  Header found;
  std::memcpy(&found, head.data(), std::min(head.size(), sizeof found));
  if (found.compute_hash() == found.header_hash && found.digest == file.content.value().digest) {
    return;
  }
  if (file.header) fail(ErrorCode::corrupt, "the file was changed after it was opened");
  fail(ErrorCode::corrupt, "it is damaged, or not the {} that the manifest lists", file.listed_as);
}

/// A request for the file's end asks for one byte more, to see that there is none.
void require_size(const RemoteFile& file, ByteRange range, std::uint64_t received_bytes) {
  const std::uint64_t size_bytes = file.content.value().size_bytes;
  if (received_bytes < range.size()) {
    fail(ErrorCode::corrupt,
         "the file is truncated or was changed: it has at most {} of its {} bytes",
         range.first + received_bytes, size_bytes);
  }
  if (received_bytes > range.size() && !file.allows_tail) {
    fail(ErrorCode::corrupt,
         "there are bytes after the file's end at byte {}, or it was changed; `spmap convert "
         "--skip-damaged` copies the samples without them",
         size_bytes);
  }
}

/// Whether one request has brought these bytes and the file's own metadata, and so one version.
bool has_own_metadata(const Header& header, ByteRange range, std::span<const std::byte> bytes) {
  return range.contains({header.metadata_offset, header.file_size}) &&
         Digest::of(bytes.subspan(header.metadata_offset - range.first, header.metadata_size)) ==
             header.digest;
}

/// If the cache keeps losing them, the surroundings would be fetched again for every read.
bool may_widen(const RemoteFile& file) {
  return file.cache->takes_writes() && file.widened_bytes < 2 * file.content.value().size_bytes;
}

}  // namespace

/// One request for pages of a file, and those who wait for it. The client's callbacks own it.
struct Transfers::Transfer {
  Transfer(Transfers& its_owner, std::shared_ptr<const RemoteFile> its_file, ByteRange pages,
           bool claimed)
      : owner(its_owner), file(std::move(its_file)), range(pages), is_claimed(claimed) {
    owner.under_way_.push_back(this);
  }
  ~Transfer() {
    std::erase(owner.under_way_, this);
    if (is_claimed) owner.claims_->release(*file->content, range);
  }
  Transfer(const Transfer&) = delete;
  Transfer& operator=(const Transfer&) = delete;

  bool is_wanted() const noexcept {
    return !whole_read.expired() ||
           !std::ranges::all_of(waiting, &std::weak_ptr<WantedRange>::expired);
  }

  Transfers& owner;
  std::shared_ptr<const RemoteFile> file;
  ByteRange range;
  bool is_claimed;
  std::vector<std::weak_ptr<WantedRange>> waiting;
  std::weak_ptr<const void> whole_read;  // Of a sweep.
  Array bytes;
};

Transfers::Transfers(const RemoteOptions& options, const RangeCache* cache,
                     std::shared_ptr<Doorbell> doorbell, Settle settle)
    : options_(options), settle_(std::move(settle)), client_(options, std::move(doorbell)) {
  if (cache != nullptr) claims_.emplace(*cache);
}

Transfers::~Transfers() = default;

void Transfers::add(const std::shared_ptr<WantedRange>& wanted) {
  (wanted->manner.urgent ? urgent_ : later_).push_back(wanted);
}

bool Transfers::is_idle() const noexcept {
  return client_.is_idle() && urgent_.empty() && later_.empty() && deferred_.empty() &&
         sweeps_.empty();
}

void Transfers::poll() {
  constexpr std::chrono::milliseconds kBetweenLooksAtClaims{5};
  constexpr int kSweptAtOnce = 64;
  client_.poll();
  const Clock::time_point now = Clock::now();
  if (now >= next_look_at_claims_) {
    next_look_at_claims_ = now + kBetweenLooksAtClaims;
    // The other process may have been stopped, so nobody waits long for it.
    std::erase_if(deferred_, [&](const Deferred& deferred) {
      const std::shared_ptr<WantedRange> wanted = deferred.wanted.lock();
      return !wanted || (client_.has_room(true) &&
                         try_start(wanted, now - deferred.since < options_.timeout / 3));
    });
  }
  for (auto* const backlog : {&urgent_, &later_}) {
    for (; !backlog->empty() && client_.has_room(backlog == &urgent_); backlog->pop_front()) {
      const std::shared_ptr<WantedRange> wanted = backlog->front().lock();
      if (wanted && !try_start(wanted, true)) deferred_.push_back({wanted, now});
    }
  }
  // A few at a time, since looking through a long file that is cached would hold up the readers.
  for (int i = 0; i < kSweptAtOnce && !sweeps_.empty() && client_.has_room(false); ++i) {
    advance_sweep();
  }
}

/// Null if no request that is under way has all of the range.
Transfers::Transfer* Transfers::find_transfer(const RemoteFile& file, ByteRange range) const {
  const auto found = std::ranges::find_if(under_way_, [&](const Transfer* transfer) {
    return transfer->file.get() == &file && transfer->range.contains(range);
  });
  return found == under_way_.end() ? nullptr : *found;
}

/// False if another process has claimed the range.
bool Transfers::try_start(const std::shared_ptr<WantedRange>& wanted, bool heeds_claims) {
  const RemoteFile& file = *wanted->file;
  const bool skips_cache = wanted->manner.skips_cache;
  if (Transfer* const transfer = skips_cache ? nullptr : find_transfer(file, wanted->range)) {
    transfer->waiting.push_back(wanted);
    return true;
  }
  ByteRange range = wanted->range;
  bool is_claimed = false;
  if (file.cache != nullptr && !skips_cache) {
    const FileContent& content = file.content.value();
    if (wanted->surroundings != range && may_widen(file)) {
      range = range.joined(file.cache->missing(content, wanted->surroundings));
    }
    is_claimed = file.cache->takes_writes() && claims_->try_claim(content, range);
    // Only after the claim, since its last holder may have just filled the cache.
    if (file.cache->prepare_read(content, wanted->range)) {
      if (is_claimed) claims_->release(content, range);
      settle_(*wanted, WantedState::cached, {});
      return true;
    }
    if (file.header && file.swept_for.expired() && !wanted->whole_read.expired()) {
      file.swept_for = wanted->whole_read;
      sweeps_.push_back({wanted->file, wanted->whole_read});
    }
    if (!is_claimed && heeds_claims && file.cache->takes_writes()) return false;
    file.widened_bytes += range.size() - wanted->range.size();
  }
  start_transfer(wanted->file, range, is_claimed).waiting.push_back(wanted);
  return true;
}

/// Deals with one segment. What another process has claimed is left to that.
void Transfers::advance_sweep() {
  Sweep& sweep = sweeps_.front();
  const RemoteFile& file = *sweep.file;
  const FileContent& content = file.content.value();
  if (sweep.whole_read.expired() || sweep.next == content.size_bytes || !may_widen(file)) {
    return sweeps_.pop_front();
  }
  const ByteRange segment{sweep.next, std::min(sweep.next + kSegmentBytes, content.size_bytes)};
  sweep.next = segment.end;
  const ByteRange range = file.cache->missing(content, segment);
  if (range.empty() || find_transfer(file, range) != nullptr ||
      !claims_->try_claim(content, range)) {
    return;
  }
  file.widened_bytes += range.size();
  start_transfer(sweep.file, range, true).whole_read = sweep.whole_read;
}

Transfers::Transfer& Transfers::start_transfer(const std::shared_ptr<const RemoteFile>& file,
                                               ByteRange range, bool is_claimed) {
  const auto transfer = std::make_shared<Transfer>(*this, file, range, is_claimed);
  if (file->content && range.end == file->content->size_bytes) ++range.end;
  client_.start(
      file->url, range, [transfer] { return transfer->is_wanted(); },
      [this, transfer](StoreClient::Answer answer) { receive(transfer, std::move(answer)); });
  return *transfer;
}

void Transfers::receive(const SharedTransfer& transfer, StoreClient::Answer answer) try {
  if (answer.error) return fail_all(*transfer, *answer.error, answer.is_store_down);
  const RemoteFile& file = *transfer->file;
  const ByteRange range = transfer->range;
  transfer->bytes = std::move(answer.bytes);
  if (!file.content) return deliver(*transfer);
  const std::span<const std::byte> bytes = bytes_of(transfer->bytes);
  if (range.first == 0) require_same_header(file, bytes);
  require_size(file, range, bytes.size());
  // Samples of another version fail their checksums, but its checksums would pass them.
  if (range.first == 0 || !may_reach_tables(file.header.value(), range) ||
      has_own_metadata(*file.header, range, bytes)) {
    return deliver(*transfer);
  }
  const auto [place, is_first] = unconfirmed_.try_emplace(&file);
  place->second.push_back(transfer);
  if (is_first) confirm_next(transfer->file);
} catch (const Error& error) {
  fail_all(*transfer, error, false);
}

/// Reads the header again, once for all the transfers of the file that have arrived.
void Transfers::confirm_next(const std::shared_ptr<const RemoteFile>& file) {
  const std::vector<SharedTransfer> arrived = std::exchange(unconfirmed_[file.get()], {});
  if (arrived.empty()) {
    unconfirmed_.erase(file.get());
    return;
  }
  const auto take = [this, file, arrived](const StoreClient::Answer& answer) {
    for (const SharedTransfer& transfer : arrived) {
      try {
        if (answer.error) throw Error(*answer.error);
        require_same_header(*file, bytes_of(answer.bytes));
        deliver(*transfer);
      } catch (const Error& error) {
        fail_all(*transfer, error, answer.is_store_down);
      }
    }
    confirm_next(file);
  };
  client_.start(
      file->url, {0, sizeof(Header)}, [] { return true; }, take);
}

void Transfers::deliver(Transfer& transfer) {
  const RemoteFile& file = *transfer.file;
  std::span<const std::byte> bytes = bytes_of(transfer.bytes);
  bytes = bytes.first(std::min<std::uint64_t>(bytes.size(), transfer.range.size()));
  if (file.cache != nullptr) file.cache->write(file.content.value(), transfer.range.first, bytes);
  for (const auto& waiting : std::exchange(transfer.waiting, {})) {
    const std::shared_ptr<WantedRange> wanted = waiting.lock();
    if (!wanted) continue;
    const auto own = bytes.subspan(wanted->range.first - transfer.range.first);
    wanted->received_bytes = std::min<std::uint64_t>(own.size(), wanted->range.size());
    std::copy_n(own.data(), wanted->received_bytes, wanted->into.get());
    settle_(*wanted, WantedState::done, {});
  }
}

void Transfers::fail_all(Transfer& transfer, const Error& error, bool is_store_down) {
  const RemoteFile& file = *transfer.file;
  const auto fail_each = [this](auto& ranges, const Error& cause) {
    for (const auto& waiting : std::exchange(ranges, {})) {
      const std::shared_ptr<WantedRange> wanted = waiting.lock();
      if (!wanted) continue;
      settle_(*wanted, WantedState::failed,
              Error(cause.code(), {.file = wanted->file->url}, cause.cause(),
                    cause.system_error_number()));
    }
  };
  if (error.system_error_number() == ENOENT && !file.listed_as.empty()) {
    return fail_each(
        transfer.waiting,
        Error(ErrorCode::corrupt,
              fmt::format("the {} is missing, though the manifest lists it", file.listed_as)));
  }
  fail_each(transfer.waiting, error);
  std::erase_if(sweeps_,
                [&](const Sweep& sweep) { return is_store_down || sweep.file.get() == &file; });
  if (!is_store_down) return;
  // Otherwise a reader would wait through the retries of all that are before it in the queue.
  fail_each(urgent_, error);
  fail_each(later_, error);
}

}  // namespace spmap::detail
