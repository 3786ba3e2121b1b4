#pragma once

// A file, buffer or dataset directory that was opened by name, and the way to the files that a
// directory's manifest lists.

#include <filesystem>
#include <memory>
#include <span>
#include <vector>

#include "io/file.hpp"
#include "read/file_reader.hpp"
#include "remote/remote_reader.hpp"
#include "spmap/dataset.hpp"

namespace spmap::detail {

/// Without a mapping, the files of a longer list share a few descriptors.
inline constexpr std::size_t kMostPinnedFiles = 16;

/// A side file of names has one field with this name, whose category names are the list.
inline constexpr const char* kNamesField = "names";

struct Origin {
  std::shared_ptr<const FileReader> head;  ///< The file itself, or the directory's manifest.
  std::filesystem::path name;              ///< As it was given; empty for a buffer.
  std::shared_ptr<const DirectoryAnchor> directory{};  ///< Null but for a local dataset.
  OpenOptions options{};
  std::filesystem::path absolute_name{};  ///< Of a dataset, which a copy may have replaced.
  /// Of a dataset: the manifest's, or the first of them if it was opened as it was before appends.
  std::span<const ShardEntry> shards{};
  Digest digest{};
  /// The side files that could be opened along with the manifest, or null in their place. An append
  /// or an update may retire one, and `clean` must not take it from a reader.
  std::vector<std::shared_ptr<const Source>> held_side_files{};
  std::shared_ptr<RemoteReader> remote{};  ///< Null unless it lies in a store.

  bool is_directory() const noexcept { return head->metadata().is_manifest; }

  // These are errors (corrupt) if the file is missing, or is not the one that the manifest lists.
  std::unique_ptr<const FileReader> open_shard(std::size_t shard) const;
  std::unique_ptr<const FileReader> open_side_file(FileNumber number) const;

  /// From a side file.
  Names read_names(FileNumber number) const;
  /// From wherever they are.
  FieldNames read_names(const FieldInfo& field) const;
};

/// How the options ask for a file to be read.
Source::Access access_for(const OpenOptions& options, bool pinned);

/// Null if `directory` has no manifest. Messages call the directory `name`. The side files are
/// pinned if there are at most `most_pinned`, and the manifest unless that is 0.
std::shared_ptr<const Origin> open_directory(const std::filesystem::path& directory,
                                             const std::filesystem::path& name,
                                             const OpenOptions& options,
                                             std::size_t most_pinned = kMostPinnedFiles);
/// The same for a folder of a store.
std::shared_ptr<const Origin> open_directory(const std::shared_ptr<RemoteReader>& remote,
                                             const std::filesystem::path& url,
                                             const OpenOptions& options);

}  // namespace spmap::detail
