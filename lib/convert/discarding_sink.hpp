#pragma once

#include "convert/importer.hpp"

namespace spmap::detail {

/// For reading an input only to find its faults.
class DiscardingSink final : public ImportSink {
 public:
  void begin(ImportPlan /*plan*/) override {}
  void extend(const Batch& /*batch*/) override {}
  void add_entries(const Array& /*coordinates*/, const Array& /*values*/) override {}
  void set_column_names(std::vector<std::string> /*names*/) override {}
  void set_category_names(std::string_view /*field*/, std::vector<std::string> /*names*/) override {
  }
  void note_assumed(std::string /*phrase*/) override {}
  void note_left_out(std::string /*phrase*/) override {}
  std::size_t batch_bytes() const noexcept override { return std::size_t{1} << 20; }
};

}  // namespace spmap::detail
