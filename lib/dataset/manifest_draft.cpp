#include "dataset/manifest_draft.hpp"

#include <algorithm>
#include <unordered_set>

#include "core/fail.hpp"
#include "core/structure.hpp"
#include "dataset/column_data.hpp"
#include "dataset/column_merge.hpp"
#include "dataset/renumbering.hpp"
#include "spmap/writer.hpp"
#include "write/block_writer.hpp"

namespace spmap::detail {
namespace {

/// A shorter list stays in the manifest, where a file of its own would cost more than it saves.
constexpr std::size_t kLeastSideNamesBytes = 16 << 10;
/// Each commit writes those lists again, so together they have a bound too.
constexpr std::size_t kMostManifestNamesBytes = 256 << 10;

Array encode_names_file(const Names& names) {
  const Batch none{{kNamesField, Tensor::dense({0}, std::vector<std::int32_t>())}};
  return array_of_bytes(serialize(none, {.category_names = {{kNamesField, names}}}));
}

bool starts_with(const Names& names, const Names& start) {
  return std::ranges::mismatch(names, start).in2 == start.end();
}

}  // namespace

ManifestDraft::ManifestDraft(const DirectoryLock& lock, std::shared_ptr<const Origin> old)
    : lock_(lock), old_(std::move(old)) {
  if (old_) metadata_ = old_->head->metadata();
  appending_ = !metadata_.fields.empty();
}

const FieldInfo* ManifestDraft::old_field(std::string_view name) const {
  return old_ ? old_->head->metadata().find(name) : nullptr;
}

FieldNames& ManifestDraft::names_of(const std::string& field) {
  const FieldInfo* stored = names_.contains(field) ? nullptr : old_field(field);
  return stored == nullptr ? names_[field] : names_[field] = old_->read_names(*stored);
}

bool ManifestDraft::waits_for_renumbering(const DatasetChange& change) {
  bool differs = false;
  for (std::size_t i = 0; change.can_renumber && i < change.names.size(); ++i) {
    const std::string& field = change.shards[0].metadata.fields[i].schema.name;
    if (metadata_.find(field) == nullptr) return false;
    if (names_agree(names_of(field), change.names[i])) continue;
    if (!change.can_renumber(i, names_of(field))) return false;
    differs = true;
  }
  if (differs) require_unchanged_names(change);
  return differs;
}

/// Appends only add names, but an update may give a field others.
void ManifestDraft::require_unchanged_names(const DatasetChange& change) {
  if (!change.began_with || !metadata_.update || change.shards.empty()) return;
  const Metadata& began = change.began_with->head->metadata();
  if (began.update && began.update->digest == metadata_.update->digest) return;
  const std::vector<FieldInfo>& fields = change.shards[0].metadata.fields;
  for (std::size_t i = 0; i < fields.size(); ++i) {
    const std::string& name = fields[i].schema.name;
    if (began.find(name) == nullptr || old_field(name) == nullptr) continue;
    const FieldNames earlier = change.began_with->read_names(*began.find(name));
    for (const auto list : {&FieldNames::columns, &FieldNames::categories}) {
      const bool brings_names = i < change.names.size() && !(change.names[i].*list).empty();
      const Names& now = names_of(name).*list;
      // Names that are brought merge with any others, but plain numbers are no codes.
      const bool may_gain_names = list == &FieldNames::columns;
      const bool keeps_kind =
          (earlier.*list).empty() ? may_gain_names || now.empty() : !now.empty();
      if (keeps_kind && (brings_names || starts_with(now, earlier.*list))) continue;
      fail(ErrorCode::invalid_argument, {.file = lock_.name().string(), .field = name},
           "an update gave it other {} names while these samples were written; append them again",
           list == &FieldNames::columns ? "column" : "category");
    }
  }
}

void ManifestDraft::add_samples(const DatasetChange& change) {
  require_unchanged_names(change);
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
    const std::string& field = change.shards[0].metadata.fields[i].schema.name;
    at_place({.field = field}, [&] {
      merge_names(names_of(field).columns, change.names[i].columns, "column");
      merge_names(names_of(field).categories, change.names[i].categories, "category");
    });
  }
  for (const NewShard& shard : change.shards) add_column_data(shard);
  metadata_.attributes = merge_attributes(metadata_.attributes, change.attributes);
}

void ManifestDraft::add_shard(const NewShard& shard) {
  const Metadata& own = shard.metadata;
  if (metadata_.fields.empty()) {
    for (const FieldInfo& field : own.fields) {
      metadata_.fields.push_back({.schema = field.schema, .open_width = field.open_width});
    }
  }
  merge_fields(metadata_.fields, own.fields, appending_);
  ShardEntry entry{shard.name, own.samples, shard.header.file_size, shard.header.digest};
  for (const FieldInfo& field : metadata_.fields) {
    entry.fields.push_back(own.share_of(*own.find(field.schema.name)));
  }
  metadata_.samples += own.samples;
  metadata_.record_features |= own.record_features;
  metadata_.shards.push_back(std::move(entry));
  added.push_back(shard.name);
}

