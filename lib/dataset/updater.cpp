// An update first writes each new field to a file of its own, while other writers go on. Then it
// takes its turn, checks that the samples are still the same, and commits.

#include "dataset/updater.hpp"

#include <algorithm>

#include "core/fail.hpp"
#include "core/schema.hpp"
#include "dataset/destination.hpp"
#include "dataset/manifest_draft.hpp"
#include "dataset/remote_commit.hpp"
#include "dataset/update_file.hpp"
#include "dataset/view.hpp"
#include "remote/scope.hpp"

namespace spmap {
namespace detail {
namespace {

const Origin& origin_of(const Dataset& data) {
  return *ViewAccess::view(data).set->contents().origins[0];
}

/// Its manifest would take the new file for damage.
void refuse_listed_file(const std::filesystem::path& path) {
  const std::filesystem::path file = is_url(path) ? path : real_path(path);
  const std::filesystem::path directory = file.parent_path();
  if (!is_listable_name(file.filename().native())) return;
  const auto manifest = open_manifest(directory, directory, {.map = false});
  if (!manifest ||
      std::ranges::count(listed_names(manifest->metadata()), file.filename().string()) == 0)
    return;
  fail(ErrorCode::invalid_argument, {.file = path.string()},
       "it is part of the dataset {}; update that", escaped(directory.string()));
}

[[noreturn]] void refuse_glob(const std::filesystem::path& path) {
  fail(ErrorCode::invalid_argument, {.file = path.string()},
       "an update changes one file or directory, not a glob; convert the files to a dataset");
}

Dataset open_url_to_update(const std::filesystem::path& url) {
  const std::shared_ptr<ObjectStore> store = ObjectStore::current(url);
  if (store->expand(url) != std::vector{url.string()}) refuse_glob(url);
  Dataset stored = open(url);
  const bool is_file = !origin_of(stored).is_directory();
  if (is_file) refuse_listed_file(url);
  require_conditional_writes(*store, url, temporary_path(is_file ? url.parent_path() : url),
                             "update", is_file);
  return stored;
}

Dataset open_to_update(const std::filesystem::path& path) {
  if (is_url(path)) return open_url_to_update(path);
  refuse_url(path);
  const PathKind kind = kind_of(path);
  if (kind == PathKind::missing && is_glob(path)) refuse_glob(path);
  if (kind == PathKind::regular) refuse_listed_file(path);
  return open(path, {.io = Io::pread});
}

bool has_same_values(const Metadata& file, const FieldInfo& field, const Metadata& other_file,
                     const FieldInfo& other) {
  const auto hash_of = [](const Metadata& metadata, BlockNumber block) {
    return block == kNoBlock ? 0 : metadata.blocks[static_cast<std::size_t>(block)].table_hash;
  };
  return std::ranges::all_of(
      std::array{&FieldInfo::pointers, &FieldInfo::indices, &FieldInfo::values},
      [&](auto block) { return hash_of(file, field.*block) == hash_of(other_file, other.*block); });
}

/// A directory's samples are those of its shards. A file's are taken to be the same if its largest
/// field is still there, and no field has other values.
bool has_same_samples(const Origin& earlier, const Origin& now) {
  if (earlier.is_directory()) {
    return std::ranges::equal(earlier.shards, now.shards, {}, &ShardEntry::digest,
                              &ShardEntry::digest);
  }
  const Metadata& old = earlier.head->metadata();
  const Metadata& present = now.head->metadata();
  const auto largest = std::ranges::max_element(
      old.fields, {}, [&](const FieldInfo& field) { return old.share_of(field).size_bytes; });
  return old.samples == present.samples &&
         std::ranges::all_of(old.fields, [&](const FieldInfo& field) {
           const FieldInfo* other = present.find(field.schema.name);
           return other == nullptr ? &field != &*largest
                                   : has_same_values(old, field, present, *other);
         });
}

/// The first sample to which `given` gives a name that `stored` has for another.
std::optional<std::int64_t> find_moved_name(const Field& stored, const Field& given) {
  constexpr std::int64_t kStep = 1 << 16;
  if (stored.schema().content != Content::utf8 || given.schema().content != Content::utf8)
    return {};
  const auto hash = [](std::string_view name) { return checksum(std::as_bytes(std::span(name))); };
  std::vector<std::uint64_t> replaced;
  std::vector<std::pair<std::int64_t, std::uint64_t>> replacing;
  for (std::int64_t first = 0, samples = stored.shape()[0]; first < samples; first += kStep) {
    const Tensor old = stored.view(first, std::min(first + kStep, samples));
    const Tensor own = given.view(first, first + old.samples());
    for (std::int64_t i = 0; i < old.samples(); ++i) {
      if (old.string_at(i) == own.string_at(i)) continue;
      replaced.push_back(hash(old.string_at(i)));
      replacing.emplace_back(first + i, hash(own.string_at(i)));
    }
  }
  std::ranges::sort(replaced);
  for (const auto& [sample, name] : replacing) {
    if (std::ranges::binary_search(replaced, name)) return sample;
  }
  return {};
}

}  // namespace

class Updater::Impl {
 public:
  Impl(const std::filesystem::path& path, bool sync)
      : path_(path), sync_(sync && !is_url(path)), stored_(open_to_update(path)) {
    if (!origin_of(stored_).is_directory()) return;
    lock_.emplace(path, DirectoryLock::Purpose::write);
    files_.emplace(*lock_);
  }

