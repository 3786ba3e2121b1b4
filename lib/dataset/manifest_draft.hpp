#pragma once

// The manifest that an append, a replacement or an update leads to, and the side files of names and
// column data that go with it.

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "dataset/manifest.hpp"
#include "dataset/update_plan.hpp"

namespace spmap::detail {

/// Use it within exclusively().
class ManifestDraft {
 public:
  /// It starts as the manifest of `old`, or if that is null as an empty one.
  ManifestDraft(const DirectoryLock& lock, std::shared_ptr<const Origin> old);

  /// See DatasetChange::can_renumber.
  bool waits_for_renumbering(const DatasetChange& change);
  void add_samples(const DatasetChange& change);
  void apply(const UpdatePlan& plan);

  /// Puts the new side files among `files`, and returns whether there were any.
  bool write_side_files(NewFiles& files, bool sync);
  /// After write_side_files().
  void write(const File& file);

  /// The files that it lists and the old manifest does not, and the other way round.
  std::vector<std::string> added{};
  std::vector<std::string> retired{};

 private:
  /// A side file of names or column data that is not written yet.
  struct Unwritten {
    std::string_view content;
    Array bytes;
  };
  struct AppendedColumnData {
    std::optional<Dataset> merged;  // Empty while it is as in the old manifest.
    std::uint64_t last_hash = 0;
  };

  const FieldInfo* old_field(std::string_view name) const;
  FieldNames& names_of(const std::string& field);
  void require_unchanged_names(const DatasetChange& change);
  void add_shard(const NewShard& shard);
  void add_column_data(const NewShard& shard);

  FieldInfo updated_field(const PlannedField& planned);
  std::vector<ColumnEntry> stored_entries(const FieldInfo& field);
  Digest digest_after_update();

  FileNumber list_side_file(ShardEntry file);
  FileNumber add_side_file(std::string_view content, Array bytes);
  std::vector<ColumnEntry> add_entries(const Array& block);
  void move_labels_to_side_files();
  void drop_unused_side_files();

  const DirectoryLock& lock_;
  std::shared_ptr<const Origin> old_;
  Metadata metadata_{.is_manifest = true};
  bool appending_ = false;
  std::map<std::string, FieldNames> names_;  // Read when first needed.
  std::map<std::string, AppendedColumnData> column_data_;
  std::map<std::string, Unwritten> unwritten_;  // By digest.
};

}  // namespace spmap::detail
