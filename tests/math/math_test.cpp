// The arithmetic is compared with NumPy's in tests/python/core/test_math.py. These tests are about
// the ways in which the work is shared out.

#include <atomic>
#include <cmath>
#include <cstring>

#include "spmap/progress.hpp"
#include "support/storage.hpp"

namespace spmap::test {
namespace {

using Doubles = std::vector<double>;

/// Of many magnitudes, so that another order of additions rounds differently.
Doubles uneven_numbers(Random& random, std::int64_t count) {
  Doubles numbers(count);
  for (double& number : numbers) {
    number = std::ldexp(static_cast<double>(random.below(1'000'000)) / 3, -random.below(20));
  }
  return numbers;
}

/// Each sample has up to `most_entries`.
Tensor uneven_matrix(Random& random, std::int64_t samples, std::int64_t width,
                     std::int64_t most_entries) {
  Numbers indptr{0};
  Numbers indices;
  const std::int64_t step = width / most_entries;
  for (std::int64_t sample = 0; sample < samples; ++sample) {
    const std::int64_t entries = random.below(most_entries + 1);
    for (std::int64_t i = 0; i < entries; ++i) indices.push_back(i * step + random.below(step));
    indptr.push_back(std::ssize(indices));
  }
  Doubles values = uneven_numbers(random, std::ssize(indices));
  return Tensor::csr({samples, width}, std::move(indptr), std::move(indices), std::move(values));
}

template <class Visit>
void for_each_entry(const Tensor& csr, const Visit& visit) {
  const auto indptr = csr.indptr.as<std::int64_t>();
  const auto indices = csr.indices.as<std::int64_t>();
  const auto values = csr.values.as<double>();
  for (std::int64_t row = 0; row < csr.samples(); ++row) {
    for (std::int64_t i = indptr[row]; i < indptr[row + 1]; ++i) visit(row, indices[i], values[i]);
  }
}

Doubles plain_product(const Tensor& csr, const Doubles& dense, std::int64_t k, bool transposed) {
  Doubles product(csr.shape[transposed ? 1 : 0] * k);
  for_each_entry(csr, [&](std::int64_t row, std::int64_t column, double value) {
    if (transposed) std::swap(row, column);
    for (std::int64_t j = 0; j < k; ++j) product[row * k + j] += value * dense[column * k + j];
  });
  return product;
}

void expect_close(const Array& actual, const Doubles& expected, double times = 1) {
  const auto numbers = actual.as<double>();
  ASSERT_EQ(numbers.size(), expected.size());
  const auto is_close = [times](double number, double part) {
    return std::abs(number - times * part) <= 1e-10 * times * part;
  };
  EXPECT_TRUE(std::ranges::equal(numbers, expected, is_close));
}

bool same_bits(const Array& left, const Array& right) {
  return left.size_bytes() == right.size_bytes() &&
         std::memcmp(left.data(), right.data(), left.size_bytes()) == 0;
}

class Math : public StorageTest {};
FOR_EACH_STORAGE(Math);

TEST_P(Math, ProductsAreTheSameOnAnyNumberOfThreads) {
  const Tensor matrix = uneven_matrix(random, 3000, 200, 40);
  const Field x = stored_field(matrix, {.shard_size_bytes = 300'000});
  // The widest operand makes several stripes.
  for (const std::int64_t k : {1, 3, 150}) {
    for (const bool transposed : {false, true}) {
      const std::int64_t rows = matrix.shape[transposed ? 0 : 1];
      const Doubles dense = uneven_numbers(random, rows * k);
      const auto multiply = [&](int threads) {
        const Tensor operand = Tensor::dense({rows, k}, dense);
        return transposed ? x.multiply_transposed(operand, threads) : x.multiply(operand, threads);
      };
      const Tensor product = multiply(1);
      EXPECT_EQ(product.shape, (Shape{matrix.shape[transposed ? 1 : 0], k}));
      expect_close(product.values, plain_product(matrix, dense, k, transposed));
      for (const int threads : {2, 7}) EXPECT_TRUE(same(multiply(threads), product));
    }
  }
}

class MathOfFile : public FileTest {
 protected:
  Dataset repeated(const Tensor& tensor, std::size_t times) {
    save(path, Batch{{"x", tensor}}, {.sync = false});
    return concatenate(std::vector(times, open(path)));
  }
};

TEST_F(MathOfFile, ThreadsThatShareOutTheColumnsAddEachInOrder) {
  constexpr std::int64_t kOperandColumns = 20;
  const Tensor matrix = uneven_matrix(random, 400, 20'000, 1000);
  const Doubles dense = uneven_numbers(random, 400 * kOperandColumns);
  const Tensor operand = Tensor::dense({400, kOperandColumns}, dense);
  const Field sparse = repeated(matrix, 1)["x"];
  const Tensor product = sparse.multiply_transposed(operand, 1);
  expect_close(product.values, plain_product(matrix, dense, kOperandColumns, true));
  EXPECT_TRUE(same(sparse.multiply_transposed(operand, 5), product));

  const Field full = repeated(Tensor::dense({4, 20'000}, uneven_numbers(random, 80'000)), 1)["x"];
  const Tensor short_operand = take(operand, range(0, 4));
  EXPECT_TRUE(
      same(full.multiply_transposed(short_operand, 5), full.multiply_transposed(short_operand, 1)));
}

TEST_F(MathOfFile, StatisticsOfManyStripesAreTheSameOnAnyNumberOfThreads) {
  constexpr std::int64_t kSamples = 1001;
  constexpr int kRepeats = 201;
  const Tensor matrix = uneven_matrix(random, kSamples, 500, 100);
  const Field x = repeated(matrix, kRepeats)["x"];
  const Doubles sums = plain_product(matrix, Doubles(kSamples, 1), 1, true);
  Doubles variances(500);
  for_each_entry(matrix, [&](auto /*row*/, auto column, double value) {
    variances[column] += value * value / kSamples;
  });
  for (std::size_t i = 0; i < sums.size(); ++i) variances[i] -= std::pow(sums[i] / kSamples, 2);

  const ColumnStats stats = x.column_stats(1);
  expect_close(stats.sum, sums, kRepeats);
  expect_close(stats.mean, sums, 1.0 / kSamples);
  expect_close(stats.variance, variances);
  for (const int threads : {2, 7}) {
    const ColumnStats other = x.column_stats(threads);
    EXPECT_TRUE(same_bits(other.count, stats.count));
    EXPECT_TRUE(same_bits(other.sum, stats.sum));
    EXPECT_TRUE(same_bits(other.variance, stats.variance));
  }
  EXPECT_TRUE(same_bits(x.sample_stats(1).sum, x.sample_stats(3).sum));
}

// A CPU with a fused multiply-add must round as one without does.
TEST_F(MathOfFile, AProductIsRoundedBeforeItIsAdded) {
  constexpr double kFactor = 1 + 0x1p-30;
  constexpr double kRoundedSquare = 1 + 0x1p-29;  // The exact one has 2^-60 more.
  const Tensor row = Tensor::csr({1, 2}, Numbers{0, 2}, Numbers{0, 1}, Doubles{-1, kFactor});
  const Tensor operand = Tensor::dense({2}, Doubles{kRoundedSquare, kFactor});
  EXPECT_EQ(repeated(row, 1)["x"].multiply(operand).values.as<double>()[0], 0);
}

TEST_F(MathOfFile, ProgressCountsAllSamplesAndCanCancel) {
  const Dataset data = repeated(uneven_matrix(random, 1000, 500, 100), 200);
  std::vector<std::uint64_t> totals;
  std::atomic<bool> cancelled = false;
  const CancelScope cancelling(cancelled);
  const ProgressScope reporting([&](const Progress& progress) {
    totals.push_back(progress.total);
    cancelled = true;
  });
  EXPECT_ERROR(data["x"].column_stats(2), io);
  EXPECT_EQ(totals, std::vector<std::uint64_t>{200'000});
}

TEST_F(MathOfFile, DamageInAStripeIsReported) {
  const Field x = repeated(uneven_matrix(random, 1000, 500, 100), 200)["x"];
  flip_byte(path, std::filesystem::file_size(path) / 2);
  EXPECT_ERROR(x.column_stats(3), corrupt, path, "field 'x'");
}

TEST_F(MathOfFile, AnOperandMustBeAWholeDenseTensor) {
  const Tensor matrix = uneven_matrix(random, 4, 4, 2);
  const Field x = repeated(matrix, 1)["x"];
  EXPECT_ERROR(x.multiply(matrix), wrong_type, path, "dense operand");
  EXPECT_ERROR((x.multiply(Tensor::dense({4, 2}, Doubles(7)))), invalid_argument, path);
  EXPECT_ERROR((x.multiply_transposed(Tensor::dense({3}, Doubles(3)))), invalid_argument,
               "transpose", "[4, 4]", "[3]");
}

}  // namespace
}  // namespace spmap::test
