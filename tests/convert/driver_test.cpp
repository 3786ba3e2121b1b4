#include <cerrno>

#include "convert/format.hpp"
#include "convert/input/input.hpp"
#include "convert/support.hpp"
#include "io/file.hpp"

namespace spmap::test {
namespace {

using Driver = ConvertTest;
using testing::ElementsAre;

const std::string kRealBanner = "%%MatrixMarket matrix coordinate real general\n";

TEST_F(Driver, LikeGivesShapeTypeAndBase) {
  run({file("train", "1 0:1 5:1\n")}, {.dtype = DType::float32}, "train.spmap");
  const ConvertOptions like{.like = dir / "train.spmap"};
  const Dataset test = read("0 2:3\n", like);
  EXPECT_EQ(show(test["x"]), "[1, 6] 0,2=3");
  EXPECT_EQ(test["x"].dtype(), DType::float32);
  EXPECT_TRUE(refuses("0 1:1\n0 6:3\n", {"line 2", "--like"}, like));
  EXPECT_EQ(x_of(kRealBanner + "1 6 1\n1 1 2\n", like), "[1, 6] 0,0=2");
}

TEST_F(Driver, LikeKeepsTheMeaningOfLabelsAndColumns) {
  run({file("train", "a,b,y\n1,0,cat\n0,1,dog\n")}, {.label = "y"}, "train.spmap");
  const ConvertOptions like{.like = dir / "train.spmap", .label = "y"};
  const Dataset test = read("a,b,y\n1,0,eel\n0,1,dog\n", like);
  EXPECT_EQ(show(test["y"]), "2 1");
  EXPECT_THAT(test["y"].category_names(), ElementsAre("cat", "dog", "eel"));
  EXPECT_TRUE(refuses("b,a,y\n1,0,cat\n", {"column 0 is named"}, like));
}

TEST_F(Driver, AppendsInheritBaseAndGrowAnOpenWidth) {
  run({file("a", "1 0:1 2:1\n")}, {.dtype = DType::int16, .append = true}, "set");
  const Dataset grown = run({file("b", "2 4:7\n")}, {.append = true}, "set");
  EXPECT_EQ(show(grown["x"]), "[2, 5] 0,0=1 0,2=1 1,4=7");
  EXPECT_EQ(grown["x"].dtype(), DType::int16);
  EXPECT_EQ(summary.samples, 1);
  EXPECT_ERROR(run({file("c", "2 qid:1 4:7\n")}, {.append = true}, "set"), format, "qid");

  run({file("a", "1 1:1\n")}, {.shape = Shape{3}, .append = true}, "fixed");
  EXPECT_ERROR(run({file("b", "2 4:7\n")}, {.append = true}, "fixed"), format, "line 1");
  EXPECT_EQ(open(dir / "fixed").size(), 1);
}

TEST_F(Driver, AppendsKeepADeclaredWidthWhoseLastColumnsAreEmpty) {
  const auto width_after = [&](const std::vector<std::filesystem::path>& inputs,
                               bool transpose = false) {
    return run(inputs, {.transpose = transpose, .append = true}, "set")["x"].shape()[1];
  };
  EXPECT_EQ(width_after({file("a", "1:1 2:1\n")}), 2);
  EXPECT_EQ(width_after({file("ordered", kRealBanner + "1 3 1\n1 1 1\n")}), 3);
  const auto unordered = file("unordered", kRealBanner + "2 4 2\n2 1 2\n1 2 3\n");
  EXPECT_EQ(width_after({unordered}), 4);
  EXPECT_EQ(width_after({file("wider", kRealBanner + "1 5 0\n"), unordered}), 5);
  EXPECT_EQ(width_after({file("b.tns", "# shape: 1 6\n1 1 4\n")}), 6);
  EXPECT_EQ(width_after({file("tall", "1 1:5\n1\n1\n1\n1\n1\n1\n")}, true), 7);
  EXPECT_EQ(width_after({unordered}), 7);
  EXPECT_EQ(width_after({file("c", "8:6\n")}), 8);
  EXPECT_EQ(show(open(dir / "set")["x"]),
            "[12, 8] 0,0=1 0,1=1 1,0=1 2,1=3 3,0=2 5,1=3 6,0=2 7,0=4 8,0=5 9,1=3 10,0=2 11,7=6");
}

TEST_F(Driver, AppendsExtendCategories) {
  run({file("a", "1,cat\n")}, {.label = "1", .append = true}, "set");
  const Dataset grown = run({file("b", "1,dog\n2,cat\n")}, {.label = "1", .append = true}, "set");
  EXPECT_EQ(show(grown["y"]), "0 1 0");
  EXPECT_THAT(grown["y"].category_names(), ElementsAre("cat", "dog"));
}

TEST_F(Driver, StacksInputsThatDeclareTheirRows) {
  const auto ordered = file("a", kRealBanner + "3 2 1\n1 2 1\n");
  const auto unordered = file("b", kRealBanner + "3 2 2\n2 1 2\n1 1 3\n");
  EXPECT_EQ(show(run({ordered, file("empty", ""), unordered})["x"]), "[6, 2] 0,1=1 3,0=3 4,0=2");
  EXPECT_THAT(summary.assumed, mentions("empty"));
  EXPECT_EQ(show(run({ordered, unordered}, {.transpose = true})["x"]), "[4, 3] 1,0=1 2,0=3 2,1=2");
  EXPECT_ERROR(run({ordered, file("wide", kRealBanner + "1 3 0\n")}), format, "wide", "[3]", "[2]");
  const auto whole = file("whole", "%%MatrixMarket matrix coordinate integer general\n1 2 0\n");
  EXPECT_ERROR(run({ordered, whole}), format, "whole", "--dtype");
  EXPECT_ERROR(run({ordered, dir / "out.spmap"}), format, "format differs");
}

TEST_F(Driver, ALateRowOutOfOrderKeepsWhatWasWritten) {
  std::string entries;
  for (int row = 1; row <= 3000; ++row) entries += std::to_string(row) + " 2 1\n";
  const std::string head = kRealBanner + "3001 2 3001\n";
  const ConvertOptions tiny{.memory_bytes = kTinyMemory};
  const std::string in_order = read(head + "1 2 5\n" + entries, tiny).digest();
  EXPECT_EQ(read(head + entries + "1 2 5\n", tiny).digest(), in_order);
  EXPECT_THAT(names_in(dir.path()), ElementsAre("in", "out.spmap"));

  const auto error = error_of(
      [&] { run({dir / "in"}, {.duplicates = Duplicates::error, .memory_bytes = kTinyMemory}); });
  ASSERT_TRUE(error);
  EXPECT_EQ(error->file(), dir / "in");
  EXPECT_EQ(error->line(), 3003);
  EXPECT_THAT(error->place().duplicate, ElementsAre(1));
  EXPECT_THAT(error->cause(), testing::EndsWith("line 3"));
}

TEST_F(Driver, ALateZeroMovesBothAxesOfTriplets) {
  std::string text;
  for (int row = 1; row <= 3000; ++row) text += std::to_string(row) + ",2,1\n";
  ConvertOptions options{.format = "triplets", .memory_bytes = kTinyMemory};
  const std::string guessed = read(text + "5,0,3\n", options).digest();
  options.index_base = 0;
  EXPECT_EQ(read(text + "5,0,3\n", options).digest(), guessed);
}

TEST_F(Driver, ExpandsAGlobInNaturalOrder) {
  file("part-10", "10 1:1\n");
  file("part-2", "2 1:1\n");
  EXPECT_EQ(show(run({dir / "part-*"})["y"]), "2 10");
}

TEST_F(Driver, TransposingSwapsNamesAndKeepsEmptyEdges) {
  const Dataset data = read(",a,b,c\nr,1,2,0\ns,0,0,0\n", {.transpose = true});
  EXPECT_EQ(show(data["x"]), "[3, 2] 0,0=1 1,0=2");
  EXPECT_EQ(show(data["sample_name"]), "a|b|c");
  EXPECT_THAT(data["x"].column_names(), ElementsAre("r", "s"));
  EXPECT_EQ(x_of("1 3:5\n0\n", {.transpose = true}), "[3, 2] 2,0=5");
  EXPECT_THAT(summary.left_out, mentions("y"));
  EXPECT_EQ(x_of("1,3,5\n", {.format = "triplets", .transpose = true}), "[3, 1] 2,0=5");
  EXPECT_TRUE(refuses("1 1 1 0.5\n", {"rank 3"}, {.transpose = true}));
}

TEST_F(Driver, ReshapesSamples) {
  const std::string text = kRealBanner + "2 6 2\n2 1 1\n1 6 2\n";
  EXPECT_EQ(x_of(text, {.shape = Shape{kAnySize, 3}}), "[2, 2, 3] 0,1,2=2 1,0,0=1");
  EXPECT_EQ(x_of("1 5:1\n", {.shape = Shape{2, 4}}), "[1, 2, 4] 0,1,0=1");
  EXPECT_TRUE(refuses(text, {"[6]", "[7]"}, {.shape = Shape{7}}));
  read("a,b,c,d\n1,0,0,2\n", {.shape = Shape{2, 2}});
  EXPECT_THAT(summary.left_out, mentions("column names"));
}

TEST_F(Driver, PassesOnHowToStore) {
  const Dataset data = read("1 1:1\n", {.index_dtype = DType::int64});
  EXPECT_EQ(data["x"].index_dtype(), DType::int64);
  EXPECT_EQ(summary.size_bytes, std::filesystem::file_size(dir / "out.spmap"));
  EXPECT_EQ(read("1 1:1\n", {.pack = true})["x"].encoding(), Encoding::packed);
}

TEST_F(Driver, ReplacesATargetOnlyWhenForcedAndOnlyOnSuccess) {
  const auto target = file("old.spmap", "precious");
  const auto error = error_of([&] { convert({file("in", "1 1:1\n")}, target); });
  EXPECT_EQ(error ? error->system_error_number() : 0, EEXIST);
  EXPECT_ERROR(run({file("in", "1 1:1\n1 x\n")}, {}, "old.spmap"), format, "line 2");
  EXPECT_EQ(read_text(target), "precious");
}

TEST_F(Driver, WrongOptionsAreToldFromBadData) {
  const auto expect_usage_error = [&](const ConvertOptions& options, const char* option) {
    EXPECT_ERROR(read("1 1:1\n", options), invalid_argument, option);
  };
  expect_usage_error({.format = "xls"}, "libsvm");
  expect_usage_error({.shape = Shape{2, -1}}, "--shape");
  expect_usage_error({.shape = Shape(8, 1)}, "--shape");
  expect_usage_error({.shape = Shape{1LL << 32, 1LL << 32}}, "2^63");
  expect_usage_error({.index_dtype = DType::int8}, "--index-dtype");
  expect_usage_error({.index_base = 2}, "--index-base");
  expect_usage_error({.delimiter = ','}, "--delimiter does not apply to libsvm");
  expect_usage_error({.label = "0"}, "--label");
  expect_usage_error({.matrix = "raw"}, "--matrix");
  expect_usage_error({.skip_damaged = true}, "--skip-damaged");
  expect_usage_error({.memory_bytes = 1}, "--memory");
  EXPECT_ERROR(run({dir / "in"}, {}, "out.csv"), invalid_argument, ".csv");
  EXPECT_ERROR(run({dir / "in"}, {.pack = true}, "out.mtx"), invalid_argument, "--pack");
  EXPECT_TRUE(refuses("1 1:100 1:100\n", {"sum", "int8"}, {.dtype = DType::int8}));
}

TEST_F(Driver, ExportsTextToTextAndLeavesNothingElse) {
  convert({file("in", "7 2:0.5\n")}, dir / "out.mtx", {.sync = false});
  EXPECT_THAT(names_in(dir.path()), ElementsAre("in", "out.mtx"));
  EXPECT_EQ(show(run({dir / "out.mtx"})["x"]), "[1, 2] 0,1=0.5");
}

/// Replaces the importer of a registered format for as long as it lives.
class ReplacedImporter {
 public:
  ReplacedImporter(std::string_view name, detail::ImportFunction import) {
    for (const detail::Format* format : detail::registered_formats()) {
      if (format->name == name) original_ = *format;
    }
    detail::Format replaced = original_;
    replaced.import = std::move(import);
    detail::register_format(replaced);
  }
  ~ReplacedImporter() { detail::register_format(original_); }

