#include "dataset/remote_commit.hpp"

#include <algorithm>
#include <chrono>
#include <optional>
#include <random>
#include <thread>
#include <unordered_set>

#include "core/fail.hpp"
#include "core/threads.hpp"
#include "dataset/manifest_draft.hpp"
#include "spmap/progress.hpp"

namespace spmap::detail {
namespace {

std::string manifest_url(const DirectoryLock& lock) { return lock.directory() / kManifestName; }

void refuse_file_at(const DirectoryLock& lock) {
  std::string url = lock.directory();
  url.erase(url.find_last_not_of('/') + 1);
  if (unless_denied([&] { return lock.store()->read_version(url, 1); })) {
    refuse_file_as_directory(lock.name());
  }
}

struct ManifestVersion {
  bool exists = false;
  std::string tag{};
  /// Null if there is none, or if it is damaged and may be.
  std::shared_ptr<const Origin> dataset{};
};

/// The tag comes with the first bytes of the manifest, which prove that it is the one that was
/// read.
ManifestVersion read_manifest_version(const DirectoryLock& lock, bool may_be_damaged) {
  const auto read_version = [&] {
    return lock.store()->read_version(manifest_url(lock), sizeof(Header));
  };
  for (ConflictBackOff back_off(manifest_url(lock));;) {
    const std::optional<ObjectVersion> version = read_version();
    if (!version) return {};
    try {
      auto dataset = open_directory(lock);
      if (dataset && has_header(*version, dataset->head->header())) {
        return {true, version->tag, std::move(dataset)};
      }
    } catch (const Error& error) {
      if (!concerns_data(error)) throw;
      const std::optional<ObjectVersion> again = read_version();
      if (again && again->first_bytes == version->first_bytes) {
        if (!may_be_damaged || error.code() == ErrorCode::io) throw;
        return {true, version->tag};
      }
    }
    back_off.pause(version->tag);
  }
}

/// What shows that a manifest which was sent has been committed, also after others on top of it.
struct CommitTraces {
  Header header;
  /// The files that only it lists. No other writer knows their names.
  std::unordered_set<std::string> new_files;
  std::optional<Digest> update;

  bool are_in(const ManifestVersion& current) const {
    if (!current.dataset) return false;
    const FileReader& manifest = *current.dataset->head;
    const std::optional<UpdateInfo>& last_update = manifest.metadata().update;
    return manifest.header().digest == header.digest ||
           (update && last_update && last_update->digest == *update) ||
           std::ranges::any_of(listed_names(manifest.metadata()),
                               [&](const std::string& name) { return new_files.contains(name); });
  }
};

CommitTraces traces_of(const ManifestDraft& draft, const PendingFile& written,
                       const ManifestVersion& old) {
  const FileReader manifest(written.current_path(), written.file().name(), {.map = false}, false);
  CommitTraces traces{manifest.header(), {draft.added.begin(), draft.added.end()}, {}};
  if (!old.dataset) return traces;
  const Metadata& before = old.dataset->head->metadata();
  for (const std::string& name : listed_names(before)) traces.new_files.erase(name);
  const std::optional<UpdateInfo>& update = manifest.metadata().update;
  if (update && (!before.update || before.update->digest != update->digest)) {
    traces.update = update->digest;
  }
  return traces;
}

/// Appends and updates keep the shards. False if there was no shard to tell by.
bool was_replaced(const ManifestVersion& old, const ManifestVersion& current) {
  if (!old.dataset || !current.dataset) return false;
  const auto& before = old.dataset->head->metadata().shards;
  const auto& after = current.dataset->head->metadata().shards;
  return !before.empty() && (after.empty() || after.front().name != before.front().name);
}

class RemoteCommit {
 public:
  RemoteCommit(DirectoryLock& lock, const ManifestChange& change)
      : lock_(lock), change_(change), side_files_(lock) {}