/// An append's column data comes only from its shards, so the digest, which chains them, covers it.
void ManifestDraft::add_column_data(const NewShard& shard) {
  std::shared_ptr<const FileReader> file;
  for (const FieldInfo& field : shard.metadata.fields) {
    if (field.column_data == kNoBlock) continue;
    const std::string& name = field.schema.name;
    const std::uint64_t hash =
        shard.metadata.blocks[static_cast<std::size_t>(field.column_data)].table_hash;
    AppendedColumnData& known = column_data_[name];
    // The parts of a job mostly bring the same.
    if (known.merged && known.last_hash == hash) continue;
    known.last_hash = hash;
    if (!file) {
      file = std::make_shared<const FileReader>(lock_.directory() / shard.name,
                                                (lock_.name() / shard.name).string(),
                                                Source::Access{.map = false}, true);
    }
    if (!known.merged && old_) known.merged = read_column_data(old_, name);
    const std::optional<Dataset> own = read_column_data(file, name);
    if (!own || file->header().digest != shard.header.digest) {
      fail(ErrorCode::corrupt, {.file = file->name()},
           "the shard was changed before it was committed");
    }
    known.merged = !known.merged ? *own : at_place({.field = name}, [&] {
      return merge_column_data(*known.merged, *own);
    });
  }
}

void ManifestDraft::apply(const UpdatePlan& plan) {
  const Metadata& old = old_->head->metadata();
  if (!metadata_.update) metadata_.update.emplace();
  metadata_.fields.clear();
  for (ShardEntry& shard : metadata_.shards) shard.fields.clear();
  for (const PlannedField& planned : plan.fields) {
    metadata_.fields.push_back(updated_field(planned));
    const FieldInfo* stays = planned.values == nullptr ? old.find(planned.name) : nullptr;
    for (std::size_t i = 0; i < old.shards.size(); ++i) {
      metadata_.shards[i].fields.push_back(
          stays == nullptr ? FieldShare() : old.shards[i].fields[stays - old.fields.data()]);
    }
  }
  metadata_.attributes = plan.attributes;
  metadata_.update->shards = std::ssize(metadata_.shards);
  metadata_.update->digest = digest_after_update();
}

FieldInfo ManifestDraft::updated_field(const PlannedField& planned) {
  const FieldInfo* old = old_field(planned.name);
  FieldInfo field = old == nullptr ? FieldInfo() : *old;
  if (planned.values != nullptr) {
    const NewShard& file = planned.values->file;
    field.schema = planned.schema;
    field.open_width = planned.open_width;
    field.files.first_shard = std::ssize(metadata_.shards);
    field.files.values = list_side_file({file.name,
                                         file.metadata.samples,
                                         file.header.file_size,
                                         file.header.digest,
                                         {file.metadata.share_of(file.metadata.fields[0])}});
    metadata_.record_features |= file.metadata.record_features;
    names_[planned.name] = planned.names;
    added.push_back(file.name);
  }
  std::vector<ColumnEntry>& entries = field.files.column_data;
  if (!planned.column_data) {
    entries = stored_entries(*old);
  } else {
    const Names& fresh = planned.new_entries;
    std::vector<ColumnEntry> known =
        add_entries(encode_column_data(planned.column_data->select(fresh)));
    const Schema wanted = planned.column_data->schema();
    if (wanted.size() > fresh.size()) std::ranges::copy(stored_entries(*old), back_inserter(known));
    entries.clear();
    for (const FieldSchema& entry : wanted) {
      entries.push_back(*std::ranges::find(known, entry.name, &ColumnEntry::name));
    }
  }
  field.files.column_data_at_update = entries;
  return field;
}

/// The first update moves them out of the manifest.
std::vector<ColumnEntry> ManifestDraft::stored_entries(const FieldInfo& field) {
  if (field.column_data == kNoBlock) return field.files.column_data;
  read_column_data(old_->head, field.schema.name);  // Its errors name the field.
  return add_entries(read_column_data_block(old_->head, field));
}

Digest ManifestDraft::digest_after_update() {
  Digest digest = old_->digest;
  const auto add_texts = [&](const Names& texts) {
    digest = digest.followed_by(Digest::of(encode_names(texts)));
  };
  const auto add_file = [&](FileNumber file) {
    digest = digest.followed_by(file == kNoFile ? Digest() : metadata_.side_file(file).digest);
  };
  add_texts({metadata_.attributes});
  for (const FieldInfo& field : metadata_.fields) {
    add_texts({field.schema.name, field.schema.hints});
    add_texts(names_of(field.schema.name).columns);
    add_texts(names_of(field.schema.name).categories);
    add_file(field.files.values);
    for (const ColumnEntry& entry : field.files.column_data) {
      add_texts({entry.name});
      add_file(entry.file);
    }
  }
  return digest;
}

