#pragma once

// Getting the ranges that readers wait for: from a request that is under way, from the cache, from
// another process that is filling the cache, or by a new request. No byte of a checksum table is
// handed out or cached before it is known to be of the file that was opened.

#include <atomic>
#include <chrono>
#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "layout/metadata.hpp"
#include "remote/range_cache.hpp"
#include "remote/store_client.hpp"

namespace spmap::detail {

/// An spmap file in a store, as far as it is known.
struct RemoteFile {
  std::string url;
  /// Empty until the header is read, unless a manifest gives it.
  std::optional<FileContent> content{};
  std::optional<Header> header{};
  /// If a manifest lists it, "shard" or "side file".
  std::string_view listed_as{};
  bool allows_tail = false;
  const RangeCache* cache = nullptr;
  /// What requests have fetched beyond their ranges. Only Transfers uses these two.
  mutable std::uint64_t widened_bytes = 0;
  mutable std::weak_ptr<const void> swept_for{};
};

/// Whole pages of one segment, which a reader wants. Dropping it calls the fetch off.
struct WantedRange {
  enum class State : std::uint8_t {
    waiting,
    cached,  ///< The reader is to take it from the cache itself.
    being_read_from_cache,
    done,
    failed,
  };

  struct Manner {
    bool urgent = false;
    bool skips_cache = false;
    /// The reader verifies the bytes, and reads them in another manner if they fail. So the cache
    /// need not.
    bool is_verified_later = false;
  };

  std::shared_ptr<const RemoteFile> file;
  ByteRange range;
  /// What to fetch into the cache with it, if that lacks it.
  ByteRange surroundings;
  /// If the cache lacks it, all of the file is fetched too, for as long as this lives.
  std::weak_ptr<const void> whole_read;
  std::shared_ptr<std::byte> into;
  Manner manner;

  // Set before the state.
  std::uint64_t received_bytes = 0;  ///< Of a file whose content is not known.
  std::optional<Error> error{};
  std::atomic<State> state = State::waiting;
};

/// Use it on one thread, as StoreClient.
class Transfers {
 public:
  /// It is to set the state and the error, and wake the readers.
  using Settle = std::function<void(WantedRange&, WantedRange::State, std::optional<Error>)>;

  /// `cache` may be null.
  Transfers(const RemoteOptions& options, const RangeCache* cache,
            std::shared_ptr<Doorbell> doorbell, Settle settle);
  ~Transfers();

  void add(const std::shared_ptr<WantedRange>& wanted);
  void poll();
  bool is_idle() const noexcept;

 private:
  using Clock = std::chrono::steady_clock;
  struct Transfer;
  using SharedTransfer = std::shared_ptr<Transfer>;
  /// A range that another process has claimed.
  struct Deferred {
    std::weak_ptr<WantedRange> wanted;
    Clock::time_point since;
  };

  /// The segments of a file from `next` on, which are fetched when nothing else is waiting.
  struct Sweep {
    std::shared_ptr<const RemoteFile> file;
    std::weak_ptr<const void> whole_read;
    std::uint64_t next = 0;
  };

  bool try_start(const std::shared_ptr<WantedRange>& wanted, bool heeds_claims);
  Transfer* find_transfer(const RemoteFile& file, ByteRange range) const;
  Transfer& start_transfer(const std::shared_ptr<const RemoteFile>& file, ByteRange range,
                           bool is_claimed);
  void advance_sweep();
  void receive(const SharedTransfer& transfer, StoreClient::Answer answer);
  void confirm_next(const std::shared_ptr<const RemoteFile>& file);
  void deliver(Transfer& transfer);
  void fail_all(Transfer& transfer, const Error& error, bool is_store_down);

  const RemoteOptions& options_;
  Settle settle_;
  std::optional<RangeCache::Claims> claims_;
  std::deque<std::weak_ptr<WantedRange>> urgent_;
  std::deque<std::weak_ptr<WantedRange>> later_;
  std::deque<Deferred> deferred_;
  std::deque<Sweep> sweeps_;
  Clock::time_point next_look_at_claims_;
  std::vector<Transfer*> under_way_;
  /// A file is here while its header is being read again, with what has arrived since that began.
  std::map<const RemoteFile*, std::vector<SharedTransfer>> unconfirmed_;
  StoreClient client_;
};

}  // namespace spmap::detail