  void run() {
    read_current();
    for (ConflictBackOff back_off(manifest_url(lock_));;) {
      const std::unique_ptr<ManifestDraft> draft = change_.edit(current_.dataset);
      if (!draft) return;
      draft->write_side_files(side_files_, false);
      const PendingListedFile manifest(lock_);
      draft->write(manifest.file());
      if (!current_.exists) refuse_file_at(lock_);
      sent_.push_back(traces_of(*draft, manifest, current_));
      if (!try_commit(manifest, back_off)) continue;
      // Those of earlier attempts go, unless it is not certain which attempt has succeeded.
      if (has_clear_answer_) {
        side_files_.keep_only(draft->added);
      } else {
        side_files_.keep();
      }
      change_.on_commit();
      lock_.set_may_have_committed(false);
      return;
    }
  }

 private:
  void read_current() {
    try {
      current_ = read_manifest_version(lock_, change_.replaces);
    } catch (const Error& error) {
      if (!change_.replaces || !sent_.empty() || error.system_error_number() != EKEYREJECTED) throw;
      is_conditional_ = false;
    }
  }

  /// If it returns false, `current_` is the version to begin again from.
  bool try_commit(const PendingFile& manifest, ConflictBackOff& back_off) {
    heed_interruptions();
    const bool was_open = lock_.may_have_committed();
    lock_.set_may_have_committed(true);
    UploadAnswer answer{};
    try {
      answer = upload(manifest);
      has_clear_answer_ = answer == UploadAnswer::accepted;
      if (has_clear_answer_) return true;
    } catch (const Error& error) {
      if (is_cancellation(error)) throw;
      if (!leaves_outcome_open(error)) {
        lock_.set_may_have_committed(was_open);
        throw;
      }
      if (find_own_commit()) return true;
      fail_without_answer(lock_.name(), error);
    }
    // The refusal may be that of a second request, whose first has taken effect. Once the manifest
    // has another version, none of ours can do so any more.
    const ManifestVersion old = current_;
    const std::string& tag = old.tag;
    back_off.pause(tag);
    if (find_own_commit()) return true;
    // A replacement lists none of our files, and yet may be a copy of them. Adding them again would
    // double their samples.
    if (answer == UploadAnswer::refused_when_sent_again && !change_.replaces &&
        was_replaced(old, current_)) {
      fail_without_answer(
          lock_.name(), Error(ErrorCode::io, {},
                              "an answer was lost, and the dataset was replaced meanwhile", ECOMM));
    }
    lock_.set_may_have_committed(current_.tag == tag);
    // Some stores refuse a condition that holds, and a replacement can do without.
    if (change_.replaces && current_.tag == tag) is_conditional_ = false;
    return false;
  }

  /// Reads the manifest again.
  bool find_own_commit() {
    try {
      read_current();
    } catch (const Error& error) {
      if (is_cancellation(error)) throw;
      fail_without_answer(lock_.name(), error);
    }
    return std::ranges::any_of(sent_,
                               [&](const CommitTraces& each) { return each.are_in(current_); });
  }

  /// A replacement needs no condition. It has one where it can, or an upload that is sent again
  /// after a lost answer would undo the appends that were made to it meanwhile.
  UploadAnswer upload(const PendingFile& manifest) const {
    ObjectStore& store = *lock_.store();
    if (is_conditional_ && (!current_.exists || !current_.tag.empty())) {
      try {
        return store.upload_if(manifest.current_path(), manifest_url(lock_), current_.tag);
      } catch (const Error& error) {
        if (!change_.replaces || error.system_error_number() != ENOTSUP) throw;
      }
    }
    if (!change_.replaces) {
      fail(ErrorCode::invalid_argument, {.file = manifest_url(lock_)},
           "the store gives it no version tag, which a conditional write needs");
    }
    store.upload(manifest.current_path(), manifest_url(lock_));
    return UploadAnswer::accepted;
  }

