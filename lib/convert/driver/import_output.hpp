#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "convert/driver/conversion.hpp"
#include "convert/driver/name_book.hpp"
#include "write/spill.hpp"

namespace spmap::detail {

/// The writer, or until the tensor's shape is known, a spool in front of it.
class ImportOutput {
 public:
  enum class Order : std::uint8_t {
    rows,
    entries,
    /// Entries whose shape or number of samples shows only at the end.
    spooled_entries,
    /// The entries of a lone rank-1 tensor.
    vector,
  };

  ImportOutput(const Conversion& conversion, Order order, Schema schema, std::size_t tensor,
               std::optional<std::int64_t> samples);

  Order order() const noexcept { return order_; }
  const Schema& schema() const noexcept { return options_.schema; }

  void extend(const Batch& batch);
  /// See entries.hpp.
  void add_entries(const Tensor& entries);

  /// For spooled entries: the number of samples, the shape to store them in, and the sizes that
  /// their own shapes leave open.
  void settle(std::int64_t samples, const Shape& sample_shape, const Shape& extent);
  WriteSummary finish(NameBook& names, const std::string& attributes);

 private:
  Writer& writer();
  FieldSchema& tensor() { return options_.schema[tensor_]; }
  void write_entries(const Tensor& entries);
  WriteSummary save_vector();

  std::filesystem::path target_;
  Order order_;
  std::size_t tensor_;
  WriteOptions options_;
  std::optional<BatchSpool> spool_;
  std::optional<Writer> writer_;
};

}  // namespace spmap::detail
