#pragma once

// The three workloads of bench/README.md, and the files that the benchmarks make of them.

#include <cstdint>
#include <filesystem>
#include <functional>
#include <numeric>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "spmap/schema.hpp"
#include "spmap/tensor.hpp"

namespace spmap::bench {

struct Csr {
  Shape shape;
  std::vector<std::int32_t> indptr{0};
  std::vector<std::int32_t> indices{};
  std::vector<float> values{};

  std::int64_t samples() const { return shape.front(); }
  std::int64_t sample_size() const {
    return std::reduce(shape.begin() + 1, shape.end(), std::int64_t{1}, std::multiplies());
  }
  /// Borrows the first `count` samples.
  Tensor head(std::int64_t count) const;
};

/// "images", "clicks" and "cells".
std::vector<std::string> all_workloads();

/// Of three figures in the order of all_workloads(), the one for `workload`.
double for_workload(const std::string& workload, double images, double clicks, double cells);

/// A workload or its first samples, generated afresh.
Csr generate_workload(const std::string& name, std::optional<std::int64_t> samples = {});

/// The folder that caches the workloads. While this object lives, it also has a scratch folder.
class DataFolder {
 public:
  explicit DataFolder(const std::filesystem::path& path);
  ~DataFolder();
  DataFolder(const DataFolder&) = delete;
  DataFolder& operator=(const DataFolder&) = delete;
};

// These need a DataFolder.

/// Whether the folder has the raw arrays of this name, as `bench/run --matrices` writes them too.
bool is_cached(const std::string& name);
/// Generated on first use, and then kept in the folder and in memory.
const Csr& workload_csr(const std::string& name);
/// The workload as field "x" of a synced file. It is written once in each run, and never cached,
/// so that it is always this build's.
std::filesystem::path workload_file(const std::string& name, Encoding encoding = Encoding::plain);
std::filesystem::path scratch_path(const std::string& name);

void write_bytes(const std::filesystem::path& path, std::span<const std::byte> bytes);

}  // namespace spmap::bench
