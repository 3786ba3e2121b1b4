#include "remote/store_client.hpp"

#include <algorithm>
#include <atomic>
#include <utility>

#include "core/fail.hpp"

namespace spmap::detail {
namespace {

constexpr std::size_t kMostRequests = 256;
/// The limit on bytes moves between these, so that a slow link still ends requests in time.
constexpr std::uint64_t kLeastBytesUnderWay = 8 << 20;
constexpr std::uint64_t kMostBytesUnderWay = 64 << 20;
constexpr int kMostTimeouts = 3;
/// Each pause is twice the one before, so all of them take 6.4 s.
constexpr int kMostTries = 8;
constexpr std::chrono::milliseconds kFirstPause{50};
/// A request may wait its turn in a busy store, but not for more time limits than this.
constexpr int kTimeoutsInQueue = 4;

}  // namespace

void Doorbell::ring() {
  {
    const std::lock_guard lock(mutex_);
    if (std::exchange(has_rung_, true)) return;
  }
  rung_.notify_one();
}

bool Doorbell::wait_for(std::chrono::milliseconds longest) {
  std::unique_lock lock(mutex_);
  rung_.wait_for(lock, longest, [this] { return has_rung_; });
  return std::exchange(has_rung_, false);
}

/// One try. The store may keep it for any time, so it refers to nothing of the client.
class StoreClient::Request final : public RangeRequest {
 public:
  Request(std::string url, ByteRange range, std::shared_ptr<Doorbell> doorbell)
      : url_(std::move(url)),
        range_(range),
        doorbell_(std::move(doorbell)),
        bytes_(Array::allocate(DType::uint8, range.size())) {}

  const std::string& url() const noexcept override { return url_; }
  std::uint64_t offset() const noexcept override { return range_.first; }
  std::uint64_t size_bytes() const noexcept override { return range_.size(); }
  bool is_wanted() const noexcept override { return is_wanted_; }

  void append(std::span<const std::byte> bytes) noexcept override {
    if (is_answered()) return;
    if (bytes.size() > range_.size() - received_bytes_) {
      return fail(StoreFailure::permanent,
                  "the server sent more than the range that was asked for, so it cannot read by "
                  "range; copy the data to a local disk");
    }
    std::ranges::copy(bytes, bytes_.mutable_data() + received_bytes_);
    received_bytes_ += bytes.size();
  }
  void finish() noexcept override {
    is_answered_ = true;
    doorbell_->ring();
  }
  void fail(StoreFailure failure, std::string cause) noexcept override {
    if (is_answered()) return;
    failure_ = failure;
    cause_ = std::move(cause);
    finish();
  }

  void abandon() noexcept { is_wanted_ = false; }
  std::uint64_t received_bytes() const noexcept { return received_bytes_; }
  bool is_answered() const noexcept { return is_answered_; }
  // These are for a request that is answered.
  Array bytes() const { return bytes_.slice(0, received_bytes_); }
  std::optional<StoreFailure> failure() const noexcept { return failure_; }
  const std::string& cause() const noexcept { return cause_; }

 private:
  std::string url_;
  ByteRange range_;
  std::shared_ptr<Doorbell> doorbell_;
  Array bytes_;
  std::atomic<std::uint64_t> received_bytes_ = 0;
  std::optional<StoreFailure> failure_;
  std::string cause_;
  std::atomic<bool> is_answered_ = false;
  std::atomic<bool> is_wanted_ = true;
};

struct StoreClient::Job {
  std::string url;
  ByteRange range;
  std::function<bool()> is_wanted;
  std::function<void(Answer)> take;

