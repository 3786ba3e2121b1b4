#pragma once

// The lists of features and barcodes in a 10x folder, as Cell Ranger, R and pandas write them.

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "convert/format.hpp"
#include "convert/text/kept_column.hpp"
#include "convert/text/text_reader.hpp"

namespace spmap::detail {

/// A list of features or barcodes, whose length the matrix gives.
class NameList {
 public:
  /// `what` is "features"; `where` is the axis of the matrix that has `count` of them.
  NameList(const std::filesystem::path& path, const ImportJob& job, std::int64_t count,
           std::string_view what, std::string_view where);

  /// The first column whose name has one of these words.
  std::optional<std::size_t> column_named(std::initializer_list<std::string_view> words) const;
  bool has_header() const { return !header_.empty(); }
  /// The cells of the longest line.
  std::size_t width() const { return kinds_.size(); }
  /// Its name in the header, or else "columns/" and its number.
  std::string title_of(std::size_t column) const;
  /// What a column holds, if --keep is given.
  const CellKinds& kinds_of(std::size_t column) const { return kinds_.at(column); }

  /// The cells of the next line that is not blank.
  bool next(std::vector<std::string>& names);
  /// A cell of that line as the file has it, with its quotes. Empty past the line's end.
  std::string_view cell(std::size_t column) const {
    return column < cells_.size() ? cells_[column] : std::string_view();
  }

 private:
  void find_header(const ImportJob& job, std::int64_t count, std::string_view what,
                   std::string_view where);
  void survey(const ImportJob& job);
  void restart() { reader_.emplace(InputStream::open(path_), charset_, 0); }
  void split(std::string_view line);
  bool numbers_its_lines();

  std::filesystem::path path_;
  std::string charset_;
  char delimiter_;
  std::optional<TextReader> reader_;
  std::vector<std::string> header_;
  std::vector<CellKinds> kinds_;
  bool skips_first_cell_ = false;
  Cells cells_;
};

}  // namespace spmap::detail
