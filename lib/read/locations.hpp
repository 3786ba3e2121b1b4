#pragma once

#include <span>
#include <string>
#include <string_view>

#include "codec/packed.hpp"
#include "read/gather.hpp"
#include "read/staging.hpp"

namespace spmap::detail {

/// Where the samples of a batch are, and where they go. It borrows this thread's buffers, so a
/// thread has only one at a time. Errors name the file, the field and the sample.
class Locations {
 public:
  /// Looks the samples up, and verifies the packed ones. Without `for_copy`, it reads only what
  /// count_units() needs.
  Locations(SampleRefs samples, SampleNumbers numbers, bool for_copy);

  SampleRefs samples() const noexcept { return samples_; }
  std::span<const Record> values() const noexcept { return {values_, samples_.size()}; }
  const std::byte* const* indices() const noexcept { return indices_; }
  /// Sample i goes to units `starts()[i]` to `starts()[i + 1]`, once they are counted or decoded.
  std::int64_t* starts() const noexcept { return starts_; }

  bool all_packed() const noexcept { return forms_ == bit_of(Form::packed); }
  /// The end of the samples from `first` on that are stored alike.
  std::size_t end_of_form(std::size_t first) const noexcept;

  /// What the packed records would hold at their file's mean density. Only before they are decoded.
  double expected_entries() const noexcept;
  /// The units of all samples. It reads the head of each packed record.
  std::int64_t count_units();

  /// Verifies as many plain samples as the cache holds until they are copied. Returns their end.
  std::size_t verify_ahead(std::size_t first, std::size_t last) const;

  [[noreturn]] void refuse(std::size_t i, std::string_view cause) const;
  [[noreturn]] void refuse_record(std::size_t i) const;

 private:
  static constexpr unsigned bit_of(Form form) { return 1U << static_cast<unsigned>(form); }

  void look_up(bool for_copy);
  Extent look_up_unsettled(std::size_t i, bool for_copy);
  void verify(std::size_t first, std::size_t last, bool packed) const;
  std::string place_of(std::size_t i) const;

  SampleRefs samples_;
  SampleNumbers numbers_;
  Staging staging_;
  Record* values_;
  const std::byte** indices_;
  std::int64_t* starts_;
  unsigned forms_ = 0;
  bool has_unverified_ = false;
};

}  // namespace spmap::detail
