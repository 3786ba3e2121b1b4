// Which columns of a table are values, and the advice on those that are not. Each piece of advice
// is followed.

#include "convert/support.hpp"

namespace spmap::test {
namespace {

using testing::ElementsAre;
using testing::Not;

using Columns = ConvertTest;

TEST_F(Columns, OneThatLooksLikeIdsIsPointedOut) {
  const std::string text = "a,CellID,b\n1,70,0\n0,71,2\n";
  EXPECT_EQ(read(text, {.format = "table"})["x"].shape(), (Shape{2, 3}));
  EXPECT_THAT(summary.assumed, mentions("--id-column CellID"));
  const Dataset data = read(text, {.id_column = "CellID"});
  EXPECT_EQ(show(data["x"]), "[2, 2] 0,0=1 1,1=2");
  EXPECT_EQ(show(data["sample_name"]), "70|71");
  EXPECT_THAT(data["x"].column_names(), ElementsAre("a", "b"));

  read("40123,1.5\n9001,0\n");
  EXPECT_THAT(summary.assumed, mentions("--id-column 0"));
  read("lipid,valid\n1,0\n2,1\n");
  EXPECT_THAT(summary.assumed, Not(mentions("ids")));
}

TEST_F(Columns, TheGuessOfRowNamesCanBeOverruled) {
  const std::string text = ",id,a\n0,r,1\n1,s,2\n";
  const Dataset named = read(text, {.id_column = "id"});
  EXPECT_EQ(show(named["sample_name"]), "r|s");
  EXPECT_THAT(summary.left_out, mentions("numbers the lines"));
  EXPECT_EQ(x_of(",a\n0,1\n1,2\n", {.id_column = "none"}), "[2, 2] 0,1=1 1,0=1 1,1=2");
  EXPECT_EQ(show(read(text, {.drop_columns = {"0"}})["sample_name"]), "r|s");
  EXPECT_TRUE(refuses(text, {"more than one"}, {.label = "id", .id_column = "1"}));
  EXPECT_TRUE(refuses(text, {"no column is named 'b'", "--drop-columns"}, {.drop_columns = {"b"}}));
}

TEST_F(Columns, ThoseOfWordsAreAllNamedInTheAdvice) {
  const std::string counts =
      "Geneid\tChr\tStart\tEnd\tStrand\tLength\tx.bam\n"
      "A\tc1;c1\t1;5\t2;9\t+;+\t7\t3\nB\tc2\t5\t40\t-\t36\t0\nC\tc2\t7\t9\t+\t3\t4\n";
  EXPECT_TRUE(refuses(counts, {"line 2", "--drop-columns Chr,Start,End,Strand,Length"}));
  const Dataset data = read(counts, {.drop_columns = {"Chr", "Start", "End", "Strand", "Length"}});
  EXPECT_EQ(show(data["x"]), "[3, 1] 0,0=3 2,0=4");
  EXPECT_EQ(show(data["sample_name"]), "A|B|C");

  EXPECT_TRUE(refuses("a,name\n1,r\n2,s\n", {"--label 1", "--id-column 1", "--drop-columns name"}));
  const std::string pairs = "who,what,n\nann,tea,2\nbob,tea,1\n";
  EXPECT_TRUE(refuses(pairs, {"--from triplets --ids"}));
  EXPECT_EQ(x_of(pairs, {.format = "triplets", .ids = true}), "[2, 1] 0,0=2 1,0=1");
}

TEST_F(Columns, EmptyCellsMeanWhatTheOptionSays) {
  const std::string text = "id,a,b,c\nr,,,\ns,,2,\nt,1,,\n";
  EXPECT_TRUE(refuses(text, {"line 2", "'a'", "--empty zero or --empty nan"}));
  EXPECT_EQ(x_of(text, {.empty = EmptyCells::zero}), "[3, 3] 1,1=2 2,0=1");
  EXPECT_EQ(read(text, {.empty = EmptyCells::nan})["x"].nnz(), 9);
  EXPECT_EQ(x_of("1,,\n,2,\n", {.empty = EmptyCells::zero}), "[2, 3] 0,0=1 1,1=2");
  EXPECT_EQ(show(read("a,y\n1,2\n3,\n", {.label = "y", .empty = EmptyCells::nan})["y"]), "2 nan");
  EXPECT_THAT(summary.assumed, mentions("line 3 has an empty label"));
  EXPECT_TRUE(refuses(text, {"line 2", "nan"}, {.dtype = DType::int32, .empty = EmptyCells::nan}));
}

TEST_F(Columns, LabelsThatAreAllEmptyMayBeAppended) {
  const ConvertOptions appending{.label = "k", .append = true};
  run({file("a", "a,k\n1,dog\n")}, appending, "all");
  EXPECT_EQ(show(run({file("b", "a,k\n2,\n")}, appending, "all")["y"]), "0 -1");
}

TEST_F(Columns, TheDecimalMarkCanBeGiven) {
  const std::string text = "1,234\t5\n6\t7\n";
  EXPECT_TRUE(refuses(text, {"--decimal ,"}));
  EXPECT_EQ(x_of(text, {.decimal = ','}), "[2, 2] 0,0=1.234 0,1=5 1,0=6 1,1=7");
  EXPECT_TRUE(refuses("1,5;2\n", {"line 1", "1,5"}, {.decimal = '.'}));
}

TEST_F(Columns, ATableLikeTripletsIsPointedOut) {
  for (const char* text : {"u,m,r,t\n1,2,3.5,900\n2,1,4,901\n", "1::2::3.5::900\n2::1::4::901\n"}) {
    EXPECT_EQ(read(text)["x"].shape(), (Shape{2, 4}));
    EXPECT_THAT(summary.assumed, mentions("--from triplets"));
    EXPECT_EQ(x_of(text, {.format = "triplets"}), "[2, 2] 0,1=3.5 1,0=4");
  }
  read("u,m,r\nann,1,5\nann,2,3\n");
  EXPECT_THAT(summary.assumed, mentions("--from triplets --ids"));
  read("1.5,2\n3,4\n");
  EXPECT_THAT(summary.assumed, Not(mentions("triplets")));
}

TEST_F(Columns, FormatsThatAreNotReadAreNamed) {
  EXPECT_TRUE(refuses("1 0:1:1 2:5:0.5\n", {"line 1", "libffm"}));
  EXPECT_TRUE(refuses("1 0.5 'tag|a 3:1 b\n", {"Vowpal Wabbit"}));
  EXPECT_TRUE(refuses("{\"x\": [1, 2]}\n", {"JSON"}));
  EXPECT_TRUE(refuses("@relation r\n@data\n{0 1, 3 2}\n{1 4}\n", {"ARFF"}));
  EXPECT_TRUE(refuses(std::string(257, '\0') + "ustar", {"tar archive", "unpack"}));
  EXPECT_EQ(x_of("@relation r\n@attribute a real\n@data\n1.5,2\n"), "[1, 2] 0,0=1.5 0,1=2");
}

}  // namespace
}  // namespace spmap::test
