#include <thread>

#include "support/storage.hpp"

namespace spmap::test {
namespace {

using Gather = StorageTest;
FOR_EACH_STORAGE(Gather);
using ViewAtExit = FileTest;

TEST_P(Gather, CastsInEveryLayout) {
  const Field x = stored_field(Tensor::csr({3, 2}, Numbers{0, 1, 2, 3}, Numbers{1, 0, 1},
                                           std::vector<double>{1, 0, 1000.5}));
  for (const Layout layout : {Layout::csr, Layout::coo, Layout::dense}) {
    for (const DType dtype : kAllDTypes) {
      Tensor expected = x.gather(Numbers{1, 0}, {.layout = layout});
      expected.values = cast(expected.values, dtype);
      EXPECT_TRUE(same(x.gather(Numbers{1, 0}, {.layout = layout, .dtype = dtype}), expected));
    }
    EXPECT_ERROR(x.gather(Numbers{2}, {.layout = layout, .dtype = DType::int32}), invalid_argument,
                 path, "1000.5");
  }
}

TEST_P(Gather, SamplesThatPackFarBetterOrWorseThanTheRestOfTheirFile) {
  constexpr std::int64_t kWidth = 2000;
  Numbers numbers = random.rows(kWidth, INT64_MAX);
  numbers.resize(9 * kWidth, 1);
  numbers.resize(10 * kWidth, 0);
  const Batch batch{
      {"x", to_format(Tensor::dense({10, kWidth}, numbers), {.layout = Layout::csr})}};
  const Dataset data = stored(batch);
  for (const Numbers& rows :
       {Numbers(32, 0), Numbers(32, 1), Numbers(32, 9), random.rows(32, 10)}) {
    Batch found = data.gather(rows);
    EXPECT_TRUE(same(found, take(batch, rows)));
    // It holds no great excess: reallocate() would keep memory that is large enough.
    Array& values = found.fields.front().second.values;
    const std::byte* const before = values.data();
    values.reallocate(values.dtype(), 3 * values.size() + 1000);
    EXPECT_NE(values.data(), before);
  }
}

TEST_P(Gather, DoesNotCastStrings) {
  const Tensor names = Tensor::strings(std::vector<std::string>{"a", "b"});
  FieldSchema schema = FieldSchema::of("x", names);
  schema.content = Content::utf8;
  const Field x = stored_field(names, {.schema = {schema}});
  EXPECT_ERROR(x.gather(Numbers{1}, {.dtype = DType::float32}), wrong_type, path, "strings");
  EXPECT_EQ(x.gather(Numbers{1}, {.dtype = DType::uint8}).string_at(0), "b");
}

TEST_P(Gather, ReordersTheAxesOfDenseOutput) {
  const Tensor dense = Tensor::dense({1, 2, 2, 3}, range(1, 13));
  const Dataset data = stored({{"dense", dense}, {"x", to_format(dense, {.layout = Layout::csr})}});
  for (const Field& field : data.fields()) {
    EXPECT_TRUE(same(field.gather(Numbers{0}, {.layout = Layout::dense, .axes = {1, 2, 0}}),
                     Tensor::dense({1, 2, 3, 2}, Numbers{1, 7, 2, 8, 3, 9, 4, 10, 5, 11, 6, 12})));
    for (const std::vector<int>& axes : {std::vector{0, 1}, {0, 1, 1}, {0, 1, 3}}) {
      EXPECT_ERROR(field.gather(Numbers{0}, {.layout = Layout::dense, .axes = axes}),
                   invalid_argument);
    }
  }
}

TEST_P(Gather, RefusesASampleThatDoesNotExist) {
  const Dataset data = stored(random.batch(17));
  for (const Field& field : data.fields()) {
    for (const std::int64_t row : {17L, -1L, INT64_MAX, INT64_MIN}) {
      EXPECT_ERROR(field.gather(Numbers{0, row}), out_of_range, path, std::to_string(row), "17");
      EXPECT_ERROR(field.view(row), out_of_range, path);
    }
    EXPECT_ERROR(field.view(3, 18), out_of_range, path);
    EXPECT_THROW(field.view(5, 4), Error);
    EXPECT_EQ(field.view(17, 17).samples(), 0);
  }
  EXPECT_ERROR(data["z"], unknown_field, path, "z", "tokens");
}

TEST_P(Gather, RefusesADenseBatchWhoseSizeOverflows) {
  const Field x = stored_field(Tensor::coo({1, 1L << 62}, Numbers{0, 1L << 61}, Numbers{1}));
  EXPECT_THROW(x.gather(Numbers{0, 0, 0, 0}, {.layout = Layout::dense}), Error);
}

TEST_P(Gather, ReusesMemoryButNeverChangesAnEarlierBatch) {
  const Batch batch = random.batch(40);
  const Dataset data = stored(batch);
  Batch out;
  data.gather(range(0, 20), out);
  const std::byte* address = out["x"].values.data();
  data.gather(range(0, 10), out);
  EXPECT_EQ(out["x"].values.data(), address);

  const Batch kept = out;
  data.gather(range(30, 35), out);
  EXPECT_TRUE(same(kept, take(batch, range(0, 10))));
  EXPECT_TRUE(same(out, take(batch, range(30, 35))));
  for (const auto& [name, tensor] : out.fields) {
    EXPECT_EQ(reinterpret_cast<std::uintptr_t>(tensor.values.data()) % 64, 0U) << name;
  }
}

TEST_P(Gather, AReusedTensorKeepsNothingOfItsLastUse) {
  const DenseReference tensor = random.sparse({30, 4, 5}, DType::float32, 60);
  const Dataset data = stored({{"x", tensor.csr()}, {"y", tensor.dense()}});
  Tensor out = data["x"].load();
  for (int round = 0; round < 3; ++round) {
    const Numbers rows = random.rows(10, 30);
    const DenseReference expected = tensor.take(rows);
    for (const Tensor& form : {expected.csr(), expected.dense(), expected.coo()}) {
      data["x"].gather(rows, out, {.layout = form.layout});
      EXPECT_TRUE(same(out, form));
    }
    data["y"].gather(rows, out);
    EXPECT_TRUE(same(out, expected.dense()));
  }
}

TEST_P(Gather, OnlyAPlainMappedFileIsViewedInPlace) {
  const Tensor tensor = random.sparse({20, 30}, DType::float32).csr();
  const Field x = stored_field(tensor);
  ASSERT_EQ(x.is_mappable(), encoding() == Encoding::plain && io() == Io::mmap);
  const Tensor whole = x.load();
  const Tensor rows = x.view(5, 12);
  EXPECT_TRUE(same(rows, take(tensor, range(5, 12))));
  const std::byte* in_place = whole.values.data() + numbers_of(whole.indptr)[5] * sizeof(float);
  EXPECT_EQ(rows.values.data() == in_place, x.is_mappable());
}

TEST_P(Gather, ASampleIsTheSameWhenItIsViewedAgain) {
  constexpr std::int64_t kLong = 5000;
  const Numbers pointers = {0, 2, 2, 2 + kLong};
  Numbers indices = range(-2, kLong);
  indices[0] = 3;
  indices[1] = 7;
  const Batch batch{{"x", Tensor::csr({3, 2, kLong}, pointers, indices, range(1, 3 + kLong))},
                    {"y", Tensor::dense({3, 2}, range(0, 6))},
                    {"r", Tensor::ragged(pointers, range(0, 2 * (2 + kLong)), {2})}};
  for (const DType index_dtype : {DType::int32, DType::int64}) {
    const Dataset data = stored(batch, {.index_dtype = index_dtype});
    for (const auto& [name, tensor] : batch.fields) {
      for (std::int64_t row = 0; row < 3; ++row) {
        const Tensor first = data[name].view(row);
        const Tensor again = data[name].view(row);
        EXPECT_TRUE(same(again, take(tensor, Numbers{row}))) << name << row;
        EXPECT_EQ(again.indptr.dtype(), first.indptr.dtype());
        EXPECT_EQ(again.indices.dtype(), first.indices.dtype());
      }
      const Field field = data[name];
      EXPECT_ERROR(field.view(3), out_of_range, path);
      EXPECT_TRUE(same(data.subset(Numbers{2, 0, 1})[name].view(0), take(tensor, Numbers{2})));
    }
    EXPECT_EQ(data["x"].reshape({kAnySize}).view(0).shape, (Shape{1, 2 * kLong}));
  }
}

TEST_P(Gather, ThePointersOfAViewedSampleAreTheCallersToChange) {
  const Field x = stored_field(Tensor::csr({1, 4}, Numbers{0, 2}, Numbers{1, 3}, Numbers{5, 6}),
                               {.index_dtype = DType::int32});
  std::vector<Tensor> views;
  for (std::int32_t i = 0; i < 200; ++i) {
    views.push_back(x.view(0));
    EXPECT_EQ(numbers_of(views.back().indptr), (Numbers{0, 2}));
    views.back().indptr.as_mutable<std::int32_t>()[0] = i;
  }
  for (std::int32_t i = 0; i < 200; ++i) EXPECT_EQ(numbers_of(views[i].indptr), (Numbers{i, 2}));
}

TEST_F(ViewAtExit, WorksAfterTheThreadsOwnMemoryIsGone) {
  const Tensor tensor = Tensor::csr({1, 4}, Numbers{0, 2}, Numbers{1, 3}, Numbers{5, 6});
  save(path, tensor, {.sync = false});
  struct LastView {
    Field x;
    Tensor& found;
    ~LastView() { found = x.view(0); }
  };
  Tensor found;
  std::thread([&] {
    // It is made first, and so destroyed last.
    thread_local const LastView last{open(path)["x"], found};
    last.x.view(0);
  }).join();
  EXPECT_TRUE(same(found, tensor));
}

TEST_P(Gather, WhatWasReadOutlivesTheDatasetAndTheFile) {
  const Tensor tensor = random.sparse({200, 30}, DType::float32).csr();
  const Tensor whole = stored_field(tensor).load();
  const Tensor row = reopen()["x"].view(150);
  const Field x = reopen()["x"];
  stored(random.batch(1));
  std::filesystem::remove(path);
  EXPECT_TRUE(same(whole, tensor));
  EXPECT_TRUE(same(row, take(tensor, Numbers{150})));
  EXPECT_TRUE(same(x.gather(range(0, 200)), tensor));
}

TEST_P(Gather, SumWidensItsType) {
  const Numbers places{0, 1, 2, 1, 0, 0, 2, 1, 2};
  const auto sum_of = [&](const Numbers& values, DType dtype) {
    return stored_field(Tensor::coo({3, 2, 3}, places, cast(values, dtype))).sum();
  };
  const auto expected = [](const Numbers& values, DType dtype) {
    return Tensor::coo({2, 3}, Numbers{0, 0, 1, 2}, cast(values, dtype));
  };
  EXPECT_TRUE(same(sum_of({100, -5, 100}, DType::int8), expected({-5, 200}, DType::int64)));
  EXPECT_TRUE(same(sum_of({200, 5, 200}, DType::uint8), expected({5, 400}, DType::uint64)));
  EXPECT_TRUE(same(sum_of({2048, 5, 1}, DType::float16), expected({5, 2049}, DType::float32)));
  EXPECT_TRUE(same(sum_of({1, 5, 2}, DType::complex64), expected({5, 3}, DType::complex64)));
  EXPECT_EQ(numbers_of(cast(sum_of({1, 1, 1}, DType::boolean).values, DType::int64)),
            (Numbers{1, 2}));
  EXPECT_THROW(sum_of({INT64_MAX, 0, 1}, DType::int64), Error);
}

}  // namespace
}  // namespace spmap::test
