// Each error names the file, the place and the cause. Shell::refuses() also checks that nothing is
// left behind, and that old files are untouched.

#include <cstring>

#include "layout/metadata.hpp"
#include "shell.hpp"
#include "support/random.hpp"

namespace spmap::test {
namespace {

class BadInput : public Shell {
 protected:
  BadInput() { save_small("old.spmap"); }

  void expect_no_conversion(const std::string& input, std::initializer_list<std::string> parts) {
    EXPECT_TRUE(refuses("spmap convert " + input + " new.spmap", 1, parts));
    EXPECT_TRUE(refuses("spmap convert " + input + " old.spmap --force", 1, parts));
  }

  void expect_no_reading(const std::string& name, const std::string& cause) {
    for (const char* command : {"spmap inspect ", "spmap head ", "spmap verify ", "spmap bench "}) {
      EXPECT_TRUE(refuses(command + name, 1, {name, cause}));
    }
  }
};

TEST_F(BadInput, Missing) {
  expect_no_reading("a.spmap", "No such file");
  expect_no_conversion("a.mtx", {"a.mtx", "No such file"});
  EXPECT_TRUE(refuses("spmap inspect 'part-*.spmap'", 1, {"part-*.spmap"}));
  EXPECT_TRUE(refuses("spmap clean nowhere", 1, {"nowhere"}));
  EXPECT_TRUE(refuses("spmap convert old.spmap nowhere/a.spmap", 1, {"nowhere", "No such file"}));
  EXPECT_TRUE(refuses("spmap inspect old.spmap --plot nowhere/a.svg", 1, {"nowhere"}));
}

TEST_F(BadInput, Empty) {
  write_file(dir / "a.spmap", "");
  expect_no_reading("a.spmap", "empty");
  expect_no_conversion("a.spmap", {"a.spmap", "empty"});
}

TEST_F(BadInput, Foreign) {
  write_file(dir / "a.png", std::string_view("\x89PNG\r\n\x1a\n\0\0\0\rIHDR", 16));
  expect_no_reading("a.png", "not an spmap file");
  expect_no_conversion("a.png", {"a.png"});
}

TEST_F(BadInput, DirectoryThatIsNoDataset) {
  std::filesystem::create_directory(dir / "folder");
  save_small("folder/a.spmap");
  expect_no_reading("folder", "not a dataset");
}

TEST_F(BadInput, Truncated) {
  const std::string whole = read_text(dir / "old.spmap");
  write_file(dir / "a.spmap", whole.substr(0, whole.size() - 1));
  expect_no_reading("a.spmap", "truncated");
  expect_no_conversion("a.spmap", {"a.spmap", "truncated"});
}

TEST_F(BadInput, Newer) {
  Bytes bytes = read_file(dir / "old.spmap");
  detail::Header header;
  std::memcpy(&header, bytes.data(), sizeof(header));
  header.version = 2;
  header.header_hash = header.compute_hash();
  std::memcpy(bytes.data(), &header, sizeof(header));
  write_file(dir / "a.spmap", bytes);
  expect_no_reading("a.spmap", "version 2");
  expect_no_conversion("a.spmap", {"a.spmap", "version 2"});
}

TEST_F(BadInput, IndexOutOfRange) {
  write_file(dir / "a.mtx", "%%MatrixMarket matrix coordinate real general\n2 2 2\n1 1 5\n1 7 5\n");
  expect_no_conversion("a.mtx", {"a.mtx", "line 4", "7"});
  write_file(dir / "a.libsvm", "1 1:1\n0 9:1\n");
  expect_no_conversion("a.libsvm --shape 4", {"a.libsvm", "line 2", "9"});
}

TEST_F(BadInput, UnequalLengths) {
  write_file(dir / "a.txt", "1 2 3 4\n5 6 7 8\n9 10 11\n");
  expect_no_conversion("a.txt --shape 2,2", {"a.txt", "line 3"});
  write_file(dir / "a.libsvm", "1 1:1\n0 2:1\n");
  write_file(dir / "a.libsvm.query", "3\n");
  expect_no_conversion("a.libsvm", {"a.libsvm.query", "line 1", "more rows"});
}

TEST_F(BadInput, WrongDtype) {
  write_file(dir / "a.libsvm", "1 1:1\n0 2:300\n");
  expect_no_conversion("a.libsvm --dtype int8", {"a.libsvm", "line 2", "300", "int8"});
  EXPECT_TRUE(refuses("spmap convert old.spmap a.spmap --dtype int32", 1, {"old.spmap", "int32"}));
}

TEST_F(BadInput, NoRoomForTheOutput) {
  save(dir / "a.spmap", Random(1).batch(2000));
  for (const std::string target : {"new.spmap", "old.spmap --force", "a.npz", "new --append"}) {
    EXPECT_TRUE(refuses("ulimit -f 16; spmap convert a.spmap " + target, 1,
                        {target.substr(0, target.find(' ')), "File too large"}));
  }
  EXPECT_TRUE(refuses("ulimit -f 16; spmap convert a.spmap a.mtx --dtype complex128", 1,
                      {"a.mtx", "File too large"}));
}

}  // namespace
}  // namespace spmap::test
