#include "dataset/labels.hpp"

#include <algorithm>

#include "core/fail.hpp"
#include "core/schema.hpp"
#include "dataset/column_data.hpp"

namespace spmap::detail {

NameLists NameLists::of(std::string file, Names names) {
  NameLists lists;
  lists.add(std::move(file),
            [shared = std::make_shared<const Names>(std::move(names))] { return *shared; });
  return lists;
}

void NameLists::add(const std::shared_ptr<const FileReader>& file, const FieldInfo& field,
                    BlockNumber block) {
  if (block == kNoBlock) return;
  lists_.push_back({file->name(),
                    file->metadata().blocks[static_cast<std::size_t>(block)].table_hash,
                    [file, &field, block] { return file->read_names(field, block); }});
}

void NameLists::add(const std::shared_ptr<const Origin>& origin, FileNumber side_file) {
  if (side_file == kNoFile) return;
  lists_.push_back({origin->head->name(), origin->head->metadata().side_file(side_file).digest.low,
                    [origin, side_file] { return origin->read_names(side_file); }});
}

void NameLists::add(std::string file, std::function<Names()> read) {
  lists_.push_back({std::move(file), std::nullopt, std::move(read)});
}

void NameLists::add(const NameLists& others) {
  for (const List& list : others.lists_) {
    const bool is_known =
        list.checksum && std::ranges::count(lists_, list.checksum, &List::checksum) > 0;
    if (!is_known) lists_.push_back(list);
  }
}

Names NameLists::read(std::string_view field, std::string_view what) const {
  Names names;
  for (const List& list : lists_) {
    at_place({.file = list.file, .field = std::string(field)}, [&] {
      if (names.empty()) {
        names = list.read();
      } else {
        merge_names(names, list.read(), what);
      }
    });
  }
  return names;
}

void NameLists::check(std::string_view field, std::string_view what) const {
  if (lists_.size() > 1) read(field, what);
}

Labels Labels::stored_in(const std::shared_ptr<const Origin>& origin, const FieldInfo& field) {
  Labels labels{.width = width_of(field.schema), .has_open_width = field.open_width};
  labels.columns.add(origin->head, field, field.column_names);
  labels.categories.add(origin->head, field, field.category_names);
  labels.columns.add(origin, field.files.column_names);
  labels.categories.add(origin, field.files.category_names);
  if (has_column_data(field)) {
    labels.column_data.emplace_back(
        [origin, &field] { return read_column_data(origin, field.schema.name); });
  }
  return labels;
}

}  // namespace spmap::detail