  std::shared_ptr<Request> request{};  // Null during a pause.
  Clock::time_point sent{};            // During a pause, when it will be.
  Clock::time_point last_heard{};
  std::uint64_t seen_bytes = 0;
  int tries = 0;
  int timeouts = 0;
};

StoreClient::StoreClient(const RemoteOptions& options, std::shared_ptr<Doorbell> doorbell)
    : options_(options),
      doorbell_(std::move(doorbell)),
      most_bytes_under_way_(2 * kLeastBytesUnderWay) {}

StoreClient::~StoreClient() {
  for (const Job& job : jobs_) {
    if (job.request) job.request->abandon();
  }
}

bool StoreClient::has_room(bool urgent) const noexcept {
  const std::uint64_t halves = urgent ? 3 : 2;
  return jobs_.size() < kMostRequests * halves / 2 &&
         bytes_under_way_ < most_bytes_under_way_ * halves / 2;
}

void StoreClient::start(std::string url, ByteRange range, std::function<bool()> is_wanted,
                        std::function<void(Answer)> take) {
  bytes_under_way_ += range.size();
  send(jobs_.emplace_back(Job{std::move(url), range, std::move(is_wanted), std::move(take)}));
}

void StoreClient::send(Job& job) {
  job.request = std::make_shared<Request>(job.url, job.range, doorbell_);
  job.sent = job.last_heard = Clock::now();
  job.seen_bytes = 0;
  ++job.tries;
  try {
    options_.store->start_read(job.request);
  } catch (const std::exception& error) {
    job.request->fail(StoreFailure::permanent, error.what());
  }
}

void StoreClient::poll() {
  const Clock::time_point now = Clock::now();
  for (Job& job : jobs_) {
    const std::uint64_t bytes = job.request ? job.request->received_bytes() : job.seen_bytes;
    if (std::exchange(job.seen_bytes, bytes) != bytes) last_heard_ = job.last_heard = now;
  }
  for (auto next = jobs_.begin(); next != jobs_.end();) {
    const auto job = next++;
    const bool is_wanted = job->is_wanted();
    std::optional<Answer> answer = is_wanted ? follow(*job, now) : std::nullopt;
    if (is_wanted && !answer) continue;
    if (job->request) job->request->abandon();
    bytes_under_way_ -= job->range.size();
    const std::function<void(Answer)> take = std::move(job->take);
    jobs_.erase(job);
    if (!answer) continue;
    const bool is_large = answer->bytes.size() >= kLeastBytesUnderWay / 8;
    take(std::move(*answer));
    // Storing it took a while, so the caller first gets to start a request in its place.
    if (is_large) return doorbell_->ring();
  }
}

/// Empty while the job goes on.
std::optional<StoreClient::Answer> StoreClient::follow(Job& job, Clock::time_point now) {
  if (!job.request) {
    if (now >= job.sent) send(job);
    return std::nullopt;
  }
  if (job.request->is_answered()) {
    const std::shared_ptr<const Request> request = std::move(job.request);
    if (request->failure()) return retry_or_give_up(job, *request, now);
    most_bytes_under_way_ = std::clamp(now - job.sent < options_.timeout / 4
                                           ? most_bytes_under_way_ + 3 * job.range.size()
                                           : most_bytes_under_way_ / 2,
                                       kLeastBytesUnderWay, kMostBytesUnderWay);
    return Answer{request->bytes()};
  }
  if (now - std::max(job.sent, last_heard_) < options_.timeout &&
      now - job.last_heard < kTimeoutsInQueue * options_.timeout) {
    return std::nullopt;
  }
  job.request->abandon();
  if (++job.timeouts < kMostTimeouts) {
    send(job);
    return std::nullopt;
  }
  const std::string cause =
      fmt::format("cannot read: the request timed out {} times, after {:g} s without an answer",
                  kMostTimeouts, std::chrono::duration<double>(options_.timeout).count());
  return Answer{.error = Error(ErrorCode::io, {.file = job.url}, cause, ETIMEDOUT),
                .is_store_down = true};
}

std::optional<StoreClient::Answer> StoreClient::retry_or_give_up(Job& job, const Request& failed,
                                                                 Clock::time_point now) {
  const bool is_temporary = failed.failure() == StoreFailure::temporary;
  // A store may report its own time-outs as temporary, and those must not add up either.
  if (now - job.last_heard >= options_.timeout / 2) ++job.timeouts;
  if (is_temporary && job.tries < kMostTries && job.timeouts < kMostTimeouts) {
    job.sent = now + kFirstPause * (1 << (job.tries - 1));
    return std::nullopt;
  }
  std::string cause = "cannot read: " + escaped(failed.cause());
  if (is_temporary) cause += fmt::format(" (tried {} times)", job.tries);
  const int number = failed.failure() == StoreFailure::missing  ? ENOENT
                     : failed.failure() == StoreFailure::denied ? EKEYREJECTED
                     : is_temporary                             ? ECOMM
                                                                : EREMOTEIO;
  return Answer{.error = Error(ErrorCode::io, {.file = job.url}, std::move(cause), number),
                .is_store_down = is_temporary};
}

}  // namespace spmap::detail
