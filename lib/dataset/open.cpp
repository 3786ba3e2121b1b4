// Opening files, directories and buffers as a Dataset. No sample is read, and a directory's shards
// are opened only when they are first read.

#include <algorithm>

#include "core/fail.hpp"
#include "core/schema.hpp"
#include "dataset/manifest.hpp"
#include "dataset/view.hpp"
#include "io/file.hpp"
#include "spmap/progress.hpp"

namespace spmap {
namespace detail {
namespace {

namespace fs = std::filesystem;

/// Without a mapping, the files of a longer list share a few descriptors.
constexpr std::size_t kMostPinnedFiles = 16;

ShardSet::Contents describe_origin(const std::shared_ptr<const Origin>& origin) {
  const Metadata& metadata = origin->head->metadata();
  ShardSet::Contents contents{
      .origins = {origin}, .attributes = metadata.attributes.empty() ? "{}" : metadata.attributes};
  contents.fields.reserve(metadata.fields.size());
  for (const FieldInfo& field : metadata.fields) {
    contents.fields.push_back({{.schema = field.schema, .open_width = field.open_width}});
  }
  return contents;
}

/// All samples and fields of what describe_origin() began.
Dataset all_of(ShardSet::Contents contents) {
  View view{std::make_shared<const ShardSet>(std::move(contents)), {}, {}};
  const std::int64_t samples = view.set->samples();
  view.rows = RowMap::range(0, samples);
  const std::shared_ptr<const Origin>& origin = view.set->contents().origins[0];
  view.fields.reserve(view.set->contents().fields.size());
  for (const StoredField& stored : view.set->contents().fields) {
    const std::size_t position = view.fields.size();
    ViewField& field =
        view.fields.emplace_back(ViewField{stored.info.schema, stored.info.index_dtype});
    field.parts.push_back({.set = view.set, .position = position, .end = samples});
    field.labels = Labels::stored_in(origin, origin->head->metadata().fields[position]);
    field.labels.width = width_of(field.schema);
  }
  return ViewAccess::dataset(std::move(view));
}

/// Gives a field that grew with later appends the width that it had with the first shards.
void narrow_to(std::span<const ShardEntry> shards, ShardSet::Contents& contents) {
  for (std::size_t i = 0; i < contents.fields.size(); ++i) {
    FieldSchema& schema = contents.fields[i].info.schema;
    if (schema.kind != FieldKind::sparse || schema.sample_shape.empty()) continue;
    schema.sample_shape[0] = 0;
    for (const ShardEntry& shard : shards) {
      schema.sample_shape[0] = std::max(schema.sample_shape[0], shard.fields[i].width);
    }
  }
}

Dataset open_directory(const fs::path& path, const OpenOptions& options, bool pinned) {
  auto anchor = std::make_shared<const DirectoryAnchor>(path);
  Source::Access access = access_for(options, pinned);
  access.copy_on_write = access.direct = false;
  auto manifest = open_manifest(anchor->path(), path, access);
  if (!manifest) {
    fail(ErrorCode::format, {.file = path.string()},
         "not a dataset: the directory has no {}; to read files as one, give a list or a glob",
         kManifestName);
  }
  const auto origin = std::make_shared<const Origin>(
      Origin{std::move(manifest), path, std::move(anchor), options, absolute_path(path)});
  const std::vector<ShardEntry>& entries = origin->head->metadata().shards;
  ShardSet::Contents contents = describe_origin(origin);
  for (const ShardEntry& entry : entries) {
    if (!options.digest.empty() && contents.digest.hex() == options.digest) {
      narrow_to(std::span(entries).first(contents.shards.size()), contents);
      break;
    }
    contents.shards.push_back(std::make_shared<const Shard>(origin, entry));
    contents.digest = contents.digest.followed_by(entry.digest);
    for (std::size_t i = 0; i < entry.fields.size(); ++i) contents.fields[i].add(entry.fields[i]);
  }
  return all_of(std::move(contents));
}

Dataset open_existing(const fs::path& path, const OpenOptions& options, bool pinned) {
  const Source::Access access = access_for(options, pinned);
  std::shared_ptr<const FileReader> file;
  try {
    file = std::make_shared<const FileReader>(path, path.string(), access, options.verify);
  } catch (const Error& error) {
    // Asking first would cost every file a system call.
    if (error.code() != ErrorCode::format || kind_of(path) != PathKind::directory) throw;
    return open_directory(path, options, pinned);
  }
  return open_file({.head = std::move(file), .name = path, .options = {.io = options.io}});
}

Dataset with_digest(Dataset data, const OpenOptions& options) {
  if (options.digest.empty() || data.digest() == options.digest) return data;
  fail(ErrorCode::corrupt, {.file = ViewAccess::view(data).set->name()},
       "its content has changed: the digest is {}, not {}", data.digest(), escaped(options.digest));
}

}  // namespace

Dataset open_file(Origin opened) {
  const auto origin = std::make_shared<const Origin>(std::move(opened));
  const Metadata& metadata = origin->head->metadata();
  if (metadata.is_manifest) {
    fail(ErrorCode::format, {.file = origin->head->name()},
         "it is the manifest of a dataset; open its directory");
  }
  ShardSet::Contents contents = describe_origin(origin);
  contents.shards.push_back(std::make_shared<const Shard>(origin));
  contents.digest = origin->head->header().digest;
  for (std::size_t i = 0; i < metadata.fields.size(); ++i) {
    contents.fields[i].add(metadata.share_of(metadata.fields[i]));
  }
  return all_of(std::move(contents));
}

}  // namespace detail

Dataset open(const std::filesystem::path& path, const OpenOptions& options) {
  using namespace detail;
  if (is_glob(path)) return open(std::vector{path}, options);
  return with_digest(open_existing(path, options, true), options);
}

Dataset open(const std::vector<std::filesystem::path>& paths, const OpenOptions& options) {
  using namespace detail;
  std::vector<std::filesystem::path> expanded;
  for (const std::filesystem::path& path : paths) {
    if (is_glob(path) && kind_of(path) == PathKind::missing) {
      std::ranges::move(expand_glob(path), std::back_inserter(expanded));
    } else {
      expanded.push_back(path);
    }
  }
  if (expanded.empty()) fail(ErrorCode::invalid_argument, "there are no paths to open");
  std::vector<Dataset> parts;
  for (const std::filesystem::path& path : expanded) {
    parts.push_back(open_existing(path, options, expanded.size() <= kMostPinnedFiles));
    if (expanded.size() > 1) ProgressScope::report({"opening", parts.size(), expanded.size()});
  }
  return with_digest(concatenate(parts), options);
}

Dataset restore(std::span<const std::byte> bytes, const OpenOptions& options,
                std::shared_ptr<const void> owner) {
  using namespace detail;
  if (reinterpret_cast<std::uintptr_t>(bytes.data()) % 16 != 0) {
    return restore(std::vector(bytes.begin(), bytes.end()), options);
  }
  auto file =
      std::make_shared<const FileReader>(buffer_source(bytes, std::move(owner)), options.verify);
  return with_digest(open_file({std::move(file), {}}), options);
}

Dataset restore(std::vector<std::byte>&& bytes, const OpenOptions& options) {
  static_assert(__STDCPP_DEFAULT_NEW_ALIGNMENT__ >= 16);
  const auto owner = std::make_shared<const std::vector<std::byte>>(std::move(bytes));
  return restore(*owner, options, owner);
}

}  // namespace spmap
