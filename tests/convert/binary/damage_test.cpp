// What real writers produce is tested in tests/python/formats. These tests are for the sanitizers:
// they take every path of the importers, with each byte damaged and at each length.

#include <gtest/gtest.h>

#include <bit>
#include <boost/crc.hpp>
#include <functional>
#include <protozero/pbf_writer.hpp>
#include <string>
#include <vector>

#include "convert/binary/npy.hpp"
#include "convert/binary/zip.hpp"
#include "io/pending_file.hpp"
#include "spmap/load.hpp"
#include "support/errors.hpp"
#include "support/reference.hpp"

namespace spmap::test {
namespace {

struct Member {
  std::string key;
  std::string bytes;
};

template <class T>
Member member(std::string key, const Shape& shape, const std::vector<T>& items,
              bool fortran_order = false) {
  return {std::move(key),
          detail::npy_header_bytes(dtype_of<T>(), shape, fortran_order) +
              std::string(reinterpret_cast<const char*>(items.data()), items.size() * sizeof(T))};
}

Member list(std::string key, const std::vector<std::int32_t>& items) {
  return member(std::move(key), {std::ssize(items)}, items);
}

Member format(const std::string& name) {
  return {"format", detail::npy_header_bytes("|S3", {}) + name};
}

/// Each is the matrix [[1, 2], [0, 3]] with the labels [[4, 5], [6, 7]].
std::vector<std::vector<Member>> archives() {
  const Member values = member<float>("data", {3}, {1, 2, 3});
  std::vector<std::vector<Member>> all{
      {format("csr"), values, list("indices", {0, 1, 1}), list("indptr", {0, 2, 3})},
      {format("csc"), values, list("indices", {0, 0, 1}), list("indptr", {0, 1, 3})},
      {format("coo"), values, member<std::int32_t>("coords", {2, 3}, {0, 0, 1, 0, 1, 1})},
      {format("bsr"), member<float>("data", {2, 1, 2}, {1, 0, 2, 3}, true), list("indices", {0, 0}),
       list("indptr", {0, 1, 2})},
      {format("dia"), member<float>("data", {2, 2}, {1, 3, 9, 2}), list("offsets", {0, 1})}};
  for (auto& members : all) {
    members.push_back(list("shape", {2, 2}));
    members.push_back(member<std::int16_t>("y", {2, 2}, {4, 6, 5, 7}, true));
  }
  return all;
}

std::string example(const std::vector<std::int64_t>& indices, const std::vector<float>& values) {
  std::string bytes;
  {
    protozero::pbf_writer root(bytes);
    protozero::pbf_writer features(root, 1);
    for (const bool is_indices : {true, false}) {
      protozero::pbf_writer entry(features, 1);
      entry.add_string(1, is_indices ? "indices" : "values");
      protozero::pbf_writer feature(entry, 2);
      protozero::pbf_writer items(feature, is_indices ? 3 : 2);
      is_indices ? items.add_packed_int64(1, indices.begin(), indices.end())
                 : items.add_packed_float(1, values.begin(), values.end());
    }
  }
  return bytes;
}

/// By another library than the importer's, so that each checks the other.
std::uint32_t masked_crc32c(std::string_view bytes) {
  const std::uint32_t crc =
      boost::crc<32, 0x1EDC6F41, 0xFFFFFFFF, 0xFFFFFFFF, true, true>(bytes.data(), bytes.size());
  return std::rotr(crc, 15) + 0xA282EAD8U;
}

std::string record(const std::string& data) {
  const auto bytes_of = [](auto number) {
    return std::string(reinterpret_cast<const char*>(&number), sizeof number);
  };
  const std::string length = bytes_of(std::uint64_t{data.size()});
  return length + bytes_of(masked_crc32c(length)) + data + bytes_of(masked_crc32c(data));
}

/// Calls `visit` with `bytes` cut at each length, and with one bit of each byte changed.
void for_each_damaged(const std::string& bytes,
                      const std::function<void(const std::string&)>& visit) {
  for (std::size_t offset = 0; offset < bytes.size(); ++offset) {
    SCOPED_TRACE(offset);
    if (offset > 0) visit(bytes.substr(0, offset));
    std::string changed = bytes;
    changed[offset] = static_cast<char>(changed[offset] ^ (1 << (offset % 8)));
    visit(changed);
  }
}

/// Keeps what an importer passes on as bytes, which also makes the sanitizers check them.
class RecordingSink final : public detail::ImportSink {
 public:
  std::string seen;

