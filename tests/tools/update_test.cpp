#include <nlohmann/json.hpp>

#include "shell.hpp"
#include "support/reference.hpp"

namespace spmap::test {
namespace {

using testing::HasSubstr;

class UpdateCommand : public Shell {
 protected:
  UpdateCommand() {
    save_small("data", {.append = true, .column_names = {{"x", {"a", "b", "c", "d"}}}});
  }

  void save_named(const std::string& file, const std::vector<std::string>& names) const {
    const Batch batch{{"sample_name", Tensor::strings(names)},
                      {"n", Tensor::dense({std::ssize(names)}, range(0, std::ssize(names)))}};
    Schema schema{FieldSchema::of("sample_name", batch["sample_name"]),
                  FieldSchema::of("n", batch["n"])};
    schema[0].content = Content::utf8;
    save(dir / file, batch, {.schema = schema});
  }

  void write_npy(const std::string& file, const std::string& header,
                 const std::string& items) const {
    write_file(dir / file, std::string("\x93NUMPY\x01\x00", 8) + static_cast<char>(header.size()) +
                               '\0' + header + items);
  }
};

TEST_F(UpdateCommand, ChangesFieldsColumnDataAndAttributes) {
  write_npy("e.npy", "{'descr': '|u1', 'fortran_order': True, 'shape': (3, 2)}\n",
            std::string("\1\0\3\4\5\6", 6));
  write_npy("t.npy", "{'descr': '|S2', 'fortran_order': False, 'shape': (3,)}\n", "upatin");
  save_named("cells.spmap", {"p", "q", "r"});
  save_named("genes.spmap", {"a", "b", "c", "d"});
  const ShellResult result = run(R"(spmap update data --field e=e.npy --field t=t.npy --drop x \
    --fields cells.spmap --field w=data:x --column-data w=genes.spmap --attrs '{"k": 1}' --no-sync)");
  EXPECT_EQ(result.status, 0) << result.err;
  EXPECT_THAT(result.err, HasSubstr("updated data: 6 fields, 3 samples"));
  const Dataset data = open(dir / "data");
  EXPECT_EQ(numbers_of(cast(data["e"].load().values, DType::int64)), (Numbers{1, 4, 0, 5, 3, 6}));
  EXPECT_EQ(data["t"].load().string_at(2), "in");
  EXPECT_EQ(data["w"].column_names().size(), 4U);
  EXPECT_EQ(numbers_of(data["w"].column_data()["n"].load().values), range(0, 4));
  EXPECT_EQ(data.attributes(), R"({"k":1})");

  output_of(
      R"(spmap update data --drop e,t --drop n --drop-column-data w=n --attrs '{"k": null}')");
  const auto shown = nlohmann::json::parse(output_of("spmap inspect data --json"));
  EXPECT_EQ(shown["fields"].size(), 3U);
  EXPECT_FALSE(shown["fields"]["w"].contains("column_data"));
  EXPECT_EQ(shown["attrs"].size(), 0U);
  EXPECT_EQ(shown["features"].dump(), R"(["manifest","updates"])");
  EXPECT_EQ(shown["side_files"], 2);
  output_of("spmap clean data");
  std::uintmax_t bytes = 0;
  for (const auto& file : std::filesystem::directory_iterator(dir / "data")) {
    if (file.path().has_extension()) bytes += file.file_size();
  }
  EXPECT_EQ(shown["size_bytes"], bytes);
  EXPECT_THAT(output_of("spmap verify data"), HasSubstr(" in 1 shard and 2 side files\n"));
}

TEST_F(UpdateCommand, MatchesByNameOrRefuses) {
  save_named("cells.spmap", {"p", "q", "r"});
  output_of("spmap update data --fields cells.spmap");
  save_named("cells.spmap", {"r", "more", "p", "q"});
  save_named("genes.spmap", {"b", "a", "c", "d"});
  EXPECT_THAT(run("spmap update data --field m=cells.spmap --column-data x=genes.spmap").err,
              HasSubstr("matched by name: 3 of the 4 rows"));
  const Dataset data = open(dir / "data");
  EXPECT_EQ(numbers_of(data["m"].load().values), (Numbers{2, 3, 0}));
  EXPECT_EQ(numbers_of(data["x"].column_data()["n"].load().values), (Numbers{1, 0, 2, 3}));

  const std::string again = "spmap update data --fields cells.spmap";
  save_named("cells.spmap", {"r", "p", "s"});
  EXPECT_TRUE(refuses(again, 1, {"cells.spmap", "'q' is not in it"}));
  save_named("cells.spmap", {"r", "p", "q", "p"});
  EXPECT_TRUE(refuses(again, 1, {"'p' occurs twice in it"}));
  save_named("twice.spmap", {"p", "q", "p"});
  output_of("spmap update data --field sample_name=twice.spmap");
  save_named("cells.spmap", {"q", "p"});
  EXPECT_TRUE(refuses(again, 1, {"'p' occurs twice in the target"}));
}

TEST_F(UpdateCommand, ATableNeverTakesThePlaceOfTheMatrix) {
  write_file(dir / "t.csv", "id,age,kind\np,3,u\nq,5,v\nr,7,u\n");
  const Tensor before = open(dir / "data")["x"].load();
  EXPECT_THAT(run("spmap convert t.csv t.spmap --keep all; spmap update data --fields t.spmap").err,
              testing::AllOf(HasSubstr("left out: the field 'x'"), HasSubstr("added: 'kind'")));
  output_of("spmap convert t.csv u.spmap --keep all,age; spmap update data --fields u.spmap");
  EXPECT_TRUE(refuses("spmap update data --field kidn=u.spmap", 1, {"'kidn'", "FILE:FIELD"}));
  EXPECT_TRUE(same(open(dir / "data")["x"].load(), before));
  EXPECT_EQ(numbers_of(open(dir / "data")["age"].load().values), (Numbers{3, 5, 7}));
}

TEST_F(UpdateCommand, TakesTheNamesOfAFileIfTheStoredOnesAreDropped) {
  save_named("cells.spmap", {"p", "q", "r"});
  output_of(
      "spmap update data --fields cells.spmap; spmap update data --drop sample_name --fields "
      "cells.spmap");
  EXPECT_EQ(open(dir / "data")["sample_name"].load().string_at(2), "r");
}

TEST_F(UpdateCommand, NoticesSamplesThatChangeWhileItReads) {
  write_npy("e.npy", "{'descr': '|u1', 'fortran_order': False, 'shape': (3,)}\n", "abc");
  save_small("other.spmap");
  const ShellResult result = run(R"(mkfifo slow.npy
    (exec >slow.npy; spmap convert other.spmap data --shard-size 1 --force; cat e.npy) &
    spmap update data --field e=slow.npy)");
  EXPECT_THAT(result.err, HasSubstr("another writer changed the samples"));
  EXPECT_FALSE(open(dir / "data").contains("e"));
}

TEST_F(UpdateCommand, RefusesWhatItCannotDo) {
  write_file(dir / "a.csv", "1\n2\n3\n");
  EXPECT_TRUE(refuses("spmap update data", 2, {"nothing to change"}));
  EXPECT_TRUE(refuses("spmap update data --field a.npy", 2, {"NAME="}));
  EXPECT_TRUE(refuses("spmap update data --field a=a.npy", 1, {"a.npy", "No such file"}));
  EXPECT_TRUE(refuses("spmap update data --field a=a.csv", 1, {"a.csv", "spmap convert"}));
  EXPECT_TRUE(refuses("spmap update data --drop q", 1, {"no field 'q'"}));
  EXPECT_TRUE(refuses("spmap update data --attrs k=1", 1, {"not valid JSON"}));
}

}  // namespace
}  // namespace spmap::test
