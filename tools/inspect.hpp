#pragma once

// What `inspect` shows. description.cpp describes a dataset in words or JSON, and drawing.cpp draws
// where its entries lie. Statistics and patterns take one scan of a field, in bounded memory.

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "spmap/dataset.hpp"

namespace spmap::cli {

/// The values that a dense sample of this field would have.
std::int64_t sample_size(const Field& field);

struct Statistics {
  /// Of the samples' lengths: the entries of a sparse sample, the items of a ragged one.
  std::int64_t shortest = 0;
  std::int64_t longest = 0;
  double mean_length = 0;
  std::int64_t empty_samples = 0;
  /// Of the finite values, or of their magnitudes if complex; empty if there are none, or if the
  /// field holds strings.
  std::string minimum;
  std::string maximum;
  std::int64_t zeros = 0;
  std::int64_t nans = 0;
  std::int64_t infinities = 0;
};

Statistics statistics_of(const Dataset& data, const Field& field);

/// `statistics` is empty, or has an element for each field.
std::string description_text(std::string_view name, const Dataset& data,
                             const std::vector<Statistics>& statistics);
/// ASCII only, so that it is as safe on a terminal as the text is.
std::string description_json(std::string_view name, const Dataset& data,
                             const std::vector<Statistics>& statistics);

/// The shards, and then the side files.
std::vector<ShardInfo> files_of(const Dataset& data);
std::uint64_t total_bytes(const std::vector<ShardInfo>& shards);
/// "6,513 samples, 1.20 MB", and the number of files if there are several.
std::string extent_text(const Dataset& data);

/// Where a sparse field's entries lie: samples run down a grid, and positions in a sample across.
struct Pattern {
  std::string field;
  Shape shape;
  std::int64_t samples = 0;
  std::int64_t positions = 0;
  std::int64_t entries = 0;
  int height = 0;
  int width = 0;
  /// The share of each cell that holds entries, row by row.
  std::vector<double> densities;
  double highest_density = 0;

  /// 0 for an empty cell, else 1 to `shades`, which is the densest. Density grows with the square
  /// of the shade, so that a few dense cells do not hide the rest.
  int shade(int row, int column, int shades) const;
};

/// The grid is as large as the limits allow, but no cell is smaller than one entry.
Pattern pattern_of(const Dataset& data, const Field& field, int max_height, int max_width);

/// The columns that spy_text() needs beside the grid.
inline constexpr int kSpyMarginColumns = 16;
/// The finest grid that suits plot_svg().
inline constexpr int kPlotCellsDown = 120;
inline constexpr int kPlotCellsAcross = 180;

/// One character for each cell; ASCII only, unless `unicode`.
std::string spy_text(const Pattern& pattern, bool unicode);

/// An SVG document with a panel for each pattern.
std::string plot_svg(std::string_view title, const std::vector<Pattern>& patterns);

}  // namespace spmap::cli
