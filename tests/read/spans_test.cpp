#include "spmap/spans.hpp"

#include <algorithm>

#include "support/storage.hpp"

namespace spmap::test {
namespace {

class SampleSpans : public FileTest {
 protected:
  const Tensor tensor_ = Tensor::csr({3, 2, 4}, Numbers{0, 2, 2, 5}, Numbers{1, 7, 0, 3, 4},
                                     std::vector<float>{1, 2, 3, 4, 1234.5});

  Field stored(WriteOptions options = {}, const OpenOptions& reading = {}) {
    options.sync = false;
    save(path, tensor_, options);
    return open(path, reading)["x"];
  }

  std::size_t offset_of(std::span<const std::byte> wanted) const {
    const Bytes file = read_file(path);
    return std::search(file.begin(), file.end(), wanted.begin(), wanted.end()) - file.begin();
  }

  template <class Index>
  void expect_samples(const Spans<float, Index>& samples) const {
    ASSERT_EQ(samples.size(), 3);
    // The first pass checks each sample, and the second finds it checked.
    for (int pass = 0; pass < 2; ++pass) {
      for (std::int64_t row = 0; row < 3; ++row) {
        const Tensor expected = take(tensor_, Numbers{row});
        const auto [indices, values] = samples[row];
        EXPECT_EQ(Numbers(indices.begin(), indices.end()), numbers_of(expected.indices));
        EXPECT_TRUE(std::ranges::equal(values, expected.values.as<float>()));
      }
    }
  }
};

TEST_F(SampleSpans, AreTheSamplesInPlace) {
  expect_samples(Spans<float>(stored({.index_dtype = DType::int32})));
  expect_samples(Spans<float, std::int64_t>(stored({.index_dtype = DType::int64})));
  expect_samples(Spans<float>(stored({.index_dtype = DType::int32}, {.copy_on_write = true})));
  const Field x = stored({.index_dtype = DType::int32});
  EXPECT_EQ(Spans<float>(x)[2].values.data(), x.load().values.as<float>().data() + 2);
}

TEST_F(SampleSpans, RefuseASampleThatDoesNotExist) {
  const Spans<float> samples(stored({.index_dtype = DType::int32}));
  for (const std::int64_t row : {3L, 64L, -1L, INT64_MAX, INT64_MIN}) {
    EXPECT_ERROR(samples[row], out_of_range, path, std::to_string(row));
  }
}

TEST_F(SampleSpans, RefuseADamagedSampleEachTime) {
  stored({.index_dtype = DType::int32});
  flip_byte(path, offset_of(std::as_bytes(tensor_.values.as<float>().last(1))));
  const Spans<float> samples(open(path)["x"]);
  for (int pass = 0; pass < 2; ++pass) EXPECT_ERROR(samples[2], corrupt, path, "checksum");
}

TEST_F(SampleSpans, StayInBoundsWhenThePointersAreWrittenOverAfterTheCheck) {
  const Field x = stored({.index_dtype = DType::int32});
  const Spans<float> samples(x);
  expect_samples(samples);
  const Array pointers = x.load().indptr;
  const std::size_t first = offset_of({pointers.data(), pointers.size_bytes()});
  flip_byte(path, first + pointers.size_bytes() - 2);
  EXPECT_ERROR(samples[2], corrupt, path);
}

TEST_F(SampleSpans, RefuseAFieldThatTheyCannotShowInPlace) {
  const WriteOptions narrow{.index_dtype = DType::int32};
  EXPECT_ERROR(Spans<double>{stored(narrow)}, wrong_type, path, "float32 values", "not float64");
  EXPECT_ERROR(Spans<float>{stored({.index_dtype = DType::int64})}, wrong_type, path, "int64");
  EXPECT_ERROR(Spans<float>{stored({.encoding = Encoding::packed})}, invalid_argument, path,
               "it is packed", "view()");
  EXPECT_ERROR(Spans<float>{stored(narrow, {.io = Io::pread})}, invalid_argument, path,
               "not mapped");
  EXPECT_ERROR(Spans<float>{open(path).subset(Numbers{2, 0})["x"]}, invalid_argument, "subset");
  save(path, Tensor::dense({2}, std::vector<float>{1, 2}), {.sync = false});
  EXPECT_ERROR(Spans<float>{open(path)["x"]}, wrong_type, path, "dense");
  save(path, Tensor::coo({9}, Numbers{2, 8}, std::vector<float>{5, 6}), {.sync = false});
  EXPECT_THROW(Spans<float>{open(path)["x"]}, Error);
}

}  // namespace
}  // namespace spmap::test
