// Changes to a dataset directory that write no samples: committing the shards that other processes
// wrote, and removing the files that writers left behind.

#include "spmap/dataset_job.hpp"

#include <algorithm>

#include "core/fail.hpp"
#include "dataset/manifest.hpp"
#include "layout/metadata.hpp"
#include "spmap/progress.hpp"

namespace spmap {

class DatasetJob::Impl {
 public:
  Impl(const std::filesystem::path& directory, const WriteOptions& options)
      : lock_(directory, detail::DirectoryLock::Purpose::create),
        settings_{
            .append = options.append, .sync = options.sync, .attributes = options.attributes} {
    detail::check_attributes(options.attributes);
    if (options.append) settings_.began_with = detail::open_directory(lock_);
  }

  void commit(const std::vector<std::string>& shards) {
    change_ = settings_;
    for (const std::string& name : shards) {
      add_shard(name);
      ProgressScope::report({"committing", change_.shards.size(), shards.size()});
    }
    detail::commit_change(lock_, change_);
  }

  bool committed() const noexcept { return change_.committed; }

 private:
  /// A job's writers leave their names and attributes in their last shards.
  void add_shard(const std::string& name) {
    using namespace detail;
    if (name.find('/') != std::string::npos) {
      fail(ErrorCode::invalid_argument, {.file = lock_.name().string()},
           "the shard {} must be a name within the directory", in_quotes(name));
    }
    const ErrorPlace place{.file = (lock_.name() / name).string()};
    const FileReader file(lock_.directory() / name, place.file, {.map = false}, true);
    const Metadata& metadata = file.metadata();
    if (metadata.is_manifest || !metadata.has_sample_axis) {
      fail(ErrorCode::invalid_argument, place, "it has no samples, so it cannot be a shard");
    }
    change_.shards.push_back({name, file.header(), metadata});
    if (change_.shards.size() == 1) merged_ = metadata.fields;
    change_.names.resize(merged_.size());
    std::vector<FieldNames> names;
    for (const FieldInfo& field : merged_) {
      const FieldInfo* own = metadata.find(field.schema.name);
      names.push_back(own == nullptr ? FieldNames() : file.read_names(*own));
    }
    at_place(place, [&] {
      // When appending, the dataset decides which widths may differ.
      if (!settings_.append) merge_fields(merged_, metadata.fields, false);
      for (std::size_t i = 0; i < names.size(); ++i) {
        merge_names(change_.names[i].columns, names[i].columns, "column");
        merge_names(change_.names[i].categories, names[i].categories, "category");
      }
      change_.attributes = merge_attributes(metadata.attributes, change_.attributes);
    });
  }

  detail::DirectoryLock lock_;
  detail::DatasetChange settings_;  // What each attempt to commit starts from.
  detail::DatasetChange change_;
  std::vector<detail::FieldInfo> merged_;
};

DatasetJob::DatasetJob(const std::filesystem::path& directory, const WriteOptions& options)
    : impl_(std::make_unique<Impl>(directory, options)) {}
DatasetJob::DatasetJob(DatasetJob&&) noexcept = default;
DatasetJob& DatasetJob::operator=(DatasetJob&&) noexcept = default;
DatasetJob::~DatasetJob() = default;

void DatasetJob::commit(const std::vector<std::string>& shards) {
  if (!impl_ || impl_->committed()) {
    detail::fail(ErrorCode::invalid_argument, "the job has been committed already");
  }
  impl_->commit(shards);
  impl_.reset();
}

std::vector<std::string> clean(const std::filesystem::path& directory) {
  using namespace detail;
  const auto require_manifest = [&] {
    auto manifest = open_manifest(directory, directory, {.map = false});
    if (manifest) return manifest;
    if (kind_of(directory) == PathKind::missing) fail_system(directory.native(), "open", ENOENT);
    fail(ErrorCode::format, {.file = directory.string()},
         "not a dataset: without a {} no file is known to be unused", kManifestName);
  };
  // No lock file is made in a foreign directory.
  if (kind_of(directory / kLockName) == PathKind::missing) require_manifest();
  const DirectoryLock lock(directory, DirectoryLock::Purpose::clean);
  const auto manifest = require_manifest();
  const LockNotes notes = LockNotes::read(lock.file());
  std::vector<std::string> leftovers =
      find_unlisted(directory, manifest->metadata(), notes).leftovers;
  // A power cut must not bring back an older manifest, which may list these files.
  if (!leftovers.empty()) sync_directory(directory);
  for (const std::string& name : leftovers) {
    const std::filesystem::path path = directory / name;
    if (!try_remove(path)) fail_system(path.native(), "remove", errno);
  }
  forget_unused(lock.file(), std::vector(notes.unused.begin(), notes.unused.end()));
  return leftovers;
}

}  // namespace spmap
