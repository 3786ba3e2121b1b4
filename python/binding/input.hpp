#pragma once

// Reading Python values as tensors to write.

#include <nanobind/nanobind.h>

#include <cstdint>
#include <vector>

#include "core/schema.hpp"
#include "spmap/schema.hpp"
#include "spmap/tensor.hpp"

namespace spmap::python {

namespace nb = nanobind;

/// A tensor to write. It may borrow from Python objects, so copy and destroy it only with the GIL.
struct Input {
  Tensor tensor;
  Content content = Content::numbers;
  /// The tensor is dense, but its field is to be sparse.
  bool drop_zeros = false;
  std::vector<nb::object> owners{};
};

enum class Samples : std::uint8_t {
  one,   ///< The object has no sample axis, and the tensor gets one of size 1.
  many,  ///< The object's first axis counts samples.
};

/// Reads anything that spmap.save takes as a tensor, without a copy where it can.
Input to_input(nb::handle object, Samples samples);

/// The fields of a dict, or a lone tensor as field "x".
class InputBatch {
 public:
  /// `schema` is empty, or says what the fields are to be.
  /// Errors name `file`, unless it is empty.
  InputBatch(std::string_view file, nb::handle object, Samples samples, const Schema& schema);

  // These need no GIL.
  const Batch& batch() const noexcept { return batch_; }
  /// Makes the batch fit to fix a schema. Returns that schema if the tensors cannot tell it alone,
  /// because some hold strings; otherwise an empty one.
  Schema prepare_to_fix_schema();

  /// The library reshapes samples to fit a schema. If nobody gave one, that would hide a mistake.
  void require_same_ranks() const;

 private:
  void add(nb::handle name, nb::handle value, Samples samples);

  std::string_view file_;
  const Schema& schema_;
  detail::FieldPositions positions_;
  Batch batch_;
  std::vector<Input> inputs_;  // One for each field of batch_, which has taken their tensors.
};

}  // namespace spmap::python