  const Dataset& stored() const noexcept { return stored_; }

  /// `write` saves `samples` of the field as the plan says.
  void add(const std::string& name, std::int64_t samples, WriteOptions options,
           const std::function<void(WritePlan)>& write) {
    check_new_field(name, samples);
    options.encoding = encoding_for(name);
    options.sync = sync_ && lock_;
    options.attributes = "{}";
    const auto write_to = [&](const PendingFile& pending, const std::filesystem::path& beside) {
      ValuesFile values{pending.file()};
      write({.options = std::move(options),
             .path = path_,
             .scratch_target = beside,
             .values_file = &values});
      if (name == kSampleNameField && stored_.contains(name)) {
        moved_name_ =
            find_moved_name(stored_[name], open(pending.current_path(), {.io = Io::pread})[name]);
      }
      return NewField{.file = {"", values.written.header, std::move(values.written.metadata)},
                      .names = std::move(values.annotations.names[0]),
                      .column_data = values.annotations.column_data[0]};
    };
    if (lock_) {
      PendingListedFile pending(*lock_);
      NewField field = write_to(pending, unnamed_file(*lock_));
      if (sync_) pending.file().sync();
      const FileName file_name = FileName::of_side_file("field", field.file.header.digest);
      lock_->exclusively([&] { field.file.name = files_->add(pending, file_name); });
      added_.push_back(std::move(field));
    } else {
      const PendingFile pending(PendingFile::Unpublished(), path_);
      NewField field = write_to(pending, absolute_path(path_));
      // The mapping keeps the file, which is never published, and takes no descriptor.
      field.scratch = std::make_shared<const FileReader>(pending.current_path(), path_.string(),
                                                         Source::Access(), true);
      added_.push_back(std::move(field));
    }
  }

  void commit(const UpdateOptions& options) {
    if (added_.empty() && options.drop.empty() && options.column_data.empty() &&
        options.drop_column_data.empty() && options.attributes.empty()) {
      return;
    }
    // Alone they rename the samples. With other fields they show a table that was sorted anew.
    if (moved_name_ && added_.size() > 1 &&
        std::ranges::count(options.drop, kSampleNameField) == 0) {
      fail(ErrorCode::invalid_argument,
           {path_.string(), std::string(kSampleNameField), moved_name_},
           "it has the stored names in another order, but values are matched by position; put the "
           "rows in stored order, or to rename the samples give this field alone");
    }
    const auto plan_for = [&](const Dataset& now) {
      const bool has_items = !added_.empty() || !options.column_data.empty();
      if (has_items && !has_same_samples(origin_of(stored_), origin_of(now))) {
        refuse_changed_samples(path_);
      }
      require_same_columns(now, options);
      return plan_update(now, added_, options);
    };
    at_place({.file = path_.string()}, [&] {
      if (!lock_) return update_file(path_, sync_, plan_for);
      const auto edit = [&](const std::shared_ptr<const Origin>& now) {
        if (!now) refuse_changed_samples(path_);
        for (const NewField& field : added_) require_present(*lock_, {&field.file, 1});
        auto draft = std::make_unique<ManifestDraft>(*lock_, now);
        draft->apply(plan_for(dataset_in(now)));
        return draft;
      };
      replace_manifest(*lock_, {.sync = sync_, .edit = edit, .on_commit = [&] { files_->keep(); }});
    });
  }

