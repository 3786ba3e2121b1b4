#pragma once

// The files that LightGBM, XGBoost and others keep beside their data, and that change its meaning.

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "convert/format.hpp"
#include "convert/text/text_reader.hpp"

namespace spmap::detail {

inline constexpr std::string_view kQuerySuffix = ".query";
inline constexpr std::string_view kWeightSuffix = ".weight";

/// DATA and `suffix`, beside DATA or DATA.gz.
std::optional<std::filesystem::path> side_file_of(const Input& data, std::string_view suffix);

/// Names as left out each side file of the job's input, but those with a suffix in `read`.
void note_unread_side_files(const ImportJob& job, const std::vector<std::string_view>& read = {});

/// A side file with a number on each line.
class SideFile {
 public:
  SideFile(const std::filesystem::path& path, const ConvertOptions& options)
      : reader_(InputStream::open(path), options.charset.value_or(""), 0) {}

  const std::string& name() const noexcept { return reader_.name(); }

 protected:
  /// The next line that is neither blank nor a comment, trimmed.
  std::optional<Line> next_number();

  TextReader reader_;
  std::int64_t rows_given_ = 0;
};

/// Gives the number of rows in each query.
class QueryFile : public SideFile {
 public:
  /// Queries are numbered from `next_query`, which is advanced.
  QueryFile(const std::filesystem::path& path, const ConvertOptions& options,
            std::int64_t& next_query)
      : SideFile(path, options), next_query_(next_query) {}

  std::vector<std::int64_t> ids_of_next(std::int64_t rows);
  /// An error unless every row that it lists was asked for.
  void finish();

 private:
  bool start_next_query();

  std::int64_t& next_query_;
  std::int64_t rows_left_ = 0;
};

/// Gives the weight of each row.
class WeightFile : public SideFile {
 public:
  using SideFile::SideFile;

  /// The number of weights, or empty if a line is no number. It consumes the file.
  std::optional<std::int64_t> count();
  std::vector<double> weights_of_next(std::int64_t rows);
};

}  // namespace spmap::detail
