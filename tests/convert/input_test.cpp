#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "convert/limits.hpp"
#include "convert/parse_text.hpp"
#include "convert/support.hpp"

namespace spmap::test {
namespace {

using namespace std::string_view_literals;
using TextInput = ConvertTest;

struct CompressedRow {
  const char* name;
  std::string_view bytes;
};

/// The line "1 1:2.5", as each format's own tool compresses it.
constexpr CompressedRow kCompressedRows[] = {
    {"gzip",
     "\x1f\x8b\x08\x00\x00\x00\x00\x00\x02\x03\x33\x54\x30\xb4\x32\xd2\x33\xe5\x02\x00\x51\xb1"
     "\x5a\xed\x08\x00\x00\x00"sv},
    {"bzip2",
     "\x42\x5a\x68\x39\x31\x41\x59\x26\x53\x59\x79\x18\xd1\x57\x00\x00\x01\xd8\x00\x00\x10\x40"
     "\x01\x32\x10\x20\x00\x31\x0c\x01\x0d\x33\x48\x41\xcb\x4f\x17\x72\x45\x38\x50\x90\x79\x18"
     "\xd1\x57"sv},
    {"xz",
     "\xfd\x37\x7a\x58\x5a\x00\x00\x04\xe6\xd6\xb4\x46\x02\x00\x21\x01\x16\x00\x00\x00\x74\x2f"
     "\xe5\xa3\x01\x00\x07\x31\x20\x31\x3a\x32\x2e\x35\x0a\x00\xc5\xf1\xcf\x10\x9d\xbc\x0b\x7a"
     "\x00\x01\x20\x08\xbb\x19\xd9\xbb\x1f\xb6\xf3\x7d\x01\x00\x00\x00\x00\x04\x59\x5a"sv},
    {"zstd",
     "\x28\xb5\x2f\xfd\x04\x58\x41\x00\x00\x31\x20\x31\x3a\x32\x2e\x35\x0a\xc4\x3a\x98\xea"sv},
};

std::string widened(std::u16string_view text, bool big_endian) {
  std::string bytes;
  for (const char16_t unit : text) {
    bytes += static_cast<char>(big_endian ? unit >> 8U : unit);
    bytes += static_cast<char>(big_endian ? unit : unit >> 8U);
  }
  return bytes;
}

/// While it lives, standard input is a pipe that holds `bytes`.
class PipedInput {
 public:
  explicit PipedInput(std::string_view bytes) : saved_(dup(STDIN_FILENO)) {
    std::array<int, 2> ends{};
    EXPECT_EQ(pipe2(ends.data(), O_NONBLOCK), 0);
    EXPECT_EQ(write(ends[1], bytes.data(), bytes.size()), std::ssize(bytes));
    dup2(ends[0], STDIN_FILENO);
    close(ends[0]);
    close(ends[1]);
  }
  PipedInput(const PipedInput&) = delete;
  PipedInput& operator=(const PipedInput&) = delete;
  ~PipedInput() {
    dup2(saved_, STDIN_FILENO);
    close(saved_);
  }

