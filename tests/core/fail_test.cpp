#include "core/fail.hpp"

#include <gtest/gtest.h>

namespace spmap::detail {
namespace {

TEST(Error, MakesItsMessageOfThePlaceAndTheCause) {
  const Error error(ErrorCode::format, {"a\n.csv", "x", 3, 12, "column 2"}, "it is no number");
  EXPECT_STREQ(error.what(), "a\\x0a.csv: line 12: field 'x': sample 3: column 2: it is no number");
  EXPECT_EQ(error.file(), "a\n.csv");
  EXPECT_EQ(error.cause(), "it is no number");
  EXPECT_STREQ(Error(ErrorCode::corrupt, {.sample = 4, .sample_count = 3}, "lost").what(),
               "samples 4 to 6: lost");
  EXPECT_STREQ(Error(ErrorCode::io, "only a cause").what(), "only a cause");
}

TEST(Error, TakesFromAnOuterPlaceOnlyWhatItLacks) {
  const Error inner(ErrorCode::io, {.file = "shard", .sample = 1, .part = "block"}, "cause", EIO);
  const Error error = placed({.file = "dataset", .field = "x", .part = "names"}, inner);
  EXPECT_STREQ(error.what(), "shard: field 'x': sample 1: names: block: cause");
  EXPECT_EQ(error.system_error_number(), EIO);
}

TEST(Escaped, LeavesPrintableTextAlone) {
  EXPECT_EQ(escaped("gène 細胞 🧬"), "gène 細胞 🧬");
}

TEST(Escaped, HidesWhatATerminalWouldActOn) {
  for (const std::string_view control : {"\x1b", "\r", "\n", "\x07", "\x7f", "\xc2\x9b", "\x9b"}) {
    const std::string text = escaped("a" + std::string(control) + "z");
    EXPECT_EQ(text.find(control), std::string::npos) << text;
    EXPECT_TRUE(text.starts_with("a\\") && text.ends_with("z")) << text;
  }
}

TEST(InQuotes, CutsALongNameBetweenCharacters) {
  std::string name;
  for (int i = 0; i < 5000; ++i) name += "細";
  EXPECT_LT(in_quotes(name).size(), 500U);
  EXPECT_TRUE(is_utf8(in_quotes(name)));
}

TEST(IsUtf8, FollowsTheStandard) {
  for (const char* valid : {"", "\xc2\x80", "\xed\x9f\xbf", "\xee\x80\x80", "\xf4\x8f\xbf\xbf"}) {
    EXPECT_TRUE(is_utf8(valid)) << escaped(valid);
  }
  for (const char* invalid : {"\x80", "\xc0\xaf", "\xe0\x9f\xbf", "\xed\xa0\x80", "\xe2\x82",
                              "\xf0\x8f\xbf\xbf", "\xf4\x90\x80\x80", "\xff"}) {
    EXPECT_FALSE(is_utf8(invalid)) << escaped(invalid);
  }
}

}  // namespace
}  // namespace spmap::detail
