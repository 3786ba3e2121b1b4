#pragma once

#include <filesystem>

#include "convert/format.hpp"
#include "convert/input/input.hpp"

namespace spmap::detail {

/// The three files of one 10x Genomics matrix.
struct TenxFiles {
  std::filesystem::path matrix;
  std::filesystem::path features;
  std::filesystem::path barcodes;
};

/// The input is a folder, one with a folder for each genome, or the matrix file itself. Where it
/// holds several matrices, --matrix names a genome or the prefix of the files' names.
TenxFiles find_tenx_files(const ImportJob& job);

}  // namespace spmap::detail
