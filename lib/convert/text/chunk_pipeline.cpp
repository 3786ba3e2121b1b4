#include "convert/text/chunk_pipeline.hpp"

#include <algorithm>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <system_error>
#include <thread>
#include <vector>

#include "core/threads.hpp"

namespace spmap::detail {
namespace {

// Beyond this many, the one thread that reads and delivers cannot keep up.
constexpr int kMaxParseThreads = 12;
constexpr std::size_t kSlotsPerThread = 4;
// The most that a byte of text becomes once parsed: "1 1\n" of a symmetric file is two entries.
constexpr std::size_t kGrowth = 16;

/// A ring of chunks. The calling thread reads and delivers, so progress, cancelling and the sink
/// stay on it, and it parses whenever it would otherwise wait.
class ChunkPipeline {
 public:
  ChunkPipeline(TextReader& reader, const ConvertOptions& options,
                const MakeChunkParser& make_parser)
      : reader_(reader),
        make_parser_(make_parser),
        threads_(std::min(thread_count(options.threads), kMaxParseThreads)),
        slots_(threads_ == 1 ? 1 : kSlotsPerThread * static_cast<std::size_t>(threads_)),
        chunk_bytes_(std::clamp<std::size_t>(options.memory_bytes / 8 / kGrowth / slots_.size(),
                                             4 << 10, 512 << 10)) {}
  ChunkPipeline(const ChunkPipeline&) = delete;
  ChunkPipeline& operator=(const ChunkPipeline&) = delete;

  ~ChunkPipeline() {
    {
      const std::lock_guard lock(mutex_);
      stopping_ = true;
    }
    chunk_read_.notify_all();
    for (std::thread& worker : workers_) worker.join();
  }

  void run() {
    for (;;) {
      while (has_room() && !at_end_) read_next();
      if (delivered_ == read_) break;
      deliver_next();
    }
    if (read_error_) std::rethrow_exception(read_error_);
  }

 private:
  struct Slot {
    TextChunk chunk;
    std::unique_ptr<ChunkParser> parser;
    std::exception_ptr error;
    bool parsed = false;
  };

  Slot& slot(std::size_t number) { return slots_[number % slots_.size()]; }

  // Very long lines make large chunks, of which fewer are held at once.
  bool has_room() const {
    return read_ - delivered_ < slots_.size() && held_bytes_ < 2 * slots_.size() * chunk_bytes_;
  }

  void read_next() {
    Slot& next = slot(read_);
    try {
      at_end_ = !reader_.next_chunk(next.chunk, chunk_bytes_);
    } catch (const Error&) {
      read_error_ = std::current_exception();
      at_end_ = true;
    }
    if (at_end_) return;
    if (!next.parser) next.parser = make_parser_();
    held_bytes_ += next.chunk.text.size();
    {
      const std::lock_guard lock(mutex_);
      next.parsed = false;
      ++read_;
    }
    chunk_read_.notify_one();
    if (read_ == 3) start_workers();  // A small file is not worth a thread.
  }

  void deliver_next() {
    Slot& next = slot(delivered_);
    std::unique_lock lock(mutex_);
    while (!next.parsed) {
      if (claimed_ < read_) {
        parse_next(lock);
      } else {
        chunk_parsed_.wait(lock);
      }
    }
    lock.unlock();
    if (next.error) std::rethrow_exception(next.error);
    next.parser->deliver(next.chunk);
    held_bytes_ -= next.chunk.text.size();
    if (next.chunk.buffer.size() > 4 * chunk_bytes_) next = Slot();
    ++delivered_;
  }

  void parse_next(std::unique_lock<std::mutex>& lock) {
    Slot& next = slot(claimed_++);
    lock.unlock();
    try {
      next.parser->parse(next.chunk);
    } catch (...) {
      next.error = std::current_exception();
    }
    lock.lock();
    next.parsed = true;
    chunk_parsed_.notify_one();
  }

  void start_workers() {
    try {
      for (int i = 1; i < threads_; ++i) workers_.emplace_back([this] { work(); });
    } catch (const std::system_error&) {
      return;  // The threads that did start do all the work.
    }
  }

  void work() {
    std::unique_lock lock(mutex_);
    for (;;) {
      chunk_read_.wait(lock, [&] { return stopping_ || claimed_ < read_; });
      if (stopping_) return;
      parse_next(lock);
    }
  }

  TextReader& reader_;
  const MakeChunkParser& make_parser_;
  int threads_;
  std::vector<Slot> slots_;
  std::size_t chunk_bytes_;

  // Used by the calling thread alone.
  std::size_t delivered_ = 0;
  std::size_t held_bytes_ = 0;
  bool at_end_ = false;
  std::exception_ptr read_error_;
  std::vector<std::thread> workers_;

  std::mutex mutex_;
  std::condition_variable chunk_read_;
  std::condition_variable chunk_parsed_;
  std::size_t read_ = 0;
  std::size_t claimed_ = 0;
  bool stopping_ = false;
};

}  // namespace

void parse_in_chunks(TextReader& reader, const ConvertOptions& options,
                     const MakeChunkParser& make_parser) {
  ChunkPipeline(reader, options, make_parser).run();
}

}  // namespace spmap::detail
