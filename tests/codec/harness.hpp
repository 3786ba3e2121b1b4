#pragma once

// Runs the codec on buffers that end at an inaccessible page, exactly where its contract ends.

#include <gtest/gtest.h>

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <limits>
#include <optional>
#include <vector>

#include "codec/packed.hpp"
#include "codec/reference_decoder.hpp"

namespace spmap::test {

inline constexpr std::int64_t kMaxInt32Size = std::numeric_limits<std::int32_t>::max();
inline constexpr std::int64_t kMaxInt64Size = std::numeric_limits<std::int64_t>::max();

/// Memory before an inaccessible page. It lives as long as the process.
class GuardedMemory {
 public:
  GuardedMemory();
  /// The last `size` bytes, filled with ones, since no kernel may count on zeros.
  std::byte* last(std::size_t size) const;

 private:
  std::byte* end_;
};

/// Calls `run` with the kernels of each SIMD target that this machine has.
void for_each_simd_target(const std::function<void(const char* name)>& run);

Bytes bytes_from(std::initializer_list<int> numbers);

std::vector<Bytes> encode_samples(const std::vector<SampleEntries>& samples, DType dtype,
                                  DType index_dtype = DType::int64);
Bytes encode_sample(const SampleEntries& sample, DType dtype, DType index_dtype = DType::int64);

/// Decodes in one call, as a reader does. The result stops before the first malformed record.
std::vector<SampleEntries> decode_samples(const std::vector<Bytes>& records, DType dtype,
                                          DType index_dtype, std::int64_t sample_size);

/// Whether the reference decoder, and every SIMD target of this machine with each index type that
/// fits, give `expected`: nothing for a malformed record.
testing::AssertionResult decodes_to(const Bytes& record, DType dtype, std::int64_t sample_size,
                                    const std::optional<SampleEntries>& expected);

/// Expects that every SIMD target and index type gives one record, and that it decodes to the
/// sample, in the tightest size. Returns the record.
Bytes expect_round_trip(const SampleEntries& sample, DType dtype);

detail::RecordHead head_of(const Bytes& record);

}  // namespace spmap::test
