// Triplets with ids, sizes and named columns, and what the earlier data passes on to an input.

#include <fmt/core.h>

#include "convert/support.hpp"

namespace spmap::test {
namespace {

using testing::ElementsAre;
using testing::Not;

using Ids = ConvertTest;
const ConvertOptions kIds{.ids = true};

TEST_F(Ids, AreNumberedAsTheyAppearAndKeptAsNames) {
  for (const char* text : {"zoe,007,1\na long user id,7,2\nzoe,7,3\n",
                           "user,item,n\r\n\"zoe\",007,1\r\na long user id, 7,2\r\nzoe,\"7\",3",
                           "zoe\t007\t1\t9\na long user id\t7\t2\t9\nzoe\t7\t3\t\n",
                           "zoe::007::1\na long user id::7::2\nzoe::7::3\n"}) {
    const Dataset data = read(text, kIds);
    EXPECT_EQ(show(data["x"]), "[2, 2] 0,0=1 0,1=3 1,1=2") << text;
    EXPECT_EQ(show(data["sample_name"]), "zoe|a long user id") << text;
    EXPECT_THAT(data["x"].column_names(), ElementsAre("007", "7")) << text;
  }
  EXPECT_TRUE(refuses("a,b,1\n,b,2\n", {"line 2", "empty"}, kIds));
}

TEST_F(Ids, AreAdvisedWhereIndicesAreWordsOrHuge) {
  const ConvertOptions triplets{.format = "triplets"};
  EXPECT_TRUE(refuses("u,i,r\nab,1,5\ncd,2,3\n", {"line 2", "--ids"}, triplets));
  EXPECT_TRUE(refuses("9000000000,1,5\n", {"proportion", "--ids"}, triplets));
  EXPECT_EQ(x_of("9000000000,1,5\n", kIds), "[1, 1] 0,0=5");
  read("1,9000000000,5\n", triplets);
  EXPECT_THAT(summary.assumed, mentions("--ids"));
}

TEST_F(Ids, AFirstEntryOfWordsIsNoHeader) {
  EXPECT_EQ(read("ann,B00X,5\nbob,12,3\ncat,13,1\n", kIds).size(), 3);
  EXPECT_EQ(read("user,item\nu1,i1\nu2,i1\n", kIds).size(), 2);
  EXPECT_EQ(read("u1,i1\nu2,i1\n", kIds).size(), 2);
  EXPECT_TRUE(refuses("user,item,n\nann,tea,\nbob,tea,2\n", {"line 2", "--empty"}, kIds));
  EXPECT_TRUE(refuses("ann,tea,\nbob,tea,2\n", {"line 1", "--empty"}, kIds));
  EXPECT_EQ(x_of("ann,tea,\nbob,tea,2\n", {.empty = EmptyCells::nan, .ids = true}),
            "[2, 1] 0,0=nan 1,0=2");
  for (const char* text : {"node_1,node_2\n0,5\n1,7\n", "protein1 protein2\nP1 Q2\nP3 Q4\n",
                           "#Source Target\na1 b1\na2 b1\n", "user1,item1\nuser2,item5\n"}) {
    EXPECT_EQ(read(text, kIds).size(), 2) << text;
  }
  EXPECT_EQ(x_of("std::a f 3,5\nstd::b f 4,5\n", kIds), "[2, 1] 0,0=3.5 1,0=4.5");
  EXPECT_ERROR(run({file("a", "u,i,r\nann,x,1\n"), file("b", "i,u,r\nx,bob,3\n")}, kIds), format,
               "b: line 1", "--indices");
  EXPECT_TRUE(refuses("user,item,n\nann,tea,some\nbob,tea,2\n", {"line 2", "'some'"}, kIds));
  EXPECT_EQ(x_of("a;b;1\nAnn Lee;b;2,5\n", kIds), "[2, 1] 0,0=1 1,0=2.5");
  EXPECT_EQ(x_of("a,b,1\nAnn Lee,b,2\n", kIds), "[2, 1] 0,0=1 1,0=2");
  const std::string words = "ann,tea\nbob,jam\n";
  EXPECT_TRUE(refuses(words, {"line 1", "--no-header"}, kIds));
  EXPECT_EQ(read(words, {.header = false, .ids = true}).size(), 2);
  EXPECT_EQ(read(words, {.header = true, .ids = true}).size(), 1);
}

TEST_F(Ids, HoldAcrossChunksInputsAndATransposition) {
  std::string first;
  for (int i = 0; i < 20'000; ++i) first += fmt::format("user-number-{},i{},1\n", i % 997, i / 997);
  const std::vector inputs{file("a", first), file("b", "new,i0,5\nuser-number-1,late,7\n")};
  const Dataset data = run(inputs, {.memory_bytes = kTinyMemory, .ids = true});
  EXPECT_EQ(data["x"].shape(), (Shape{998, 22}));
  EXPECT_EQ(data["x"].nnz(), 20'002);
  EXPECT_EQ(show(data.slice(997, 998)["x"]), "[1, 22] 0,0=5");
  const Dataset turned = run(inputs, {.transpose = true, .ids = true}, "turned.spmap");
  EXPECT_EQ(show(turned.slice(21, 22)["x"]), "[1, 998] 0,1=7");
  EXPECT_EQ(show(turned.slice(21, 22)["sample_name"]), "late");
  EXPECT_EQ(turned["x"].column_names().back(), "new");

  const auto twice = [&] {
    run({file("c", "a,b,1\nc,d,1\n"), file("d", "c,d,2\n")},
        {.duplicates = Duplicates::error, .ids = true});
  };
  EXPECT_ERROR(twice(), format, "d: line 1", "c, line 2");
}

TEST_F(Ids, OfColumnsKeepTheirPlacesFromEarlierData) {
  run({file("train", "ann,tea,1\nann,jam,2\n")}, {.append = true, .ids = true}, "all");
  const ConvertOptions like{.like = dir / "all", .ids = true};
  EXPECT_EQ(x_of("bob,tea,3\n", like), "[1, 2] 0,0=3");
  EXPECT_EQ(x_of("bob,jam,3\n", like), "[1, 2] 0,1=3");
  const Dataset all =
      run({file("more", "bob,oat,4\nbob,jam,5\n")}, {.append = true, .ids = true}, "all");
  EXPECT_EQ(show(all["x"]), "[2, 3] 0,0=1 0,1=2 1,1=5 1,2=4");
  EXPECT_THAT(all["x"].column_names(), ElementsAre("tea", "jam", "oat"));
  EXPECT_TRUE(refuses("bob,jam,3\nbob,rye,1\n", {"line 2", "'rye'"}, like));
  run({file("plain", "1 1:1\n")}, {}, "plain.spmap");
  EXPECT_TRUE(refuses("a,b,1\n", {"does not name"}, {.like = dir / "plain.spmap", .ids = true}));
}

using TripletOptions = ConvertTest;

TEST_F(TripletOptions, SamplesGivesTheEmptyOnesAtTheEnd) {
  EXPECT_EQ(x_of("0,1,5\n", {.format = "triplets", .samples = 3}), "[3, 2] 0,1=5");
  EXPECT_EQ(x_of("0,1,5\n", {.format = "triplets", .transpose = true, .samples = 3}),
            "[3, 1] 1,0=5");
  EXPECT_EQ(x_of("1 1 2 0.5\n", {.format = "tns", .samples = 2}), "[2, 1, 2] 0,0,1=0.5");
  EXPECT_TRUE(
      refuses("3,1,5\n0,1,5\n", {"line 1", "--samples"}, {.format = "triplets", .samples = 3}));
  EXPECT_TRUE(refuses("2\n2\n1\n1 1 5\n", {"holds 2 samples"}, {.samples = 3}));
}

TEST_F(TripletOptions, ChooseTheColumns) {
  const std::string text = "t,item,stars,user\n9,1,5,2\n8,2,4,1\n";
  EXPECT_EQ(x_of(text, {.indices = "user,item", .values = "stars"}), "[2, 2] 0,1=4 1,0=5");
  EXPECT_EQ(x_of(text, {.indices = "3,1", .values = "none"}), "[2, 2] 0,1=1 1,0=1");
  EXPECT_TRUE(refuses(text, {"different columns"}, {.indices = "user,item", .values = "item"}));
  EXPECT_EQ(x_of(",col,row,value\n0,1,0,2.5\n"), "[1, 2] 0,1=2.5");
}

TEST_F(TripletOptions, SizesAboveTheEntriesAreReadOrPointedOut) {
  EXPECT_EQ(x_of("3\n4\n2\n1 1 2\n2 3 1\n"), "[3, 4] 0,0=2 1,2=1");
  EXPECT_TRUE(refuses("3\n4\n2\n1 1 2\n", {"1 of the 2 entries"}));
  std::string text = "20 20 12\n";
  for (int i = 1; i <= 12; ++i) text += fmt::format("{0} {0} 1\n", i);
  read(text, {.format = "triplets"});
  EXPECT_THAT(summary.assumed, mentions("--skip-lines 1"));
}

TEST_F(TripletOptions, AnAppendSaysThatRowsAreNewAndCountsTheDuplicates) {
  const ConvertOptions appending{.format = "triplets", .append = true};
  run({file("monday", "1,1,1\n2,1,1\n1,1,2\n1,1,4\n0,0,1\n0,0,1\n")}, appending, "all");
  EXPECT_THAT(summary.assumed, mentions("3 duplicates are summed"));
  EXPECT_THAT(summary.assumed, Not(mentions("anew")));
  EXPECT_EQ(run({file("tuesday", "1,1,1\n")}, appending, "all").size(), 5);
  EXPECT_THAT(summary.assumed, mentions("numbered anew, as samples from 3 on"));
  EXPECT_THAT(summary.assumed, Not(mentions("duplicate")));
  EXPECT_EQ(show(run({dir / "monday", dir / "tuesday"}, {.format = "triplets"})["x"]),
            "[3, 2] 0,0=2 1,1=8 2,1=1");
}

using EarlierBase = ConvertTest;

TEST_F(EarlierBase, ReplacesAGuessButNotARule) {
  const std::filesystem::path like = dir / "zero.spmap";
  run({file("train", "1 0:1 3:1\n")}, {.index_base = 0}, like);
  EXPECT_EQ(x_of("1 1:7\n", {.like = like}), "[1, 4] 0,1=7");
  EXPECT_EQ(x_of("1 1 7\n", {.format = "tns", .like = like}), "[1, 4] 0,0=7");
  EXPECT_THAT(summary.assumed, mentions("--index-base 0"));
  EXPECT_EQ(x_of("# Column indices are one-based\n1 1:7\n", {.like = like}), "[1, 4] 0,0=7");
}

TEST_F(EarlierBase, ReplacesARuleIfItWasGivenForThatFormat) {
  run({file("a.tns", "0 3 1\n")}, {.index_base = 0, .append = true}, "all");
  EXPECT_EQ(show(run({file("b.tns", "0 1 7\n")}, {.append = true}, "all")["x"]),
            "[2, 4] 0,3=1 1,1=7");
  EXPECT_EQ(
      x_of("%%MatrixMarket matrix coordinate real general\n1 4 1\n1 1 7\n", {.like = dir / "all"}),
      "[1, 4] 0,0=7");
}

}  // namespace
}  // namespace spmap::test
