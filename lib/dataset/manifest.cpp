#include "dataset/manifest.hpp"

#include <fcntl.h>

#include <algorithm>
#include <map>
#include <unordered_set>

#include "core/fail.hpp"
#include "core/schema.hpp"
#include "dataset/column_data.hpp"
#include "dataset/column_merge.hpp"
#include "dataset/renumbering.hpp"
#include "io/pending_file.hpp"
#include "layout/metadata.hpp"
#include "write/block_writer.hpp"

namespace spmap::detail {
namespace {

/// The manifest that a change leads to.
class ManifestDraft {
 public:
  explicit ManifestDraft(const DirectoryLock& lock) : lock_(lock) {}

  void start_from(const std::shared_ptr<const FileReader>& old) {
    old_ = old;
    metadata_ = old->metadata();
    for (const FieldInfo& field : metadata_.fields) names_.push_back(old->read_names(field));
    appending_ = !metadata_.fields.empty();
  }

  void add_shard(const NewShard& shard) {
    const Metadata& added = shard.metadata;
    if (metadata_.fields.empty()) {
      for (const FieldInfo& field : added.fields) {
        metadata_.fields.push_back({.schema = field.schema, .open_width = field.open_width});
      }
      names_.resize(added.fields.size());
    }
    merge_fields(metadata_.fields, added.fields, appending_);
    ShardEntry entry{shard.name, added.samples, shard.header.file_size, shard.header.digest};
    for (const FieldInfo& field : metadata_.fields) {
      entry.fields.push_back(added.share_of(*added.find(field.schema.name)));
    }
    metadata_.samples += added.samples;
    metadata_.record_features |= added.record_features;
    metadata_.shards.push_back(std::move(entry));
  }

  /// Column data comes only from shards, so the digest, which chains them, covers it.
  void add_column_data(const NewShard& shard) {
    std::shared_ptr<const FileReader> file;
    for (const FieldInfo& field : shard.metadata.fields) {
      if (field.column_data == kNoBlock) continue;
      const std::string& name = field.schema.name;
      const std::uint64_t hash =
          shard.metadata.blocks[static_cast<std::size_t>(field.column_data)].table_hash;
      NewColumnData& known = column_data_[name];
      // The parts of a job mostly bring the same.
      if (known.merged && known.last_hash == hash) continue;
      known.last_hash = hash;
      if (!file) {
        file = std::make_shared<const FileReader>(lock_.directory() / shard.name,
                                                  (lock_.name() / shard.name).string(),
                                                  Source::Access{.map = false}, true);
      }
      if (!known.merged && old_) known.merged = read_column_data(old_, name);
      const std::optional<Dataset> added = read_column_data(file, name);
      if (!added || file->header().digest != shard.header.digest) {
        fail(ErrorCode::corrupt, {.file = file->name()},
             "the shard was changed before it was committed");
      }
      known.merged = !known.merged ? *added : at_place({.field = name}, [&] {
        return merge_column_data(*known.merged, *added);
      });
    }
  }

  void add_names(std::string_view field, const FieldNames& names) {
    FieldNames& known =
        names_[static_cast<std::size_t>(metadata_.find(field) - metadata_.fields.data())];
    at_place({.field = std::string(field)}, [&] {
      merge_names(known.columns, names.columns, "column");
      merge_names(known.categories, names.categories, "category");
    });
  }

  bool waits_for_renumbering(const DatasetChange& change) const {
    bool differs = false;
    for (std::size_t i = 0; change.can_renumber && i < change.names.size(); ++i) {
      const FieldInfo* field = metadata_.find(change.shards[0].metadata.fields[i].schema.name);
      if (field == nullptr) return false;
      const FieldNames& known = names_[static_cast<std::size_t>(field - metadata_.fields.data())];
      if (names_agree(known, change.names[i])) continue;
      if (!change.can_renumber(i, known)) return false;
      differs = true;
    }
    return differs;
  }