  DirectoryLock& lock_;
  const ManifestChange& change_;
  NewFiles side_files_;
  ManifestVersion current_;
  std::vector<CommitTraces> sent_;
  bool is_conditional_ = true;
  bool has_clear_answer_ = false;
};

}  // namespace

std::shared_ptr<const Origin> begin_remote_change(const DirectoryLock& lock, NewFiles& files,
                                                  bool append) {
  ObjectStore& store = *lock.store();
  const std::string beside = temporary_path(lock.directory());
  if (!append) {
    store.require_writable(beside);
    refuse_file_at(lock);
    if (!unless_denied([&] { return store.read_version(manifest_url(lock), 1); })) files.mark();
    return nullptr;
  }
  require_conditional_writes(store, lock.name(), beside, "append", false);
  refuse_file_at(lock);
  auto dataset = read_manifest_version(lock, false).dataset;
  if (dataset) return dataset;
  refuse_lost_manifest(lock, {});
  files.mark();
  return nullptr;
}

void require_conditional_writes(ObjectStore& store, const std::filesystem::path& name,
                                const std::string& url, std::string_view action, bool any_size) {
  const std::string reason = store.probe_conditions(url, any_size);
  if (reason.empty()) return;
  fail(ErrorCode::invalid_argument, {.file = name.string()},
       "cannot {} without a conditional write, since two writers could lose each other's changes, "
       "and {}; write the whole data anew, or change a local copy and upload that",
       action, reason);
}

std::vector<std::string> find_remote_strangers(const DirectoryLock& lock,
                                               std::span<const NewShard> added) {
  const auto find = [&] {
    std::vector<std::string> names;
    for (FolderEntry& entry : lock.store()->list(lock.directory())) {
      names.push_back(std::move(entry.name));
    }
    return without_marked_files(std::move(names));
  };
  std::vector<std::string> strangers = find();
  std::unordered_set<std::string_view> own;
  for (const NewShard& shard : added) own.insert(shard.name);
  std::erase_if(strangers, [&](const std::string& name) { return own.contains(name); });
  if (strangers.empty()) return {};
  // A listing takes a while, in which a writer may begin, or commit and remove its mark.
  const std::vector<std::string> again = find();
  std::erase_if(strangers,
                [&](const std::string& name) { return !std::ranges::binary_search(again, name); });
  if (lock.store()->read_version(manifest_url(lock), 1)) return {};
  return strangers;
}

void require_uploaded(const DirectoryLock& lock, std::span<const NewShard> files) {
  std::vector<std::string> urls;
  urls.reserve(files.size());
  for (const NewShard& file : files) urls.push_back(lock.directory() / file.name);
  const auto found =
      unless_denied([&] { return lock.store()->read_versions(urls, sizeof(Header)); });
  for (std::size_t i = 0; i < found.size(); ++i) {
    const std::optional<ObjectVersion>& version = found[i];
    if (!version) fail_system(urls[i], "commit the shard", ENOENT);
    if (!has_header(*version, files[i].header)) {
      fail(ErrorCode::corrupt, {.file = urls[i]}, "the shard was changed before it was committed");
    }
  }
}

void replace_remote_manifest(DirectoryLock& lock, const ManifestChange& change) {
  RemoteCommit(lock, change).run();
}

bool has_header(const ObjectVersion& version, const Header& header) {
  return std::ranges::equal(version.first_bytes, std::as_bytes(std::span(&header, 1)));
}

void ConflictBackOff::pause(const std::string& tag) {
  constexpr int kMostAttemptsAtOneTag = 8;
  attempts_at_last_tag_ = tag == std::exchange(last_tag_, tag) ? attempts_at_last_tag_ + 1 : 1;
  if (attempts_at_last_tag_ == kMostAttemptsAtOneTag) {
    throw Error(ErrorCode::io, {.file = url_},
                "the store's answers about its version contradict each other, as from a cache",
                EIO);
  }
  // At random, so that the writers who lost to the same one do not meet again.
  const unsigned steps = std::random_device()() % (2U << std::min(attempts_++, 6));
  for (unsigned i = 0; i < steps; ++i) {
    ProgressScope::report({"waiting for another writer", 0, 0});
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
}

void fail_without_answer(const std::filesystem::path& name, const Error& error) {
  throw Error(ErrorCode::io, {.file = name.string()},
              "it is not known whether the change is committed, so look before you repeat it: " +
                  error.cause(),
              error.system_error_number());
}

bool leaves_outcome_open(const Error& error) {
  return error.system_error_number() == ETIMEDOUT || error.system_error_number() == ECOMM;
}

}  // namespace spmap::detail
