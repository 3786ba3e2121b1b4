#include <linux/magic.h>
#include <sys/vfs.h>

#include <cstdlib>

#include "shell.hpp"
#include "support/errors.hpp"
#include "support/random.hpp"

namespace spmap::test {
namespace {

using testing::ContainsRegex;
using testing::HasSubstr;
using Convert = Shell;
using Verify = Shell;
using Bench = Shell;

TEST_F(Convert, TellsWhatItAssumedOnStandardError) {
  const ShellResult result = run("echo '1 2:0.5 4:3' | spmap convert - a.spmap");
  EXPECT_EQ(result.status, 0);
  EXPECT_EQ(result.out, "");
  EXPECT_THAT(result.err, ContainsRegex("^format: libsvm\n.*assumed: .*wrote a.spmap: 1 sample"));
  EXPECT_EQ(output_of("spmap head a.spmap"), "sample 0\n  x  1:0.5 3:3\n  y  1\n");
}

TEST_F(Convert, PassesOnTheOptionsOfATable) {
  write_file(dir / "a.txt", "title\n1|2|3|4|5\n7|0|0|0|9\n");
  output_of(R"(spmap convert a.txt a.spmap --from table --skip-lines 1 --header --delimiter '|' \
    --label 0 --shape 2,2 --dtype int8 --index-dtype int64 --threads 1 --memory 64MB --no-sync)");
  const Field x = open(dir / "a.spmap")["x"];
  EXPECT_EQ(x.dtype(), DType::int8);
  EXPECT_EQ(x.index_dtype(), DType::int64);
  EXPECT_EQ(output_of("spmap head a.spmap"), "sample 0\n  x  (1,1):9\n  y  7\n");
}

TEST_F(Convert, PassesOnTheOptionsOfCoordinates) {
  write_file(dir / "a.txt", "1 2 5\n1 2 1\n");
  EXPECT_EQ(output_of("spmap convert a.txt a.spmap --from triplets --index-base 0 --transpose "
                      "--no-header --pack; spmap head a.spmap --rows 2"),
            "sample 2\n  x  1:6\n");
  EXPECT_EQ(open(dir / "a.spmap")["x"].encoding(), Encoding::packed);
  EXPECT_TRUE(
      refuses("spmap convert a.txt b.spmap --from triplets --duplicates error", 1, {"a.txt"}));
}

TEST_F(Convert, LikeGivesATestSplitTheSameColumns) {
  EXPECT_THAT(output_of(R"(echo '1 0:1 8:1' | spmap convert - train.spmap
                           echo '0 3:1' | spmap convert - test.spmap --like train.spmap
                           spmap head test.spmap)"),
              HasSubstr("x  3:1\n"));
  EXPECT_EQ(open(dir / "test.spmap")["x"].shape(), (Shape{1, 9}));
}

TEST_F(Convert, ReplacesOnlyWithForce) {
  save_small("a.spmap");
  write_file(dir / "b.spmap", "old");
  EXPECT_TRUE(refuses("spmap convert a.spmap b.spmap", 1, {"b.spmap", "force"}));
  output_of("spmap convert a.spmap b.spmap --force");
  EXPECT_EQ(open(dir / "b.spmap").size(), 3);
}

TEST_F(Convert, ShardsAppendsAndMerges) {
  const Batch batch = Random(1).batch(300);
  save(dir / "a.spmap", batch);
  output_of(R"(spmap convert a.spmap dataset --shard-size 5kB --no-sync
               spmap convert a.spmap dataset --append --no-sync
               spmap convert dataset 'a.*' merged.spmap --no-sync)");
  EXPECT_GT(open(dir / "dataset").shards().size(), 3U);
  EXPECT_TRUE(same(open(dir / "merged.spmap").gather(range(300, 600)), batch));
  EXPECT_EQ(open(dir / "merged.spmap").size(), 900);
}

TEST_F(Convert, NamesTheFieldsThatATargetCannotHold) {
  save_small("a.spmap");
  EXPECT_THAT(output_of("spmap convert a.spmap a.mtx 2>&1"), ContainsRegex("left out: [^\n]*y"));
}

TEST_F(Convert, TheCorpusRunsThroughEveryCommand) {
  if (std::getenv("SPMAP_CORPUS") == nullptr) GTEST_SKIP() << "SPMAP_CORPUS is not set";
  EXPECT_THAT(output_of(R"(spmap convert "$SPMAP_CORPUS/libsvm/agaricus.txt.train" a.spmap
                           spmap inspect a.spmap; spmap verify a.spmap
                           spmap bench a.spmap --seconds 0.001)"),
              ContainsRegex("\\[6513, 126\\] +float64 +143,286 .*ok, 6,513 samples.*samples/s"));
}

TEST_F(Verify, NamesTheDamageAndHowToRecover) {
  save(dir / "a.spmap", Random(1).batch(2000));
  save_small("b.spmap");
  flip_byte(dir / "a.spmap", std::filesystem::file_size(dir / "a.spmap") / 3);
  const Dataset damaged = open(dir / "a.spmap");
  std::vector<std::int64_t> unreadable = range(0, 2000);
  std::erase_if(unreadable,
                [&](std::int64_t row) { return !error_of([&] { damaged.gather(Numbers{row}); }); });
  const std::int64_t lost = std::ssize(unreadable);
  const std::string first = std::to_string(unreadable.at(0));

  const ShellResult result = run("spmap verify a.spmap missing.spmap b.spmap");
  EXPECT_EQ(result.status, 1);
  EXPECT_THAT(result.err, HasSubstr("a.spmap: field 'x': samples " + first));
  EXPECT_THAT(result.err, HasSubstr("missing.spmap"));
  EXPECT_THAT(result.out, HasSubstr("DAMAGED, " + std::to_string(lost) + " of 2,000 samples"));
  EXPECT_THAT(result.out, HasSubstr("b.spmap: ok"));

  EXPECT_TRUE(refuses("spmap convert a.spmap c.spmap", 1, {"a.spmap"}));
  EXPECT_THAT(output_of("spmap convert a.spmap c.spmap --skip-damaged 2>&1"),
              ContainsRegex("lost: [0-9]+ samples \\(" + first));
  EXPECT_EQ(open(dir / "c.spmap").size(), 2000 - lost);
}

TEST_F(Verify, ListsTheLeftoversThatCleanRemovesOnceNoJobRuns) {
  save_small("dataset", {.append = true});
  std::string leftover;
  {
    const DatasetJob job(dir / "dataset", {.append = true});
    leftover = save(dir / "dataset", Random(1).batch(1), {.job_part = 0}).shards.at(0);
    EXPECT_TRUE(refuses("spmap clean dataset", 1, {"dataset"}));
  }
  EXPECT_THAT(output_of("spmap verify dataset"), HasSubstr("leftover file " + leftover));
  EXPECT_EQ(output_of("spmap clean dataset"),
            "removed " + leftover + "\ndataset: 1 file removed\n");
  EXPECT_THAT(output_of("spmap verify dataset"), testing::StartsWith("dataset: ok, 3 samples"));
}

TEST_F(Bench, HasARowForEachShuffleAndBatchSize) {
  save_small("a.spmap");
  const std::string text =
      output_of("spmap bench a.spmap --seconds 0.001 --batch-size 2 --threads 1 --io pread");
  EXPECT_THAT(text, ContainsRegex("pread, checksums on, 1 background thread\n.*"
                                  "open and first sample: [0-9].*"
                                  "\nnone +2 [^\n]*\nfull +2 [^\n]*\nblocks +2 "));
}

TEST_F(Bench, NamesTheWayOfReading) {
  save_small("a.spmap");
  const std::string bench = "spmap bench a.spmap --seconds 0.001 --batch-size 2";
  EXPECT_THAT(output_of(bench), HasSubstr("\nmmap (direct past RAM), "));
  EXPECT_THAT(output_of(bench + " --io mmap"), HasSubstr("\nmmap, "));
  EXPECT_THAT(output_of(bench + " --io direct"), HasSubstr("\ndirect, "));
}

TEST_F(Bench, CallsARunColdOnlyIfTheCacheWasEmptied) {
  save(dir / "a.spmap", Random(1).batch(100), {.sync = false});
  struct statfs system {};
  ASSERT_EQ(::statfs(dir.path().c_str(), &system), 0);
  const std::string script = "spmap bench a.spmap --cold --seconds 0.001 --batch-size 8";
  EXPECT_THAT(output_of(script),
              HasSubstr(system.f_type == TMPFS_MAGIC ? "NOT confirmed cold" : "cold: evicted"));

  const Dataset mapped = open(dir / "a.spmap");
  mapped.gather(range(0, 100));
  EXPECT_THAT(output_of(script), HasSubstr("NOT confirmed cold"));
}

}  // namespace
}  // namespace spmap::test
