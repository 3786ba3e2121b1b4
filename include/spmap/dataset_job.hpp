#pragma once

/// \file
/// Writing one dataset directory from many processes, and cleaning it.

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "spmap/writer.hpp"

namespace spmap {

/// One all-or-nothing change to a dataset directory, whose shards any number of processes write
/// with WriteOptions::job_part. While it lives, clean() leaves the directory alone.
class SPMAP_API DatasetJob {
 public:
  /// Begins a job, and makes `directory` if it is missing. Of `options`, it uses `append`,
  /// `attributes` and `sync`.
  explicit DatasetJob(const std::filesystem::path& directory, const WriteOptions& options = {});
  /// Takes over the other job.
  DatasetJob(DatasetJob&&) noexcept;
  /// Ends this job without publishing, and takes over the other.
  DatasetJob& operator=(DatasetJob&&) noexcept;
  /// A job that was not committed publishes nothing. Its shards stay behind for clean().
  ~DatasetJob();

  /// Publishes these shards (see WriteSummary::shards), in this order, and ends the job. Shards
  /// that were written but are not listed stay behind for clean().
  void commit(const std::vector<std::string>& shards);

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

/// Removes the shards and temporary files that writers left or replaced in a dataset directory, and
/// returns their names. While a writer or job is at work there it removes nothing, and throws
/// ErrorCode::io with `EBUSY`.
SPMAP_API std::vector<std::string> clean(const std::filesystem::path& directory);

}  // namespace spmap
