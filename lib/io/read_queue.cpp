#include "io/read_queue.hpp"

#include <liburing.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <thread>
#include <utility>
#include <vector>

#include "core/threads.hpp"
#include "io/system_calls.hpp"
#include "spmap/progress.hpp"

namespace spmap::detail {
namespace {

constexpr unsigned kRingDepth = 256;
/// More would make the disk no faster, and urgent reads would wait behind them.
constexpr std::uint64_t kMostBytesInFlight = 16 << 20;
/// Linux reads less than 2 GiB in one call.
constexpr std::uint64_t kMostRingReadBytes = 1 << 30;
constexpr int kMostPreadThreads = 32;

class ReadQueue;

/// Whoever carries it out shares it, so its memory lasts while the disk writes there. Never destroy
/// one under the queue's lock, since its memory and its file take other locks.
struct QueuedRead final : PendingRead {
  QueuedRead(ReadQueue& its_queue, std::shared_ptr<const DirectFile> its_file, SectorRange bytes)
      : queue(its_queue), file(std::move(its_file)), range(bytes) {}

  const std::byte* wait() override;

  ReadQueue& queue;
  std::shared_ptr<const DirectFile> file;
  SectorRange range;
  std::shared_ptr<std::byte> sectors;
  std::exception_ptr error;
  std::atomic<bool> is_done = false;
  bool is_awaited = false;  // Guarded by the queue's lock.
};
using QueuedReads = std::vector<std::shared_ptr<QueuedRead>>;

/// The reads that have not begun.
class Backlog {
 public:
  std::size_t size() const noexcept { return urgent_.size() + later_.size(); }
  void add(std::weak_ptr<QueuedRead> read, bool urgent) {
    (urgent ? urgent_ : later_).push_back(std::move(read));
  }
  /// The next that is still wanted, or null.
  std::shared_ptr<QueuedRead> take() noexcept {
    for (auto* reads : {&urgent_, &later_}) {
      while (!reads->empty()) {
        std::shared_ptr<QueuedRead> read = reads->front().lock();
        reads->pop_front();
        if (read) return read;
      }
    }
    return nullptr;
  }

 private:
  std::deque<std::weak_ptr<QueuedRead>> urgent_;
  std::deque<std::weak_ptr<QueuedRead>> later_;
};

/// An io_uring, for one thread.
class Ring {
 public:
  Ring() : setup_result_(io_uring_queue_init(kRingDepth, &ring_, 0)), works_(setup_result_ == 0) {
    if (works_) io_uring_ring_dontfork(&ring_);
    for (unsigned slot = 0; slot < kRingDepth; ++slot) free_slots_.push_back(slot);
  }
  /// No read may be in flight.
  ~Ring() {
    if (setup_result_ == 0) io_uring_queue_exit(&ring_);
  }
  Ring(const Ring&) = delete;
  Ring& operator=(const Ring&) = delete;

  /// Once false, it only finishes the reads that are in flight.
  bool works() const noexcept { return works_; }
  std::size_t reads_in_flight() const noexcept { return kRingDepth - free_slots_.size(); }
  std::uint64_t bytes_in_flight() const noexcept { return bytes_in_flight_; }

  /// Starts the reads, for which there must be room, or adds them to `failed`.
  void start(QueuedReads& reads, QueuedReads& failed) {
    // A descriptor must stay open until its read is submitted, and the process may have few.
    constexpr std::size_t kMostOpenFiles = 8;
    for (std::shared_ptr<QueuedRead>& read : reads) {
      if (!prepare(read)) failed.push_back(std::move(read));
      if (open_files_.size() == kMostOpenFiles) submit(failed);
    }
    submit(failed);
    reads.clear();
  }

  /// Waits for a read, but not for long, since new ones may come. Sorts out those that have ended.
  void collect(QueuedReads& done, QueuedReads& failed) {
    constexpr std::chrono::nanoseconds kLongestWait = std::chrono::milliseconds(1);
    io_uring_cqe* completion = nullptr;
    __kernel_timespec timeout{.tv_sec = 0, .tv_nsec = kLongestWait.count()};
    const int waited = works_ ? io_uring_wait_cqe_timeout(&ring_, &completion, &timeout) : 0;
    if (waited < 0 && waited != -ETIME && waited != -EINTR) works_ = false;
    if (!works_) std::this_thread::sleep_for(kLongestWait);
    while (io_uring_peek_cqe(&ring_, &completion) == 0 && completion != nullptr) {
      std::shared_ptr<QueuedRead> read = vacate(static_cast<unsigned>(completion->user_data));
      const ssize_t count = system_calls().finish_ring_read(
          read->sectors.get(), read->range.size_bytes(), static_cast<off_t>(read->range.offset()),
          completion->res);
      io_uring_cqe_seen(&ring_, completion);
      (read->range.is_read_by(count) ? done : failed).push_back(std::move(read));
    }
  }

