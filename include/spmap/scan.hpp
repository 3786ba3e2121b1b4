#pragma once

/// \file
/// Reading all samples of a dataset once, in order, in bounded memory and on all cores.

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <string>

#include "spmap/dataset.hpp"

namespace spmap {

/// Options of scan() and parallel_scan().
struct ScanOptions {
  /// A chunk's arrays take about this much, and at most four times as much unless the chunk is one
  /// sample. Two chunks for each thread are in memory at a time.
  std::size_t chunk_bytes = std::size_t{1} << 20;
  /// The number of threads; 0 means the cores allowed to the process. The chunks never depend on
  /// it.
  int threads = 0;
  /// By field name, the form in which the field comes. What that adds to a chunk does not count
  /// towards `chunk_bytes`.
  std::map<std::string, TensorFormat> formats{};
  /// Leave the pages mapped, which is quicker if they will be read again. They then count as the
  /// process's resident memory, though the system may take them back.
  bool keep_mapped = false;
  /// The Progress::activity of the scan.
  std::string activity = "scanning";
};

/// Takes one chunk: consecutive samples of every field, from `first_sample` on. A copy of the batch
/// stays valid for as long as it is kept.
using ChunkVisitor = std::function<void(std::int64_t first_sample, const Batch& batch)>;

/// Passes every sample to `visit`, in order and on the calling thread, while other threads read,
/// verify and decode the next chunks. A lone tensor of rank 1 comes as one csr sample. The first
/// error in the order of samples ends the scan.
SPMAP_API void scan(const Dataset& data, const ChunkVisitor& visit,
                    const ScanOptions& options = {});

/// Works on one chunk on any thread, beside other calls. What it returns, unless that is empty, is
/// then called in the chunks' order on the thread that scans, while the batch is still valid.
using ChunkWorker =
    std::function<std::function<void()>(std::int64_t first_sample, const Batch& batch)>;

/// As scan(), for work that is itself worth spreading over the cores.
SPMAP_API void parallel_scan(const Dataset& data, const ChunkWorker& work,
                             const ScanOptions& options = {});

}  // namespace spmap
