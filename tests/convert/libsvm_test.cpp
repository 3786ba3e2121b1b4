#include "convert/support.hpp"

namespace spmap::test {
namespace {

using Libsvm = ConvertTest;

/// More rows than detection looks at, and than a chunk of the smallest budget holds.
std::string many_plain_rows() {
  std::string text;
  for (int row = 0; row < 2000; ++row) text += "1 2:1\n";
  return text;
}

TEST_F(Libsvm, ReadsDecimalCommasAndQuotes) {
  EXPECT_EQ(x_of("1 1:0,5 2:2\n0 2:1,25\n"), "[2, 2] 0,0=0.5 0,1=2 1,1=1.25");
  EXPECT_THAT(summary.assumed, mentions("decimal mark"));
  EXPECT_TRUE(refuses("1 1:0,5\n1,5 2:1\n", {"line 2", "a list or a fraction"}));
  EXPECT_TRUE(refuses("1 1:1,200\n", {"line 1", "thousands"}));
  const Dataset quoted = read("\"1\" \"qid:7\" \"2:0.5\"\n");
  EXPECT_EQ(show(quoted["x"]), "[1, 2] 0,1=0.5");
  EXPECT_EQ(show(quoted["qid"]), "7");
}

TEST_F(Libsvm, RefusesMatrixMarket) {
  EXPECT_TRUE(refuses("%%MatrixMarket matrix array real general\n2 1\n5\n6\n", {"Matrix Market"},
                      {.format = "libsvm"}));
}

TEST_F(Libsvm, ReadsLabelsAndUnsortedRows) {
  const Dataset data = read("# about\n+1 3:0.5 1:2 # why\n\n-1\n0.5\t2:0 \r\n");
  EXPECT_EQ(summary.format, "libsvm");
  EXPECT_EQ(show(data["x"]), "[3, 3] 0,0=2 0,2=0.5 2,1=0");
  EXPECT_EQ(show(data["y"]), "1 -1 0.5");
  EXPECT_EQ(data["x"].schema().index_base, 1);
  EXPECT_THAT(summary.assumed, mentions("indices start at 1"));
}

TEST_F(Libsvm, AnIndexZeroAnywhereMakesTheBaseZero) {
  const Dataset data = run({file("a", many_plain_rows()), file("b", many_plain_rows() + "0 0:7\n")},
                           {.memory_bytes = kTinyMemory});
  EXPECT_EQ(data["x"].shape(), (Shape{4001, 3}));
  EXPECT_EQ(show(data.slice(3999, 4001)["x"]), "[2, 3] 0,2=1 1,0=7");
  EXPECT_EQ(data["x"].schema().index_base, 0);
  EXPECT_THAT(summary.assumed, testing::Not(mentions("start at 1")));
  EXPECT_EQ(x_of("1 2:1\n", {.index_base = 0}), "[1, 3] 0,2=1");
}

TEST_F(Libsvm, FindsListsOfLabels) {
  EXPECT_EQ(show(read("1,0 2:1\n 1:1\n2, 3 1:1\n \n4,5\n")["y"]), "1,0||2,3||4,5");
  const Dataset late = read(many_plain_rows() + "3,4 1:1\n", {.memory_bytes = kTinyMemory});
  EXPECT_EQ(show(late.slice(1999, 2001)["y"]), "1|3,4");
  EXPECT_EQ(late["y"].dtype(), DType::int64);
  EXPECT_EQ(show(read("0.5,2 1:1\n")["y"]), "0.5,2");
}

TEST_F(Libsvm, ALateZeroGivesTheBytesOfADeclaredBase) {
  const std::vector inputs{file("a", many_plain_rows() + "0 1:7\n"),
                           file("b", many_plain_rows() + "0 0:7\n")};
  for (ConvertOptions options : {ConvertOptions{},
                                 {.shape = Shape{2, 2}},
                                 {.transpose = true},
                                 {.pack = true, .shard_size_bytes = 8 << 10}}) {
    options.memory_bytes = kTinyMemory;
    const std::string name = options.pack ? "set" : "one";
    const std::string guessed = run(inputs, options, name).digest();
    options.index_base = 0;
    EXPECT_EQ(run(inputs, options, name).digest(), guessed);
  }
}

TEST_F(Libsvm, ALateLineCanPutAnEarlyOneAtFault) {
  const ConvertOptions narrow{.shape = Shape{2}, .memory_bytes = kTinyMemory};
  EXPECT_TRUE(refuses(many_plain_rows() + "0 0:7\n", {"line 1:", "index 2", "start at 0"}, narrow));
  const ConvertOptions tiny{.memory_bytes = kTinyMemory};
  std::string unlabelled;
  for (int row = 0; row < 2000; ++row) unlabelled += " 2:1\n";
  EXPECT_TRUE(refuses("1:1\n" + unlabelled + "1 1:1\n", {"line 1:", "label is missing"}, tiny));
  EXPECT_EQ(show(read(unlabelled + "5 1:1\n", tiny).slice(1999, 2001)["y"]), "|5");
}

TEST_F(Libsvm, LateListsChangeHowEarlyLinesAreRead) {
  const auto labels_of = [&](const std::string& first, const std::string& last) {
    const Dataset data =
        run({file("a", first + many_plain_rows()), file("b", last)}, {.memory_bytes = kTinyMemory});
    return show(data.slice(0, 3)["y"]) + " " + std::string(name_of(data["y"].dtype()));
  };
  EXPECT_EQ(labels_of("7\n \n", "1,2 1:1\n"), "7||1 int64");
  EXPECT_EQ(labels_of("7\n \n", "1 1:1\n"), "7 1 1 float64");
  EXPECT_EQ(labels_of("9007199254740993\n", "1,2 1:1\n"), "9007199254740993|1|1 int64");
  EXPECT_EQ(labels_of("0.5\n", "1,2 1:1\n"), "0.5|1|1 float64");
  EXPECT_EQ(labels_of("3,4\n", "0.5 1:1\n"), "3,4|1|1 float64");
}

TEST_F(Libsvm, RowsMayHaveNoLabels) {
  const Dataset data = read("1:2 3:4\n2:1\n");
  EXPECT_FALSE(data.contains("y"));
  EXPECT_EQ(show(data["x"]), "[2, 3] 0,0=2 0,2=4 1,1=1");
}

TEST_F(Libsvm, ReadsTheExtremeClassificationHeader) {
  const Dataset data = read("2 5 3\n2 1:1\n\n0 3:2\n");
  EXPECT_EQ(show(data["x"]), "[2, 5] 0,1=1 1,3=2");
  EXPECT_EQ(show(data["y"]), "2|0");
  EXPECT_EQ(show(read("3 5 3\n2 1:1\n\n0 3:2\n")["y"]), "2||0");
  EXPECT_EQ(x_of("2 4\n1:1\n2:1\n"), "[2, 4] 0,1=1 1,2=1");
  EXPECT_TRUE(refuses("3 5 3\n2 1:1\n0 1:1\n", {"line 3", "2 of the 3 rows"}));
  EXPECT_TRUE(refuses("1 5 3\n2 1:1\n0 1:1\n", {"line 3", "more rows"}));
  EXPECT_TRUE(refuses("1 5 3\n2 5:1\n", {"line 2", "index 5"}));
  EXPECT_TRUE(refuses("1 5 3\n3 1:1\n", {"line 2", "label", "out of range"}));
}

TEST_F(Libsvm, KeepsQueryIdsExact) {
  EXPECT_EQ(show(read("1 qid:9007199254740993 1:1\n0 QID:4\n")["qid"]), "9007199254740993 4");
  EXPECT_TRUE(refuses("1 qid:1 1:1\n0 1:1\n", {"line 2", "qid is missing"}));
  EXPECT_TRUE(refuses(many_plain_rows() + "0 qid:1 1:1\n", {"line 2001", "qid"}));
}

TEST_F(Libsvm, ReadsTheQueryFileBesideIt) {
  const auto rows = file("rank", "1 1:1\n0 1:1\n2 1:1\n");
  file("rank.query", "2\r\n\r\n1");
  EXPECT_EQ(show(run({rows, rows})["qid"]), "0 0 1 2 2 3");
  run({rows}, {.append = true}, "grown");
  EXPECT_EQ(show(run({rows}, {.append = true}, "grown")["qid"]), "0 0 1 2 2 3");
  file("rank.query", "2\n");
  EXPECT_ERROR(run({rows}), format, "rank.query", "end after 2 rows");
  file("rank.query", "2\n2\n");
  EXPECT_ERROR(run({rows}), format, "rank.query", "line 2", "more rows");
}

TEST_F(Libsvm, SkipsATitleButNeverADamagedRow) {
  EXPECT_EQ(x_of("Training data, saved at 12:30\n1 1:1\n"), "[1, 1] 0,0=1");
  EXPECT_THAT(summary.assumed, mentions("line 1 is a title"));
  EXPECT_TRUE(refuses("spam 1:1\n1 1:1\n", {"line 1", "label", "spam"}));
  EXPECT_TRUE(refuses("1 a:b c:d\n1 1:1\n", {"line 1", "index"}));
}

TEST_F(Libsvm, RefusesWrongPairs) {
  EXPECT_TRUE(refuses("1 1:1\n1 2\n", {"line 2", "index:value"}));
  EXPECT_TRUE(refuses("1 1:1\n1 2:", {"line 2", "index:value"}));
  EXPECT_TRUE(refuses("1 1:1\n1 -2:1\n", {"line 2", "negative"}));
  EXPECT_TRUE(refuses("1 1:1\n1 2:1:3\n", {"line 2", "not a number"}));
  EXPECT_TRUE(refuses("1 1:1\n1 18446744073709551617:1\n", {"line 2", "63 bits"}));
  EXPECT_TRUE(refuses("1 1:1\n2:1\n", {"line 2", "label is missing"}));
  EXPECT_TRUE(refuses("1 1:1\n1 4:1\n", {"line 2", "index 4", "--shape"}, {.shape = Shape{3}}));
  EXPECT_TRUE(refuses("1 1:1\n1 4:1 2:1 4:2\n", {"line 2", "index 4 occurs twice"},
                      {.duplicates = Duplicates::error}));
}

TEST_F(Libsvm, LabelsMayHaveWeights) {
  const std::string text = "1:0.5 1:2\n0,2:3 2:1\n";
  const Dataset data = read(text, {.label_weights = true});
  EXPECT_EQ(show(data["x"]), "[2, 2] 0,0=2 1,1=1");
  EXPECT_EQ(show(data["y"]), "1|0,2");
  EXPECT_EQ(show(data["weight"]), "0.5 3");
  read("1:0.5 1:2\n");
  EXPECT_THAT(summary.assumed, mentions("--label-weights"));
  EXPECT_TRUE(refuses("-1:0.5 1:2\n", {"line 1", "--label-weights"}));
  EXPECT_EQ(show(read("-1:0.5 1:2\n", {.label_weights = true})["y"]), "-1");
  EXPECT_TRUE(refuses("1:2 1:2\n1 1:2\n", {"line 2", "label:weight"}, {.label_weights = true}));
}

TEST_F(Libsvm, FilesBesideTheInputAreReadOrNamed) {
  const std::string text = "1 1:2\n0 2:1\n";
  file("in.weight", "0.5\n2\n");
  file("in.init", "0\n0\n");
  EXPECT_EQ(show(read(text)["weight"]), "0.5 2");
  EXPECT_THAT(summary.left_out, testing::ElementsAre(testing::HasSubstr("in.init")));
  EXPECT_FALSE(read(text + "1 1:1\n").contains("weight"));
  EXPECT_THAT(summary.left_out, mentions("in.weight"));
  EXPECT_FALSE(run({file("in", text), file("other", text)}).contains("weight"));
  read("1.5,2\n3,4\n");
  EXPECT_THAT(summary.left_out, mentions("in.weight"));
}

TEST_F(Libsvm, TheBaseThatScikitLearnDeclaresIsTaken) {
  EXPECT_EQ(x_of("# Column indices are zero-based\n#\n1 1:2\n"), "[1, 2] 0,1=2");
  EXPECT_TRUE(refuses("# Column indices are one-based\n1 0:2\n", {"line 2", "--index-base 0"}));
}

}  // namespace
}  // namespace spmap::test
