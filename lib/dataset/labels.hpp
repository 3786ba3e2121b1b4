#pragma once

// The names and the column data of a field. They may be large, so opening a file or making a view
// only notes how to get them.

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "dataset/shard_set.hpp"
#include "spmap/dataset.hpp"

namespace spmap::detail {

/// The lists of names that the files or parts of a field give. Each must be the start of the
/// longest, since otherwise the same number would mean two things.
class NameLists {
 public:
  /// Errors call its origin `file`.
  static NameLists of(std::string file, Names names);
  void add(const std::shared_ptr<const FileReader>& file, const FieldInfo& field,
           BlockNumber block);
  void add(const std::shared_ptr<const Origin>& origin, FileNumber side_file);
  void add(std::string file, std::function<Names()> read);
  void add(const NameLists& others);

  bool empty() const noexcept { return lists_.empty(); }
  /// The longest. An error unless they agree; `what` is "column" or "category".
  Names read(std::string_view field, std::string_view what) const;
  /// The same error. Stored lists are read only if their checksums differ.
  void check(std::string_view field, std::string_view what) const;

 private:
  struct List {
    std::string file;
    std::optional<std::uint64_t> checksum;
    std::function<Names()> read;
  };
  std::vector<List> lists_;
};

struct Labels {
  /// The first size of a sample to which the rest belongs, but for the categories. A reshape may
  /// give the field another, and a second one bring it back.
  std::int64_t width = 0;
  bool has_open_width = false;
  NameLists columns{};
  /// Each has a sample for each of the first columns.
  std::vector<std::function<std::optional<Dataset>()>> column_data{};
  NameLists categories{};

  static Labels stored_in(const std::shared_ptr<const Origin>& origin, const FieldInfo& field);
};

}  // namespace spmap::detail
