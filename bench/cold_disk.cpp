#include "cold_disk.hpp"

#include <fcntl.h>
#include <liburing.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>
#include <functional>
#include <memory>
#include <random>

#include "harness.hpp"

namespace spmap::bench {
namespace {

void read_at_depth(const std::filesystem::path& path, unsigned depth, unsigned read_bytes,
                   std::int64_t count, const std::function<std::uint64_t()>& next_offset) {
  constexpr std::size_t kHugePageBytes = 2 << 20;
  const std::size_t buffer_bytes =
      (std::size_t{depth} * read_bytes / kHugePageBytes + 1) * kHugePageBytes;
  const std::unique_ptr<char, void (*)(void*)> buffer(
      static_cast<char*>(std::aligned_alloc(kHugePageBytes, buffer_bytes)), std::free);
  require(buffer != nullptr, "there is memory for the reads");
  madvise(buffer.get(), buffer_bytes, MADV_HUGEPAGE);
  io_uring ring{};
  require(io_uring_queue_init(depth, &ring, 0) == 0, "io_uring is allowed");
  const std::unique_ptr<io_uring, void (*)(io_uring*)> close_ring(&ring, io_uring_queue_exit);
  const int descriptor = ::open(path.c_str(), O_RDONLY | O_DIRECT | O_CLOEXEC);
  require(descriptor >= 0, path.string() + " opens with O_DIRECT");

  std::int64_t started = 0;
  const auto start = [&](std::uint64_t slot) {
    if (started == count) return;
    ++started;
    io_uring_sqe* const entry = io_uring_get_sqe(&ring);
    io_uring_prep_read(entry, descriptor, buffer.get() + slot * read_bytes, read_bytes,
                       next_offset());
    entry->user_data = slot;
  };
  for (unsigned slot = 0; slot < depth; ++slot) start(slot);
  bool all_read = true;
  for (std::int64_t done = 0; done < count;) {
    const int submitted = io_uring_submit_and_wait(&ring, 1);
    require(submitted >= 0 || submitted == -EINTR, "io_uring takes the reads");
    for (io_uring_cqe* completion = nullptr; io_uring_peek_cqe(&ring, &completion) == 0; ++done) {
      all_read = all_read && completion->res > 0;
      start(completion->user_data);
      io_uring_cqe_seen(&ring, completion);
    }
  }
  close(descriptor);
  require(all_read, "the direct reads of " + path.string() + " succeed");
}

}  // namespace

void read_random_pages(const std::filesystem::path& path, std::int64_t count) {
  constexpr unsigned kPageBytes = 4096;
  std::mt19937_64 random(std::random_device{}());
  const std::uint64_t pages = std::filesystem::file_size(path) / kPageBytes;
  read_at_depth(path, 256, kPageBytes, count, [&] { return random() % pages * kPageBytes; });
}

void read_through_direct(const std::filesystem::path& path) {
  constexpr unsigned kReadBytes = 1 << 20;
  const auto count =
      static_cast<std::int64_t>((std::filesystem::file_size(path) - 1) / kReadBytes + 1);
  std::uint64_t next = 0;
  read_at_depth(path, 16, kReadBytes, count, [&] { return next++ * kReadBytes; });
}

}  // namespace spmap::bench
