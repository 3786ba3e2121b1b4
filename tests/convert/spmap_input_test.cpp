#include <algorithm>
#include <cerrno>
#include <numeric>

#include <unistd.h>

#include "convert/support.hpp"
#include "support/intercepted_calls.hpp"
#include "support/process.hpp"
#include "support/reference.hpp"

namespace spmap::test {
namespace {

using testing::ElementsAre;

off_t place_of(double value, const std::filesystem::path& path) {
  const Bytes bytes = read_file(path);
  const auto wanted = std::as_bytes(std::span(&value, 1));
  return std::search(bytes.begin(), bytes.end(), wanted.begin(), wanted.end()) - bytes.begin();
}

class SpmapInput : public ConvertTest {
 protected:
  /// Sample i has the label i and one entry, whose value is i + 0.5.
  std::filesystem::path write_numbered(std::int64_t samples, const std::string& attributes = "") {
    const Numbers numbers = range(0, samples);
    std::vector<double> values(numbers.size());
    std::iota(values.begin(), values.end(), 0.5);
    auto path = dir / ("numbered" + std::to_string(files_++));
    Writer writer(path, {.attributes = attributes, .sync = false});
    writer.extend({{"y", Tensor::dense({samples}, numbers)},
                   {"x", Tensor::csr({samples, 2}, range(0, samples + 1),
                                     Numbers(numbers.size(), 1), values)}});
    writer.set_column_names("x", {"a", "b"});
    writer.finish();
    return path;
  }

