#pragma once

// Finds the three files of a single-cell matrix in a folder, as Cell Ranger, GEO and Parse
// Biosciences name them.

#include <filesystem>

#include "convert/format.hpp"

namespace spmap::detail {

struct TenxFiles {
  std::filesystem::path matrix;
  std::filesystem::path features;
  std::filesystem::path barcodes;
  bool has_cells_as_rows = false;
};

bool holds_tenx_matrix(const std::filesystem::path& folder);
/// Whether a list of cells stands beside this Matrix Market file.
bool has_tenx_names(const std::filesystem::path& matrix);

/// The input is a folder, one with a folder for each genome, or the matrix file itself. Where it
/// holds several matrices, --matrix names a genome or the prefix of the files' names.
TenxFiles find_tenx_files(const ImportJob& job);

}  // namespace spmap::detail
