// --align and --source-field.

#include "convert/support.hpp"

namespace spmap::test {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

class Join : public ConvertTest {
 protected:
  static ConvertOptions aligned(Align align, ConvertOptions options = {}) {
    options.align = align;
    options.label = "kind";
    return options;
  }

  const std::filesystem::path first = file("a.csv", "id,p,q,kind\nr0,1,2,cat\nr1,0,3,dog\n");
  const std::filesystem::path second = file("b.csv", "id,r,kind,p\nr2,4,eel,5\nr3,6,cat,0\n");
  const std::string both = "[4, 3] 0,0=1 0,1=2 1,1=3 2,0=5 2,2=4 3,2=6";
};

TEST_F(Join, AUnionHasAllColumnsAndAnIntersectionTheSharedOnes) {
  const Dataset all = run({first, second}, aligned(Align::union_));
  EXPECT_EQ(show(all["x"]), both);
  EXPECT_THAT(all["x"].column_names(), ElementsAre("p", "q", "r"));
  EXPECT_EQ(show(all["y"]), "0 1 2 0");
  EXPECT_THAT(all["y"].category_names(), ElementsAre("cat", "dog", "eel"));
  EXPECT_EQ(summary.format, "table");
  EXPECT_EQ(summary.lines.value_or(LineCounts()).data, 4);
  EXPECT_THAT(summary.left_out, IsEmpty());
  EXPECT_THAT(summary.assumed, mentions("b.csv lacks 1 of the 3 columns"));

  EXPECT_EQ(show(run({first, second}, aligned(Align::intersection))["x"]), "[4, 1] 0,0=1 2,0=5");
  EXPECT_THAT(summary.left_out, mentions("1 of the 2 columns of " + second.string()));
  EXPECT_THAT(names_in(dir.path()), ElementsAre("a.csv", "b.csv", "out.spmap"));
}

TEST_F(Join, WithoutTheOptionTheErrorPointsToIt) {
  EXPECT_ERROR((run({first, second}, {.label = "kind"})), format, "b.csv", "--align");
  EXPECT_ERROR((run({file("c", "p,q\n1,2\n"), file("d", "p,q,r\n1,2,3\n")})), format, "--align");
}

TEST_F(Join, FormatsMayDifferAndEachTakesItsOptions) {
  run({second}, {.label = "kind"}, "b.spmap");
  convert({dir / "b.spmap"}, dir / "b.npz");
  EXPECT_EQ(show(run({first, dir / "b.spmap"}, aligned(Align::union_))["x"]), both);
  EXPECT_EQ(summary.format, "table, spmap");
  EXPECT_EQ(show(run({first, dir / "b.npz"}, aligned(Align::union_, {.header = true}))["y"]),
            "0 1 2 0");
  EXPECT_ERROR((run({first, dir / "b.npz"}, aligned(Align::union_, {.feature_type = "Peaks"}))),
               invalid_argument, "--feature-type does not apply to table or npz");
}

TEST_F(Join, TheOptionsOfTheTargetApply) {
  const Dataset set = run(
      {first, second},
      aligned(Align::union_, {.dtype = DType::int8, .pack = true, .shard_size_bytes = 1}), "set");
  EXPECT_EQ(show(set["x"]), both);
  EXPECT_EQ(set["x"].dtype(), DType::int8);
  EXPECT_EQ(set["x"].encoding(), Encoding::packed);
  EXPECT_GT(set.shards().size(), 1U);

  EXPECT_EQ(run({first, second}, aligned(Align::union_, {.shape = Shape{1, 3}}))["x"].shape(),
            (Shape{4, 1, 3}));
  convert({first, second}, dir / "out.libsvm", aligned(Align::union_, {.index_base = 0}));
  EXPECT_EQ(read_text(dir / "out.libsvm"), "0 0:1 1:2\n1 1:3\n2 0:5 2:4\n0 2:6\n");
}

TEST_F(Join, EachInputIsTransposedFirst) {
  const Dataset data = run({file("c", "gene,c0\np,1\nq,2\n"), file("d", "gene,c1,c2\nq,3,4\n")},
                           {.transpose = true, .align = Align::union_});
  EXPECT_EQ(show(data["x"]), "[3, 2] 0,0=1 0,1=2 1,1=3 2,1=4");
  EXPECT_THAT(data["x"].column_names(), ElementsAre("p", "q"));
}

TEST_F(Join, LikeGivesTheColumnsAndTheCategories) {
  run({first}, {.dtype = DType::int16, .label = "kind"}, "a.spmap");
  const Dataset data = run({second}, aligned(Align::intersection, {.like = dir / "a.spmap"}));
  EXPECT_EQ(show(data["x"]), "[2, 2] 0,0=5");
  EXPECT_EQ(data["x"].dtype(), DType::int16);
  EXPECT_THAT(data["x"].column_names(), ElementsAre("p", "q"));
  EXPECT_EQ(show(data["y"]), "2 0");
  EXPECT_ERROR((run({second}, aligned(Align::union_, {.like = dir / "a.spmap"}))), format, "b.csv",
               "a.spmap", "'r'", "--align intersection");
}

TEST_F(Join, AppendingAUnionAddsColumns) {
  const ConvertOptions options = aligned(Align::union_, {.append = true, .source_field = "from"});
  run({first}, options, "set");
  const Dataset set = run({second}, options, "set");
  EXPECT_EQ(show(set["x"]), both);
  EXPECT_THAT(set["x"].column_names(), ElementsAre("p", "q", "r"));
  EXPECT_EQ(show(set["from"]), "0 0 1 1");

  const Dataset more =
      run({file("c", "z,q\n7,8\n")}, {.append = true, .align = Align::intersection}, "set");
  EXPECT_EQ(show(more.slice(4, 5)["x"]), "[1, 3] 0,1=8");
  EXPECT_EQ(show(more["y"]), "0 1 2 0 -1");
}

TEST_F(Join, AFixedWidthTakesNoNewColumn) {
  run({first}, {.label = "kind", .append = true}, "set");
  EXPECT_ERROR((run({second}, aligned(Align::union_, {.append = true}), "set")), format, "fixed",
               "'r'");
  EXPECT_EQ(show(run({second}, aligned(Align::intersection, {.append = true}), "set")["x"]),
            "[4, 2] 0,0=1 0,1=2 1,1=3 2,0=5");
}

TEST_F(Join, FaultsNameTheInputAndLeaveNothing) {
  const ConvertOptions options{.align = Align::union_};
  EXPECT_TRUE(refuses("p,q,p\n1.5,2,3\n", {"0 and 2", "'p'", "--align-on"}, options));
  EXPECT_TRUE(refuses("1 1:1\n", {"no column names"}, options));
  EXPECT_TRUE(refuses("p,q\n1,2\n3,x\n", {"line 3"}, options));
  EXPECT_TRUE(refuses("p,q\n1,2\n", {"'id'"}, {.align = Align::union_, .align_on = "id"}));
  EXPECT_TRUE(refuses("1 1:1\n", {"'y' already"}, {.source_field = "y"}));
  EXPECT_ERROR((run({first}, {.align_on = "id"})), invalid_argument, "needs --align");
  EXPECT_ERROR((run({first}, {.source_field = ""})), invalid_argument, "--source-field");

  const auto numbers = file("n.csv", "p,kind\n1,2\n");
  const auto error = error_of([&] { run({first, numbers}, aligned(Align::union_)); });
  ASSERT_TRUE(error);
  EXPECT_THAT(error->what(), testing::AllOf(testing::HasSubstr("'y'"), testing::HasSubstr(".csv"),
                                            testing::Not(testing::HasSubstr(".tmp"))));
}

TEST_F(Join, TheSourceFieldAloneKeepsGuessesAcrossInputs) {
  const std::vector inputs{file("one", "1 1:1\n0 2:2\n"), file("two", "1,2 0:3\n")};
  const Dataset data = run(inputs, {.source_field = "from"});
  EXPECT_EQ(show(data["x"]), "[3, 3] 0,1=1 1,2=2 2,0=3");
  EXPECT_EQ(show(data["y"]), "1|0|1,2");
  EXPECT_EQ(show(data["from"]), "0 0 1");
  EXPECT_THAT(data["from"].category_names(), ElementsAre("one", "two"));

  run({inputs[1]}, {.append = true, .source_field = "from"}, "set");
  const Dataset set = run({inputs[0]}, {.append = true, .source_field = "from"}, "set");
  EXPECT_EQ(show(set["x"]), "[3, 3] 0,0=3 1,1=1 2,2=2");
  EXPECT_THAT(set["from"].category_names(), ElementsAre("two", "one"));

  EXPECT_ERROR((run({file("t", "1 1 1\n"), file("u", "1 2 1\n")},
                    {.format = "triplets", .source_field = "from"})),
               format, "across the files");
}

TEST_F(Join, InputsOfOneNameAreCalledByTheirPaths) {
  std::filesystem::create_directory(dir / "more");
  const auto twin = file("more/a.csv", read_text(first));
  EXPECT_THAT(run({first, twin, second}, aligned(Align::union_, {.source_field = "from"}))["from"]
                  .category_names(),
              ElementsAre(first.string(), twin.string(), "b.csv"));
}

}  // namespace
}  // namespace spmap::test
