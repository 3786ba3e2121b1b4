#include <sys/stat.h>

#include <cerrno>

#include "support/storage.hpp"

namespace spmap::test {
namespace {

using Open = StorageTest;
FOR_EACH_STORAGE(Open);

TEST_P(Open, AMissingFile) {
  EXPECT_ERROR(reopen(), io, path, "No such file");
  EXPECT_EQ(error_of([&] { reopen(); }).value().system_error_number(), ENOENT);
}

TEST_P(Open, AnEmptyFile) {
  write_file(path, "");
  EXPECT_ERROR(reopen(), format, path, "empty");
}

TEST_P(Open, AForeignFile) {
  for (const std::string& text : {std::string("1 3:1\n"), "PK\x03\x04" + std::string(5000, 'z')}) {
    write_file(path, text);
    EXPECT_ERROR(reopen(), format, path, "not an spmap");
  }
}

TEST_P(Open, APipeIsRefusedWithoutWaiting) {
  ASSERT_EQ(mkfifo(path.c_str(), 0600), 0);
  EXPECT_ERROR(reopen(), format, path);
}

TEST_P(Open, ADirectoryThatIsNoDataset) {
  std::filesystem::create_directory(path);
  EXPECT_ERROR(reopen(), format, path, "MANIFEST");
}

TEST_P(Open, ATruncatedFile) {
  const std::uint64_t size = stored(random.batch(50)).shards()[0].size_bytes;
  std::filesystem::resize_file(path, 1000);
  EXPECT_ERROR(reopen(), corrupt, path, "1000", std::to_string(size));
}

TEST_P(Open, AFileWithBytesAfterItsEnd) {
  stored(random.batch(5));
  write_file(path, read_text(path) + "more");
  EXPECT_ERROR(reopen().verify(), corrupt, path);
}

TEST_P(Open, AFileThatWasCopiedAsText) {
  stored(random.batch(5));
  std::string text = read_text(path);
  write_file(path, text.erase(text.find("\r\n"), 1));
  EXPECT_ERROR(reopen(), corrupt, path, "text");
}

TEST_P(Open, ByDigest) {
  const std::string digest = stored(random.batch(5)).digest();
  EXPECT_EQ(digest.size(), 32U);
  EXPECT_EQ(open(path, {.io = io(), .digest = digest}).format_version(), 1U);
  EXPECT_NE(stored(random.batch(5)).digest(), digest);
  EXPECT_ERROR(open(path, {.io = io(), .digest = digest}), corrupt, path);
}

using OpenFile = FileTest;

TEST_F(OpenFile, TruncatedWithoutAMappingIsAnErrorNotASignal) {
  for (const auto& [encoding, io] : {std::pair(Encoding::plain, Io::pread),
                                     {Encoding::packed, Io::pread},
                                     {Encoding::plain, Io::direct},
                                     {Encoding::packed, Io::direct}}) {
    save(path, random.batch(2000), {.encoding = encoding, .sync = false});
    const Dataset data = open(path, {.io = io});
    if (io == Io::pread) read_all(data);  // Direct reads would keep the small fields.
    std::filesystem::resize_file(path, 5000);
    for (const Field& field : data.fields()) {
      EXPECT_ERROR(field.gather(Numbers{1999}), corrupt, path);
      EXPECT_ERROR(field.load(), corrupt, path);
    }
    EXPECT_ERROR(data.verify(), corrupt, path);
  }
}

TEST_F(OpenFile, ChangesToACopyOnWriteImageStayInIt) {
  const Tensor tensor = Tensor::csr({1, 2}, Numbers{0, 1}, Numbers{1}, Numbers{5});
  save(path, tensor);
  EXPECT_FALSE(open(path)["x"].load().values.writable());
  Tensor changed = open(path, {.copy_on_write = true})["x"].load();
  changed.values.as_mutable<std::int64_t>()[0] = 6;
  EXPECT_TRUE(same(open(path, {.copy_on_write = true})["x"].load(), tensor));
  EXPECT_TRUE(read_file(path) == serialize(tensor));
}

using CopyOnWrite = FileTest;

TEST_F(CopyOnWrite, AViewChecksTheIndicesAgainEachTime) {
  save(path, Tensor::csr({1, 4}, Numbers{0, 2}, Numbers{0, 3}, range(1, 3)), {.sync = false});
  const Field x = open(path, {.copy_on_write = true})["x"];
  x.view(0).indices.as_mutable<std::int32_t>()[1] = 4;
  EXPECT_ERROR(x.view(0), corrupt, path, "index 4 is out of range");
}

}  // namespace
}  // namespace spmap::test
