// Changes to a dataset directory that write no samples: committing the shards that other processes
// wrote, and removing the files that writers left behind.

#include "spmap/dataset_job.hpp"

#include <algorithm>
#include <map>

#include "core/fail.hpp"
#include "core/threads.hpp"
#include "dataset/manifest.hpp"
#include "dataset/remote_commit.hpp"
#include "layout/metadata.hpp"
#include "remote/scope.hpp"
#include "spmap/progress.hpp"

namespace spmap {

class DatasetJob::Impl {
 public:
  Impl(const std::filesystem::path& directory, const WriteOptions& options)
      : lock_(directory, detail::DirectoryLock::Purpose::create),
        files_(lock_),
        settings_{
            .append = options.append, .sync = options.sync, .attributes = options.attributes} {
    detail::check_attributes(options.attributes);
    if (lock_.store() != nullptr) {
      settings_.began_with = detail::begin_remote_change(lock_, files_, options.append);
      settings_.were_just_read = true;
      files_.mark_job();
    } else if (options.append) {
      settings_.began_with = detail::open_directory(lock_);
    }
  }

  void commit(const std::vector<std::string>& shards) {
    change_ = settings_;
    // Opening a shard in a store is mostly waiting, so many are opened at once.
    const int at_once = lock_.store() == nullptr ? 1 : detail::kThreadsToWaitForStore;
    const RemoteOptions* const remote = detail::RemoteScope::current();
    std::vector<OpenedShard> opened(static_cast<std::size_t>(at_once));
    detail::OrderedTasks tasks(at_once, [&](std::int64_t i) {
      const detail::RemoteScope scope(remote == nullptr ? RemoteOptions() : *remote);
      opened[static_cast<std::size_t>(i % at_once)] =
          open_shard(shards[static_cast<std::size_t>(i)]);
    });
    for (std::int64_t i = 0; i < std::ssize(shards); ++i) {
      tasks.add(std::min(i + at_once, std::ssize(shards)) - tasks.added());
      tasks.finish_next();
      add_shard(std::move(opened[static_cast<std::size_t>(i % at_once)]));
      ProgressScope::report({"committing", change_.shards.size(), shards.size()});
    }
    detail::commit_change(lock_, change_);
    files_.keep_job();
  }

  bool committed() const noexcept { return change_.committed; }

 private:
  struct OpenedShard {
    detail::NewShard shard;
    std::map<std::string, detail::FieldNames> names;
  };

  OpenedShard open_shard(const std::string& name) const {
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
    OpenedShard opened{{name, file.header(), metadata}, {}};
    for (const FieldInfo& field : metadata.fields) {
      opened.names[field.schema.name] = file.read_names(field);
    }
    return opened;
  }

  /// A job's writers leave their names and attributes in their last shards.
  void add_shard(OpenedShard opened) {
    using namespace detail;
    const ErrorPlace place{.file = (lock_.name() / opened.shard.name).string()};
    const Metadata& metadata = change_.shards.emplace_back(std::move(opened.shard)).metadata;
    if (change_.shards.size() == 1) merged_ = metadata.fields;
    change_.names.resize(merged_.size());
    std::vector<FieldNames> names;
    names.reserve(merged_.size());
    for (const FieldInfo& field : merged_)
      names.push_back(std::move(opened.names[field.schema.name]));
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
  detail::NewFiles files_;          // Only the mark of a new dataset in a store.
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
  if (is_url(directory)) {
    fail(ErrorCode::invalid_argument, {.file = directory.string()},
         "cannot clean a URL: a store has no lock that would tell a leftover from the shard of a "
         "writer at work; see docs/remote-writing.md for how to free the room");
  }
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
