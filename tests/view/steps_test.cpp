// Views through the C++ interface, for each value type and instruction set. Long random chains are
// in tests/python/views.

#include <hwy/targets.h>

#include <algorithm>
#include <cmath>

#include "spmap/loader.hpp"
#include "spmap/scan.hpp"
#include "support/storage.hpp"

namespace spmap::test {
namespace {

/// A column past the last is empty.
DenseReference with_columns(const DenseReference& all, const Numbers& columns) {
  DenseReference chosen{all.shape, all.dtype, {}, {}};
  chosen.shape[1] = std::ssize(columns);
  const std::int64_t column_size = product(std::span(all.shape).subspan(2));
  const auto value_bytes = static_cast<std::int64_t>(size_of(all.dtype));
  for (std::int64_t row = 0; row < all.shape[0]; ++row) {
    for (const std::int64_t column : columns) {
      for (std::int64_t i = 0; i < column_size; ++i) {
        const std::int64_t cell = (row * all.shape[1] + column) * column_size + i;
        const bool exists = column < all.shape[1];
        chosen.stored.push_back(exists && all.stored[cell]);
        for (std::int64_t byte = 0; byte < value_bytes; ++byte) {
          chosen.cells.push_back(exists ? all.cells[cell * value_bytes + byte] : std::byte{});
        }
      }
    }
  }
  return chosen;
}

class Steps : public StorageTest {
 protected:
  /// Samples of 300 columns, each of which has the values 1 to 300.
  Field counting(std::int64_t samples) {
    Numbers values;
    for (std::int64_t i = 0; i < samples * 300; ++i) values.push_back(i % 300 + 1);
    return stored_field(to_format(Tensor::dense({samples, 300}, values), {.layout = Layout::csr}));
  }
};
FOR_EACH_STORAGE(Steps);

TEST_P(Steps, ChosenColumnsKeepEveryTypeBitForBit) {
  for (const DType dtype : kAllDTypes) {
    const Shape shape = random.below(2) == 0 ? Shape{30, 70} : Shape{30, 10, 7};
    const DenseReference all = random.sparse(shape, dtype);
    const Dataset data = stored({{"x", all.csr()}, {"d", all.dense()}});
    const Numbers columns = random.rows(40, shape[1] + 2);
    const Numbers rows = random.rows(50, 30);
    const DenseReference expected = with_columns(all, columns).take(rows);
    EXPECT_TRUE(
        same(data["x"].select_columns(columns, Missing::zero).gather(rows), expected.csr()));
    EXPECT_TRUE(
        same(data["d"].select_columns(columns, Missing::zero).gather(rows), expected.dense()));
  }
}

TEST_P(Steps, EveryInstructionSetGivesTheSame) {
  const Field x = counting(100);
  const DenseReference all = random.sparse({200, 500}, DType::float32, 40);
  const Field other = restore(serialize(all.csr()))["x"];
  const Numbers columns = random.permutation(500);
  const Tensor permuted = with_columns(all, columns).csr();
  const Tensor normalized = x.normalize(Norm::l2, 3).load();
  EXPECT_FLOAT_EQ(normalized.values.as<float>().back(), 3 * 300 / std::sqrt(300.0 * 301 * 601 / 6));
  for (const std::int64_t target : hwy::SupportedAndGeneratedTargets()) {
    SCOPED_TRACE(hwy::TargetName(target));
    hwy::SetSupportedTargetsForTest(target);
    EXPECT_TRUE(same(other.select_columns(columns).load(), permuted));
    EXPECT_TRUE(same(x.normalize(Norm::l2, 3).load(), normalized));
    const Tensor logs = x.scale(0.5).log1p().view(99);
    for (int i = 0; i < 300; ++i) {
      EXPECT_FLOAT_EQ(logs.values.as<float>()[i], std::log1p((i + 1) / 2.0));
    }
  }
  hwy::SetSupportedTargetsForTest(0);
}

TEST_P(Steps, ABatchThatIsKeptIsNotWrittenOver) {
  const Field x = counting(400);
  Tensor out;
  x.top_k(2).gather(range(0, 400), out);
  const Tensor kept = out;
  x.select_columns(Numbers{0, 1}).gather(range(0, 400), out);
  EXPECT_EQ(numbers_of(out.values).back(), 2);
  EXPECT_EQ(numbers_of(kept.values).back(), 300);
  EXPECT_EQ(numbers_of(kept.indices).front(), 298);
}

TEST_P(Steps, AScanBoundsChunksThatTheStepsEnlarge) {
  const Field x = counting(200).select_columns(Numbers(20'000, 7));
  std::int64_t entries = 0;
  const auto count = [&](std::int64_t /*first*/, const Batch& batch) {
    EXPECT_LE(batch["x"].values.size_bytes(), 4 << 20);
    entries += std::ssize(batch["x"].values);
  };
  scan(reopen().assign({{"x", x}}), count);
  EXPECT_EQ(entries, 200 * 20'000);
}

TEST_P(Steps, ThreadsReadAlignedParts) {
  const DenseReference all = random.sparse({150, 3}, DType::int16, 70);
  const Dataset first = stored({{"x", all.csr()}}, {.column_names = {{"x", {"a", "b", "c"}}}});
  const Dataset second = first.assign({{"x", first["x"].select_columns(Numbers{2, 0, 1})}})
                             .assign(Batch{{"y", Tensor::dense({150}, range(0, 150))}});
  const Dataset both = concatenate({first, second}, {.align = Align::union_});
  Loader loader(both, {.shuffle = Shuffle::full, .sample_numbers = "row", .threads = 2});
  std::int64_t samples = 0;
  for (const Batch& batch : loader) {
    Numbers rows = numbers_of(batch["row"].values);
    for (std::size_t i = 0; i < rows.size(); ++i) {
      const double y = batch["y"].values.as<double>()[i];
      EXPECT_TRUE(rows[i] < 150 ? std::isnan(y) : y == static_cast<double>(rows[i] - 150));
      rows[i] %= 150;
    }
    EXPECT_TRUE(same(batch["x"], all.take(rows).csr()));
    samples += batch.samples();
  }
  EXPECT_EQ(samples, 300);
}

TEST_P(Steps, AComputedFieldIsNeverTakenFromTheMapping) {
  const Field x = counting(3);
  x.view(1);
  const Field doubled = x.scale(2);
  EXPECT_FALSE(doubled.is_mappable());
  EXPECT_EQ(doubled.view(1).values.as<float>()[0], 2);
  EXPECT_EQ(doubled.load().values.as<float>()[0], 2);
}

}  // namespace
}  // namespace spmap::test