 private:
  bool adds(const std::string& name) const {
    return std::ranges::any_of(
        added_, [&](const NewField& field) { return field.info().schema.name == name; });
  }

  void check_new_field(const std::string& name, std::int64_t samples) const {
    ViewAccess::view(stored_).check_has_samples();
    const ErrorPlace place{path_.string(), name};
    if (adds(name)) fail(ErrorCode::invalid_argument, place, "it is given twice");
    if (samples == stored_.size()) return;
    fail(ErrorCode::invalid_argument, place,
         "it has {} samples, but the stored data has {}; give a value for each, in stored order",
         samples, stored_.size());
  }

  /// Column data is matched by position, and another update may have put other columns there.
  void require_same_columns(const Dataset& now, const UpdateOptions& options) const {
    if (now.digest() == stored_.digest()) return;
    for (const auto& [name, data] : options.column_data) {
      if (adds(name) || !stored_.contains(name) || !now.contains(name)) continue;
      if (stored_[name].column_names() == now[name].column_names()) continue;
      fail(ErrorCode::invalid_argument, {.field = name},
           "another writer changed its columns during the update, so nothing was updated");
    }
  }

  Encoding encoding_for(const std::string& name) const {
    if (stored_.contains(name) && stored_[name].kind() == FieldKind::sparse) {
      return stored_[name].encoding();
    }
    const bool has_packed =
        std::ranges::count(stored_.fields(), Encoding::packed, &Field::encoding);
    return has_packed ? Encoding::packed : Encoding::plain;
  }

  std::filesystem::path path_;
  bool sync_;
  Dataset stored_;
  // Both are empty for a file.
  std::optional<DirectoryLock> lock_;
  std::optional<NewFiles> files_;
  std::deque<NewField> added_;
  std::optional<std::int64_t> moved_name_;  // The first sample whose name has moved.
};

Updater::Updater(const std::filesystem::path& path, bool sync)
    : impl_(std::make_unique<Impl>(path, sync)) {}
Updater::~Updater() = default;

const Dataset& Updater::stored() const noexcept { return impl_->stored(); }

void Updater::add(const std::string& name, const Field& field) {
  const View& source = ViewAccess::view(field);
  at_place({.field = name}, [&] { source.check_has_samples(); });
  ViewField renamed = ViewAccess::field(field);
  renamed.schema.name = name;
  const Dataset data = only_field(source, std::move(renamed));
  impl_->add(name, data.size(), {}, [&](WritePlan plan) { save_dataset(std::move(plan), data); });
}

void Updater::add(const std::string& name, const Tensor& tensor, WriteOptions options) {
  impl_->add(name, tensor.samples(), std::move(options), [&](WritePlan plan) {
    save_fields(std::move(plan), {{name, tensor}});
  });
}

void Updater::add(const std::string& name, std::int64_t samples, const BatchSource& source) {
  impl_->add(name, samples, {.samples = samples},
             [&](WritePlan plan) { save_batches(std::move(plan), source); });
}

void Updater::commit(const UpdateOptions& options) {
  // What is wrong whatever the values are is refused before they are written.
  stored().drop(options.drop);
  at_place({.file = origin_of(stored()).name.string()},
           [&] { check_attributes(options.attributes); });
  for (const auto& [name, field] : options.fields) add(name, field);
  for (const auto& [name, tensor] : options.tensors.fields) add(name, tensor);
  impl_->commit(options);
}

}  // namespace detail

void update(const std::filesystem::path& path, const UpdateOptions& options) {
  detail::Updater(path, options.sync).commit(options);
}

}  // namespace spmap
