#pragma once

// update() in steps, for callers that make the new fields one at a time.

#include <filesystem>
#include <memory>
#include <string>

#include "core/private_api.hpp"
#include "dataset/destination.hpp"
#include "spmap/update.hpp"

namespace spmap::detail {

/// Until commit() returns, nothing is changed. Use it from one thread at a time.
class SPMAP_PRIVATE_API Updater {
 public:
  /// The new fields are for the samples that `path` has now.
  Updater(const std::filesystem::path& path, bool sync);
  ~Updater();

  const Dataset& stored() const noexcept;

  // These write the values at once.
  void add(const std::string& name, const Field& field);
  /// `options` may give its schema, names, column data and hints.
  void add(const std::string& name, const Tensor& tensor, WriteOptions options = {});
  /// Each batch has this one field, of numbers.
  void add(const std::string& name, std::int64_t samples, const BatchSource& source);

  /// Adds the fields and tensors of `options` too. Call it once.
  void commit(const UpdateOptions& options);

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace spmap::detail
