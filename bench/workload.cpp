#include "workload.hpp"

#include <unistd.h>

#include <fstream>
#include <map>

#include "harness.hpp"
#include "spmap/writer.hpp"

namespace spmap::bench {
namespace {

namespace fs = std::filesystem;

fs::path cache_folder;
fs::path scratch_folder;
/// The process's number follows it.
const std::string kScratchPrefix = "spmap-bench-scratch-";

/// A run that was killed leaves gigabytes behind.
void remove_abandoned_scratch_folders() {
  for (const fs::path& path : fs::directory_iterator(cache_folder)) {
    const std::string name = path.filename();
    if (!name.starts_with(kScratchPrefix)) continue;
    if (path == scratch_folder || !fs::exists("/proc/" + name.substr(kScratchPrefix.size())))
      fs::remove_all(path);
  }
}

template <class T>
std::vector<T> read_array(const std::string& file_name) {
  const fs::path path = cache_folder / file_name;
  std::vector<T> array(fs::file_size(path) / sizeof(T));
  std::ifstream file(path, std::ios::binary);
  file.read(reinterpret_cast<char*>(array.data()),
            static_cast<std::streamsize>(array.size() * sizeof(T)));
  require(file.good(), path.string() + " can be read");
  return array;
}

template <class Range>
void cache_array(const std::string& file_name, const Range& array) {
  write_bytes(scratch_path(file_name), std::as_bytes(std::span(array)));
  fs::rename(scratch_path(file_name), cache_folder / file_name);
}

/// As raw arrays, which the Python benchmarks read too. The shape comes last, and marks them whole.
void cache_workload(const std::string& name, const Csr& csr) {
  cache_array(name + ".indptr", csr.indptr);
  cache_array(name + ".indices", csr.indices);
  cache_array(name + ".values", csr.values);
  std::string shape;
  for (const std::int64_t size : csr.shape) shape += std::to_string(size) + " ";
  shape.back() = '\n';
  cache_array(name + ".shape", shape);
}

Csr load_workload(const std::string& name) {
  std::ifstream shape_file(cache_folder / (name + ".shape"));
  if (!shape_file) {
    Csr csr = generate_workload(name);
    cache_workload(name, csr);
    return csr;
  }
  Shape shape;
  for (std::int64_t size = 0; shape_file >> size;) shape.push_back(size);
  Csr csr{shape, read_array<std::int32_t>(name + ".indptr"),
          read_array<std::int32_t>(name + ".indices"), read_array<float>(name + ".values")};
  require(!shape.empty() && std::ssize(csr.indptr) == csr.samples() + 1 &&
              csr.indptr.back() == std::ssize(csr.indices) &&
              csr.values.size() == csr.indices.size(),
          "the cached " + name + " in " + cache_folder.string() + " is whole; delete it");
  return csr;
}

}  // namespace

Tensor Csr::head(std::int64_t count) const {
  Shape head_shape = shape;
  head_shape[0] = count;
  return Tensor::csr(head_shape, std::span(indptr).first(count + 1),
                     std::span(indices).first(indptr[count]),
                     std::span(values).first(indptr[count]));
}

std::vector<std::string> all_workloads() { return {"images", "clicks", "cells"}; }

double for_workload(const std::string& workload, double images, double clicks, double cells) {
  if (workload == "images") return images;
  return workload == "clicks" ? clicks : cells;
}

DataFolder::DataFolder(const fs::path& path) {
  cache_folder = path;
  scratch_folder = path / (kScratchPrefix + std::to_string(getpid()));
  fs::create_directories(path);
  remove_abandoned_scratch_folders();
  fs::create_directory(scratch_folder);
}

DataFolder::~DataFolder() {
  std::error_code ignored;
  fs::remove_all(scratch_folder, ignored);
}

bool is_cached(const std::string& name) { return fs::exists(cache_folder / (name + ".shape")); }

const Csr& workload_csr(const std::string& name) {
  static std::map<std::string, Csr> loaded;
  if (!loaded.contains(name)) loaded.emplace(name, load_workload(name));
  return loaded.at(name);
}

fs::path workload_file(const std::string& name, Encoding encoding) {
  fs::path path = scratch_path(name + "." + std::string(name_of(encoding)) + ".spmap");
  const Csr& csr = workload_csr(name);
  if (!fs::exists(path)) save(path, csr.head(csr.samples()), {.encoding = encoding});
  return path;
}

fs::path scratch_path(const std::string& name) { return scratch_folder / name; }

void write_bytes(const fs::path& path, std::span<const std::byte> bytes) {
  std::ofstream file(path, std::ios::binary);
  file.write(reinterpret_cast<const char*>(bytes.data()),
             static_cast<std::streamsize>(bytes.size()));
  file.close();
  require(file.good(), path.string() + " can be written");
}

}  // namespace spmap::bench
