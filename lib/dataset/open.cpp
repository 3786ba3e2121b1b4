// Opening files, directories and buffers as a Dataset. No sample is read, and a directory's shards
// are opened only when they are first read.

#include <algorithm>

#include "core/fail.hpp"
#include "core/schema.hpp"
#include "core/threads.hpp"
#include "dataset/manifest.hpp"
#include "dataset/view.hpp"
#include "io/file.hpp"
#include "remote/scope.hpp"
#include "spmap/progress.hpp"

namespace spmap {
namespace detail {
namespace {

namespace fs = std::filesystem;

/// The files of an origin, as yet without shards or fields.
ShardSet::Contents contents_of(const std::shared_ptr<const Origin>& origin, const Digest& digest) {
  const std::string& attributes = origin->head->metadata().attributes;
  return {
      .origins = {origin}, .digest = digest, .attributes = attributes.empty() ? "{}" : attributes};
}

StoredField without_samples(const FieldInfo& field) {
  return {{.schema = field.schema, .open_width = field.open_width}};
}

/// Adds all samples of a field of `set`, which `described` tells of in the file or manifest.
void add_stored_field(View& view, const std::shared_ptr<const ShardSet>& set, std::size_t position,
                      const FieldInfo& described) {
  const FieldInfo& stored = set->contents().fields[position].info;
  ViewField& field = view.fields.emplace_back(ViewField{stored.schema, stored.index_dtype});
  field.parts.push_back({.set = set, .position = position, .end = set->samples()});
  field.labels = Labels::stored_in(set->contents().origins[0], described);
  field.labels.width = width_of(field.schema);
}

View all_samples_of(ShardSet::Contents contents) {
  View view{std::make_shared<const ShardSet>(std::move(contents)), {}, {}};
  view.rows = RowMap::range(0, view.set->samples());
  view.fields.reserve(view.set->contents().fields.size());
  return view;
}

/// A field of a directory, over its side file, if it has one, and the shards that follow that.
StoredField sum_shares(const Origin& origin, std::size_t position) {
  const Metadata& manifest = origin.head->metadata();
  const FieldInfo& field = manifest.fields[position];
  StoredField stored = without_samples(field);
  std::int64_t width = 0;
  const auto add = [&](const FieldShare& share) {
    stored.add(share);
    width = std::max(width, share.width);
  };
  if (field.files.values != kNoFile) add(manifest.side_file(field.files.values).fields[0]);
  for (const ShardEntry& shard : origin.shards.subspan(field.files.first_shard)) {
    add(shard.fields[position]);
  }
  // The appends that are left out may have widened it.
  const bool may_be_narrower = origin.shards.size() < manifest.shards.size() &&
                               field.schema.kind == FieldKind::sparse &&
                               !field.schema.sample_shape.empty();
  if (may_be_narrower) stored.info.schema.sample_shape[0] = width;
  return stored;
}

/// The files of a field that an update wrote. It shares the later shards with the other fields.
std::shared_ptr<const ShardSet> files_of_updated_field(const ShardSet::Contents& all,
                                                       std::size_t position) {
  const std::shared_ptr<const Origin>& origin = all.origins[0];
  const FieldFiles& files = origin->head->metadata().fields[position].files;
  ShardSet::Contents own{.origins = all.origins,
                         .shards = {std::make_shared<const Shard>(origin, files.values)},
                         .fields = {sum_shares(*origin, position)},
                         .digest = all.digest};
  own.shards.insert(own.shards.end(), all.shards.begin() + files.first_shard, all.shards.end());
  return std::make_shared<const ShardSet>(std::move(own));
}

/// Whether it starts as "s3:/bucket" does.
bool has_lost_slash(const fs::path& path) {
  const std::size_t colon = path.native().find(":/");
  return colon != std::string::npos && is_url(path.native().substr(0, colon) + "://");
}

Dataset open_existing(const fs::path& path, const OpenOptions& options, std::size_t most_pinned) {
  const Source::Access access = access_for(options, most_pinned > 0);
  std::shared_ptr<const FileReader> file;
  try {
    file = std::make_shared<const FileReader>(path, path.string(), access, options.verify);
  } catch (const Error& error) {
    if (error.system_error_number() == ENOENT && has_lost_slash(path)) {
      throw Error(error.code(), error.place(),
                  error.cause() + "; if it is a URL, it has lost a slash, as in a pathlib.Path",
                  ENOENT);
    }
    // Asking first would cost every file a system call.
    if (error.code() != ErrorCode::format || kind_of(path) != PathKind::directory) throw;
    if (const auto origin = open_directory(path, path, options, most_pinned))
      return dataset_in(origin);
    fail(ErrorCode::format, {.file = path.string()},
         "not a dataset: the directory has no {}; to read files as one, give a list or a glob",
         kManifestName);
  }
  return open_file({.head = std::move(file), .name = path, .options = {.io = options.io}});
}

/// A store has no folders to ask about, so this tries both. The name says which is likelier.
Dataset open_remote(const std::shared_ptr<RemoteReader>& remote, const fs::path& url,
                    const OpenOptions& options) {
  std::optional<Error> errors[2];  // As a file, and as a dataset.
  std::string absence;  // In the store's words, which tell a missing bucket from a missing key.
  const bool looks_like_file = url.extension() == ".spmap";
  for (const bool as_file : {looks_like_file, !looks_like_file}) {
    try {
      if (as_file && url.has_filename()) {
        const bool allows_tail = options.allow_trailing_bytes;
        auto file =
            std::make_shared<const FileReader>(remote->open(url, allows_tail), allows_tail, true);
        return open_file({.head = std::move(file), .name = url, .remote = remote});
      }
      const auto origin = as_file ? nullptr : open_directory(remote, url, options);
      if (origin) return dataset_in(origin);
    } catch (const Error& error) {
      const int number = error.system_error_number();
      const bool is_final = number == ECANCELED || number == ETIMEDOUT || number == ECOMM ||
                            (error.code() != ErrorCode::io && error.code() != ErrorCode::format);
      if (is_final) throw;
      if (number != ENOENT) errors[as_file ? 0 : 1] = error;
      if (number == ENOENT) absence = fmt::format(" ({})", error.cause());
    }
  }
  for (const std::optional<Error>& error : errors) {
    if (error) throw Error(*error);
  }
  throw Error(ErrorCode::io, {.file = url.string()},
              fmt::format("cannot open: there is no such file, and no dataset's {} below it{}",
                          kManifestName, absence),
              ENOENT);
}

/// Adds what `path` stands for. If it is a URL, `remote` is made first, unless it is there.
void add_matches(const fs::path& path, const OpenOptions& options,
                 std::shared_ptr<RemoteReader>& remote, std::vector<fs::path>& matches) {
  std::vector<fs::path> found{path};
  if (const RemoteOptions* const remote_options = remote_options_for(path, options.remote)) {
    if (!remote) remote = std::make_shared<RemoteReader>(*remote_options);
    found = in_natural_order(path, remote->store().expand(path));
  } else if (is_url(path) && kind_of(path) == PathKind::missing) {
    throw Error(ErrorCode::io, {.file = path.string()},
                "a URL needs a store: the Python package reads it, with spmap[remote], and a C++ "
                "program gives one in OpenOptions::remote",
                ENOENT);
  } else if (is_glob(path) && kind_of(path) == PathKind::missing) {
    found = expand_glob(path);
  }
  std::ranges::move(found, std::back_inserter(matches));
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
  ShardSet::Contents contents = contents_of(origin, origin->head->header().digest);
  contents.shards.push_back(std::make_shared<const Shard>(origin));
  contents.fields.reserve(metadata.fields.size());
  for (const FieldInfo& field : metadata.fields) {
    contents.fields.emplace_back(without_samples(field)).add(metadata.share_of(field));
  }
  View view = all_samples_of(std::move(contents));
  for (std::size_t i = 0; i < metadata.fields.size(); ++i) {
    add_stored_field(view, view.set, i, metadata.fields[i]);
  }
  return ViewAccess::dataset(std::move(view));
}

Dataset dataset_in(const std::shared_ptr<const Origin>& origin) {
  const std::vector<FieldInfo>& fields = origin->head->metadata().fields;
  ShardSet::Contents contents = contents_of(origin, origin->digest);
  for (const ShardEntry& entry : origin->shards) {
    contents.shards.push_back(std::make_shared<const Shard>(origin, entry));
  }
  for (std::size_t i = 0; i < fields.size(); ++i) {
    if (fields[i].files.values == kNoFile) contents.fields.push_back(sum_shares(*origin, i));
  }
  View view = all_samples_of(std::move(contents));
  for (std::size_t i = 0, in_shards = 0; i < fields.size(); ++i) {
    if (fields[i].files.values == kNoFile) {
      add_stored_field(view, view.set, in_shards++, fields[i]);
    } else {
      add_stored_field(view, files_of_updated_field(view.set->contents(), i), 0, fields[i]);
    }
  }
  return ViewAccess::dataset(std::move(view));
}

}  // namespace detail

Dataset open(const std::filesystem::path& path, const OpenOptions& options) {
  using namespace detail;
  if (is_glob(path) || is_url(path)) return open(std::vector{path}, options);
  return with_digest(open_existing(path, options, kMostPinnedFiles), options);
}

Dataset open(const std::vector<std::filesystem::path>& paths, const OpenOptions& options) {
  using namespace detail;
  std::vector<std::filesystem::path> expanded;
  std::shared_ptr<RemoteReader> remote;
  for (const std::filesystem::path& path : paths) add_matches(path, options, remote, expanded);
  if (expanded.empty()) fail(ErrorCode::invalid_argument, "there are no paths to open");
  std::vector<std::optional<Dataset>> from_store(remote ? expanded.size() : 0);
  parallel_for(from_store.size(), kThreadsToWaitForStore, [&](std::size_t i) {
    if (is_url(expanded[i])) from_store[i] = open_remote(remote, expanded[i], options);
  });
  std::vector<Dataset> parts;
  for (const std::filesystem::path& path : expanded) {
    parts.push_back(remote && is_url(path)
                        ? from_store[parts.size()].value()
                        : open_existing(path, options, kMostPinnedFiles / expanded.size()));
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
