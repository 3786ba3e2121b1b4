// --keep for tables, and what a program without Python says of the formats that need it.

#include "convert/support.hpp"

namespace spmap::test {
namespace {

using KeepTest = ConvertTest;
using Names = std::vector<std::string>;
using testing::ElementsAre;

constexpr std::string_view kPets =
    "name,site,age,a,b,kind\n"
    "Rex,north,3,2,0,dog\n"
    "Tom,\"south, far\",11,0,5,\n"
    "Bo,north,4,1,1,cat\n";

Names field_names(const Dataset& data) {
  Names names;
  for (const FieldSchema& field : data.schema()) names.push_back(field.name);
  return names;
}

TEST_F(KeepTest, AllTakesTheColumnsOfWords) {
  const Dataset data = read(kPets, {.keep = {"all"}});
  EXPECT_THAT(field_names(data), ElementsAre("x", "sample_name", "site", "kind"));
  EXPECT_THAT(data["x"].column_names(), ElementsAre("age", "a", "b"));
  EXPECT_EQ(show(data["site"]), "0 1 0");
  EXPECT_THAT(data["site"].category_names(), ElementsAre("north", "south, far"));
  EXPECT_EQ(show(data["kind"]), "0 -1 1");
  EXPECT_THAT(summary.left_out, testing::IsEmpty());
  EXPECT_EQ(summary.lines, (LineCounts{.data = 3, .header = 1}));
}

TEST_F(KeepTest, ANamedColumnOfNumbersLeavesTheTensor) {
  const Dataset data = read(kPets, {.label = "kind", .keep = {"site", "2", "kind"}});
  EXPECT_THAT(field_names(data), ElementsAre("x", "y", "sample_name", "site", "age"));
  EXPECT_EQ(show(data["x"]), "[3, 2] 0,0=2 1,1=5 2,0=1 2,1=1");
  EXPECT_EQ(show(data["age"]), "3 11 4");
}

TEST_F(KeepTest, TheTypeChangesNoCell) {
  const auto kept = [&](const std::string& first, const std::string& second) {
    return read("a,k\n1.5," + first + "\n2.5," + second + "\n", {.keep = {"k"}})["k"];
  };
  EXPECT_EQ(kept("9007199254740993", "-4").load().values.as<std::int64_t>()[0], 9007199254740993);
  EXPECT_EQ(show(kept("1", "2.5")), "1 2.5");
  EXPECT_EQ(show(kept("1", "")), "1 nan");
  EXPECT_EQ(show(kept("1", "NA")), "1 nan");
  EXPECT_EQ(kept("TRUE", "false").dtype(), DType::boolean);
  EXPECT_THAT(kept("02134", "10001").category_names(), ElementsAre("02134", "10001"));
  EXPECT_THAT(summary.assumed, mentions("column 1 ('k') is kept as categories"));
  EXPECT_THAT(kept("001.0", "250.1").category_names(), ElementsAre("001.0", "250.1"));
  EXPECT_THAT(kept("true", "2").category_names(), ElementsAre("true", "2"));
  EXPECT_THAT(kept("9007199254740993", "").category_names(), ElementsAre("9007199254740993"));
  EXPECT_EQ(show(read("a;k\n1,5;2,25\n", {.keep = {"k"}})["k"]), "2.25");
}

TEST_F(KeepTest, AWordInTheLastLineOfTheLastInputCounts) {
  std::string text = "a,chromosome,note\n";
  for (int line = 0; line < 3000; ++line) text += "0.5,1,\n";
  const Dataset data = run({file("one", text), file("two", text + "0.5,X,late\n")},
                           {.memory_bytes = kTinyMemory, .keep = {"all", "chromosome"}});
  EXPECT_THAT(data["x"].column_names(), ElementsAre("a"));
  EXPECT_THAT(data["chromosome"].category_names(), ElementsAre("1", "X"));
  EXPECT_EQ(show(data.slice(5999, 6001)["chromosome"]), "0 1");
  EXPECT_EQ(show(data.slice(5999, 6001)["note"]), "-1 0");
}

TEST_F(KeepTest, AllDoesNotHideATypingError) {
  EXPECT_TRUE(refuses("a,b\n1,2\n3,4\n5,1O\n6,7\n", {"line 4", "'1O'", "add it to --keep"},
                      {.keep = {"all"}}));
}

TEST_F(KeepTest, ANameThatIsTakenOrMissingGetsAPrefix) {
  EXPECT_THAT(field_names(read("a,x,y,k,k\n1,p,q,r,s\n", {.keep = {"all"}})),
              ElementsAre("x", "columns/x", "y", "columns/3", "columns/4"));
  EXPECT_THAT(summary.assumed, mentions("is kept as the field 'columns/x'"));
  EXPECT_EQ(show(read("1,2,3\n4,5,6\n", {.keep = {"1"}})["columns/1"]), "2 5");
}

TEST_F(KeepTest, ColumnsOfOneNameHaveTheirOwnTypes) {
  const Dataset data = read("a,k,k\n1,p,5\n2,q,6\n", {.keep = {"all"}});
  EXPECT_THAT(field_names(data), ElementsAre("x", "columns/1"));
  EXPECT_EQ(show(data["x"]), "[2, 2] 0,0=1 0,1=5 1,0=2 1,1=6");
}

TEST_F(KeepTest, AFirstRowWithManyWordsIsNoLineOfUnits) {
  const Dataset data = read("a,j,k,l,m\n5,t,u,v,w\n1,,,,\n2,,,,\n", {.keep = {"all", "j"}});
  EXPECT_EQ(show(data["m"]), "0 -1 -1");
  EXPECT_EQ(show(read("name,a,note\nRex,1,bites\nTom,2,\nBo,3,\n", {.keep = {"all"}})["note"]),
            "0 -1 -1");
}

TEST_F(KeepTest, ColumnsOfWordsDoNotHideTheDelimiter) {
  for (const std::string header : {"", "name;site;kind;weight\n"}) {
    const Dataset data =
        read(header + "Rex;north;dog;12,5\nTom;south;cat;4,25\n", {.keep = {"all"}});
    EXPECT_EQ(show(data["x"]), "[2, 1] 0,0=12.5 1,0=4.25");
  }
  const Dataset data = read("a\tb\tc\tids\n1\tp\tq\t4,5,6\n2\tr\ts\t7,8,9\n", {.keep = {"all"}});
  EXPECT_THAT(data["ids"].category_names(), ElementsAre("4,5,6", "7,8,9"));
  EXPECT_EQ(show(read("a,\tb\n1,\t2\n", {.keep = {"b"}})["b"]), "2");
}

TEST_F(KeepTest, WrongNamesAreRefused) {
  EXPECT_TRUE(refuses(kPets, {"'colour'", "--keep takes 'name', 'site'"}, {.keep = {"colour"}}));
  EXPECT_TRUE(refuses(kPets, {"both --keep and --drop-columns"},
                      {.drop_columns = {"site"}, .keep = {"site"}}));
  EXPECT_TRUE(refuses(kPets, {"'north'", "--keep all"}));
}

TEST_F(KeepTest, AppendsFollowTheFieldsOfTheDataset) {
  run({file("one", "a,site,age\n1,north,2.5\n")}, {.append = true, .keep = {"all", "age"}}, "set");
  const Dataset data =
      run({file("two", "a,site,age\n2,7,3\n3,,4\n")}, {.append = true, .keep = {"all"}}, "set");
  EXPECT_THAT(data["site"].category_names(), ElementsAre("north", "7"));
  EXPECT_EQ(show(data["site"]), "0 1 -1");
  EXPECT_EQ(show(data["age"]), "2.5 3 4");
}

TEST_F(KeepTest, OneOfTheAlignedInputsMustHaveTheName) {
  const std::vector inputs{file("one", "a,age\n1,2\n"), file("two", "b,a\n3,4\n")};
  EXPECT_EQ(show(run(inputs, {.align = Align::union_, .keep = {"age"}})["age"]), "2 nan");
  EXPECT_THAT([&] { run(inputs, {.align = Align::union_, .keep = {"size"}}); },
              testing::ThrowsMessage<Error>(testing::HasSubstr("no column is named 'size'")));
}

TEST_F(KeepTest, AlignedTablesDecideTheTypesTogether) {
  const std::vector inputs{file("one", "b,site,zip\n0.5,7,10001\n"),
                           file("two", "a,site,zip\n0.5,north,02134\n"),
                           file("three", "site,zip,a\n,,0.5\n")};
  const Dataset data = run(inputs, {.align = Align::union_, .keep = {"all", "zip"}});
  EXPECT_THAT(data["x"].column_names(), ElementsAre("b", "a"));
  EXPECT_THAT(data["site"].category_names(), ElementsAre("7", "north"));
  EXPECT_THAT(data["zip"].category_names(), ElementsAre("10001", "02134"));
  EXPECT_EQ(show(data["zip"]), "0 1 -1");
}

TEST_F(KeepTest, AlignedAppendsFollowTheFieldsOfTheDataset) {
  ConvertOptions options{.append = true, .align = Align::union_, .keep = {"all", "age"}};
  run({file("one", "a,site,age\n0.5,north,2\n")}, options, "set");
  options.keep = {"all"};
  const Dataset data = run({file("two", "b,site,age\n0.5,7,3\n")}, options, "set");
  EXPECT_THAT(data["x"].column_names(), ElementsAre("a", "b"));
  EXPECT_THAT(data["site"].category_names(), ElementsAre("north", "7"));
  EXPECT_EQ(show(data["age"]), "2 3");
}

TEST_F(KeepTest, TransposedAppendsFollowTheColumnDataOfTheDataset) {
  ConvertOptions options{.transpose = true, .append = true, .keep = {"all", "length"}};
  run({file("one", "gene,length,c1\nA,10,1\nB,20,2\n")}, options, "set");
  options.keep = {"all"};
  const Dataset data = run({file("two", "gene,length,c2\nA,10,3\nB,20,4\n")}, options, "set");
  EXPECT_EQ(show(data["x"]), "[2, 2] 0,0=1 0,1=2 1,0=3 1,1=4");
}

TEST_F(KeepTest, AligningNamesTheIntegersThatItRounds) {
  const auto lacking = file("lacking", "a,b\n1,2\n");
  const ConvertOptions options{.force = true, .align = Align::union_, .keep = {"id"}};
  run({file("short", "a,id\n1,9007199254740992\n"), lacking}, options);
  EXPECT_THAT(summary.left_out, testing::IsEmpty());
  run({file("long", "a,id\n1,9007199254740993\n"), lacking}, options);
  EXPECT_THAT(summary.left_out, mentions("the last digits of the integers of 'id'"));
}

TEST_F(KeepTest, SpmapInputTakesAllAndNoNames) {
  read(kPets, {.keep = {"all"}});
  const std::vector inputs{dir / "out.spmap"};
  EXPECT_EQ(show(run(inputs, {.keep = {"all"}}, "copy.spmap")["kind"]), "0 -1 1");
  EXPECT_THAT([&] { run(inputs, {.keep = {"kind"}}, "copy.spmap"); },
              testing::ThrowsMessage<Error>(testing::HasSubstr("all of spmap input is kept")));
}

TEST_F(KeepTest, TransposingMakesColumnDataOfTheFields) {
  const Dataset data = read(kPets, {.transpose = true, .keep = {"all"}});
  EXPECT_THAT(data["x"].column_names(), ElementsAre("Rex", "Tom", "Bo"));
  EXPECT_EQ(show(data["x"].column_data()["kind"]), "0 -1 1");
  EXPECT_THAT(data["x"].column_data()["kind"].category_names(), ElementsAre("dog", "cat"));
  EXPECT_THAT(summary.left_out, testing::IsEmpty());
}

using WithoutPythonTest = ConvertTest;

TEST_F(WithoutPythonTest, AnInputSaysWhatItNeeds) {
  using namespace std::string_view_literals;
  EXPECT_TRUE(refuses("ARROW1\0\0\xff\xff\xff\xff"sv, {"reading Arrow", "spmap[parquet]"}));
  EXPECT_TRUE(refuses("\xff\xff\xff\xff\x78\0\0\0\x10\0\0\0"sv, {"reading Arrow"}));
  std::filesystem::create_directory(dir / "store");
  file("store/zarr.json", "{}");
  EXPECT_THAT([&] { run({dir / "store"}); },
              testing::ThrowsMessage<Error>(testing::HasSubstr("spmap[zarr]")));
}

TEST_F(WithoutPythonTest, ATargetSaysSoBeforeTheInputIsRead) {
  for (const std::string target : {"a.h5ad", "a.parquet", "a.pq", "a.arrow", "a.feather"}) {
    EXPECT_THAT([&] { run({dir / "absent"}, {}, target); },
                testing::ThrowsMessage<Error>(testing::AllOf(
                    testing::HasSubstr(target + ": writing"), testing::HasSubstr("pip install"))));
    EXPECT_FALSE(std::filesystem::exists(dir / target));
  }
}

}  // namespace
}  // namespace spmap::test