 private:
  detail::Format original_;
};

TEST_F(Driver, ARegisteredImporterReadsHdf5) {
  const auto input = file("cells", "\x89HDF\r\n\x1a\n");
  EXPECT_ERROR(run({input}), format, "h5py", "pip install");
  EXPECT_ERROR(run({input}, {.format = "10x"}), format, "h5py", "pip install");
  EXPECT_ERROR(run({file("table", "PAR1\x15")}), format, "pyarrow");
  EXPECT_ERROR(run({file("table", "PAR1\x89")}), format, "pyarrow");

  // The first input gives rows, and the second entries.
  int calls = 0;
  const ReplacedImporter importer("HDF5", [&](const detail::ImportJob& job) {
    const bool unordered = calls++ % 2 == 1;
    job.sink.begin({.format = "h5ad",
                    .schema = {{"x", FieldKind::sparse, DType::float64, {2}}},
                    .samples = 1,
                    .unordered = unordered});
    if (unordered) {
      job.sink.add_entries(std::vector{0, 0}, std::vector{5.0});
    } else {
      job.sink.extend({{"x", Tensor::dense({1, 2}, std::vector{0.0, 3.0})}});
    }
  });
  EXPECT_EQ(show(run({input, input})["x"]), "[2, 2] 0,1=3 1,0=5");
  EXPECT_EQ(summary.format, "h5ad");
  EXPECT_ERROR(run({input}, {.feature_type = "Peaks"}), invalid_argument, "--feature-type");
}

// "\1TOY", then a byte for each sample: the position of its one entry.
TEST_F(Driver, ANewFormatTakesOneRegistration) {
  const auto import = [](const detail::ImportJob& job) {
    job.sink.begin({.schema = {{"x", FieldKind::sparse, DType::int8, {kAnySize}}}});
    const std::string bytes(job.input.open().peek(100).substr(4));
    for (const char byte : bytes) {
      const std::int64_t index = byte - '0' - job.options.index_base.value_or(0);
      job.sink.extend({{"x", Tensor::csr({1, index + 1}, std::vector{0, 1}, std::vector{index},
                                         std::vector<std::int8_t>{1})}});
    }
  };
  const auto write = [](const detail::ExportJob& job) {
    std::string bytes = "\1TOY";
    const Array indices = cast(job.data[job.tensor].load(true).indices, DType::int64);
    for (const std::int64_t index : indices.as<std::int64_t>()) bytes += std::to_string(index);
    job.file.write_at(0, std::as_bytes(std::span(bytes)));
  };
  const auto detect = [](const detail::Input&, std::string_view head) {
    return detail::certain_if(head.starts_with("\1TOY"));
  };
  detail::register_format({.name = "toy",
                           .detect = detect,
                           .import = import,
                           .input_options = detail::kIndexBaseOption,
                           .extensions = ".toy",
                           .write = write});

  EXPECT_THAT(input_formats(), testing::Contains("toy"));
  EXPECT_EQ(x_of("\1TOY31", {.index_base = 1}), "[2, 3] 0,2=1 1,0=1");
  EXPECT_EQ(summary.format, "toy");
  EXPECT_ERROR(read("\1TOY1", {.label = "y"}), invalid_argument, "--label does not apply to toy");
  EXPECT_EQ(convert({file("in", "5:1\n2:1\n")}, dir / "a.toy", {.sync = false}).target_format,
            "toy");
  EXPECT_EQ(read_text(dir / "a.toy"), "\1TOY41");
  EXPECT_ERROR(run({dir / "in"}, {.pack = true}, "b.toy"), invalid_argument, "toy output");
}

}  // namespace
}  // namespace spmap::test
