#pragma once

/// \file
/// The exception that the library throws, and its parts.

#include <cstdint>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "spmap/export.hpp"

namespace spmap {

/// The kind of an Error.
enum class ErrorCode {
  io,                ///< A system call failed; see Error::system_error_number().
  corrupt,           ///< An spmap file is damaged, cut short, or not the expected one.
  format,            ///< The input cannot be read: empty, foreign, malformed or past a limit.
  unsupported,       ///< The file needs a newer spmap.
  invalid_argument,  ///< A wrong shape, value or option.
  wrong_type,        ///< A wrong value type or kind of field.
  out_of_range,      ///< A sample number outside the dataset.
  unknown_field,     ///< No field has the name.
};

/// Where an error lies. What does not apply, or is not known, is empty.
struct ErrorPlace {
  std::string file{};   ///< The path as it was given, or a name such as `<buffer>`.
  std::string field{};  ///< The field's name.
  std::optional<std::int64_t> sample{};  ///< The sample's number, from 0.
  std::optional<std::int64_t> line{};    ///< The line of a text file, from 1.
  /// Any other part of the file, in words: "member 'data.npy'".
  std::string part{};
  /// The coordinates, within its sample, of an entry that was given twice.
  std::vector<std::int64_t> duplicate{};
  /// How many samples the error concerns, from `sample` on.
  std::int64_t sample_count = 1;
};

/// The one exception type. Its message is made of the place and the cause, as in
/// "a.spmap: field 'x': sample 3: index 9 is out of range". Read the parts, never the message.
class SPMAP_API Error : public std::runtime_error {
 public:
  /// An error without a place, whose message is `cause`.
  Error(ErrorCode code, const std::string& cause, int system_error_number = 0);
  /// An error whose message is made of `place` and `cause`.
  Error(ErrorCode code, ErrorPlace place, std::string cause, int system_error_number = 0);

  /// The kind of error.
  ErrorCode code() const noexcept { return code_; }
  /// The errno behind ErrorCode::io; otherwise 0.
  int system_error_number() const noexcept { return system_error_number_; }

  /// All that is known of where the error lies.
  const ErrorPlace& place() const noexcept { return parts_->place; }
  /// The path as it was given, or a name such as `<buffer>`; empty if no file applies.
  const std::string& file() const noexcept { return place().file; }
  /// The field's name; empty if no field applies.
  const std::string& field() const noexcept { return place().field; }
  /// The sample's number, from 0, if one applies.
  std::optional<std::int64_t> sample() const noexcept { return place().sample; }
  /// The line of a text file, from 1, if one applies.
  std::optional<std::int64_t> line() const noexcept { return place().line; }
  /// What is wrong, without the place.
  const std::string& cause() const noexcept { return parts_->cause; }

 private:
  struct Parts {
    ErrorPlace place;
    std::string cause;
  };

  ErrorCode code_;
  int system_error_number_;
  std::shared_ptr<const Parts> parts_;  // Shared, so that copying an Error cannot throw.
};

}  // namespace spmap
