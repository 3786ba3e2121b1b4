#include "dataset/shard_set.hpp"

#include <numeric>

#include "core/fail.hpp"
#include "core/schema.hpp"
#include "core/structure.hpp"
#include "core/threads.hpp"

namespace spmap::detail {

Shard::Shard(std::shared_ptr<const Origin> origin)
    : origin_(std::move(origin)), reader_(origin_->head.get()) {}

Shard::Shard(std::shared_ptr<const Origin> origin, const ShardEntry& entry)
    : origin_(std::move(origin)), entry_(&entry) {}

Shard::Shard(std::shared_ptr<const Origin> origin, FileNumber side_file)
    : origin_(std::move(origin)),
      entry_(&origin_->head->metadata().side_file(side_file)),
      side_file_(side_file) {}

Shard::Shard(std::shared_ptr<const Shard> cached)
    : origin_(cached->origin_), entry_(cached->entry_), cached_(std::move(cached)) {}

Shard::~Shard() {
  if (entry_ != nullptr || cached_) delete reader_.load();
}

bool Shard::is_uncached() const noexcept {
  if (cached_ || is_remote()) return true;
  return entry_ != nullptr ? origin_->options.io == Io::direct
                           : origin_->head->source().is_uncached();
}

bool Shard::has_automatic_io() const noexcept {
  return !origin_->name.empty() && origin_->options.io == Io::automatic && !is_uncached();
}

ShardInfo Shard::info() const {
  if (entry_ == nullptr) return {origin_->name, samples(), origin_->head->header().file_size};
  return {origin_->name / entry_->name, entry_->samples, entry_->size_bytes};
}

std::int64_t Shard::samples() const noexcept {
  return entry_ != nullptr ? entry_->samples : origin_->head->metadata().samples;
}

const Digest& Shard::digest() const noexcept {
  return entry_ != nullptr ? entry_->digest : origin_->head->header().digest;
}

const FileReader& Shard::reader() const {
  const FileReader* known = reader_.load(std::memory_order_acquire);
  if (known != nullptr) return *known;
  std::unique_ptr<const FileReader> opened =
      cached_ ? cached_->reader().reopen_direct() : open_listed();
  return reader_.compare_exchange_strong(known, opened.get()) ? *opened.release() : *known;
}

std::unique_ptr<const FileReader> Shard::open_listed() const {
  if (side_file_ != kNoFile) return origin_->open_side_file(side_file_);
  return origin_->open_shard(static_cast<std::size_t>(entry_ - origin_->shards.data()));
}

void StoredField::add(const FieldShare& share) {
  if (__builtin_add_overflow(info.entries, share.entries, &info.entries)) {
    fail(ErrorCode::corrupt, {.field = info.schema.name}, "it has more than 2^63 entries");
  }
  size_bytes += share.size_bytes;
  if (share.encoding == Encoding::packed) info.encoding = Encoding::packed;
  if (share.index_dtype == DType::int64) info.index_dtype = DType::int64;
}

ShardSet::ShardSet(Contents contents)
    : contents_(std::move(contents)),
      starts_{0},
      readers_(contents_.fields.size() * contents_.shards.size()),
      disk_waits_(contents_.fields.size()),
      checked_samples_(contents_.fields.size()) {
  for (StoredField& field : contents_.fields) {
    const FieldSchema& schema = field.info.schema;
    if (schema.kind != FieldKind::sparse || unit_size(schema) > kInt32Max) {
      field.info.index_dtype = DType::int64;
    }
  }
  for (const auto& shard : contents_.shards) {
    if (shard->samples() > kInt64Max - samples()) {
      fail(ErrorCode::invalid_argument, {.file = name()}, "there are more than 2^63 samples");
    }
    starts_.push_back(samples() + shard->samples());
    is_uncached_ = is_uncached_ || shard->is_uncached();
    is_remote_ = is_remote_ || shard->is_remote();
  }
  if (contents_.shards.size() < 2 || samples() == 0) return;
  const auto last_row = static_cast<std::uint64_t>(samples() - 1);
  while (last_row >> bucket_shift_ > 4 * contents_.shards.size()) ++bucket_shift_;
  std::uint32_t shard = 0;
  for (std::uint64_t bucket = 0; bucket <= last_row >> bucket_shift_; ++bucket) {
    while (static_cast<std::uint64_t>(starts_[shard + 1]) <= bucket << bucket_shift_) ++shard;
    bucket_shards_.push_back(shard);
  }
}

std::string ShardSet::name() const {
  const Origin& first = *contents_.origins.front();
  const std::string text = first.name.empty() ? first.head->name() : first.name.native();
  const std::size_t others = contents_.origins.size() - 1;
  return others == 0 ? text : fmt::format("{} (and {} more)", text, others);
}

std::size_t ShardSet::shard_of(std::int64_t row) const noexcept {
  if (bucket_shards_.empty()) return 0;
  std::size_t shard = bucket_shards_[static_cast<std::uint64_t>(row) >> bucket_shift_];
  shard += row >= starts_[shard + 1] ? 1 : 0;
  if (row < starts_[shard + 1]) return shard;
  // The bucket holds several small shards.
  return static_cast<std::size_t>(std::ranges::upper_bound(starts_, row) - starts_.begin()) - 1;
}

void ShardSet::locate(std::size_t field, Rows rows, std::int64_t first, SampleRef* out) const {
  if (contents_.shards.size() == 1) {
    const FieldReader* only = rows.empty() ? nullptr : &reader(field, 0);
    for (const std::int64_t row : rows) *out++ = {only, row - first};
    return;
  }
  if (is_remote_) {
    std::vector<std::size_t> closed;
    for (const std::int64_t row : rows) {
      const std::size_t shard = shard_of(row - first);
      if (!contents_.shards[shard]->is_open()) closed.push_back(shard);
    }
    open_together(std::move(closed));
  }
  for (const std::int64_t row : rows) {
    const std::size_t shard = shard_of(row - first);
    *out++ = {&reader(field, shard), row - first - starts_[shard]};
  }
}

void ShardSet::open_remote_shards(std::size_t first, std::size_t end) const {
  std::vector<std::size_t> shards(end - first);
  std::iota(shards.begin(), shards.end(), first);
  open_together(std::move(shards));
}

void ShardSet::open_together(std::vector<std::size_t> shards) const {
  std::ranges::sort(shards);
  shards.erase(std::unique(shards.begin(), shards.end()), shards.end());
  std::erase_if(shards, [this](std::size_t shard) {
    return contents_.shards[shard]->is_open() || !contents_.shards[shard]->is_remote();
  });
  if (shards.size() < 2) return;
  parallel_for(shards.size(), kThreadsToWaitForStore, [&](std::size_t i) {
    try {
      contents_.shards[shards[i]]->reader();
    } catch (const Error& error) {
      if (!concerns_data(error)) throw;  // Otherwise the read that needs it reports it.
    }
  });
}

const FieldReader& ShardSet::open_reader(std::size_t field, std::size_t shard) const {
  const FieldReader& found =
      contents_.shards[shard]->reader().field(contents_.fields[field].info.schema.name);
  readers_[field * contents_.shards.size() + shard].store(&found, std::memory_order_release);
  return found;
}

}  // namespace spmap::detail
