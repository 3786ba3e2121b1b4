#pragma once

// What the files in format/golden hold, and the listing in which that is written down.

#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "spmap/dataset.hpp"
#include "spmap/writer.hpp"

namespace spmap::test {

struct Contents {
  Schema schema{};
  Batch batch{};  ///< Sparse fields are csr.
  bool has_sample_axis = true;
  std::string attributes = "{}";
  std::map<std::string, std::vector<std::string>> column_names{};
  std::map<std::string, std::vector<std::string>> category_names{};
  std::map<std::string, std::shared_ptr<const Contents>> column_data{};
};

Contents contents_of(const Dataset& data);

/// The text that format/golden/README.md describes.
std::string listing_of(const Contents& contents);

void write_contents(const std::filesystem::path& path, const Contents& contents,
                    WriteOptions options);

}  // namespace spmap::test