  void apply(const DatasetChange& change) {
    std::unordered_set<std::string> listed;
    for (const ShardEntry& shard : metadata_.shards) listed.insert(shard.name);
    for (const NewShard& shard : change.shards) {
      if (!listed.insert(shard.name).second) {
        fail(ErrorCode::invalid_argument, "the shard {} would be listed twice",
             in_quotes(shard.name));
      }
      at_place({.part = "shard " + in_quotes(shard.name)}, [&] { add_shard(shard); });
    }
    for (std::size_t i = 0; i < change.names.size(); ++i) {
      add_names(change.shards[0].metadata.fields[i].schema.name, change.names[i]);
    }
    for (const NewShard& shard : change.shards) add_column_data(shard);
    metadata_.attributes = merge_attributes(metadata_.attributes, change.attributes);
  }

  void write(const File& file) {
    SpillFile spill({});
    BlockWriter blocks(&file, spill, false, 1);
    for (std::size_t i = 0; i < names_.size(); ++i) {
      FieldInfo& field = metadata_.fields[i];
      const std::optional<Dataset>& changed = column_data_[field.schema.name].merged;
      blocks.add_names(names_[i], field);
      blocks.add_column_data(
          changed ? encode_column_data(*changed) : read_column_data_block(old_, field), field);
    }
    metadata_.piece_bytes = kPieceBytes;
    blocks.finish(metadata_);
  }

 private:
  struct NewColumnData {
    std::optional<Dataset> merged;  // Empty while it is as in the old manifest.
    std::uint64_t last_hash = 0;
  };

