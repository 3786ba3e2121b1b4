#include "write/reserved_range.hpp"

#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/vfs.h>

#include "io/system_calls.hpp"

namespace spmap::detail {
namespace {

constexpr std::uint64_t kHugeFilePageBytes = std::uint64_t{2} << 20;
constexpr int kPopulateRead = 22;  // MADV_POPULATE_READ, which older headers lack.

/// Elsewhere reserving has a price: Btrfs stops compressing, and NFS would send us the zeros.
bool gains_from_reserving(int descriptor) {
  struct statfs system {};
  return fstatfs(descriptor, &system) == 0 &&
         (system.f_type == EXT4_SUPER_MAGIC || system.f_type == XFS_SUPER_MAGIC);
}

}  // namespace

ReservedRange::ReservedRange(const File& file, std::uint64_t first, std::uint64_t end) noexcept
    : descriptor_(file.descriptor()) {
  if (gains_from_reserving(descriptor_) &&
      system_calls().fallocate(descriptor_, static_cast<off_t>(first),
                               static_cast<off_t>(end - first)) == 0) {
    reserved_end_ = end;
  }
}

void ReservedRange::allocate_pages(const std::atomic<std::uint64_t>& written_bytes) const noexcept {
  std::uint64_t end = reserved_end_ / kHugeFilePageBytes * kHugeFilePageBytes;
  for (; end > written_bytes + 2 * kHugeFilePageBytes; end -= kHugeFilePageBytes) {
    // Only a mapping can ask for huge pages. It is never touched, so it cannot raise SIGBUS.
    void* const page = mmap(nullptr, kHugeFilePageBytes, PROT_READ, MAP_SHARED, descriptor_,
                            static_cast<off_t>(end - kHugeFilePageBytes));
    if (page == MAP_FAILED) return;
    const bool allocated = madvise(page, kHugeFilePageBytes, MADV_HUGEPAGE) == 0 &&
                           madvise(page, kHugeFilePageBytes, MADV_RANDOM) == 0 &&
                           madvise(page, kHugeFilePageBytes, kPopulateRead) == 0;
    munmap(page, kHugeFilePageBytes);
    if (!allocated) return;
  }
}

}  // namespace spmap::detail
