#pragma once

// An input at a URL. It is downloaded to a scratch file without a name, and only as far as it is
// read: its first bytes tell its format, so the inputs of a conversion come one after another.

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>

#include "convert/input/input.hpp"
#include "remote/object_store.hpp"

namespace spmap::detail {

/// Every byte that it gives is from one version of the object; another version is an error (io,
/// ESTALE). Use it on the thread that called the library.
class RemoteInput : public std::enable_shared_from_this<RemoteInput> {
 public:
  /// Scratch files go beside `target`.
  RemoteInput(std::string url, std::filesystem::path target);

  std::unique_ptr<ByteSource> open();
  /// All of it. Errors name the URL.
  File open_seekable();
  /// Frees the copy, once its readers are gone. A later reader downloads it again.
  void release() noexcept { kept_.reset(); }

 private:
  struct Copy;
  class Reader;

  std::shared_ptr<const Copy> copy(bool whole);

  std::shared_ptr<ObjectStore> store_;
  std::string url_;
  std::filesystem::path target_;
  std::shared_ptr<const Copy> kept_;
  /// The store's word, and a hash of the first bytes for a store that has nothing to say.
  std::optional<std::string> version_;
};

}  // namespace spmap::detail
