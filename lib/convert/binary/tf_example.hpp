#pragma once

// The records of a TFRecord file, and the protocol buffers in them. Malformed bytes in those throw
// protozero::exception, which ExampleReader turns into an Error.

#include <cstdint>
#include <optional>
#include <protozero/exception.hpp>
#include <string_view>
#include <utility>
#include <vector>

#include "convert/format.hpp"
#include "convert/input/input.hpp"
#include "core/fail.hpp"

namespace spmap::detail {

/// The numbers are those of the fields of tf.train.Feature.
enum class ListKind : std::uint8_t { none, bytes, floats, integers };

std::string_view kind_name(ListKind kind) noexcept;

/// A view of the record that it was parsed from.
struct Feature {
  std::string_view name;
  ListKind kind = ListKind::none;
  /// The encoded tf.train.Feature.
  std::string_view message;

  std::size_t count() const;
  /// Each appends the values, if they are of its kind.
  void append_to(std::vector<float>& values) const;
  void append_to(std::vector<std::int64_t>& values) const;
  void append_to(std::vector<std::string_view>& values) const;
};

struct Example {
  std::vector<Feature> features;
  /// It is a tf.train.SequenceExample, whose context is `features`.
  bool has_feature_lists = false;

  void parse(std::string_view record);
  /// Of kind none if it is missing.
  Feature operator[](std::string_view name) const;
};

struct SerializedSparse {
  Shape shape;
  /// Those of one entry stand together.
  std::vector<std::int64_t> coordinates;
  DType dtype;
  std::string_view values;
};

/// Empty unless the feature holds the three strings of tf.io.serialize_sparse, as they are or
/// within one more from tf.io.serialize_tensor.
std::optional<SerializedSparse> serialized_sparse_in(const Feature& feature);

bool starts_as_tfrecord(std::string_view head);

/// Reads the records of a file as examples, and checks both CRCs of each.
class ExampleReader {
 public:
  explicit ExampleReader(const ImportJob& job);

  /// Calls `visit` with the next example, which is valid during the call. False at the end.
  template <class Visit>
  bool next(const Visit& visit) {
    const std::optional<std::string_view> record = next_record();
    if (!record) return false;
    try {
      example_.parse(*record);
      visit(std::as_const(example_));
    } catch (const protozero::exception&) {
      fail(ErrorCode::format, place(), "is no tf.train.Example");
    }
    return true;
  }

  /// The record that next() came to last.
  ErrorPlace place() const {
    return {.file = stream_.name(),
            .part = fmt::format("record {} (at byte {})", number_, offset_)};
  }

 private:
  std::optional<std::string_view> next_record();
  std::string_view peek_whole(std::size_t count);

  const ConvertOptions& options_;
  InputStream stream_;
  Example example_;
  std::int64_t number_ = 0;
  std::uint64_t offset_ = 0;
  std::size_t record_bytes_ = 0;
};

}  // namespace spmap::detail