 private:
  bool prepare(std::shared_ptr<QueuedRead>& read) {
    const std::uint64_t size_bytes = read->range.size_bytes();
    if (!works_ || size_bytes > kMostRingReadBytes) return false;
    std::shared_ptr<const File> file = read->file->try_open();
    if (!file) return false;
    try {
      read->sectors = allocate_sectors(size_bytes);
    } catch (const std::bad_alloc&) {
      return false;
    }
    io_uring_sqe* const entry = io_uring_get_sqe(&ring_);
    if (entry == nullptr) return false;
    io_uring_prep_read(entry, file->descriptor(), read->sectors.get(),
                       static_cast<unsigned>(size_bytes), read->range.offset());
    if (open_files_.empty() || open_files_.back() != file) open_files_.push_back(std::move(file));
    const unsigned slot = free_slots_.back();
    free_slots_.pop_back();
    entry->user_data = slot;
    prepared_slots_.push_back(slot);
    slots_[slot] = std::move(read);
    bytes_in_flight_ += size_bytes;
    return true;
  }

  void submit(QueuedReads& failed) {
    for (std::size_t next = 0; next < prepared_slots_.size();) {
      const int submitted = works_ ? io_uring_submit(&ring_) : 0;
      if (submitted > 0) {
        next += static_cast<std::size_t>(submitted);
      } else if (submitted != -EINTR) {
        works_ = false;  // So the kernel never sees the entries that are left.
        failed.push_back(vacate(prepared_slots_[next++]));
      }
    }
    prepared_slots_.clear();
    open_files_.clear();
  }

  std::shared_ptr<QueuedRead> vacate(unsigned slot) {
    free_slots_.push_back(slot);
    bytes_in_flight_ -= slots_[slot]->range.size_bytes();
    return std::move(slots_[slot]);
  }

  io_uring ring_{};
  int setup_result_;
  bool works_;
  std::array<std::shared_ptr<QueuedRead>, kRingDepth> slots_;
  std::vector<unsigned> free_slots_;
  std::vector<unsigned> prepared_slots_;
  std::vector<std::shared_ptr<const File>> open_files_;
  std::uint64_t bytes_in_flight_ = 0;
};

class ReadQueue {
 public:
  /// Never destroyed, since its threads may outlive every static object. A forked child gets a new
  /// one, and leaves its parent's ring and lock alone.
  static ReadQueue& of_this_process() {
    const std::lock_guard lock(process_mutex<ReadQueue>());
    static ReadQueue* queue = nullptr;
    if (queue == nullptr || queue->fork_depth_ != fork_depth()) queue = new ReadQueue(queue);
    return *queue;
  }

  void add(const std::shared_ptr<QueuedRead>& read, bool urgent) {
    Lock lock(mutex_);
    if (read->file->is_refused() || (!is_ring_running_ && Clock::now() < next_ring_attempt_)) {
      for_pread_.add(read, urgent);
      return start_pread_threads(lock);
    }
    for_ring_.add(read, urgent);
    const bool was_running = std::exchange(is_ring_running_, true);
    lock.unlock();
    if (was_running) return read_added_.notify_one();
    if (run_in_background([this] { serve_with_ring(); })) return;
    lock.lock();
    give_up_ring(lock);
  }

  void wait_for(QueuedRead& read) {
    constexpr std::chrono::milliseconds kCancelCheckInterval{50};
    Lock lock(mutex_);
    read.is_awaited = true;
    while (!read_done_.wait_for(lock, kCancelCheckInterval, [&] { return read.is_done.load(); })) {
      CancelScope::check();
    }
  }

 private:
  using Lock = std::unique_lock<std::mutex>;
  using Clock = std::chrono::steady_clock;

  explicit ReadQueue(const ReadQueue* of_parent) : of_parent_(of_parent) {}