 private:
  int saved_;
};

TEST_F(TextInput, DecompressesByContentAcrossMembers) {
  for (const auto& [name, bytes] : kCompressedRows) {
    const std::string member(bytes);
    EXPECT_EQ(x_of(member), "[1, 1] 0,0=2.5") << name;
    EXPECT_EQ(x_of(member + member + std::string(4, '\0')), "[2, 1] 0,0=2.5 1,0=2.5") << name;
    EXPECT_TRUE(refuses(member + "1 1:1\n", {name, "followed by other data"}));
  }
}

TEST_F(TextInput, AStreamCutAnywhereIsAnError) {
  for (const auto& [name, bytes] : kCompressedRows) {
    const std::string two = std::string(bytes) + std::string(bytes);
    for (std::size_t size = 1; size < two.size(); ++size) {
      if (size == bytes.size()) continue;
      EXPECT_ERROR(detail::parse_text(two.substr(0, size)), format) << name << " at " << size;
    }
    EXPECT_TRUE(refuses(bytes.substr(0, bytes.size() - 1), {name, "cut off"}));
  }
}

TEST_F(TextInput, AFlippedByteNeverGivesOtherData) {
  for (const auto& [name, bytes] : kCompressedRows) {
    std::size_t refused = 0;
    for (std::size_t place = 0; place < bytes.size(); ++place) {
      std::string damaged(bytes);
      damaged[place] ^= 0x04;
      refused += error_of([&] { EXPECT_EQ(x_of(damaged), "[1, 1] 0,0=2.5") << place; }) ? 1 : 0;
    }
    EXPECT_GT(refused, bytes.size() / 2) << name;
  }
}

TEST_F(TextInput, ReadsEveryEncodingAndLineEnd) {
  const std::u16string wide = u"a,\U0001F600\r\n1,2\r\n";
  for (const std::string& text : {
           std::string("\xef\xbb\xbf"
                       "a,\U0001F600\n1,2"),
           std::string("a,\U0001F600\r1,2\r"),
           std::string("a,\U0001F600\r\r\n1,2\r\r\n\x1a"),
           widened(u"\ufeff" + wide, false),
           widened(u"\ufeff" + wide, true),
       }) {
    const Dataset data = read(text);
    EXPECT_EQ(show(data["x"]), "[1, 2] 0,0=1 0,1=2");
    EXPECT_THAT(data["x"].column_names(), testing::ElementsAre("a", "\U0001F600"));
  }
  EXPECT_EQ(x_of(widened(u"1,2\n", false)), "[1, 2] 0,0=1 0,1=2");
  EXPECT_TRUE(refuses(widened(u"\ufeff1,2\n3,4", false) + "5", {"line 2", "inside a character"}));
}

TEST_F(TextInput, ReadsUtf32) {
  const std::u32string text = U"\ufeffa,\U0001F600\n1,2\n";
  const std::string little(reinterpret_cast<const char*>(text.data()), 4 * text.size());
  std::string big = little;
  for (auto unit = big.begin(); unit != big.end(); unit += 4) std::reverse(unit, unit + 4);
  for (const std::string& bytes : {little, big}) {
    EXPECT_THAT(read(bytes)["x"].column_names(), testing::ElementsAre("a", "\U0001F600"));
  }
}

TEST_F(TextInput, NamesAreReadInTheGivenCharset) {
  struct Case {
    const char* charset;
    std::string bytes;
    const char* name;
  };
  // The second byte of the Shift_JIS character is '|', which could be taken for a delimiter.
  for (const Case& each :
       {Case{"windows-1251", "\xe2\xe5\xf1", "вес"}, Case{"KOI8-R", "\xd7\xc5\xd3", "вес"},
        Case{"Shift_JIS", "\x83\x7c\x83\x60", "ポチ"}}) {
    const std::string& name = each.bytes;
    const Dataset data = read(fmt::format("id|{0}|kind\n{0}|1|{0}\nb|2|c\n", name),
                              {.label = "kind", .charset = each.charset});
    EXPECT_THAT(data["x"].column_names(), testing::ElementsAre(each.name));
    EXPECT_THAT(data["y"].category_names(), testing::ElementsAre(each.name, "c"));
    EXPECT_EQ(data["sample_name"].view(0).string_at(0), each.name);
    EXPECT_THAT(summary.assumed, testing::Not(mentions("--charset")));
  }
  // Without a byte order mark, only the option can tell this from other bytes.
  EXPECT_THAT(read(widened(u"вес,рост\n1,2\n", true), {.charset = "UTF-16BE"})["x"].column_names(),
              testing::ElementsAre("вес", "рост"));
}

TEST_F(TextInput, TheCharsetAppliesToEveryTextFormat) {
  // Nothing in the first bytes of these tells their charset.
  const auto x_of_wide = [&](const std::u16string& text, const char* format) {
    return x_of(widened(u"заголовок\n" + text, true),
                {.format = format, .skip_lines = 1, .charset = "UTF-16BE"});
  };
  EXPECT_EQ(x_of_wide(u"%%MatrixMarket matrix coordinate real general\n1 1 1\n1 1 2\n", ""),
            "[1, 1] 0,0=2");
  EXPECT_EQ(x_of_wide(u"1 1 2\n", "tns"), "[1, 1] 0,0=2");
  EXPECT_EQ(x_of_wide(u"1 1 2\n", "triplets"), "[1, 1] 0,0=2");
  file("in.query", widened(u"# запросы\n1\n", true));
  EXPECT_EQ(x_of_wide(u"1 1:2\n", "libsvm"), "[1, 1] 0,0=2");
  EXPECT_TRUE(open(dir / "out.spmap").contains("qid"));
}

TEST_F(TextInput, ACharacterMayStraddleThePortionsThatAreDecoded) {
  std::string text = "id,a\n";
  for (int row = 0; row < 30000; ++row) text += "\x83\x7c\x83\x60,1\n";
  const Dataset data = read(text, {.charset = "Shift_JIS"});
  ASSERT_EQ(data.size(), 30000);
  const Tensor names = data["sample_name"].load();
  for (int row = 0; row < 30000; ++row) ASSERT_EQ(names.string_at(row), "ポチ");
}

TEST_F(TextInput, TheWindows1252GuessIsNoted) {
  for (const char* text : {"caf\xe9,b\n1,2\n", "id,b\ncaf\xe9,2\nx,3\n"}) {
    read(text);
    EXPECT_THAT(summary.assumed, mentions("--charset")) << text;
  }
  read("café,b\n1,2\n# caf\xe9\n");
  EXPECT_THAT(summary.assumed, testing::Not(mentions("--charset")));
  // Windows-1252 has no character 0x81.
  EXPECT_TRUE(refuses("id,b\nx,1\n\x81\x40,2\n", {"line 3", "--charset"}));
}

TEST_F(TextInput, AWrongCharsetIsAnErrorWithItsPlace) {
  const auto path = file("in", "a,b\n1,2\n3,\x98\n");
  EXPECT_ERROR(run({path}, {.charset = "klingon"}), invalid_argument, path.string(), "'klingon'");
  for (const char* charset : {"windows-1251", "UTF-8"}) {
    const auto error = error_of([&] { run({path}, {.charset = charset}); });
    ASSERT_TRUE(error);
    EXPECT_EQ(error->code(), ErrorCode::format);
    EXPECT_EQ(error->file(), path.string());
    EXPECT_EQ(error->line(), 3);
    EXPECT_THAT(error->cause(), testing::HasSubstr("not valid at byte 10"));
  }
  EXPECT_TRUE(
      refuses("a,b\r1,2\r\x83", {"line 3", "inside a character"}, {.charset = "Shift_JIS"}));
  EXPECT_TRUE(refuses(widened(u"\ufeff1,2\n\xd800,4\n", false), {"line 2", "not valid"}));
}

TEST_F(TextInput, StandardInputCanBeReadAgain) {
  std::string text;
  for (int row = 0; row < 3000; ++row) text += "1 2:1\n";
  const PipedInput input(text + "1,2 0:1\n");
  const Dataset data = run({"-"}, {.memory_bytes = kTinyMemory});
  EXPECT_EQ(show(data.slice(2999, 3001)["x"]), "[2, 3] 0,2=1 1,0=1");
}

TEST_F(TextInput, StandardInputMayBeCompressedOrAnSpmapFile) {
  {
    const PipedInput input(kCompressedRows[0].bytes);
    EXPECT_EQ(show(run({"-"})["x"]), "[1, 1] 0,0=2.5");
  }
  const PipedInput input(read_text(dir / "out.spmap"));
  EXPECT_EQ(show(run({"-"}, {}, "copy.spmap")["x"]), "[1, 1] 0,0=2.5");
}

TEST_F(TextInput, RefusesWhatIsNoData) {
  EXPECT_TRUE(refuses("", {"empty"}));
  EXPECT_TRUE(refuses("\n# nothing\n", {"no data"}));
  EXPECT_TRUE(refuses("Dear reader,\nthis is a letter.\n", {"no line of numbers"}));
  EXPECT_TRUE(
      refuses("\x7f"
              "ELF\2\1\1\0\0\0"sv,
              {"neither text"}));
  EXPECT_ERROR(run({dir / "missing"}), io, "missing");
  EXPECT_ERROR(run({dir.path()}), format, "directory");
}

TEST_F(TextInput, ALineMayBeLongerThanAChunkButNotThanTheLimit) {
  std::string line = "1";
  for (int index = 1; index <= 30000; ++index) line += " " + std::to_string(index) + ":1";
  EXPECT_EQ(read(line + "\n0 1:1\n" + line, {.memory_bytes = kTinyMemory})["x"].nnz(), 60001);
  EXPECT_TRUE(
      refuses("1 1:1\n" + std::string(detail::kMaxLineBytes + 1, '1'), {"line 2", "limit"}));
}

}  // namespace
}  // namespace spmap::test
