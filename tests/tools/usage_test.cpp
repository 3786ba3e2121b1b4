#include <map>
#include <set>

#include "option_values.hpp"
#include "shell.hpp"
#include "units.hpp"

namespace spmap::test {
namespace {

using testing::HasSubstr;
using Usage = Shell;

/// The first word of each line of a help page that declares an option.
std::set<std::string> flags_in(const std::string& help) {
  std::set<std::string> flags;
  for (std::size_t at = 0; (at = help.find("\n  -", at)) != std::string::npos;) {
    at += 3;
    flags.insert(help.substr(at, help.find_first_of(" \n", at) - at));
  }
  return flags;
}

// Scripts rely on these: add to the lists, but never take away.
const std::map<std::string, std::set<std::string>> kFrozenFlags{
    {"", {"--version"}},
    {"convert",
     {"--append",     "--delimiter",  "--dtype",         "--duplicates",   "--feature-type",
      "--force",      "--from",       "--header",        "--index-base",   "--index-dtype",
      "--indices",    "--io",         "--label",         "--like",         "--matrix",
      "--memory",     "--no-header",  "--no-sync",       "--pack",         "--shape",
      "--shard-size", "--skip-lines", "--skip-damaged",  "--threads",      "--transpose",
      "--values",     "--charset",    "--id-column",     "--drop-columns", "--empty",
      "--ids",        "--samples",    "--label-weights", "--decimal",      "--no-comments",
      "--align",      "--align-on",   "--source-field",  "--keep"}},
    {"inspect", {"--io", "--json", "--plot", "--spy", "--stats"}},
    {"head", {"--io", "--max-values", "--rows"}},
    {"verify", {"--io"}},
    {"bench", {"--batch-size", "--cold", "--io", "--seconds", "--threads"}},
    {"clean", {}},
    {"update",
     {"--attrs", "--column-data", "--drop", "--drop-column-data", "--field", "--fields",
      "--no-sync"}},
};

TEST_F(Usage, EachCommandHasExactlyTheFrozenFlagsAndExamples) {
  const std::string manual = read_text(source_dir() / "docs/cli.md");
  for (auto [command, flags] : kFrozenFlags) {
    for (const std::string& flag : flags) EXPECT_THAT(manual, HasSubstr(flag));
    const std::string help = output_of("spmap " + command + " --help");
    flags.insert("-h,--help");
    EXPECT_EQ(flags_in(help), flags) << command;
    EXPECT_THAT(help, HasSubstr("Examples:\n  spmap " + command));
  }
}

TEST_F(Usage, HelpFitsEightyColumns) {
  for (const auto& [command, flags] : kFrozenFlags) {
    EXPECT_EQ(output_of("spmap " + command + " --help | awk 'length > 80'"), "");
  }
}

TEST_F(Usage, Version) {
  EXPECT_EQ(output_of("spmap --version"), "spmap " + std::string(version()) + "\n");
}

TEST_F(Usage, MistakesEndWithStatusTwo) {
  save_small("a.spmap");
  const std::pair<const char*, const char*> mistakes[] = {
      {"", "a command is required"},
      {"inspekt a.spmap", "inspekt"},
      {"inspect", "PATH"},
      {"inspect a.spmap --jsno", "--jsno"},
      {"inspect a.spmap --json --spy", "excludes"},
      {"inspect --plot a.spmap a.spmap", ".svg"},
      {"head a.spmap --rows 2:1", "--rows"},
      {"bench a.spmap --io aio", "mmap, pread, direct"},
      {"bench a.spmap --batch-size 0", "--batch-size"},
      {"bench a.spmap --seconds nan", "--seconds"},
      {"clean", "DIR"},
      {"convert a.spmap", "OUT"},
      {"convert a.spmap b.spmap --from excel", "libsvm"},
      {"convert a.spmap b.spmap --dtype real", "float32"},
      {"convert a.spmap b.spmap --index-dtype int16", "int32, int64"},
      {"convert a.spmap b.spmap --shape 3,,4", "--shape"},
      {"convert a.spmap b.spmap --threads -1", "--threads"},
      {"convert a.spmap b.spmap --header --no-header", "excludes"},
      {"convert a.spmap b.spmap --pack --shape 4 --shape 4", "--shape"},
      {"convert a.spmap b.spmap --feature-type Peaks", "feature"},
  };
  for (const auto& [arguments, part] : mistakes) {
    EXPECT_TRUE(refuses(std::string("spmap ") + arguments, 2, {part}));
  }
}

TEST(OptionValues, Sizes) {
  EXPECT_EQ(cli::parse_size("4096"), 4096U);
  EXPECT_EQ(cli::parse_size("200MB"), 200'000'000U);
  EXPECT_EQ(cli::parse_size("64k"), 64'000U);
  EXPECT_EQ(cli::parse_size("1.5 GiB"), 3U << 29);
  for (const char* wrong : {"", "MB", "0", "-1MB", "1XB", "1e3", "inf", "nan", "99999999TB"}) {
    EXPECT_THROW(cli::parse_size(wrong), cli::UsageError) << wrong;
  }
}

TEST(OptionValues, Shapes) {
  for (const char* text : {"3,31,31", "3x31x31", "[3, 31, 31]", "(3,31,31,)"}) {
    EXPECT_EQ(cli::parse_shape(text), (Shape{3, 31, 31})) << text;
  }
  EXPECT_EQ(cli::parse_shape("-1,2"), (Shape{kAnySize, 2}));
  for (const char* wrong : {"", "3 31", "-2", "1.5", "99999999999999999999"}) {
    EXPECT_THROW(cli::parse_shape(wrong), cli::UsageError) << wrong;
  }
}

TEST(Units, KeepThreeDigits) {
  EXPECT_EQ(cli::count_text(999), "999");
  EXPECT_EQ(cli::count_text(1'234'567), "1,234,567");
  EXPECT_EQ(cli::size_text(999), "999 B");
  EXPECT_EQ(cli::size_text(999'999), "1.00 MB");
  EXPECT_EQ(cli::rate_text(12'340), "12.3 k");
  EXPECT_EQ(cli::duration_text(25e-6), "25.0 us");
  EXPECT_EQ(cli::duration_text(1234), "1234 s");
}

}  // namespace
}  // namespace spmap::test