  /// One thread submits all reads. The kernel cancels those of a thread that ends, and interrupts
  /// the submitter for each that is done, so it must not be a caller's.
  void serve_with_ring() {
    constexpr std::chrono::milliseconds kIdleTime{500};
    Ring ring;
    QueuedReads taken;
    QueuedReads done;
    QueuedReads failed;
    while (true) {
      Lock lock(mutex_);
      if (ring.reads_in_flight() == 0) {
        if (!ring.works()) return give_up_ring(lock);
        is_ring_running_ =
            read_added_.wait_for(lock, kIdleTime, [this] { return for_ring_.size() > 0; });
        if (!is_ring_running_) return;
      }
      for (std::uint64_t bytes = ring.bytes_in_flight();
           bytes < kMostBytesInFlight && ring.reads_in_flight() + taken.size() < kRingDepth;) {
        std::shared_ptr<QueuedRead> read = for_ring_.take();
        if (!read) break;
        bytes += read->range.size_bytes();
        taken.push_back(std::move(read));
      }
      lock.unlock();
      ring.start(taken, failed);
      if (ring.reads_in_flight() > 0) ring.collect(done, failed);
      if (!done.empty()) finish(done);
      if (!failed.empty()) {
        lock.lock();
        for (const auto& read : failed) for_pread_.add(read, true);
        start_pread_threads(lock);
      }
      done.clear();
      failed.clear();
    }
  }

  /// The cause may pass, as a lack of descriptors does, so a later read tries again.
  void give_up_ring(Lock& lock) {
    is_ring_running_ = false;
    next_ring_attempt_ = Clock::now() + std::chrono::seconds(10);
    QueuedReads left;
    while (std::shared_ptr<QueuedRead> read = for_ring_.take()) {
      for_pread_.add(read, false);
      left.push_back(std::move(read));
    }
    start_pread_threads(lock);
  }

  /// Releases the lock. If the system has no thread to give, the caller does the reads.
  void start_pread_threads(Lock& lock) {
    const int wanted = static_cast<int>(
        std::min<std::size_t>(for_pread_.size(), kMostPreadThreads - pread_threads_));
    pread_threads_ += wanted;
    lock.unlock();
    for (int i = 0; i < wanted; ++i) {
      if (!run_in_background([this] { serve_with_pread(); })) serve_with_pread();
    }
  }

  void serve_with_pread() {
    while (true) {
      Lock lock(mutex_);
      std::shared_ptr<QueuedRead> read = for_pread_.take();
      pread_threads_ -= read ? 0 : 1;
      lock.unlock();
      if (!read) return;
      try {
        if (!read->sectors) read->sectors = allocate_sectors(read->range.size_bytes());
        read->file->read_now(read->range, read->sectors.get());
      } catch (...) {
        read->error = std::current_exception();
      }
      finish({&read, 1});
    }
  }

  /// The reads let go of their files first, so that a reader who has waited can close them.
  void finish(std::span<const std::shared_ptr<QueuedRead>> reads) {
    for (const auto& read : reads) read->file.reset();
    bool is_any_awaited = false;
    Lock lock(mutex_);
    for (const auto& read : reads) {
      read->is_done.store(true, std::memory_order_release);
      is_any_awaited = is_any_awaited || read->is_awaited;
    }
    lock.unlock();
    if (is_any_awaited) read_done_.notify_all();
  }

  [[maybe_unused]] const ReadQueue* of_parent_;  // Kept, so that leak checkers can reach it.
  std::uint64_t fork_depth_ = fork_depth();

  std::mutex mutex_;  // Guards all below.
  std::condition_variable read_added_;
  std::condition_variable read_done_;
  Backlog for_ring_;
  Backlog for_pread_;
  bool is_ring_running_ = false;
  Clock::time_point next_ring_attempt_;
  int pread_threads_ = 0;
};

const std::byte* QueuedRead::wait() {
  if (!is_done.load(std::memory_order_acquire)) queue.wait_for(*this);
  if (error) std::rethrow_exception(error);
  return sectors.get() + (range.first - range.offset());
}

}  // namespace

std::shared_ptr<PendingRead> queue_read(std::shared_ptr<const DirectFile> file, SectorRange range,
                                        bool urgent) {
  ReadQueue& queue = ReadQueue::of_this_process();
  auto read = std::make_shared<QueuedRead>(queue, std::move(file), range);
  queue.add(read, urgent);
  return read;
}

}  // namespace spmap::detail
