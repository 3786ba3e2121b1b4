#pragma once

// Descriptors for any number of files, within the process's limit.

#include <memory>

#include "io/file.hpp"

namespace spmap::detail {

/// A source's descriptor. Unpinned ones share a quarter of the process's descriptors, and the
/// oldest are closed to make room. Safe on any thread, but for unpin().
class ClosableFile {
 public:
  explicit ClosableFile(File file) : file_(std::make_shared<const File>(std::move(file))) {}
  ~ClosableFile();
  ClosableFile(const ClosableFile&) = delete;
  ClosableFile& operator=(const ClosableFile&) = delete;

  void unpin();
  /// Null if it has been closed. The file stays open while the result lives.
  std::shared_ptr<const File> get() const;
  /// Takes the file that was opened in place of the closed one, and returns it.
  std::shared_ptr<const File> reopened(File file) const;

 private:
  void keep_open(std::shared_ptr<const File> file) const;

  bool pinned_ = true;
  mutable std::shared_ptr<const File> file_;
};

}  // namespace spmap::detail
