#include "layout/forgery.hpp"
#include "support/storage.hpp"

namespace spmap::test {
namespace {

class ForgedFile : public FileTest {
 protected:
  Dataset open_bytes(const Bytes& bytes) const { return open(write_file(path, bytes)); }

  const Batch batch = random.batch(300);
  Bytes file = serialize(batch, {.encoding = Encoding::packed});
  Forgery forgery{file};
};

TEST_F(ForgedFile, TheWritersChecksumsAreThoseOfTheSpec) {
  Bytes repaired = file;
  repair_checksums(repaired);
  EXPECT_TRUE(repaired == file);
}

TEST_F(ForgedFile, ANewerVersionIsRefusedByNumber) {
  set_header_number(file, kVersionAt, 27);
  EXPECT_ERROR(open_bytes(file), unsupported, path, "version 27");
}

TEST_F(ForgedFile, AnUnknownFeatureIsRefusedByItsEscapedName) {
  forgery.metadata.required_features = {"zstd\x1b[2J"};
  EXPECT_ERROR(open_bytes(forgery.seal()), unsupported, path, "zstd\\x1");
}

TEST_F(ForgedFile, OnlyRunsLetRecordsClaimManyEntriesAndNotWithoutLimit) {
  const Tensor ones =
      Tensor::csr({1, 1 << 20}, Numbers{0, 1500}, range(0, 1500), std::vector<float>(1500, 1));
  Forgery runs(serialize(ones, {.encoding = Encoding::packed}));
  EXPECT_EQ(runs.metadata.required_features, std::vector<std::string>{"packed-runs"});
  EXPECT_NO_THROW(open_bytes(runs.seal()).verify());

  runs.field("x").entries = 1 << 20;
  EXPECT_ERROR(open_bytes(runs.seal()), corrupt, path, "cannot hold");
  runs.field("x").entries = 1500;
  runs.metadata.required_features.clear();
  EXPECT_ERROR(open_bytes(runs.seal()), corrupt, path, "cannot hold");
}

TEST_F(ForgedFile, AnUnknownKindTypeOrEncodingIsRefused) {
  for (const auto member : {&forged::FieldT::kind, &forged::FieldT::dtype,
                            &forged::FieldT::encoding, &forged::FieldT::content}) {
    for (const std::uint8_t value : {0, 16, 255}) {
      Forgery changed(file);
      changed.field("x").*member = value;
      EXPECT_THROW(open_bytes(changed.seal()), Error);
    }
  }
}

TEST_F(ForgedFile, AnUnknownBlockIsIgnoredButVerified) {
  const std::size_t offset = (forgery.body.size() / 64 + 1) * 64;
  forgery.body.resize(offset + 8);
  forgery.metadata.blocks.emplace_back(offset, 8, 0);
  forgery.metadata.tables_offset = forgery.body.size();
  EXPECT_TRUE(same(read_all(open_bytes(forgery.seal())), batch));
  EXPECT_NO_THROW(open(path).verify());
  flip_byte(path, offset);
  EXPECT_ERROR(open(path).verify(), corrupt, path);
}

TEST_F(ForgedFile, OtherPieceSizesRead) {
  for (const std::uint64_t piece_size : {512, 1 << 20}) {
    forgery.metadata.piece_size = piece_size;
    EXPECT_NO_THROW(open_bytes(forgery.seal()).verify());
    for (const Io io : {Io::mmap, Io::pread, Io::direct}) {
      EXPECT_TRUE(same(read_all(open(path, {.io = io})), batch));
    }
  }
}

TEST_F(ForgedFile, AHeaderThatMisplacesTheMetadata) {
  for (const HeaderOffset number : {kFileSizeAt, kMetadataOffsetAt, kMetadataSizeAt}) {
    for (const std::uint64_t value : {0UL, 8UL, number_at(file, number) + 8, 1UL << 40, -8UL}) {
      Bytes changed = file;
      set_header_number(changed, number, value);
      EXPECT_ERROR(open_bytes(changed), corrupt, path) << int{number} << " = " << value;
    }
  }
}

TEST_F(ForgedFile, MetadataThatIsNoFlatBuffer) {
  file[number_at(file, kMetadataOffsetAt) + 3] = std::byte{0x7F};
  repair_checksums(file);
  EXPECT_ERROR(open_bytes(file), corrupt, path, "metadata");
}

TEST_F(ForgedFile, RecordsThatDoNotAddUpToTheEntries) {
  for (const std::int64_t change : {-1L, 2L, 1L << 40}) {
    forgery.field("x").entries += change;
    EXPECT_ERROR(open_bytes(forgery.seal()).verify(), corrupt, path);
    // A load may not need the total, but it must not trust it.
    error_of([&] { EXPECT_TRUE(same(open(path)["x"].load(), batch["x"])); });
  }
}

TEST_F(ForgedFile, AFieldsNameIsEscapedInMessages) {
  forgery.field("y").name = "\x1b]0;title\x07";
  const Dataset data = open_bytes(forgery.seal());
  flip_byte(path, forgery.metadata.blocks[forgery.metadata.fields[1]->values].offset());
  EXPECT_ERROR(data["z"], unknown_field, "title\\x07");
  EXPECT_ERROR(read_all(data), corrupt, "title\\x07");
  EXPECT_ERROR(data.verify(), corrupt, "title\\x07");
}

}  // namespace
}  // namespace spmap::test