  void begin(detail::ImportPlan /*plan*/) override {}
  void extend(const Batch& batch) override {
    for (const auto& [name, tensor] : batch.fields) {
      if (name != detail::kTensorField) continue;
      keep(tensor.indptr);
      add_entries(tensor.indices, tensor.values);
    }
  }
  void add_entries(const Array& coordinates, const Array& values) override {
    keep(coordinates);
    keep(values);
  }
  void set_column_names(std::vector<std::string> /*names*/) override {}
  void set_category_names(std::string_view /*field*/,
                          const std::vector<std::string>& /*names*/) override {}
  void note_assumed(std::string /*phrase*/) override {}
  void note_left_out(std::string /*phrase*/) override {}
  std::size_t batch_bytes() const noexcept override { return 64; }

 private:
  void keep(const Array& array) {
    if (array.empty()) return;
    seen.append(reinterpret_cast<const char*>(array.data()), array.size_bytes());
  }
};

class BinaryImport : public testing::Test {
 protected:
  std::string zip(const std::vector<Member>& members) const {
    const detail::File file = detail::make_scratch_file(target_);
    detail::ZipWriter writer(file);
    for (const Member& member : members) {
      writer.write(writer.add(member.key + ".npy", member.bytes.size()),
                   std::as_bytes(std::span(member.bytes)));
    }
    writer.finish();
    std::string bytes(file.regular_size().value_or(0), '\0');
    file.read_at(0, std::as_writable_bytes(std::span(bytes)));
    return bytes;
  }

  /// Empty if the input is refused, which must be as a fault of this file.
  std::optional<std::string> read(std::string_view name, const std::string& bytes) const {
    const detail::Input input(write_file(source_, bytes), target_);
    RecordingSink sink;
    const auto error = error_of([&] { detail::find_input_format(name).import({input, {}, sink}); });
    std::filesystem::remove(source_);
    if (!error) return sink.seen;
    EXPECT_EQ(error->code(), ErrorCode::format) << error->what();
    EXPECT_EQ(error->file(), source_.string()) << error->what();
    return std::nullopt;
  }

  void expect_the_matrix(const std::string& bytes) const {
    convert({write_file(source_, bytes)}, target_, {.force = true, .sync = false});
    const Tensor matrix = to_format(load_tensor(target_), {.layout = Layout::dense});
    EXPECT_TRUE(same(matrix, Tensor::dense({2, 2}, std::vector<float>{1, 2, 0, 3})));
  }

