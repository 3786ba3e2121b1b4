#include <limits>
#include <nlohmann/json.hpp>

#include "shell.hpp"
#include "support/random.hpp"

namespace spmap::test {
namespace {

using nlohmann::json;
using testing::HasSubstr;
using testing::Not;
using Inspect = Shell;
using Head = Shell;

TEST_F(Inspect, ListsTheFields) {
  save_small("a.spmap", {.attributes = R"({"source":"test"})"});
  const std::string text = output_of("spmap inspect a.spmap | tr -s ' '");
  EXPECT_THAT(text, HasSubstr("a.spmap: 3 samples"));
  EXPECT_THAT(text, HasSubstr("x sparse [3, 4] float32 4 "));
  EXPECT_THAT(text, HasSubstr("33.3% plain, int32"));
  EXPECT_THAT(text, HasSubstr("y dense [3] int32 3 "));
  EXPECT_THAT(text, HasSubstr(R"(attributes: {"source":"test"})"));
}

TEST_F(Inspect, Json) {
  save_small("a.spmap", {.encoding = Encoding::packed, .attributes = R"({"n":[1,2]})"});
  json all = json::parse(output_of("spmap inspect --json a.spmap"));
  EXPECT_EQ(all["format_version"], 1);
  EXPECT_EQ(all["samples"], 3);
  EXPECT_EQ(all["size_bytes"], std::filesystem::file_size(dir / "a.spmap"));
  EXPECT_EQ(all["digest"], open(dir / "a.spmap").digest());
  EXPECT_EQ(all["attrs"].dump(), R"({"n":[1,2]})");
  all["fields"]["x"].erase("size_bytes");
  EXPECT_EQ(all["fields"]["x"].dump(),
            R"({"content":"numbers","dtype":"float32","encoding":"packed","index_base":null,)"
            R"("index_dtype":"int32","kind":"sparse","nnz":4,"shape":[3,4]})");
}

TEST_F(Inspect, ListsTheColumnData) {
  const Batch entries{{"kind", Tensor::dense({4}, std::vector{0, 1, -1, 0})},
                      {"varm/pca", Tensor::dense({4, 2}, std::vector<float>(8))}};
  const Dataset data = restore(serialize(entries, {.category_names = {{"kind", {"a", "b"}}}}));
  save_small("a.spmap", {.column_data = {{"x", data}}});
  EXPECT_THAT(output_of("spmap inspect a.spmap | tr -s ' '"),
              HasSubstr("x kind 2 categories\nx varm/pca float32 [4, 2]\n"));
  json fields = json::parse(output_of("spmap inspect --json a.spmap"))["fields"];
  EXPECT_EQ(fields["x"]["column_data"].dump(),
            R"({"kind":{"categories":2,"content":"numbers","dtype":"int32","shape":[4]},)"
            R"("varm/pca":{"categories":0,"content":"numbers","dtype":"float32","shape":[4,2]}})");
  EXPECT_FALSE(fields["y"].contains("column_data"));
}

TEST_F(Inspect, StatisticsAreExact) {
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  const Tensor x = Tensor::csr({2, 9}, std::vector{0, 0, 5}, std::vector{0, 1, 2, 3, 4},
                               std::vector{0.1F, 0.0F, -kInfinity, kInfinity * 0, -3.0F});
  const std::vector<std::uint64_t> ids{18'446'744'073'709'551'615U, 9'007'199'254'740'993U};
  save(dir / "a.spmap", Batch{{"x", x}, {"id", Tensor::dense({2}, ids)}});
  json fields = json::parse(output_of("spmap inspect a.spmap --stats --json"))["fields"];
  EXPECT_EQ(fields["x"]["stats"].dump(),
            R"({"empty_samples":1,"infinities":1,"max_length":5,"max_value":0.1,)"
            R"("mean_length":2.5,"min_length":0,"min_value":-3,"nans":1,"zeros":1})");
  EXPECT_EQ(fields["id"]["stats"]["min_value"].dump(), "9007199254740993");
  EXPECT_THAT(output_of("spmap inspect a.spmap --stats | tr -s ' '"),
              HasSubstr("x 0 2.5 5 1 -3 0.1 1 1 1\n"));
}

TEST_F(Inspect, ReadsSamplesOnlyWhenAskedTo) {
  save(dir / "a.spmap", Random(1).batch(2000));
  flip_byte(dir / "a.spmap", std::filesystem::file_size(dir / "a.spmap") / 3);
  EXPECT_THAT(output_of("spmap inspect a.spmap"), HasSubstr("2,000 samples"));
  for (const char* option : {"--stats", "--spy", "--plot a.svg"}) {
    EXPECT_TRUE(refuses(std::string("spmap inspect a.spmap ") + option, 1, {"a.spmap"}));
  }
}

TEST_F(Inspect, DrawsEachEntryOfASmallMatrix) {
  save_small("a.spmap");
  EXPECT_THAT(output_of("spmap inspect a.spmap --spy"),
              HasSubstr("  +----+\n0 |@  @|\n  |    |\n2 | @@ |\n  +----+\n"));
  EXPECT_THAT(output_of("LC_ALL=C.UTF-8 spmap inspect a.spmap --spy"), HasSubstr("│ ██ │"));
  EXPECT_THAT(output_of("spmap inspect a.spmap --plot a.svg; cat a.svg"),
              HasSubstr("d='M0 0H1v1H0zM3 0H4v1H3zM1 2H3v1H1z'"));
}

TEST_F(Inspect, DrawsTheCornersOfTheWidestMatrix) {
  constexpr std::int64_t kWidth = std::numeric_limits<std::int64_t>::max();
  save(dir / "a.spmap",
       Tensor::csr({2, kWidth}, Numbers{0, 1, 2}, Numbers{0, kWidth - 1}, std::vector{1, 1}));
  const std::string gap(63, ' ');
  EXPECT_THAT(output_of("spmap inspect a.spmap --spy --plot a.svg"),
              HasSubstr("0 |@" + gap + "|\n1 |" + gap + "@|\n"));
}

TEST_F(Inspect, TakesListsGlobsAndDatasets) {
  save_small("part-1.spmap");
  save_small("part-2.spmap", {.encoding = Encoding::packed});
  for (int twice = 0; twice < 2; ++twice) save_small("dataset", {.append = true});
  for (const std::string paths : {"part-1.spmap part-2.spmap", "'part-*.spmap'", "dataset"}) {
    json all = json::parse(output_of("spmap inspect --json --stats " + paths));
    EXPECT_EQ(all["samples"], 6) << paths;
    EXPECT_EQ(all["shards"], 2) << paths;
    EXPECT_EQ(all["fields"]["x"]["stats"]["zeros"], 2) << paths;
    EXPECT_THAT(output_of("spmap head --io pread --rows 5 " + paths), HasSubstr("1:0 2:7"));
    EXPECT_THAT(output_of("spmap head --io direct --rows 5 " + paths), HasSubstr("1:0 2:7"));
    EXPECT_THAT(output_of("spmap verify " + paths), HasSubstr(": ok"));
    EXPECT_THAT(output_of("spmap bench --seconds 0.001 " + paths), HasSubstr("2 shards"));
  }
}

TEST_F(Inspect, EveryCommandTakesEveryTypeAndEveryEmptyTensor) {
  Random random(2);
  Batch types;
  for (const DType dtype : kAllDTypes) {
    types.fields.emplace_back(name_of(dtype), random.sparse({3, 2, 5}, dtype).csr());
  }
  types.fields.emplace_back("scalar", random.sparse({3}, DType::int8).coo());
  types.fields.emplace_back("ragged", random.ragged(3, DType::float16, {2}));
  save(dir / "types.spmap", types);
  save(dir / "no-samples.spmap", random.batch(0));
  save(dir / "no-entries.spmap", random.sparse({3, 4}, DType::float32, 0).csr());
  save(dir / "no-columns.spmap", random.sparse({3, 0}, DType::float32).csr());
  save(dir / "no-axis.spmap", Tensor::coo({9}, Numbers{7}, std::vector{2.5}));
  for (const std::string& name : names_in(dir.path())) {
    EXPECT_TRUE(json::accept(output_of("spmap inspect --json --stats " + name))) << name;
    output_of("f=" + name + R"(
      spmap inspect $f --stats --spy --plot a.svg; spmap head $f; spmap verify $f
      spmap bench $f --seconds 0.001)");
  }
  EXPECT_EQ(output_of("spmap head no-axis.spmap"), "  x  7:2.5\n");
}

TEST_F(Inspect, EscapesNamesAndStrings) {
  const std::string name = "<b>&\"\x1b[2J\xc2\x9b\n";
  Writer writer(dir / "a\x1b.spmap", {.attributes = "{\"k\":\"\xc2\x9b\"}"});
  writer.extend({{name, Tensor::csr({1, 1}, std::vector{0, 1}, std::vector{0}, std::vector{1})},
                 {"text", Tensor::strings(std::vector{name})}});
  writer.set_column_names(name, {name});
  writer.finish();
  const ShellResult result = run(R"(set -e
    spmap inspect a*.spmap --stats --spy --plot a.svg; cat a.svg; spmap inspect a*.spmap --json
    spmap head a*.spmap; spmap verify a*.spmap; spmap bench a*.spmap --seconds 0.001
    ! spmap head a*.spmap --rows 5)");
  EXPECT_EQ(result.status, 0) << result.err;
  EXPECT_EQ((result.out + result.err).find_first_of("\x1b\x9b"), std::string::npos);
  EXPECT_THAT(read_text(dir / "a.svg"), HasSubstr("&#60;b&#62;&#38;&#34;\\x1b[2J"));
  EXPECT_TRUE(json::parse(output_of("spmap inspect a*.spmap --json"))["fields"].contains(name));
}

TEST_F(Head, ShowsEachFieldOfEachSample) {
  save_small("a.spmap");
  EXPECT_EQ(output_of("spmap head a.spmap"),
            "sample 0\n  x  0:0.1 3:-2\n  y  1\n"
            "sample 1\n  x  (empty)\n  y  0\n"
            "sample 2\n  x  1:0 2:7\n  y  1\n");
}

TEST_F(Head, RowsAreAPythonSlice) {
  save(dir / "a.spmap", Random(3).batch(12));
  const auto shown = [this](const std::string& options) {
    return output_of("spmap head a.spmap " + options + " | sed -n 's/^sample //p' | xargs");
  };
  EXPECT_EQ(shown(""), "0 1 2 3 4 5 6 7 8 9\n");
  EXPECT_EQ(shown("--rows 10:20"), "10 11\n");
  EXPECT_EQ(shown("--rows :2"), "0 1\n");
  EXPECT_EQ(shown("--rows -3:-1"), "9 10\n");
  EXPECT_EQ(shown("--rows -1"), "11\n");
  EXPECT_EQ(shown("--rows 4"), "4\n");
  EXPECT_TRUE(refuses("spmap head a.spmap --rows 12", 1, {"a.spmap", "12 samples"}));
  EXPECT_TRUE(refuses("spmap head a.spmap --rows -13", 1, {"no sample -13"}));
}

TEST_F(Head, ShowsCoordinatesNamesAndWhatIsCut) {
  Writer writer(dir / "a.spmap");
  const std::vector<std::complex<float>> values{{1, -2}, {0.5F, 0}};
  writer.extend({{"cube", Tensor::coo({1, 2, 3}, Numbers{0, 0, 2, 0, 1, 1}, values)},
                 {"genes", Tensor::coo({1, 2}, Numbers{0, 1}, std::vector{4})},
                 {"kind", Tensor::dense({1}, std::vector{1})}});
  writer.set_column_names("genes", {"CD4", "CD8"});
  writer.set_category_names("kind", {"B", "T"});
  writer.finish();
  EXPECT_EQ(output_of("spmap head a.spmap | tr \"'\" '\"'"),
            "sample 0\n  cube   (0,2):1-2j (1,1):0.5+0j\n  genes  \"CD8\":4\n  kind   1=\"T\"\n");
  EXPECT_THAT(output_of("spmap head a.spmap --max-values 1"), HasSubstr("(0,2):1-2j ... 1 more\n"));
  EXPECT_THAT(output_of("spmap head a.spmap --max-values 0"), Not(HasSubstr("more")));
}

}  // namespace
}  // namespace spmap::test
