#include "dataset/origin.hpp"

#include <algorithm>

#include "core/fail.hpp"
#include "core/schema.hpp"
#include "dataset/manifest.hpp"
#include "remote/scope.hpp"

namespace spmap::detail {
namespace {

/// Names and column data are small, and no array of the user's is mapped from them.
Source::Access access_to_labels(const OpenOptions& options, bool pinned) {
  Source::Access access = access_for(options, pinned);
  access.copy_on_write = access.direct = false;
  return access;
}

Source::Access access_to(const ShardEntry& file, const OpenOptions& options, bool pinned) {
  return (file.fields.empty() ? access_to_labels : access_for)(options, pinned);
}

std::unique_ptr<const FileReader> open_listed(const Origin& origin, const ShardEntry& entry,
                                              const std::shared_ptr<const Source>& held,
                                              std::string_view what) {
  const ErrorPlace place{.file = (origin.name / entry.name).string()};
  const OpenOptions& options = origin.options;
  std::unique_ptr<const FileReader> file;
  try {
    if (held) {
      file = std::make_unique<const FileReader>(held, options.verify);
    } else if (origin.remote) {
      const bool allows_tail = options.allow_trailing_bytes;
      file = std::make_unique<const FileReader>(
          origin.remote->open_listed(place.file, {entry.digest, entry.size_bytes}, what,
                                     allows_tail),
          allows_tail, true);
    } else {
      std::filesystem::path path = origin.directory->path() / entry.name;
      if (kind_of(path) == PathKind::missing) path = origin.absolute_name / entry.name;
      file = std::make_unique<const FileReader>(path, place.file, access_to(entry, options, false),
                                                options.verify);
    }
  } catch (const Error& error) {
    // The manifest says that it is an spmap file, so anything else there is damage.
    if (error.code() == ErrorCode::format)
      throw Error(ErrorCode::corrupt, error.place(), error.cause());
    if (error.system_error_number() != ENOENT) throw;
    fail(ErrorCode::corrupt, place, "the {} is missing, though the manifest lists it", what);
  }
  if (file->header().digest != entry.digest || file->header().file_size != entry.size_bytes) {
    fail(ErrorCode::corrupt, place,
         "it is not the {} that the manifest lists: its digest is {}, not {}", what,
         file->header().digest.hex(), entry.digest.hex());
  }
  return file;
}

void require_as_listed(const FileReader& file, bool holds) {
  if (holds) return;
  fail(ErrorCode::corrupt, {.file = file.name()},
       "its schema or samples differ from those in the manifest");
}

bool has_samples_of(const Metadata& file, const ShardEntry& entry) {
  return !file.is_manifest && file.has_sample_axis && file.samples == entry.samples;
}

bool has_share(const Metadata& file, const FieldSchema& expected, const FieldShare& share) {
  const FieldInfo* field = file.find(expected.name);
  return field != nullptr && same_but_for_width(field->schema, expected) &&
         file.share_of(*field) == share;
}

/// Takes the first shards that give the digest which the options ask for, or else all.
void choose_shards(Origin& origin) {
  const Metadata& manifest = origin.head->metadata();
  std::size_t count = manifest.update ? static_cast<std::size_t>(manifest.update->shards) : 0;
  if (manifest.update) origin.digest = manifest.update->digest;
  const std::string& wanted = origin.options.digest;
  while (count < manifest.shards.size() && (wanted.empty() || origin.digest.hex() != wanted)) {
    origin.digest = origin.digest.followed_by(manifest.shards[count++].digest);
  }
  origin.shards = std::span(manifest.shards).first(count);
}

/// Whether it could open all. For one that it could not, the first read reports why.
bool hold_side_files(Origin& origin, std::size_t most_pinned) {
  const std::span<const ShardEntry> files = origin.head->metadata().side_files();
  const bool pinned = files.size() <= most_pinned;
  for (const ShardEntry& file : files) {
    std::shared_ptr<const Source>& held = origin.held_side_files.emplace_back();
    try {
      held = open_source(origin.directory->path() / file.name, (origin.name / file.name).string(),
                         access_to(file, origin.options, pinned), [](const Source&) {});
    } catch (const Error&) {
      continue;
    }
    if (held->size_bytes() != file.size_bytes) held.reset();
  }
  return std::ranges::count(origin.held_side_files, nullptr) == 0;
}

}  // namespace

Source::Access access_for(const OpenOptions& options, bool pinned) {
  return {.map = options.io == Io::mmap || options.io == Io::automatic,
          .copy_on_write = options.copy_on_write,
          .pinned = pinned,
          .allows_tail = options.allow_trailing_bytes,
          .direct = options.io == Io::direct};
}

std::unique_ptr<const FileReader> Origin::open_shard(std::size_t shard) const {
  const Metadata& manifest = head->metadata();
  const ShardEntry& entry = shards[shard];
  std::unique_ptr<const FileReader> file = open_listed(*this, entry, nullptr, "shard");
  const Metadata& found = file->metadata();
  const bool may_have_dropped_fields =
      manifest.update && static_cast<std::int64_t>(shard) < manifest.update->shards;
  require_as_listed(*file, has_samples_of(found, entry));
  require_as_listed(*file, may_have_dropped_fields || found.fields.size() == entry.fields.size());
  for (std::size_t i = 0; i < manifest.fields.size(); ++i) {
    const FieldInfo& field = manifest.fields[i];
    require_as_listed(*file,
                      !field.is_in_shard(shard) || has_share(found, field.schema, entry.fields[i]));
  }
  return file;
}

std::unique_ptr<const FileReader> Origin::open_side_file(FileNumber number) const {
  const Metadata& manifest = head->metadata();
  const ShardEntry& entry = manifest.side_file(number);
  std::unique_ptr<const FileReader> file =
      open_listed(*this, entry, held_side_files[static_cast<std::size_t>(number)], "side file");
  require_as_listed(*file, has_samples_of(file->metadata(), entry));
  for (const FieldInfo& field : manifest.fields) {
    require_as_listed(*file, field.files.values != number ||
                                 has_share(file->metadata(), field.schema, entry.fields[0]));
  }
  return file;
}

Names Origin::read_names(FileNumber number) const {
  const std::unique_ptr<const FileReader> file = open_side_file(number);
  const FieldInfo* field = file->metadata().find(kNamesField);
  require_as_listed(*file, field != nullptr);
  try {
    return file->read_names(*field, field->category_names);
  } catch (const Error& error) {
    // The caller knows whose names they are.
    throw Error(error.code(), {.file = file->name()}, error.cause(), error.system_error_number());
  }
}

FieldNames Origin::read_names(const FieldInfo& field) const {
  FieldNames names = head->read_names(field);
  at_place({.field = field.schema.name}, [&] {
    const FieldFiles& files = field.files;
    if (files.column_names != kNoFile) names.columns = read_names(files.column_names);
    if (files.category_names != kNoFile) names.categories = read_names(files.category_names);
  });
  return names;
}

std::shared_ptr<const Origin> open_directory(const std::filesystem::path& directory,
                                             const std::filesystem::path& name,
                                             const OpenOptions& options, std::size_t most_pinned) {
  if (const RemoteOptions* const remote = remote_options_for(directory, options.remote)) {
    return open_directory(std::make_shared<RemoteReader>(*remote), directory, options);
  }
  const auto anchor = std::make_shared<const DirectoryAnchor>(directory);
  for (Digest incomplete;;) {
    Origin origin{open_manifest(anchor->path(), name, access_to_labels(options, most_pinned > 0)),
                  name, anchor, options, absolute_path(directory)};
    if (!origin.head) return nullptr;
    // A commit and `clean` may both have come since the manifest was read.
    if (hold_side_files(origin, most_pinned) || origin.head->header().digest == incomplete) {
      choose_shards(origin);
      return std::make_shared<const Origin>(std::move(origin));
    }
    incomplete = origin.head->header().digest;
  }
}

std::shared_ptr<const Origin> open_directory(const std::shared_ptr<RemoteReader>& remote,
                                             const std::filesystem::path& url,
                                             const OpenOptions& options) {
  Origin origin{.head = open_manifest(*remote, url, options.allow_trailing_bytes),
                .name = url,
                .options = options,
                .remote = remote};
  if (!origin.head) return nullptr;
  // Nothing cleans a store, so side files can wait until they are read.
  origin.held_side_files.resize(origin.head->metadata().side_files().size());
  choose_shards(origin);
  return std::make_shared<const Origin>(std::move(origin));
}

}  // namespace spmap::detail
