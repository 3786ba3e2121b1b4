#include <gmock/gmock.h>

#include <numeric>
#include <string>

#include "core/values.hpp"
#include "spmap/convert.hpp"
#include "spmap/error.hpp"
#include "spmap/load.hpp"
#include "support/random.hpp"

namespace spmap::test {
namespace {

/// Random bits, but for the payloads of NaNs, which text does not hold.
Tensor printable_tensor(Random& random, DType dtype, const Shape& shape) {
  Tensor tensor = random.sparse(shape, dtype).csr();
  if (!detail::is_float(dtype) && !detail::is_complex(dtype)) return tensor;
  const Array wide = cast(tensor.values, DType::complex128);
  std::vector<std::complex<double>> numbers;
  for (const std::complex<double> number : wide.as<std::complex<double>>()) {
    numbers.push_back(number == number ? number : 0.5);  // NOLINT(misc-redundant-expression)
  }
  tensor.values = cast(std::move(numbers), dtype);
  return tensor;
}

class ExportRoundTrip : public testing::TestWithParam<std::string> {
 protected:
  TempDir folder_;
  std::filesystem::path source_ = folder_ / "source.spmap";
  std::filesystem::path exported_ = folder_ / ("exported." + GetParam());
  std::filesystem::path back_ = folder_ / "back.spmap";
};

TEST_P(ExportRoundTrip, EveryTypeComesBackBitForBit) {
  Random random(1);
  for (const DType dtype : kAllDTypes) {
    SCOPED_TRACE(name_of(dtype));
    const Shape shape = random.shape(40, 2 + static_cast<int>(random.below(3)));
    const Tensor tensor = printable_tensor(random, dtype, shape);
    save(source_, tensor,
         {.encoding = random.below(2) == 0 ? Encoding::plain : Encoding::packed, .sync = false});
    convert({source_}, exported_, {.force = true, .sync = false, .threads = 3});
    convert({exported_}, back_,
            {.shape = Shape(shape.begin() + 1, shape.end()),
             .dtype = dtype,
             .force = true,
             .sync = false});
    EXPECT_TRUE(same(load_tensor(back_), tensor));
  }
}

TEST_P(ExportRoundTrip, ManyChunksGiveTheSameFileOnAnyNumberOfThreads) {
  constexpr std::int64_t kRows = 1500;
  constexpr std::int64_t kWidth = 100;
  std::vector<double> values(kRows * kWidth);
  std::iota(values.begin(), values.end(), 0);
  const Tensor tensor = to_format(Tensor::dense({kRows, kWidth}, values), {.layout = Layout::csr});
  save(source_, tensor, {.sync = false});
  convert({source_}, exported_, {.sync = false, .threads = 1});
  const std::string serial = read_text(exported_);
  convert({source_}, exported_, {.force = true, .sync = false, .threads = 3});
  EXPECT_TRUE(read_text(exported_) == serial);
  convert({exported_}, back_, {.sync = false});
  EXPECT_TRUE(same(load_tensor(back_), tensor));
}

TEST_P(ExportRoundTrip, AFieldThatTheTargetCannotHoldIsNamed) {
  save(source_, Random(2).batch(10), {.sync = false});
  EXPECT_THAT(convert({source_}, exported_, {.sync = false}).left_out,
              testing::Contains("the field 'tokens'"));
}

TEST_P(ExportRoundTrip, DamagedInputLeavesNoOutput) {
  save(source_, Random(3).sparse({400, 100}, DType::float64).csr(), {.sync = false});
  flip_byte(source_, std::filesystem::file_size(source_) / 2);
  EXPECT_THROW(convert({source_}, exported_, {.sync = false}), Error);
  EXPECT_THAT(names_in(folder_.path()), testing::ElementsAre("source.spmap"));
}

INSTANTIATE_TEST_SUITE_P(Formats, ExportRoundTrip,
                         testing::Values("mtx", "libsvm", "tns", "tns.gz", "npz"));

}  // namespace
}  // namespace spmap::test
