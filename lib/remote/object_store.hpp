#pragma once

// What writers and converters need of a store beyond ranges: whole objects, listings, and
// conditional writes. It is not public. The binding fills it from fsspec.

#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/private_api.hpp"
#include "io/file.hpp"
#include "spmap/error.hpp"
#include "spmap/store.hpp"

namespace spmap::detail {

struct FolderEntry {
  std::string name;  ///< Without the folder's URL.
  PathKind kind = PathKind::regular;
};

/// The first bytes of an object and its version tag, from one answer, so that they belong together.
struct ObjectVersion {
  std::string tag;  ///< Empty if the store has none.
  std::vector<std::byte> first_bytes;
};

enum class UploadAnswer : std::uint8_t {
  accepted,
  refused,
  /// An earlier request of the same call got no answer, and may have taken effect.
  refused_when_sent_again,
};

struct Downloaded {
  /// All that the store tells of the object's version, such as its size and its tag.
  std::string version;
  bool is_whole = true;
};

/// Call it on the thread that called the library, never on one of the pool. Each call blocks, heeds
/// Ctrl-C, has a time limit, and tries again after a temporary failure. It fails with an Error (io)
/// that names the URL: ENOENT, or one that is_outage() knows. By default a call is refused.
class SPMAP_PRIVATE_API ObjectStore : public Store {
 public:
  /// The store of this thread's RemoteScope. Without one that is an ObjectStore, it is an error
  /// (invalid_argument) that names `url`.
  static std::shared_ptr<ObjectStore> current(const std::filesystem::path& url);

  /// `regular` for an object, or else `directory` if there are objects below the URL.
  virtual PathKind kind_of(const std::string& url);
  /// What lies directly in a folder, sorted by name; nothing if there is no such folder.
  virtual std::vector<FolderEntry> list(const std::string& url);
  /// Whether there is an object, by one request. One that is denied counts as missing, since that
  /// is how S3 answers for a missing object unless the caller may list the bucket.
  virtual bool has_object(const std::string& url);
  /// Writes one version of the object into the empty `file`: all of it, or its first `most_bytes`.
  virtual Downloaded download(const std::string& url, const File& file,
                              std::optional<std::uint64_t> most_bytes);
  /// Writes all that lies below the URL into the empty local `folder`.
  virtual void download_folder(const std::string& url, const std::filesystem::path& folder);

  /// Reads at most `size_bytes` of each, many at once. Empty where there is no such object.
  virtual std::vector<std::optional<ObjectVersion>> read_versions(
      const std::vector<std::string>& urls, std::size_t size_bytes);
  /// Whether any object lies below the URL, be there one at the URL itself or not.
  virtual bool has_folder(const std::string& url);
  /// An error, with the reason, unless the store takes an object at `url` from us. It leaves none.
  virtual void require_writable(const std::string& url);
  /// Replaces the object in one step. After an error it is whole, but may be the old or the new.
  virtual void upload(const std::filesystem::path& file, const std::string& url);
  /// Why upload_if() cannot be trusted beside `url`, or "" if it can. It tries that on an object of
  /// its own, which it removes. With `any_size`, it tries an upload in parts too.
  virtual std::string probe_conditions(const std::string& url, bool any_size);
  /// As upload(), but only while the object has the version `tag`, or for "" is missing.
  /// After ETIMEDOUT, ECOMM or an interruption, the upload may still take effect. A store that
  /// knows no conditions fails (ENOTSUP), or ignores them.
  virtual UploadAnswer upload_if(const std::filesystem::path& file, const std::string& url,
                                 const std::string& tag);
  /// For cleaning up, so it gives up soon. A missing object is no error.
  virtual void remove(const std::vector<std::string>& urls);
  /// Random digits that the client and the workers of one DatasetJob share; "" outside of a job.
  virtual std::string job_digits() { return {}; }

  std::optional<ObjectVersion> read_version(const std::string& url, std::size_t size_bytes) {
    return std::move(read_versions({url}, size_bytes).at(0));
  }
};

/// Returns `look()`, or if the store refuses that a default value. Credentials that may only write
/// are enough to replace data, as a drop box is on a disk.
template <class Look>
auto unless_denied(const Look& look) -> decltype(look()) {
  try {
    return look();
  } catch (const Error& error) {
    if (error.system_error_number() != EKEYREJECTED) throw;
    return {};
  }
}

/// An error unless a file may be published at `url`: the store takes it, and no folder is there.
void require_place_for_file(ObjectStore& store, const std::string& url);

/// Publishes a finished local file at `url`, unless a dataset or another folder stands there.
/// PendingFile does this for a target that is a URL.
SPMAP_PRIVATE_API void publish_object(ObjectStore& store, const std::filesystem::path& file,
                                      const std::string& url);

}  // namespace spmap::detail
