#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "spmap/export.hpp"

namespace spmap {

enum class ErrorCode {
  io,                ///< A system call failed; see Error::system_error_number().
  corrupt,           ///< An spmap file is damaged, cut short, or not the expected one.
  format,            ///< The input cannot be read: empty, foreign, malformed or past a limit.
  unsupported,       ///< The file needs a newer spmap.
  invalid_argument,  ///< A wrong shape, value or option.
  wrong_type,        ///< A wrong value type or kind of field.
  out_of_range,      ///< A sample number outside the dataset.
  unknown_field,
};

/// Where an error lies. What does not apply, or is not known, is empty.
struct ErrorPlace {
  std::string file{};  ///< The path as it was given, or a name such as "<buffer>".
  std::string field{};
  std::optional<std::int64_t> sample{};  ///< From 0.
  std::optional<std::int64_t> line{};    ///< Of a text file, from 1.
  /// Any other part of the file, in words: "member 'data.npy'".
  std::string part{};
  /// The coordinates, within its sample, of an entry that was given twice.
  std::vector<std::int64_t> duplicate{};
  /// How many samples it concerns, from `sample` on.
  std::int64_t sample_count = 1;
};

/// The one exception type. Its message is made of the place and the cause, as in
/// "a.spmap: field 'x': sample 3: index 9 is out of range". Read the parts, never the message.
class SPMAP_API Error : public std::runtime_error {
 public:
  Error(ErrorCode code, const std::string& cause, int system_error_number = 0);
  Error(ErrorCode code, ErrorPlace place, std::string cause, int system_error_number = 0);

  ErrorCode code() const noexcept { return code_; }
  /// The errno behind ErrorCode::io; otherwise 0.
  int system_error_number() const noexcept { return system_error_number_; }

  const ErrorPlace& place() const noexcept { return parts_->place; }
  const std::string& file() const noexcept { return place().file; }
  const std::string& field() const noexcept { return place().field; }
  std::optional<std::int64_t> sample() const noexcept { return place().sample; }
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