FileNumber ManifestDraft::list_side_file(ShardEntry file) {
  std::vector<ShardEntry>& files = metadata_.update.value().side_files;
  files.push_back(std::move(file));
  return std::ssize(files) - 1;
}

/// A file with these bytes is written only once, however many fields and commits use it.
FileNumber ManifestDraft::add_side_file(std::string_view content, Array bytes) {
  const FileReader file(buffer_source(bytes_of(bytes), nullptr), false);
  const Digest& digest = file.header().digest;
  const std::span<const ShardEntry> listed = metadata_.side_files();
  const auto known = std::ranges::find_if(
      listed, [&](const ShardEntry& each) { return each.digest == digest && each.fields.empty(); });
  if (known != listed.end()) return known - listed.begin();
  const FileNumber number = list_side_file({"", file.metadata().samples, bytes.size(), digest});
  unwritten_.emplace(digest.hex(), Unwritten{content, std::move(bytes)});
  return number;
}

std::vector<ColumnEntry> ManifestDraft::add_entries(const Array& block) {
  std::vector<ColumnEntry> entries;
  if (block.empty()) return entries;
  const FileNumber file = add_side_file("columns", block);
  for (const FieldSchema& entry : restore(bytes_of(block)).schema()) {
    entries.push_back({entry.name, file});
  }
  return entries;
}

void ManifestDraft::move_labels_to_side_files() {
  std::size_t room_bytes = kMostManifestNamesBytes;
  const auto move_out = [&](Names& names) {
    const std::size_t size_bytes = names.empty() ? 0 : encode_names(names).size();
    if (size_bytes < kLeastSideNamesBytes && size_bytes <= room_bytes) {
      room_bytes -= size_bytes;
      return kNoFile;
    }
    return add_side_file("names", encode_names_file(std::exchange(names, {})));
  };
  for (FieldInfo& field : metadata_.fields) {
    FieldNames& names = names_of(field.schema.name);
    field.files.column_names = move_out(names.columns);
    field.files.category_names = move_out(names.categories);
    if (const std::optional<Dataset>& merged = column_data_[field.schema.name].merged) {
      field.files.column_data = add_entries(encode_column_data(*merged));
    }
  }
}

void ManifestDraft::drop_unused_side_files() {
  const std::vector<ShardEntry> all = std::exchange(metadata_.update.value().side_files, {});
  std::vector<FileNumber> new_numbers(all.size(), kNoFile);
  const auto keep = [&](FileNumber& file) {
    if (file == kNoFile) return;
    FileNumber& number = new_numbers[static_cast<std::size_t>(file)];
    if (number == kNoFile) number = list_side_file(all[static_cast<std::size_t>(file)]);
    file = number;
  };
  for (FieldInfo& field : metadata_.fields) {
    FieldFiles& files = field.files;
    for (FileNumber* file : {&files.values, &files.column_names, &files.category_names})
      keep(*file);
    for (ColumnEntry& entry : files.column_data) keep(entry.file);
    for (ColumnEntry& entry : files.column_data_at_update) keep(entry.file);
  }
  for (std::size_t i = 0; i < all.size(); ++i) {
    if (new_numbers[i] == kNoFile && is_listable_name(all[i].name)) retired.push_back(all[i].name);
  }
}

bool ManifestDraft::write_side_files(NewFiles& files, bool sync) {
  if (!metadata_.update) return false;
  move_labels_to_side_files();
  drop_unused_side_files();
  const std::size_t added_before = added.size();
  for (ShardEntry& entry : metadata_.update->side_files) {
    if (!entry.name.empty()) continue;
    const Unwritten& file = unwritten_.at(entry.digest.hex());
    PendingListedFile pending(lock_);
    pending.file().write_at(0, bytes_of(file.bytes));
    if (sync) pending.file().sync();
    entry.name = files.add(pending, FileName::of_side_file(file.content, entry.digest));
    added.push_back(entry.name);
  }
  return added.size() != added_before;
}

void ManifestDraft::write(const File& file) {
  SpillFile spill({});
  BlockWriter blocks(&file, spill, false, 1);
  for (FieldInfo& field : metadata_.fields) {
    blocks.add_names(names_of(field.schema.name), field);
    Array column_data;
    if (!metadata_.update) {
      const std::optional<Dataset>& merged = column_data_[field.schema.name].merged;
      column_data = merged ? encode_column_data(*merged)
                           : read_column_data_block(old_ ? old_->head : nullptr, field);
    }
    blocks.add_column_data(column_data, field);
  }
  metadata_.piece_bytes = kPieceBytes;
  blocks.finish(metadata_);
}

}  // namespace spmap::detail