 private:
  int files_ = 0;
};

TEST_F(SpmapInput, PackingAndUnpackingGivesTheSameFile) {
  const auto original = write_numbered(3000, R"({"k":1})");
  EXPECT_EQ(run({original}, {.pack = true}, "packed")["x"].encoding(), Encoding::packed);
  EXPECT_EQ(run({dir / "packed"}).digest(), open(original).digest());

  const std::string text_digest = read("1,2 qid:1 1:1\n0 qid:2 4:0\n").digest();
  EXPECT_EQ(run({dir / "out.spmap"}).digest(), text_digest);
  const std::string vector_digest = run({file("v.tns", "4 2\n")}).digest();
  EXPECT_EQ(run({dir / "out.spmap"}).digest(), vector_digest);
}

TEST_F(SpmapInput, ReshardsAndMerges) {
  const auto original = write_numbered(3000);
  EXPECT_GT(run({original}, {.shard_size_bytes = 16 << 10}, "set").shards().size(), 2U);
  EXPECT_EQ(run({dir / "set"}).digest(), open(original).digest());

  const Dataset merged =
      run({write_numbered(1, R"({"a":1,"b":2})"), write_numbered(2, R"({"b":3,"c":4})")});
  EXPECT_EQ(show(merged["y"]), "0 0 1");
  EXPECT_EQ(merged.attributes(), R"({"a":1,"b":2,"c":4})");
  EXPECT_THAT(summary.left_out, mentions("attribute"));
  EXPECT_THAT(merged["x"].column_names(), ElementsAre("a", "b"));
}

TEST_F(SpmapInput, MergingRenumbersCategoriesAndJoinsWidths) {
  run({file("a", "1,cat\n1,dog\n")}, {.label = "1"}, "a.spmap");
  run({file("b", "1,dog\n1,eel\n")}, {.label = "1"}, "b.spmap");
  EXPECT_EQ(show(run({dir / "a.spmap", dir / "b.spmap"})["y"]), "0 1 1 2");

  run({file("a", "1 2:1\n")}, {}, "a.spmap");
  run({file("b", "1 1:2\n")}, {.shape = Shape{4}}, "b.spmap");
  EXPECT_EQ(show(run({dir / "a.spmap", dir / "b.spmap"})["x"]), "[2, 4] 0,1=1 1,0=2");
}

TEST_F(SpmapInput, CastsReshapesAndTransposes) {
  const auto original = write_numbered(2);
  EXPECT_EQ(run({original}, {.dtype = DType::float16})["x"].dtype(), DType::float16);
  EXPECT_EQ(run({original}, {.dtype = DType::int8, .matrix = "y"})["y"].dtype(), DType::int8);
  EXPECT_EQ(show(run({original}, {.shape = Shape{1, 2}})["x"]), "[2, 1, 2] 0,0,1=0.5 1,0,1=1.5");
  EXPECT_EQ(show(run({original}, {.transpose = true})["x"]), "[2, 2] 1,0=0.5 1,1=1.5");
  EXPECT_ERROR(run({original}, {.dtype = DType::int32}), format, original.string(), "sample 0");
}

TEST_F(SpmapInput, DamageIsAnErrorUnlessSkippedAndListed) {
  const auto path = write_numbered(3000);
  flip_byte(path, place_of(1500.5, path));
  EXPECT_ERROR(run({path}), corrupt, path.string());

  const Dataset saved = run({path}, {.skip_damaged = true});
  ASSERT_EQ(summary.lost.size(), 1U);
  const Damage lost = summary.lost[0];
  EXPECT_LE(lost.first_sample, 1500);
  EXPECT_GT(lost.last_sample, 1500);
  EXPECT_LE(lost.last_sample - lost.first_sample, 512);
  Numbers intact = range(0, 3000);
  intact.erase(intact.begin() + lost.first_sample, intact.begin() + lost.last_sample);
  EXPECT_TRUE(
      same(saved.gather(range(0, saved.size())), open(write_numbered(3000)).gather(intact)));
}

TEST_F(SpmapInput, WithoutAMappingAnUnreadableSectorCostsOnlyItsSamples) {
  struct BadSector : InterceptedCalls {
    off_t place = 0;
    ssize_t unless_bad(std::size_t size, off_t offset, ssize_t count) const {
      if (place < offset || place >= offset + static_cast<off_t>(size)) return count;
      errno = EIO;
      return -1;
    }
    ssize_t pread(int descriptor, void* data, std::size_t size, off_t offset) override {
      return unless_bad(size, offset, InterceptedCalls::pread(descriptor, data, size, offset));
    }
    ssize_t finish_ring_read(void* data, std::size_t size, off_t offset, int result) override {
      return unless_bad(size, offset, SystemCalls::finish_ring_read(data, size, offset, result));
    }
  };
  const auto path = write_numbered(20'000);
  // A direct read may still be in flight after an error, so the disk outlives the test.
  static auto* const disk = new BadSector();
  disk->place = place_of(15'000.5, path);
  for (const Io io : {Io::pread, Io::direct}) {
    detail::replace_system_calls(disk);
    EXPECT_ERROR(run({path}, {.io = io}), io, path.string(), "Input/output error");

    const Dataset saved = run({path}, {.skip_damaged = true, .io = io});
    detail::replace_system_calls(nullptr);
    ASSERT_EQ(summary.lost.size(), 1U);
    const Damage lost = summary.lost[0];
    EXPECT_EQ(lost.last_sample - lost.first_sample, 512);
    Numbers intact = range(0, 20'000);
    intact.erase(intact.begin() + lost.first_sample, intact.begin() + lost.last_sample);
    EXPECT_TRUE(same(saved.gather(range(0, saved.size())), open(path).gather(intact)));
  }
}

TEST_F(SpmapInput, AViewIsConvertedToEveryFormat) {
  const Dataset all = open(write_numbered(5));
  const Dataset view =
      all.assign({{"x", all["x"].select_columns(Numbers{1, 0}).scale(2.0)}}).subset(Numbers{3, 0});
  for (const char* name : {"v.spmap", "v.mtx", "v.libsvm", "v.tns", "v.npz"}) {
    EXPECT_EQ(convert(view, dir / name, {.sync = false}).samples, 2) << name;
    EXPECT_EQ(show(run({dir / name}, {.shape = Shape{2}})["x"]), "[2, 2] 0,0=7 1,0=1") << name;
  }
  EXPECT_THAT(open(dir / "v.spmap")["x"].column_names(), ElementsAre("b", "a"));
  convert(view, dir / "t.spmap", {.dtype = DType::int8, .transpose = true, .sync = false});
  EXPECT_EQ(show(open(dir / "t.spmap")["x"]), "[2, 2] 0,0=7 0,1=1");
  EXPECT_ERROR((convert(view, dir / "no", {.skip_damaged = true})), invalid_argument, "its path");
  EXPECT_ERROR((convert(view, dir / "no", {.format = "npz"})), invalid_argument, "--from");
}

TEST_F(SpmapInput, DamagedColumnDataIsAnErrorUnlessSkipped) {
  const Dataset lengths =
      restore(serialize(Batch{{"length", Tensor::dense({2}, std::vector{123.25, 7.0})}}));
  const auto path = dir / "in.spmap";
  save(path, open(write_numbered(3)), {.sync = false, .column_data = {{"x", lengths}}});
  EXPECT_EQ(show(run({path}, {.skip_damaged = true})["x"].column_data()["length"]), "123.25 7");

  flip_byte(path, place_of(123.25, path));
  EXPECT_ERROR(run({path}), corrupt, path.string(), "column data");
  const Dataset saved = run({path}, {.skip_damaged = true});
  EXPECT_EQ(saved.size(), 3);
  EXPECT_THAT(saved["x"].column_names(), ElementsAre("a", "b"));
  EXPECT_THAT(summary.left_out, ElementsAre("the damaged column data of 'x'"));
}

using Salvage = ConvertTest;

TEST_F(Salvage, AShardThatMayNotBeReadIsNotLost) {
  const Dataset data = run({file("in", "1 1:1\n")}, {.append = true}, "data");
  std::filesystem::permissions(dir.path(), std::filesystem::perms(0777));
  std::filesystem::permissions(data.shards()[0].path, std::filesystem::perms::none);
  Child child([&] {
    ASSERT_TRUE(geteuid() != 0 || setuid(4001) == 0);
    EXPECT_ERROR((run({dir / "data"}, {.skip_damaged = true})), io, "Permission denied");
  });
  EXPECT_EQ(child.wait(), 0);
  EXPECT_FALSE(std::filesystem::exists(dir / "out.spmap"));
}

TEST_F(Salvage, AWholeFileWithBytesAfterItsEndLosesNothing) {
  const auto shard = run({file("in", "1 1:1\n0 2:3\n")}, {.append = true}, "data").shards()[0].path;
  write_file(shard, read_text(shard) + std::string(5000, '\0'));
  EXPECT_ERROR(open(shard), corrupt, "5000 bytes after", "--skip-damaged");
  for (const std::filesystem::path& input : {shard, dir / "data"}) {
    EXPECT_EQ(show(run({input}, {.skip_damaged = true})["x"]), "[2, 2] 0,0=1 1,1=3");
    EXPECT_THAT(summary.assumed, mentions("5000 bytes after"));
  }
}

}  // namespace
}  // namespace spmap::test
