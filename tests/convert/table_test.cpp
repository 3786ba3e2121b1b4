#include <fmt/format.h>

#include <random>

#include "convert/support.hpp"

namespace spmap::test {
namespace {

using Table = ConvertTest;
using testing::ElementsAre;

constexpr std::string_view kCleanTable = "[2, 3] 0,0=1.5 0,2=-2 1,1=0.25";

TEST_F(Table, RowNumbersUnderAShortHeaderAreNames) {
  for (const char* text : {" a b\n0 0.5 0\n1 0 2\n", "V1 V2\n1 0.5 0\n2 0 2\n",
                           "a\tb\n1\t0.5\t0\n2\t0\t2\n", "     a  b\n0  0.5  0\n1  0.0  2\n"}) {
    const Dataset data = read(text);
    EXPECT_EQ(show(data["x"]), "[2, 2] 0,0=0.5 1,1=2") << text;
    EXPECT_EQ(data["x"].column_names().size(), 2U) << text;
    EXPECT_TRUE(data.contains("sample_name")) << text;
  }
  EXPECT_EQ(x_of(" My ratings\n1 1 5\n2 2 3\n", {.format = "triplets"}), "[2, 2] 0,0=5 1,1=3");
}

TEST_F(Table, ADecimalCommaAfterManyWordsIsNoDelimiter) {
  for (const char* text : {"name;site;kind;kg\nRex;north;dog;12,5\nTom;south;cat;4,25\n",
                           "Rex\tnorth\tdog\t12,5\nTom\tsouth\tcat\t4,25\n"}) {
    EXPECT_EQ(x_of(text, {.drop_columns = {"1", "2"}}), "[2, 1] 0,0=12.5 1,0=4.25");
    EXPECT_TRUE(refuses(text, {"north"}, {.format = "table"}));
  }
  EXPECT_EQ(x_of("k_A;p_B;c_C,12,5\nk_A;p_D;c_E,0,4\n"), "[2, 2] 0,0=12 0,1=5 1,1=4");
  EXPECT_EQ(x_of("A1BG|1,5\nA2M|2,7\n"), "[2, 1] 0,0=5 1,0=7");
}

TEST_F(Table, AFewWordsAmongMissingLabelsAreCategories) {
  const Dataset data = read("a,y\n1,cat\n2,NA\n3,NA\n", {.label = "y"});
  EXPECT_THAT(data["y"].category_names(), testing::ElementsAre("cat", "NA"));
  EXPECT_TRUE(refuses("a,y\n1,1\n2,NA\n3,cat\n", {"line 4", "cat"}, {.label = "y"}));
}

TEST_F(Table, FindsTheDialect) {
  for (const char* text : {
           "1.5,0,-2\n0,0.25,0",
           "1.5\t0\t-2\r\n0\t0.25\t0\r\n",
           "  1.5   0 -2\n\n 0\t.25 0.0\n",
           "1.5, 0, -2\n0, 0.25, 0\n",
           "1,5;0;-2\n0;0,25;0\n",
           "1,5 0 -2\n0 0,25 0\n",
           "\"1,5\",\"0\",\"-2\"\n\"0\",\"0,25\",\"0\"\n",
           "1.5|0|-2\n0|0.25|0\n",
           "1.5,0,-2,\n,,,\n0,0.25,0,\n",
           "sep=;\n1.5;0;-2\n0;0.25;0\n",
           "# note\n+15D-1,0,\u22122\n# more\n-0,2.5E-1,FALSE\n",
           "Results 2024\n\na,b,c\n1.5,0,-2\n0,0.25,0\n",
           "Results,,\n1.5,0,-2\n0,0.25,0\n",
           "My data\n1.5 0 -2\n0 0.25 0\n",
       }) {
    EXPECT_EQ(x_of(text), kCleanTable) << text;
  }
}

TEST_F(Table, KeepsColumnAndRowNames) {
  for (const char* text : {
           ",a,b c,\"d,\"\"e\"\"\"\nr 1,1.5,0,-2\n#2,0,0.25,0\n",
           "a\tb c\td,\"e\"\nr 1\t1.5\t0\t-2\n#2\t0\t0.25\t0\n",
           "\"a\" \"b c\" \"d,\"\"e\"\"\"\n\"r 1\" 1.5 0 -2\n\"#2\" 0 0.25 0\n",
           "id;a;b c;d,\"e\"\nr 1;1,5;0;-2\n#2;0;0,25;0\n",
       }) {
    const Dataset data = read(text);
    EXPECT_EQ(show(data["x"]), kCleanTable) << text;
    EXPECT_THAT(data["x"].column_names(), ElementsAre("a", "b c", "d,\"e\"")) << text;
    EXPECT_EQ(show(data["sample_name"]), "r 1|#2") << text;
  }
  EXPECT_THAT(read("caf\xe9,\x80\n1,2\n")["x"].column_names(), ElementsAre("café", "€"));
  EXPECT_THAT(read("# a,b\n1,2\n")["x"].column_names(), ElementsAre("a", "b"));
}

TEST_F(Table, CopesWithWhatSpreadsheetsAdd) {
  const Dataset data = read("id,a,b\n-,kg,m\nr,1,2\nTotal,1,2\n");
  EXPECT_THAT(data["x"].column_names(), ElementsAre("a", "b"));
  EXPECT_THAT(summary.assumed, mentions("Total"));
  EXPECT_TRUE(refuses("u,i,r\n1,2,\n3,4,\n", {"line 2", "missing"}, {.format = "triplets"}));
  EXPECT_TRUE(
      refuses("1,2,0.5\n1,\"4,000\",0.5\n", {"line 2", "thousands"}, {.format = "triplets"}));
}

TEST_F(Table, FindsHeadersOfNumbers) {
  EXPECT_EQ(x_of(",0,1,2\n0,1.5,0,-2\n1,0,0.25,0\n"), kCleanTable);
  EXPECT_EQ(x_of("0,1,2\n1.5,0.0,-2.0\n0.0,0.25,0.0\n"), kCleanTable);
  EXPECT_EQ(x_of("0,1,2,y\n1.5,0,-2,7\n0,0.25,0,8\n", {.label = "y"}), kCleanTable);
  EXPECT_EQ(x_of("land,2019,2020,2021\na,1.5,0.0,-2.0\nb,0.0,0.25,0.0\n"), kCleanTable);
  EXPECT_EQ(x_of("7,8,9\n1.5,0,-2\n0,0.25,0\n", {.header = true}), kCleanTable);
  const std::string counting = "0,1,2,3,4,5,6,7\n0,0,0,0,0,0,0,9\n";
  EXPECT_TRUE(refuses(counting, {"line 1", "--header", "--no-header"}));
  EXPECT_EQ(read(counting, {.header = false}).size(), 2);
}

TEST_F(Table, OptionsOverruleDetection) {
  EXPECT_EQ(
      x_of("9 9\n1.5:0:-2\n0:0.25:0\n", {.format = "table", .delimiter = ':', .skip_lines = 1}),
      kCleanTable);
  EXPECT_TRUE(refuses("a,b\n1,2\n", {"line 1", "not a number"}, {.header = false}));
}

// Those bytes are negative as a char on x86, and positive on Arm.
TEST_F(Table, BytesPastAsciiAreNeitherDelimitersNorLetters) {
  EXPECT_ERROR(read("1;2\n", {.format = "table", .delimiter = '\xa7'}), invalid_argument,
               "--delimiter");
  read("a,用户id\n0.5,7\n0.25,3\n");
  EXPECT_THAT(summary.assumed, mentions("looks like ids"));
}

TEST_F(Table, TakesALabelByNameOrNumber) {
  const std::string text = "a,y,b\n1,7,0\n0,8,2\n";
  for (const char* label : {"y", "1"}) {
    const Dataset data = read(text, {.label = label});
    EXPECT_EQ(show(data["x"]), "[2, 2] 0,0=1 1,1=2");
    EXPECT_EQ(show(data["y"]), "7 8");
    EXPECT_THAT(data["x"].column_names(), ElementsAre("a", "b"));
  }
  EXPECT_TRUE(refuses(text, {"no column", "0 to 2"}, {.label = "3"}));
}

TEST_F(Table, WordsAsLabelsAreCategories) {
  const std::string text = "1,2,cat\n3,4,dog\n5,6,\n7,8,\"cat\"\n";
  const Dataset data = read(text, {.label = "2"});
  EXPECT_EQ(show(data["y"]), "0 1 -1 0");
  EXPECT_THAT(data["y"].category_names(), ElementsAre("cat", "dog"));
  EXPECT_TRUE(refuses(text, {"line 1", "--label 2"}));
  EXPECT_FALSE(read("cat,1\ndog,2\n", {.label = "0"}).contains("sample_name"));
}

TEST_F(Table, TakesTheShapeOfASample) {
  EXPECT_EQ(x_of("0 0 0 0 0 3\n1 0 0 0 0 0\n", {.shape = Shape{2, 3}}),
            "[2, 2, 3] 0,1,2=3 1,0,0=1");
  EXPECT_TRUE(
      refuses("0 0 0 0 0 3 1\n", {"line 1", "7 values", "--label"}, {.shape = Shape{2, 3}}));
}

TEST_F(Table, NeverSkipsOrShiftsDamagedData) {
  const ConvertOptions table{.format = "table"};
  EXPECT_TRUE(refuses("1,2,3\n4,5\n6,7,8\n", {"line 2", "2 cells"}, table));
  EXPECT_TRUE(refuses("1,2\n3,4,5\n6,7,8\n", {"line 1", "2 cells"}, table));
  EXPECT_TRUE(refuses("1,2,3\n4,5,6,7\n", {"line 2", "4 cells"}, table));
  EXPECT_TRUE(refuses("1,x,3\n4,5,6\n", {"line 1", "--header"}, table));
  EXPECT_TRUE(refuses("1,2,3\nx,5,6\n", {"line 2", "column 0", "not a number"}, table));
  EXPECT_TRUE(refuses("1\t2\t3\n4\t\t6\n", {"line 2", "column 1", "missing"}, table));
  EXPECT_TRUE(refuses("1,2,3\n4,5,\n", {"line 2", "column 2", "missing"}, table));
  EXPECT_TRUE(refuses(",2,3\n4,5,6\n7,8,9\n", {"line 1"}, table));
  EXPECT_TRUE(refuses("1,234\t5\n6\t7\n", {"line 1", "thousands"}, table));
  EXPECT_TRUE(refuses("1,5;2\n1.234;2\n", {"line 2", "1.234"}, table));
  EXPECT_EQ(x_of("#N/A,1\nNA,0\n"), "[2, 2] 0,0=nan 0,1=1 1,0=nan");
}

TEST_F(Table, TheFastPathAgreesWithTheGeneralOne) {
  std::mt19937 random(3);  // NOLINT(cert-msc32-c,cert-msc51-cpp): the test must repeat.
  const std::vector<std::string> cells{"0",  "0",   "0",    "0",  "0",  "0",
                                       "10", "0.0", "-0.5", "01", "1e2"};
  std::string plain;
  std::string quoted;
  for (int cell = 1; cell <= 23 * 300; ++cell) {
    const std::string& text = cells[random() % cells.size()];
    const char* end = cell % 23 == 0 ? "\n" : ",";
    plain += text + end;
    quoted += fmt::format("\"{}\"{}", text, end);
  }
  for (const char* label : {"0", "9", "22"}) {
    const ConvertOptions options{.label = label, .memory_bytes = kTinyMemory};
    EXPECT_EQ(read(plain, options).digest(), read(quoted, options).digest());
  }
}

}  // namespace
}  // namespace spmap::test
