#include "codec/harness.hpp"

#define HWY_WANT_AVX3_DL  // As the decoder does.
#include "codec/simd_targets.hpp"

#include <hwy/targets.h>
#include <sys/mman.h>

#include <algorithm>
#include <stdexcept>

namespace spmap::test {
namespace {

Numbers indices_at(const detail::DecodeTarget& target, std::int64_t first, std::int64_t last) {
  const auto* const narrow = reinterpret_cast<const std::int32_t*>(target.indices);
  const auto* const wide = reinterpret_cast<const std::int64_t*>(target.indices);
  return target.index_dtype == DType::int32 ? Numbers(narrow + first, narrow + last)
                                            : Numbers(wide + first, wide + last);
}

constexpr std::size_t kGuardedSize = std::size_t{16} << 20;

}  // namespace

GuardedMemory::GuardedMemory() {
  void* start = mmap(nullptr, 2 * kGuardedSize, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED || mprotect(start, kGuardedSize, PROT_READ | PROT_WRITE) != 0) {
    throw std::runtime_error("cannot map guarded memory");
  }
  end_ = static_cast<std::byte*>(start) + kGuardedSize;
}

std::byte* GuardedMemory::last(std::size_t size) const {
  if (size > kGuardedSize) throw std::length_error("guarded memory is too small");
  std::fill(end_ - size, end_, std::byte{0xff});
  return end_ - size;
}

void for_each_simd_target(const std::function<void(const char* name)>& run) {
  static const std::vector<std::int64_t> supported = hwy::SupportedAndGeneratedTargets();
  // Highway 1.0.3 lists none for an Arm CPU without AES, on which the NEON kernels run all the
  // same.
  static const auto targets =
      supported.empty() ? std::vector<std::int64_t>{HWY_STATIC_TARGET} : supported;
  for (const std::int64_t target : targets) {
    hwy::SetSupportedTargetsForTest(target);
    run(hwy::TargetName(target));
  }
  hwy::SetSupportedTargetsForTest(0);
}

Bytes bytes_from(std::initializer_list<int> numbers) {
  Bytes bytes;
  for (const int number : numbers) bytes.push_back(static_cast<std::byte>(number));
  return bytes;
}

std::vector<Bytes> encode_samples(const std::vector<SampleEntries>& samples, DType dtype,
                                  DType index_dtype) {
  // The tensor starts with a sample that is not to be encoded.
  Numbers indptr{0, 1};
  Numbers indices{0};
  Bytes values(size_of(dtype));
  for (const SampleEntries& sample : samples) {
    indices.insert(indices.end(), sample.indices.begin(), sample.indices.end());
    values.insert(values.end(), sample.values.begin(), sample.values.end());
    indptr.push_back(std::ssize(indices));
  }
  const Tensor rows{Layout::csr,
                    {std::ssize(samples) + 1, kMaxInt64Size},
                    indptr,
                    index_array(indices, index_dtype),
                    array_of(dtype, values)};

  static const GuardedMemory memory;
  std::byte* const out =
      memory.last(detail::max_records_size(samples.size(), indices.size() - 1, dtype));
  Numbers ends(samples.size() + 1);
  detail::encode_records(rows, 1, samples.size() + 1, out, ends.data() + 1);
  std::vector<Bytes> records(samples.size());
  for (std::size_t i = 0; i < samples.size(); ++i)
    records[i].assign(out + ends[i], out + ends[i + 1]);
  return records;
}

Bytes encode_sample(const SampleEntries& sample, DType dtype, DType index_dtype) {
  return encode_samples({sample}, dtype, index_dtype).front();
}

std::vector<SampleEntries> decode_samples(const std::vector<Bytes>& records, DType dtype,
                                          DType index_dtype, std::int64_t sample_size) {
  static const GuardedMemory block_memory;
  static const GuardedMemory index_memory;
  static const GuardedMemory value_memory;

  std::size_t block_size = detail::kRecordPaddingBytes;
  for (const Bytes& record : records) block_size += record.size();
  std::byte* at = block_memory.last(block_size);
  std::vector<detail::Record> placed;
  Numbers starts{0};
  for (const Bytes& record : records) {
    const std::int64_t count = detail::record_entry_count(record);
    if (count < 0) break;
    placed.push_back({at, record.size()});
    starts.push_back(starts.back() + count);
    at = std::copy(record.begin(), record.end(), at);
  }

  const std::size_t room = starts.back() + detail::kDecodeSlackEntries;
  const detail::DecodeTarget target{dtype, index_dtype, sample_size,
                                    index_memory.last(room * size_of(index_dtype)),
                                    value_memory.last(room * size_of(dtype))};
  const std::int64_t entries = starts.back();
  std::ranges::fill(starts, 0);
  std::vector<SampleEntries> samples(
      detail::decode_records(placed, starts.data(), entries, target));
  for (std::size_t i = 0; i < samples.size(); ++i) {
    samples[i].indices = indices_at(target, starts[i], starts[i + 1]);
    samples[i].values.assign(target.values + starts[i] * size_of(dtype),
                             target.values + starts[i + 1] * size_of(dtype));
  }
  return samples;
}

testing::AssertionResult decodes_to(const Bytes& record, DType dtype, std::int64_t sample_size,
                                    const std::optional<SampleEntries>& expected) {
  const auto failure = [&] {
    return testing::AssertionFailure()
           << name_of(dtype) << " record " << testing::PrintToString(record) << " of size "
           << sample_size << " is misread by ";
  };
  if (reference_decode(record, dtype, sample_size) != expected) return failure() << "the reference";

  testing::AssertionResult result = testing::AssertionSuccess();
  for_each_simd_target([&](const char* target) {
    for (const DType index_dtype : {DType::int32, DType::int64}) {
      if (index_dtype == DType::int32 && sample_size > kMaxInt32Size) continue;
      const auto decoded = decode_samples({record}, dtype, index_dtype, sample_size);
      if (decoded.empty() ? expected.has_value() : decoded.front() != expected) {
        result = failure() << target << " with " << name_of(index_dtype);
      }
    }
  });
  return result;
}

Bytes expect_round_trip(const SampleEntries& sample, DType dtype) {
  Bytes record = encode_sample(sample, dtype);
  EXPECT_TRUE(decodes_to(record, dtype, sample.indices.back() + 1, sample));
  const DType index_dtype = sample.indices.back() <= kMaxInt32Size ? DType::int32 : DType::int64;
  for_each_simd_target([&](const char* target) {
    EXPECT_EQ(encode_sample(sample, dtype, index_dtype), record) << target;
  });
  return record;
}

detail::RecordHead head_of(const Bytes& record) {
  detail::RecordHead head;
  detail::read_head(record.data(), record.data() + record.size(), head);
  return head;
}

}  // namespace spmap::test
