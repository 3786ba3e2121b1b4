#pragma once

// The files behind a Dataset: which there are, and which of them holds each sample.

#include <algorithm>
#include <atomic>
#include <filesystem>
#include <memory>
#include <vector>

#include "dataset/checked_samples.hpp"
#include "dataset/origin.hpp"
#include "dataset/prefetcher.hpp"
#include "read/gather.hpp"
#include "spmap/dataset.hpp"

namespace spmap::detail {

/// One file of samples. A shard of a directory is opened when it is first read.
class Shard {
 public:
  /// The origin's own file.
  explicit Shard(std::shared_ptr<const Origin> origin);
  /// One of the origin's shards.
  Shard(std::shared_ptr<const Origin> origin, const ShardEntry& entry);
  /// The side file with a field's values.
  Shard(std::shared_ptr<const Origin> origin, FileNumber side_file);
  /// The same file as `cached`, read past the page cache where that is possible.
  explicit Shard(std::shared_ptr<const Shard> cached);
  ~Shard();
  Shard(const Shard&) = delete;
  Shard& operator=(const Shard&) = delete;

  /// Opens nothing.
  ShardInfo info() const;
  std::int64_t samples() const noexcept;
  const Digest& digest() const noexcept;
  /// Whether it is to be read past the page cache.
  bool is_uncached() const noexcept;
  bool is_remote() const noexcept { return origin_->remote || origin_->head->source().is_remote(); }
  bool is_open() const noexcept { return reader_.load(std::memory_order_relaxed) != nullptr; }
  /// Whether the user left the way of reading it to the library.
  bool has_automatic_io() const noexcept;

  /// An error if it is missing, or is not the file that the manifest lists.
  const FileReader& reader() const;

 private:
  std::unique_ptr<const FileReader> open_listed() const;

  std::shared_ptr<const Origin> origin_;
  const ShardEntry* entry_ = nullptr;
  FileNumber side_file_ = kNoFile;
  std::shared_ptr<const Shard> cached_;
  // Without a lock, which fork could inherit. Owned if `entry_` or `cached_` is set.
  mutable std::atomic<const FileReader*> reader_ = nullptr;
};

/// One field, over all shards of a set.
struct StoredField {
  /// Its schema, open_width, encoding, entries and index_dtype.
  FieldInfo info;
  std::uint64_t size_bytes = 0;

  void add(const FieldShare& share);
};

/// The files behind a Dataset, with their samples numbered in turn. Safe on any thread.
class ShardSet {
 public:
  struct Contents {
    std::vector<std::shared_ptr<const Origin>> origins{};  ///< At least one.
    std::vector<std::shared_ptr<const Shard>> shards{};
    std::vector<StoredField> fields{};
    Digest digest{};
    std::string attributes{};
  };

  explicit ShardSet(Contents contents);

  const Contents& contents() const noexcept { return contents_; }
  std::int64_t samples() const noexcept { return starts_.back(); }
  /// Also for the position after the end shard.
  std::int64_t first_sample_of(std::size_t shard) const noexcept { return starts_[shard]; }
  /// False for a lone tensor of rank 1. Inside the library, that is one sample like any other.
  bool has_sample_axis() const noexcept {
    return contents_.origins.front()->head->metadata().has_sample_axis;
  }
  /// Whether any shard is.
  bool is_uncached() const noexcept { return is_uncached_; }
  bool is_remote() const noexcept { return is_remote_; }
  /// Opens the remote ones among shards `first` to `end` together, since each takes two requests.
  /// It throws only what does not concern the data.
  void open_remote_shards(std::size_t first, std::size_t end) const;
  /// For errors: the path that was opened, or the first of several and their number.
  std::string name() const;

  /// Opens the shard if need be.
  const FieldReader& reader(std::size_t field, std::size_t shard) const {
    const FieldReader* known =
        readers_[field * contents_.shards.size() + shard].load(std::memory_order_acquire);
    return known != nullptr ? *known : open_reader(field, shard);
  }
  /// Finds the file of each sample, and its row there. `rows` count from `first`, and must be in
  /// range.
  void locate(std::size_t field, Rows rows, std::int64_t first, SampleRef* out) const;
  /// Calls `take(reader, first, end)` for each shard's part of a range of samples.
  template <class Take>
  void for_each_part(std::size_t field, std::int64_t first, std::int64_t end,
                     const Take& take) const {
    if (is_remote_ && first < end) open_remote_shards(shard_of(first), shard_of(end - 1) + 1);
    while (first < end) {
      const std::size_t shard = shard_of(first);
      const std::int64_t stop = std::min(end, starts_[shard + 1]);
      take(reader(field, shard), first - starts_[shard], stop - starts_[shard]);
      first = stop;
    }
  }

  DiskWaitDetector& disk_waits(std::size_t field) const noexcept { return disk_waits_[field]; }
  /// Empty unless the set is one file.
  CheckedSamples& checked_samples(std::size_t field) const noexcept {
    return checked_samples_[field];
  }

 private:
  std::size_t shard_of(std::int64_t row) const noexcept;
  void open_together(std::vector<std::size_t> shards) const;
  const FieldReader& open_reader(std::size_t field, std::size_t shard) const;

  Contents contents_;
  std::vector<std::int64_t> starts_;
  // The shard of each row whose low `bucket_shift_` bits are 0; much faster than a binary search.
  std::vector<std::uint32_t> bucket_shards_;
  unsigned bucket_shift_ = 0;
  bool is_uncached_ = false;
  bool is_remote_ = false;
  mutable std::vector<std::atomic<const FieldReader*>> readers_;
  mutable std::vector<DiskWaitDetector> disk_waits_;
  mutable std::vector<CheckedSamples> checked_samples_;
};

}  // namespace spmap::detail
