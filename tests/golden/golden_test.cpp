#include "golden/contents.hpp"
#include "support/storage.hpp"

namespace spmap::test {
namespace {

std::filesystem::path golden_dir() { return source_dir() / "format" / "golden"; }

TEST(Golden, EveryFileReadsAsItsListingSays) {
  int file_count = 0;
  for (const std::string& name : names_in(golden_dir())) {
    if (!name.ends_with(".spmap")) continue;
    ++file_count;
    const std::string listing = read_text(golden_dir() / (name.substr(0, name.find('.')) + ".txt"));
    for (const Io io : {Io::mmap, Io::pread, Io::direct}) {
      const Dataset data = open(golden_dir() / name, {.io = io});
      EXPECT_TRUE(listing_of(contents_of(data)) == listing) << name;
      EXPECT_NO_THROW(data.verify()) << name;
    }
  }
  EXPECT_EQ(file_count, 28);
}

// Users keep digests, in pickles and checkpoints. The Python reader computes the same.
TEST(Golden, DigestsArePinned) {
  EXPECT_EQ(open(golden_dir() / "pieces.plain.spmap").digest(), "d800405bbdc12dfeb98b4d614b9d6b04");
  EXPECT_EQ(open(golden_dir() / "names.dataset.spmap").digest(),
            "4cde8895db50e51e6a5c486d5bb8f983");
  EXPECT_EQ(open(golden_dir() / "side-files.updated.spmap").digest(),
            "e9882bc2e7cc67b480795349fd9ae498");
}

TEST(Golden, AnUpdatedDatasetOpensAsItWasBeforeItsAppend) {
  const Dataset data = open(golden_dir() / "side-files.updated.spmap",
                            {.digest = "6666ff65afe105e13a46325f2a56e27a"});
  EXPECT_EQ(data.size(), 3);
  EXPECT_TRUE(same(data["embedding"].column_data()["variance"].load(),
                   Tensor::dense({2}, std::vector<float>{2, 7})));
}

}  // namespace
}  // namespace spmap::test