  const DirectoryLock& lock_;
  std::shared_ptr<const FileReader> old_;
  std::map<std::string, NewColumnData> column_data_;
  Metadata metadata_{.is_manifest = true};
  std::vector<FieldNames> names_;
  bool appending_ = false;
};

/// A shard that was removed or replaced since it was written must not enter the manifest.
void require_present(const DirectoryLock& lock, const NewShard& shard) {
  const std::string name = (lock.name() / shard.name).string();
  const std::optional<File> file = File::try_open(lock.directory() / shard.name, O_RDONLY, name);
  if (!file) fail_system(name, "commit the shard", errno);
  if (file->regular_size() != shard.header.file_size) {
    fail(ErrorCode::corrupt, {.file = name}, "the shard was changed before it was committed");
  }
}

constexpr std::string_view kShardSuffix = ".spmap";

/// Whether shard_name() could have made `name`.
bool is_shard_name(std::string_view name) {
  if (!name.ends_with(kShardSuffix)) return false;
  name.remove_suffix(kShardSuffix.size());
  const std::size_t dash = name.find_first_not_of("0123456789.");
  if (dash == std::string_view::npos || dash < 6 || name[dash] != '-') return false;
  name.remove_prefix(dash + 1);
  if (std::min(name.find_first_not_of("0123456789abcdef"), name.size()) != 16) return false;
  return name.size() == 16 ||
         (name[16] == '-' && name.find_first_not_of("0123456789", 17) == std::string_view::npos);
}

/// None if the manifest cannot be read: a damaged dataset may be replaced, and its shards then
/// stay.
std::vector<std::string> listed_shards(const DirectoryLock& lock) {
  std::vector<std::string> names;
  try {
    const auto manifest = open_manifest(lock.directory(), lock.name(), {.map = false});
    if (!manifest) return names;
    for (const ShardEntry& shard : manifest->metadata().shards) names.push_back(shard.name);
  } catch (const Error& error) {
    if (error.code() == ErrorCode::io && error.system_error_number() != EACCES) throw;
  }
  std::erase_if(names, std::not_fn(is_shard_name));
  return names;
}

void note_outcome(const DirectoryLock& lock, const DatasetChange& change) try {
  std::vector<std::string> added;
  added.reserve(change.shards.size());
  for (const NewShard& shard : change.shards) added.push_back(shard.name);
  note_commit(lock.file());
  forget_unused(lock.file(), added);
} catch (const Error& error) {
  throw Error(error.code(), {.file = lock.name().string()},
              "it is written, but its lock file is not: " + error.cause(),
              error.system_error_number());
}

}  // namespace

std::shared_ptr<const FileReader> open_manifest(const std::filesystem::path& directory,
                                                const std::filesystem::path& name,
                                                const Source::Access& access) {
  std::shared_ptr<const FileReader> manifest;
  try {
    manifest = std::make_shared<const FileReader>(directory / kManifestName,
                                                  (name / kManifestName).string(), access, true);
  } catch (const Error& error) {
    if (error.system_error_number() == ENOENT) return nullptr;
    throw;
  }
  if (!manifest->metadata().is_manifest) {
    fail(ErrorCode::corrupt, {.file = (name / kManifestName).string()},
         "it is an ordinary spmap file, not a manifest");
  }
  return manifest;
}

std::shared_ptr<const FileReader> open_manifest_to_append(const DirectoryLock& lock,
                                                          std::span<const NewShard> added) {
  if (auto manifest = open_manifest(lock.directory(), lock.name(), {.map = false})) return manifest;
  const LockNotes notes = LockNotes::read(lock.file());
  Metadata listing;
  for (const NewShard& shard : added) listing.shards.push_back({.name = shard.name});
  const auto strangers = find_unlisted(lock.directory(), listing, notes).strangers;
  if (!notes.has_had_commit && strangers.empty()) return nullptr;
  // A new manifest would hide the old shards.
  fail(ErrorCode::corrupt, {.file = lock.name().string()},
       "the dataset has lost its {}{}; put that back, or convert its shards, as a glob, to a new "
       "dataset",
       kManifestName, strangers.empty() ? "" : ", which would list " + in_quotes(strangers[0]));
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
  if (field.schema.index_base) return;
  field.schema.index_base = other.schema.index_base;
  field.schema.index_base_given_for = other.schema.index_base_given_for;
}

void merge_fields(std::vector<FieldInfo>& fields, const std::vector<FieldInfo>& others,
                  bool appending) {
  const auto name_of_field = [](const FieldInfo& field) -> const std::string& {
    return field.schema.name;
  };
  if (!std::ranges::is_permutation(fields, others, {}, name_of_field, name_of_field)) {
    fail(ErrorCode::invalid_argument,
         "the schema differs: the fields are {}, but {} in the samples before",
         names_text(Metadata{.fields = others}.schema()),
         names_text(Metadata{.fields = fields}.schema()));
  }
  for (FieldInfo& field : fields) {
    merge_field(field, *std::ranges::find(others, field.schema.name, name_of_field), appending);
  }
}

void commit_change(DirectoryLock& lock, DatasetChange& change) {
  // The shards' names must be on the disk before a manifest that lists them.
  if (change.sync) sync_directory(lock.directory());
  if (change.sync) sync_directory(directory_of(lock.directory()));
  lock.exclusively([&] {
    ManifestDraft draft(lock);
    std::vector<std::string> replaced;
    if (!change.append) {
      replaced = listed_shards(lock);
    } else if (const auto old = open_manifest_to_append(lock, change.shards)) {
      draft.start_from(old);
      if (draft.waits_for_renumbering(change)) return;
    }
    for (const NewShard& shard : change.shards) require_present(lock, shard);
    at_place({.file = lock.name().string()}, [&] { draft.apply(change); });
    PendingFile pending(lock.directory() / kManifestName, (lock.name() / kManifestName).string());
    draft.write(pending.file());
    // While they are listed the notes mean nothing, so no kill leaves a replaced shard without one.
    note_unused(lock.file(), replaced);
    try {
      pending.publish(change.sync);
    } catch (...) {
      change.committed = pending.is_published();
      throw;
    }
    change.committed = true;
    note_outcome(lock, change);
  });
}

std::string shard_name(std::optional<std::int64_t> job_part, std::size_t number,
                       const Digest& digest, int attempt) {
  return fmt::format(
      "{}-{:016x}{}{}",
      job_part ? fmt::format("{:06}.{}", *job_part, number) : fmt::format("{:06}", number),
      digest.high, attempt == 0 ? "" : fmt::format("-{}", attempt), kShardSuffix);
}

UnlistedFiles find_unlisted(const std::filesystem::path& directory, const Metadata& manifest,
                            const LockNotes& notes) {
  std::unordered_set<std::string_view> used;
  for (const ShardEntry& shard : manifest.shards) used.insert(shard.name);
  UnlistedFiles files;
  for (std::string& name : list_directory(directory)) {
    if (used.contains(name) || !(is_shard_name(name) || is_temporary_name(name))) continue;
    const bool is_leftover = is_temporary_name(name) || notes.unused.contains(name);
    (is_leftover ? files.leftovers : files.strangers).push_back(std::move(name));
  }
  return files;
}

}  // namespace spmap::detail
