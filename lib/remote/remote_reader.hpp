#pragma once

// Files in a store, as sources.

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/threads.hpp"
#include "io/sector_memory.hpp"
#include "io/source.hpp"
#include "remote/range_cache.hpp"
#include "spmap/store.hpp"

namespace spmap::detail {

class Dispatcher;
struct RemoteFile;

/// What the remote files of one call to open() share. Safe on any thread, and after fork.
class RemoteReader : public std::enable_shared_from_this<RemoteReader> {
 public:
  struct Connection {
    RemoteOptions options;
    std::optional<RangeCache> cache{};
  };

  explicit RemoteReader(RemoteOptions options);
  ~RemoteReader();

  Store& store() const noexcept { return *connection_.options.store; }

  /// It reads the header. Errors are as for a local file's.
  std::shared_ptr<const Source> open(const std::string& url, bool allows_tail);
  /// All of one version of a file, in memory, so that it outlasts a replacement.
  std::shared_ptr<const Source> read_whole(const std::string& url);
  /// A file that a manifest lists. If the cache has it, it costs no request.
  std::shared_ptr<const Source> open_listed(const std::string& url, const FileContent& content,
                                            std::string_view what, bool allows_tail);

  /// Announces that nearly all will be read of the blocks that are read at all, or with
  /// `all_blocks` of the files, and that this comes to `size_bytes`. If the cache holds that, then
  /// while the result lives a request fetches the segment around its range, and with `all_blocks`
  /// the rest of its file follows.
  std::shared_ptr<const void> expect_whole_reads(std::uint64_t size_bytes, bool all_blocks);

 private:
  class Read;
  class FileSource;

  bool expects_whole_reads() const noexcept;
  std::weak_ptr<const void> whole_files_read() const;
  std::vector<std::byte> read_unknown(const std::string& url, ByteRange range);
  std::shared_ptr<const Source> open_known(RemoteFile file, std::uint64_t head_bytes);
  std::shared_ptr<const Source> make_source(RemoteFile file, std::vector<std::byte> head);

  Connection connection_;
  IdleSectorsKept idle_memory_;
  // What expect_whole_reads() has returned. Guarded by process_mutex<RemoteReader>().
  std::weak_ptr<const void> whole_blocks_read_;
  std::weak_ptr<const void> whole_files_read_;
  /// What reads may still take beyond their needs, to save later requests.
  std::atomic<std::int64_t> spare_bytes_ = 0;
  std::unique_ptr<ForkedAnew<Dispatcher>> dispatcher_;
};

}  // namespace spmap::detail
