// Every line is data, a header, a comment or blank, and none that might be data goes in silence.

#include <fmt/core.h>

#include "convert/support.hpp"

namespace spmap::test {
namespace {

using testing::ElementsAre;
using testing::Not;

using Lines = ConvertTest;

TEST_F(Lines, AreCountedInEveryFormat) {
  const std::pair<const char*, LineCounts> cases[] = {
      {"Title\n\n# c\na,b\n1,2\n\n# d\n3,4\n", {2, 2, 2, 2}},
      {"# c\n# a,b\n1,2\n", {1, 1, 1, 0}},
      {"id,a\n\"r\ns\",1\n", {2, 1, 0, 0}},
      {"%%MatrixMarket matrix coordinate real general\n% c\n\n2 2 1\n% d\n1 1 5\n\n", {1, 2, 2, 2}},
      {"# c\n2 3\n\n1:1\n# d\n2:1", {2, 1, 2, 1}},
      {"# c\n# shape: 2 2 2\n1 1 1 0.5\n\n", {1, 1, 1, 1}},
      {"2\n3\n1\n1 1 4\n", {1, 3, 0, 0}},
      {"row,col,value\r0,0,1\r\r# c\r", {1, 1, 1, 1}},
  };
  for (const auto& [text, counts] : cases) {
    read(text);
    EXPECT_EQ(summary.lines, counts) << text;
  }
  run({file("a", "#\n1 1:1\n"), file("b", "x\n1 2:1\n\n")}, {.skip_lines = 1});
  EXPECT_EQ(summary.lines, (LineCounts{2, 2, 0, 1}));
  run({dir / "out.spmap"}, {}, "copy.spmap");
  EXPECT_FALSE(summary.lines);
}

// Lines without padding take a faster path than those with it.
TEST_F(Lines, PaddingChangesNeitherTheEntriesNorTheErrors) {
  const auto outcome = [&](const std::string& padding, const std::string& line, DType dtype) {
    std::string text = "%%MatrixMarket matrix coordinate real general\n9 9 5\n";
    for (const std::string& each : {std::string("1 1 1"), {"2 2 2"}, line, {"4 4 4"}, {"5 5 5"}})
      text += padding + each + "\n";
    std::string entries;
    const auto error = error_of([&] { entries = x_of(text, {.dtype = dtype}); });
    return error ? std::string(error->what()) : entries;
  };
  for (const char* line : {"3 3 3",
                           "3\t3\t-3\r",
                           "3  3  3 ",
                           "03 +3 +3",
                           "3.0 3 3.",
                           "3 3 .5",
                           "3 3 1e2",
                           "3 3 1D2",
                           "3 3 1e999",
                           "3 3 nan",
                           "3 3 128",
                           "3 3 3x",
                           "3 3 3,5",
                           "3 3",
                           "3 3 ",
                           "3 3 3 3",
                           "0 3 3",
                           "3 10 3",
                           "-3 3 3",
                           "00000000000000003 3 3",
                           "18446744073709551619 3 3",
                           "% 3 3",
                           ""}) {
    for (const DType dtype : {DType::float32, DType::int8}) {
      EXPECT_EQ(outcome("", line, dtype), outcome(" ", line, dtype)) << line;
    }
  }
  EXPECT_THAT(outcome("", "3 10 3", DType::float32), testing::HasSubstr("line 5"));
}

TEST_F(Lines, QuotedCellsHoldLineBreaksAcrossChunks) {
  std::string text = "name,\"a\r\nb\",kind\r\n";
  for (int i = 0; i < 3000; ++i)
    text += fmt::format("\"r\r\n{0},1,x\r\n\",{0},\"\"\"\r\n\r\n#\"\r\n", i + 1);
  const Dataset data = read(text, {.label = "kind", .memory_bytes = kTinyMemory});
  ASSERT_EQ(data.size(), 3000);
  EXPECT_EQ(show(data.slice(2999, 3000)["sample_name"]), "r\n3000,1,x\n");
  EXPECT_EQ(show(data.slice(2999, 3000)["x"]), "[1, 1] 0,0=3000");
  EXPECT_THAT(data["x"].column_names(), ElementsAre("a\nb"));
  EXPECT_THAT(data["y"].category_names(), ElementsAre("\"\n\n#"));
  EXPECT_THAT(summary.assumed, mentions("line 3 is one row, though it has a quoted cell"));
  EXPECT_TRUE(refuses(text + "r,?,x\n", {"line 15003", "'?'"}, {.label = "kind"}));
  EXPECT_EQ(x_of("u,i,r,review\n1,1,5,\"good\n2,2,3,bad\"\n2,1,4,\n", {.format = "triplets"}),
            "[2, 1] 0,0=5 1,0=4");
}

TEST_F(Lines, AStrayQuoteSwallowsNothing) {
  EXPECT_EQ(show(read("id,a\n5\" disk,1\n3\" disk,2\n")["sample_name"]), "5\" disk|3\" disk");
  EXPECT_EQ(x_of("# he said, \"go\n1,2\n# \"\n3,4\n"), "[2, 2] 0,0=1 0,1=2 1,0=3 1,1=4");
  EXPECT_TRUE(refuses("a,y\n1,u\n2,\"v\n3,w\n4,\"x\n", {"line 3", "not closed"}, {.label = "y"}));
  EXPECT_TRUE(refuses("id,a\nr,1\n\"s,2\nt,3\n", {"line 3", "not closed"}));
}

TEST_F(Lines, ARowMayStartWithACommentMark) {
  const ConvertOptions labelled{.label = "kind"};
  EXPECT_EQ(show(read("tag,a,kind\n#x,1,u\nb,2,v\n%c,3,u\n", labelled)["sample_name"]), "#x|b|%c");
  EXPECT_EQ(show(read("kind,a\nu,1\n#V,2\n#u,3\n", labelled)["y"]), "0 1");
  EXPECT_THAT(summary.assumed, mentions("line 3 is a row, though"));
  EXPECT_THAT(summary.assumed, mentions("line 4 is a comment, though"));
  EXPECT_EQ(read("1 1 5\n#Size 5 5\n", {.format = "triplets"}).size(), 1);
  EXPECT_EQ(read("u # 3\n% a 4\nv a 4\n", {.ids = true, .comments = false}).size(), 3);
  EXPECT_EQ(read("u,i,r\na,b,1\n#c,d,2\n# note\n", {.ids = true}).size(), 2);
  EXPECT_TRUE(refuses("1,2,3\n#REF!,2,3\n", {"line 2", "#REF!"}, {.format = "triplets"}));

  const std::string doubtful = "id,a,b\nr,1,2\n# of cats,3,4\n";
  EXPECT_EQ(read(doubtful).size(), 1);
  EXPECT_THAT(summary.assumed, mentions("line 3 is a comment, though it looks like a row"));
  EXPECT_THAT(summary.assumed, mentions("--no-comments"));
  EXPECT_EQ(show(read(doubtful, {.comments = false})["sample_name"]), "r|# of cats");
  read("1 1:1\n#0 2:1\n");
  EXPECT_THAT(summary.assumed, mentions("line 2 is a comment, though"));
  read("id,a,b\nr,1,2\n# a remark\n");
  EXPECT_THAT(summary.assumed, Not(mentions("comment")));
}

TEST_F(Lines, AHeaderMayStandInAComment) {
  EXPECT_THAT(read("%a,%b\n1,2\n")["x"].column_names(), ElementsAre("%a", "%b"));
  EXPECT_THAT(read("%time,b\n1,2\n")["x"].column_names(), ElementsAre("time", "b"));
  EXPECT_THAT(read("%a,b\n1,2\n", {.comments = false})["x"].column_names(), ElementsAre("%a", "b"));
  const Dataset spaced = read("# remark\n// a b\n1.5 2\n3 4\n", {.header = true});
  EXPECT_THAT(spaced["x"].column_names(), ElementsAre("a", "b"));
  EXPECT_EQ(spaced.size(), 2);
}

TEST_F(Lines, ADamagedFirstRowIsNoHeader) {
  const ConvertOptions triplets{.format = "triplets"};
  EXPECT_TRUE(refuses("i,j,v\n0,1,#VALUE!\n0,2,3\n", {"line 2", "#VALUE!"}, triplets));
  EXPECT_TRUE(refuses("i,j,v\n0,1,oops\n0,2,3\n", {"line 2", "oops"}, triplets));
  EXPECT_TRUE(refuses("0,1,#DIV/0!\n0,2,3\n", {"line 1", "#DIV/0!"}, triplets));
  EXPECT_TRUE(refuses("id,a,b\nr,#NUM!,#NUM!\ns,1,2\nt,3,4\n", {"line 2", "#NUM!"}));
  EXPECT_TRUE(refuses("id,a,b,c\nr,?,?,1\ns,1,2,3\nt,3,4,5\n", {"line 2", "'?'"}));
}

TEST_F(Lines, AFirstRowWithGapsIsNoHeader) {
  const Dataset data =
      read("age,sex,a\n,m,5\n30,f,1\n40,m,3\n", {.label = "1", .empty = EmptyCells::zero});
  EXPECT_EQ(show(data["x"]), "[3, 2] 0,1=5 1,0=30 1,1=1 2,0=40 2,1=3");
  EXPECT_TRUE(refuses("u,i,r\n,x,4\nb,y,1\nc,y,2\n", {"line 2", "empty"}, {.ids = true}));
  EXPECT_TRUE(refuses("name,a,b\nx,-,-\ny,3,4\nz,1,2\n", {"line 2", "'-'"}));
}

TEST_F(Lines, NumbersAreNamesWhereTheFirstCellOrAnOptionSaysSo) {
  for (const char* text : {"Country Name,1990,2000,2010\nAruba,1,2,3\nChad,3,4,5\n",
                           "#OTU ID\t1990\t2000\t2010\nabc\t1\t2\t3\ndef\t3\t4\t5\n"}) {
    EXPECT_THAT(read(text)["x"].column_names(), ElementsAre("1990", "2000", "2010")) << text;
  }
  EXPECT_EQ(read("user1,4,0,3\nuser2,5,1,0\n").size(), 2);
  EXPECT_EQ(read("0,1,kind\n5,0,dog\n1,2,cat\n", {.label = "kind"}).size(), 2);
  EXPECT_EQ(show(read("s1 s2\n7157 1 2\n1956 0 3\n")["sample_name"]), "7157|1956");
  EXPECT_EQ(show(read("#,a\n1,5\n2,3\n", {.id_column = "#"})["sample_name"]), "1|2");
  EXPECT_EQ(x_of("#OTU ID\ta\n7\t5\n", {.id_column = "#OTU ID"}), "[1, 1] 0,0=5");
}

TEST_F(Lines, ALineOfEmptyCellsIsBlankOnlyAtTheEnd) {
  for (const char* text : {"a,b\n1,2\n,\n3,4\n", "a\tb\n1\t2\n\t\n3\t4\n"}) {
    EXPECT_TRUE(refuses(text, {"line 3", "--empty zero"}));
    EXPECT_EQ(x_of(text, {.empty = EmptyCells::zero}), "[3, 2] 0,0=1 0,1=2 2,0=3 2,1=4");
  }
  EXPECT_TRUE(refuses("a,b\n,\n1,2\n", {"line 2", "--empty"}));
  EXPECT_EQ(x_of("a,b\n,\n1,2\n", {.empty = EmptyCells::zero}), "[2, 2] 1,0=1 1,1=2");
  EXPECT_EQ(x_of("a\n1\n\"\"\n2\n", {.empty = EmptyCells::nan}), "[3, 1] 0,0=1 1,0=nan 2,0=2");
  EXPECT_TRUE(refuses("a,b\n1,2\n,\n" + std::string(9000, '\n') + "3,4\n", {"line 3"},
                      {.memory_bytes = kTinyMemory}));
  EXPECT_EQ(read("a,b\n1,2\n,\n,\n").size(), 1);
  EXPECT_THAT(summary.assumed, mentions("line 3 has only empty cells"));
}

TEST_F(Lines, DataMayFollowMoreCommentsThanTheHeadHolds) {
  std::string text;
  while (text.size() < 140'000'000) text += std::string(9999, '#') + '\n';
  EXPECT_THAT(read(text + "#a,b\n1,2\n")["x"].column_names(), ElementsAre("a", "b"));
  EXPECT_EQ(summary.lines, (LineCounts{1, 1, 14'000, 0}));
}

}  // namespace
}  // namespace spmap::test
