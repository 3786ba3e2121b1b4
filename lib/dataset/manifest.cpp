#include "dataset/manifest.hpp"

#include <fcntl.h>

#include <algorithm>

#include "core/fail.hpp"
#include "core/schema.hpp"
#include "dataset/hints.hpp"
#include "dataset/manifest_draft.hpp"
#include "dataset/remote_commit.hpp"
#include "io/pending_file.hpp"
#include "layout/metadata.hpp"
#include "remote/scope.hpp"

namespace spmap::detail {
namespace {

/// None if the manifest cannot be read: a damaged dataset may be replaced, and its files then
/// stay.
std::vector<std::string> listed_files(const DirectoryLock& lock) {
  std::vector<std::string> names;
  try {
    const auto manifest = open_manifest(lock.directory(), lock.name(), {.map = false});
    if (manifest) names = listed_names(manifest->metadata());
  } catch (const Error& error) {
    if (error.code() == ErrorCode::io && error.system_error_number() != EACCES) throw;
  }
  std::erase_if(names, std::not_fn(is_listable_name));
  return names;
}

void note_outcome(const DirectoryLock& lock, std::span<const std::string> added) try {
  note_commit(lock.file());
  forget_unused(lock.file(), added);
} catch (const Error& error) {
  throw Error(error.code(), {.file = lock.name().string()},
              "it is written, but its lock file is not: " + error.cause(),
              error.system_error_number());
}

[[noreturn]] void refuse_other_fields(const Schema& before, const Schema& added) {
  const auto only_in = [](Schema these, const Schema& others) {
    std::erase_if(these, [&](const FieldSchema& field) { return find_field(others, field.name); });
    return these;
  };
  const Schema lacking = only_in(before, added);
  const Schema extra = only_in(added, before);
  std::string cause = "the schema differs: the samples";
  if (!lacking.empty())
    cause += fmt::format(" lack {}, which those before have", names_text(lacking));
  if (!lacking.empty() && !extra.empty()) cause += ", and";
  if (!extra.empty()) cause += fmt::format(" have {}, which those before lack", names_text(extra));
  const std::string field = lacking.size() == 1 && extra.empty() ? lacking[0].name : "";
  fail(ErrorCode::invalid_argument, {.field = field}, "{}", cause);
}

/// Null if `open` finds no such file.
template <class Open>
std::shared_ptr<const FileReader> manifest_from(const Open& open) {
  std::shared_ptr<const FileReader> manifest;
  try {
    manifest = open();
  } catch (const Error& error) {
    if (error.system_error_number() == ENOENT) return nullptr;
    throw;
  }
  if (!manifest->metadata().is_manifest) {
    fail(ErrorCode::corrupt, {.file = manifest->name()},
         "it is an ordinary spmap file, not a manifest");
  }
  return manifest;
}

}  // namespace

std::shared_ptr<const FileReader> open_manifest(const std::filesystem::path& directory,
                                                const std::filesystem::path& name,
                                                const Source::Access& access) {
  if (const RemoteOptions* const remote = remote_options_for(directory, {})) {
    return open_manifest(*std::make_shared<RemoteReader>(*remote), directory, access.allows_tail);
  }
  return manifest_from([&] {
    return std::make_shared<const FileReader>(directory / kManifestName,
                                              (name / kManifestName).string(), access, true);
  });
}

std::shared_ptr<const FileReader> open_manifest(RemoteReader& remote,
                                                const std::filesystem::path& url,
                                                bool allows_tail) {
  return manifest_from([&] {
    return std::make_shared<const FileReader>(remote.read_whole(url / kManifestName), allows_tail,
                                              true);
  });
}

std::shared_ptr<const Origin> open_directory(const DirectoryLock& lock) {
  return open_directory(lock.directory(), lock.name(), {.io = Io::pread}, 0);
}

void refuse_lost_manifest(const DirectoryLock& lock, std::span<const NewShard> added) {
  LockNotes notes;
  std::vector<std::string> strangers;
  if (lock.store() != nullptr) {
    strangers = find_remote_strangers(lock, added);
  } else {
    notes = LockNotes::read(lock.file());
    Metadata listing;
    for (const NewShard& shard : added) listing.shards.push_back({.name = shard.name});
    strangers = find_unlisted(lock.directory(), listing, notes).strangers;
  }
  if (!notes.has_had_commit && strangers.empty()) return;
  // A new manifest would hide the old shards.
  fail(ErrorCode::corrupt, {.file = lock.name().string()},
       "the dataset has lost its {}{}; put that back, or convert its shards, as a glob, to a new "
       "dataset{}",
       kManifestName, strangers.empty() ? "" : ", which would list " + in_quotes(strangers[0]),
       std::ranges::any_of(strangers, is_side_file_name) ? ", which lacks all updates" : "");
}

void merge_field(FieldInfo& field, const FieldInfo& other, bool appending) {
  const std::int64_t width = width_of(field.schema);
  const std::int64_t other_width = width_of(other.schema);
  const bool takes_any = appending && field.open_width;
  const bool narrower_is_open = width < other_width ? field.open_width : other.open_width;
  if (!same_but_for_width(field.schema, other.schema) ||
      (width != other_width && !takes_any && !narrower_is_open)) {
    fail(ErrorCode::invalid_argument,
         "the schema differs: field {} is {}, but {} in the samples before",
         in_quotes(field.schema.name), describe(other.schema), describe(field.schema));
  }
  if (other_width > width) field.schema.sample_shape[0] = other_width;
  field.open_width = takes_any || (field.open_width && other.open_width);
  field.schema.hints = join_hints(field.schema, other.schema, appending);
  if (field.schema.index_base) return;
  field.schema.index_base = other.schema.index_base;
  field.schema.internal.index_base_given_for = other.schema.internal.index_base_given_for;
}

void merge_fields(std::vector<FieldInfo>& fields, const std::vector<FieldInfo>& others,
                  bool appending) {
  const auto name_of_field = [](const FieldInfo& field) -> const std::string& {
    return field.schema.name;
  };
  if (!std::ranges::is_permutation(fields, others, {}, name_of_field, name_of_field)) {
    refuse_other_fields(Metadata{.fields = fields}.schema(), Metadata{.fields = others}.schema());
  }
  for (FieldInfo& field : fields) {
    merge_field(field, *std::ranges::find(others, field.schema.name, name_of_field), appending);
  }
}

void require_present(const DirectoryLock& lock, std::span<const NewShard> files) {
  if (lock.store() != nullptr) return require_uploaded(lock, files);
  for (const NewShard& shard : files) {
    const std::string name = (lock.name() / shard.name).string();
    const std::optional<File> file = File::try_open(lock.directory() / shard.name, O_RDONLY, name);
    if (!file) fail_system(name, "commit the shard", errno);
    if (file->regular_size() != shard.header.file_size) {
      fail(ErrorCode::corrupt, {.file = name}, "the shard was changed before it was committed");
    }
  }
}

void commit_change(DirectoryLock& lock, DatasetChange& change) {
  const bool is_local = lock.store() == nullptr;
  // In a store no lock keeps them there anyway, and each attempt to commit should be short.
  if (!is_local && !change.were_just_read) require_present(lock, change.shards);
  const auto edit =
      [&](const std::shared_ptr<const Origin>& old) -> std::unique_ptr<ManifestDraft> {
    if (change.append && !old) refuse_lost_manifest(lock, change.shards);
    auto draft = std::make_unique<ManifestDraft>(lock, change.append ? old : nullptr);
    if (!change.append && is_local) draft->retired = listed_files(lock);
    if (draft->waits_for_renumbering(change)) return nullptr;
    if (is_local) require_present(lock, change.shards);
    at_place({.file = lock.name().string()}, [&] { draft->add_samples(change); });
    return draft;
  };
  replace_manifest(lock, {change.sync, !change.append, edit, [&] { change.committed = true; }});
}

void replace_manifest(DirectoryLock& lock, const ManifestChange& change) {
  if (lock.store() != nullptr) return replace_remote_manifest(lock, change);
  const bool sync = change.sync;
  // The files' names must be on the disk before a manifest that lists them.
  if (sync) sync_directory(lock.directory());
  if (sync) sync_directory(directory_of(lock.directory()));
  NewFiles side_files(lock);
  lock.exclusively([&] {
    const std::unique_ptr<ManifestDraft> draft =
        change.edit(change.replaces ? nullptr : open_directory(lock));
    if (!draft) return;
    if (draft->write_side_files(side_files, sync) && sync) sync_directory(lock.directory());
    PendingFile pending(lock.directory() / kManifestName, (lock.name() / kManifestName).string());
    draft->write(pending.file());
    // While they are listed the notes mean nothing, so no kill leaves a retired file without one.
    note_unused(lock.file(), draft->retired);
    const auto note_if_published = [&] {
      if (!pending.is_published()) return;
      side_files.keep();
      change.on_commit();
    };
    try {
      pending.publish(sync);
    } catch (...) {
      note_if_published();
      throw;
    }
    note_if_published();
    note_outcome(lock, draft->added);
  });
}

}  // namespace spmap::detail