  TempDir folder_;
  std::filesystem::path source_ = folder_ / "source";
  std::filesystem::path target_ = folder_ / "target.spmap";
};

TEST_F(BinaryImport, TheFixturesAreSound) {
  for (const auto& members : archives()) {
    expect_the_matrix(zip(members));
    EXPECT_TRUE(same(load_tensor(target_, {.field = "y"}),
                     Tensor::dense({2, 2}, std::vector<std::int16_t>{4, 5, 6, 7})));
  }
  expect_the_matrix(member<float>("", {2, 2}, {1, 0, 2, 3}, true).bytes);
  expect_the_matrix(record(example({1, 0}, {2, 1})) + record(example({1}, {3})));
}

TEST_F(BinaryImport, ADamagedArchiveIsRefusedOrGivesTheSameTensor) {
  const std::string sound = zip(archives()[0]);
  const std::optional<std::string> expected = read("npz", sound);
  ASSERT_TRUE(expected);
  for_each_damaged(sound, [&](const std::string& damaged) {
    EXPECT_EQ(read("npz", damaged).value_or(*expected), *expected);
  });
}

TEST_F(BinaryImport, WrongMembersUnderARightCrcAreFaultsOfTheFile) {
  for (std::vector<Member> members : archives()) {
    int refusals = 0;
    for (Member& member : members) {
      const std::string sound = member.bytes;
      // From the shape on: the rest of a header is the same in every member.
      for (std::size_t offset = sound.find('('); offset < sound.size(); ++offset) {
        if (sound[offset] == ' ') continue;
        member.bytes[offset] = static_cast<char>(sound[offset] ^ (offset % 4 == 3 ? 0x80 : 1));
        refusals += read("npz", zip(members)) ? 0 : 1;
        member.bytes = sound;
      }
    }
    EXPECT_GT(refusals, 0);
  }
}

TEST_F(BinaryImport, AnArrayThatIsCutOffIsRefused) {
  const std::string sound = member<float>("", {2, 2}, {1, 0, 2, 3}, true).bytes;
  for_each_damaged(sound, [&](const std::string& damaged) {
    const bool is_read = read("npy", damaged).has_value();
    EXPECT_FALSE(is_read && damaged.size() < sound.size());
  });
}

TEST_F(BinaryImport, EveryDamagedRecordIsRefused) {
  for_each_damaged(record(example({1, 300}, {2, 1})), [&](const std::string& damaged) {
    EXPECT_EQ(read("tfrecord", damaged), std::nullopt);
  });
}

TEST_F(BinaryImport, AWrongExampleUnderARightCrcIsAFaultOfTheFile) {
  const std::string sound = example({1, 300}, {2, 1});
  for_each_damaged(sound, [&](const std::string& damaged) {
    const bool is_read = read("tfrecord", record(sound) + record(damaged)).has_value();
    EXPECT_FALSE(is_read && damaged.size() < sound.size());
  });
}

TEST(Crc32c, HasItsStandardCheckValue) {
  EXPECT_EQ(masked_crc32c("123456789"), std::rotr(0xE3069283U, 15) + 0xA282EAD8U);
}

TEST_F(BinaryImport, RecordsOfEveryLengthPassTheirCrc) {
  std::string records;
  for (std::size_t count = 0; count < 300; ++count) {
    records += record(example(std::vector<std::int64_t>(count + 1), std::vector<float>(count + 1)));
  }
  EXPECT_TRUE(read("tfrecord", records));
}

TEST_F(BinaryImport, AnErrorHasTheMemberOrRecordAsItsPart) {
  const auto part_of = [&](const std::string& bytes) {
    const auto error = error_of([&] { convert({write_file(source_, bytes)}, target_); });
    EXPECT_TRUE(error && error->file() == source_.string());
    return error ? error->place().part : "";
  };
  std::vector<Member> members = archives()[0];
  members[2] = list("indices", {0, 1, 2});
  EXPECT_EQ(part_of(zip(members)), "member 'indices'");
  const std::string sound = record(example({1}, {2}));
  EXPECT_EQ(part_of(sound + record("\xff\xff")),
            "record 2 (at byte " + std::to_string(sound.size()) + ")");
}

TEST_F(BinaryImport, AZipMemberMustGetTheBytesThatItDeclared) {
  const detail::File file = detail::make_scratch_file(target_);
  detail::ZipWriter writer(file);
  writer.add("short", 1);
  EXPECT_ERROR(writer.finish(), corrupt, "member 'short'");
}

TEST_F(BinaryImport, TheCharsetAppliesToTheNamesOfA10xFolder) {
  write_file(folder_ / "matrix.mtx",
             "%%MatrixMarket matrix coordinate integer general\n1 1 1\n1 1 5\n");
  write_file(folder_ / "features.tsv", "g1\t\xe3\xe5\xed\n");
  write_file(folder_ / "barcodes.tsv", "\xff-1\n");
  EXPECT_ERROR(convert({folder_.path()}, target_), format, "features.tsv: line 1", "--charset");
  convert({folder_.path()}, target_, {.sync = false, .charset = "windows-1251"});
  const Dataset cells = open(target_);
  EXPECT_EQ(cells["x"].column_names(), std::vector<std::string>{"ген"});
  EXPECT_EQ(cells["sample_name"].view(0).string_at(0), "я-1");
}

TEST_F(BinaryImport, A10xFolderIsTransposedAndFiltered) {
  write_file(folder_ / "matrix.mtx",
             "%%MatrixMarket matrix coordinate integer general\n3 2 3\n1 2 5\n2 1 6\n3 1 7\n");
  write_file(folder_ / "features.tsv", "g1\tA\tGene Expression\np\tP\tPeaks\n\"g2\"\t\"B\"");
  write_file(folder_ / "barcodes.tsv",
             "\xEF\xBB\xBF"
             "AC-1\r\n" +
                 std::string(1000, 'G') + "\r\n\r\n");
  convert({folder_.path()}, target_, {.feature_type = "Gene Expression", .sync = false});
  const Dataset cells = open(target_);
  EXPECT_TRUE(same(to_format(cells["x"].load(), {.layout = Layout::dense}),
                   Tensor::dense({2, 2}, Numbers{0, 7, 5, 0})));
  EXPECT_EQ(cells["x"].column_names(), (std::vector<std::string>{"A", "B"}));
  EXPECT_EQ(cells["sample_name"].view(0).string_at(0), "AC-1");
  EXPECT_EQ(cells["sample_name"].view(1).string_at(0), std::string(1000, 'G'));
}

}  // namespace
}  // namespace spmap::test
