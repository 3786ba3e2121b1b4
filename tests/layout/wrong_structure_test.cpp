// Files with valid checksums and a wrong structure: one test for each fault.

#include "layout/forgery.hpp"
#include "support/storage.hpp"

namespace spmap::test {
namespace {

struct StructureFault {
  const char* name;
  void (*apply)(Forgery&);
};

/// Three samples: "x" is sparse, "y" dense, "r" ragged with items of 2, and "s" text.
Bytes sound_file(const std::filesystem::path& path, Encoding encoding) {
  const Batch batch{
      {"x", Tensor::csr({3, 4}, Numbers{0, 2, 3, 5}, Numbers{0, 2, 1, 0, 3}, range(1, 6))},
      {"y", Tensor::dense({3}, range(0, 3))},
      {"r", Tensor::ragged(Numbers{0, 1, 2, 3}, range(0, 6), {2})},
      {"s", Tensor::strings(std::vector<std::string>{"a", "é", "c"})}};
  Schema schema;
  for (const auto& [name, tensor] : batch.fields) schema.push_back(FieldSchema::of(name, tensor));
  schema.back().content = Content::utf8;
  Writer writer(path, {.schema = schema, .encoding = encoding, .sync = false});
  writer.extend(batch);
  writer.set_column_names("x", {"aa", "bb", "cc", "dd"});
  writer.finish();
  return read_file(path);
}

std::span<std::int32_t> pointers(Forgery& file, std::string_view field) {
  return file.block<std::int32_t>(file.field(field).pointers);
}
std::span<std::int32_t> indices(Forgery& file) {
  return file.block<std::int32_t>(file.field("x").indices);
}
std::span<std::int64_t> name_offsets(Forgery& file) {
  return file.block<std::int64_t>(file.field("x").column_names);
}
std::span<std::uint8_t> value_bytes(Forgery& file, std::string_view field) {
  return file.block<std::uint8_t>(file.field(field).values);
}

class WrongStructure : public FileTest, public testing::WithParamInterface<StructureFault> {
 protected:
  void forge(Encoding encoding = Encoding::plain) {
    Forgery file(sound_file(path, encoding));
    ASSERT_NO_THROW(restore(file.seal()).verify());
    GetParam().apply(file);
    write_file(path, file.seal());
  }

  void expect_reads_refused() {
    for (const Io io : {Io::mmap, Io::pread, Io::direct}) {
      for (const bool verify : {true, false}) {
        const auto read = [&](const std::function<void(const Field&)>& action) {
          for (const Field& field : open(path, {.verify = verify, .io = io}).fields()) {
            action(field);
            field.column_names();
          }
        };
        EXPECT_ERROR(read([](const Field& field) { field.gather(range(0, 3)); }), corrupt, path);
        EXPECT_ERROR(read([](const Field& field) { field.view(0, 3); }), corrupt, path);
        const auto view_twice = [](const Field& field) {
          for (std::int64_t row = 0; row < 3; ++row) error_of([&] { field.view(row); });
          for (std::int64_t row = 0; row < 3; ++row) field.view(row);
        };
        EXPECT_ERROR(read(view_twice), corrupt, path);
        EXPECT_ERROR(read([](const Field& field) { field.load(true); }), corrupt, path);
      }
      EXPECT_ERROR(open(path, {.io = io}).verify(), corrupt, path);
    }
  }
};

std::string fault_name(const testing::TestParamInfo<StructureFault>& info) {
  return info.param.name;
}

#define FAULT(name, ...)                       \
  StructureFault {                             \
#name, [](Forgery & file) { __VA_ARGS__; } \
  }

// clang-format off
const StructureFault kMetadataFaults[] = {
    FAULT(OverlappingBlocks, file.move_block(1, file.metadata.blocks[0].offset())),
    FAULT(BlockInTheHeader, file.move_block(0, 0)),
    FAULT(BlockPastTheEnd, file.move_block(std::ssize(file.metadata.blocks) - 1, 1 << 20)),
    FAULT(BlockOffsetOverflows, file.move_block(std::ssize(file.metadata.blocks) - 1, -64UL)),
    FAULT(BlockSizeOverflows, file.resize_block(file.field("x").column_names, -32UL)),
    FAULT(MisalignedBlock, file.move_block(0, file.metadata.blocks[0].offset() + 2)),
    FAULT(BlockTooShort, file.resize_block(file.field("y").values, 16)),
    FAULT(BlockUsedTwice, file.field("r").pointers = file.field("s").pointers),
    FAULT(BlockThatDoesNotExist, file.field("x").values = 99),
    FAULT(BlockMissing, file.field("x").indices = -1),
    FAULT(NegativeBlockPosition, file.field("x").column_names = -2),
    FAULT(TablesPastTheEnd, file.metadata.tables_offset = -8UL),
    FAULT(TablesTooShort, file.metadata.tables_offset += 8),
    FAULT(PieceSizeZero, file.metadata.piece_size = 0),
    FAULT(PieceSizeNoPowerOfTwo, file.metadata.piece_size = 4000),
    FAULT(PieceSizeHuge, file.metadata.piece_size = 1UL << 63),
    FAULT(NegativeSamples, file.metadata.samples = -1),
    FAULT(MoreSamplesThanStored, file.metadata.samples = 4),
    FAULT(SamplesOverflow, file.metadata.samples = 3 + (1L << 62)),
    FAULT(MostSamples, file.metadata.samples = INT64_MAX),
    FAULT(NegativeEntries, file.field("x").entries = -5),
    FAULT(EntriesOverflow, file.field("x").entries = 5 + (1L << 62)),
    FAULT(ShapeOverflows, file.field("x").sample_shape = {1L << 32, 1L << 32}),
    FAULT(DenseSizeOverflows, file.field("y").sample_shape = {1 + (1L << 61)}),
    FAULT(NegativeSize, file.field("x").sample_shape = {-2, -2}),
    FAULT(RankNine, file.field("x").sample_shape = {4, 1, 1, 1, 1, 1, 1, 1}),
    FAULT(IndicesTooNarrow, file.field("x").sample_shape = {4, 1L << 32}),
    FAULT(OddIndexSize, file.field("x").index_size = 3),
    FAULT(PointerSizeZero, file.field("x").pointer_size = 0),
    FAULT(RaggedWithoutAxis, file.field("r").sample_shape = {}),
    FAULT(RaggedItemOfNoSize, file.field("r").sample_shape = {-1, 0}),
    FAULT(RaggedEntriesNoWholeItems, file.field("r").sample_shape = {-1, 4}),
    FAULT(TextThatIsNotBytes, file.field("r").content = 2),
    FAULT(PackedDenseField, file.field("y").encoding = 2),
    FAULT(OpenWidthOfADenseField, file.field("y").open_width = true),
    FAULT(IndexBaseTwo, file.field("x").index_base = 2),
    FAULT(TwoFieldsOfOneName, file.field("y").name = "x"),
    FAULT(EmptyName, file.field("y").name = ""),
    FAULT(NameNotUtf8, file.field("y").name = "\xff"),
    FAULT(SamplesWithoutFields, file.metadata.fields.clear()),
    FAULT(SeveralFieldsWithoutSampleAxis, file.metadata.has_sample_axis = false),
};

const StructureFault kPlainFaults[] = {
    FAULT(PointersGoDown, pointers(file, "x")[1] = 4),
    FAULT(NegativePointer, pointers(file, "x")[0] = -1),
    FAULT(PointerPastTheEntries, pointers(file, "x")[3] = 6),
    FAULT(RaggedPointersGoDown, pointers(file, "r")[1] = 3),
    FAULT(RaggedPointerCountsValuesNotItems, pointers(file, "r")[3] = 6),
    FAULT(IndexOutOfRange, indices(file)[4] = 4),
    FAULT(IndexOutOfRangeAmidASample, indices(file)[0] = 1 << 30),
    FAULT(NegativeIndex, indices(file)[0] = -1),
    FAULT(NameCountOverflows, name_offsets(file)[0] = 4 + (1L << 61)),
    FAULT(NegativeNameCount, name_offsets(file)[0] = -1),
    FAULT(NameOffsetsGoDown, name_offsets(file)[2] = 5),
    FAULT(NameOffsetPastTheBlock, name_offsets(file)[5] = 9),
};

const StructureFault kPackedFaults[] = {
    FAULT(PointersGoDown, pointers(file, "x")[1] = pointers(file, "x")[3]),
    FAULT(RecordInThePadding, pointers(file, "x")[3] += 64),
    FAULT(RecordCutShort, pointers(file, "x")[1] -= 1),
    FAULT(IndexOutOfRange, file.field("x").sample_shape = {3}, file.field("x").column_names = -1),
    FAULT(ReservedMode, value_bytes(file, "x")[0] |= 7, value_bytes(file, "x")[1] = 15),
    FAULT(CountOutOfProportion, std::fill_n(value_bytes(file, "x").begin(), 4, 0xF9)),
};

const StructureFault kFaultsForVerify[] = {
    FAULT(IndicesGoDown, std::swap(indices(file)[0], indices(file)[1])),
    FAULT(RepeatedIndex, indices(file)[1] = 0),
    FAULT(FirstPointerNotZero, pointers(file, "x")[0] = 1),
    FAULT(EntriesOfNoSample, pointers(file, "x")[3] = 4),
    FAULT(TextNotUtf8, value_bytes(file, "s")[0] = 0xFF),
    FAULT(CharacterAcrossTwoSamples, pointers(file, "s")[2] = 2),
    FAULT(ColumnNameNotUtf8, file.block<char>(file.field("x").column_names).back() = '\xff'),
    FAULT(PaddingNotZero, file.body[file.metadata.blocks[1].offset() - 1] = std::byte{1}),
    FAULT(AttributesNotJson, file.metadata.attributes = "{"),
    FAULT(AttributesNotAnObject, file.metadata.attributes = "[]"),
    FAULT(AttributesNestedTooDeep,
          file.metadata.attributes = "{\"a\":" + std::string(50'000, '[') + std::string(50'000, ']') + "}"),
};
// clang-format on

#undef FAULT

using WrongMetadata = WrongStructure;
INSTANTIATE_TEST_SUITE_P(, WrongMetadata, testing::ValuesIn(kMetadataFaults), fault_name);

TEST_P(WrongMetadata, IsRefusedByOpen) {
  forge();
  EXPECT_ERROR(open(path), corrupt, path);
}

using WrongPlainBlock = WrongStructure;
INSTANTIATE_TEST_SUITE_P(, WrongPlainBlock, testing::ValuesIn(kPlainFaults), fault_name);

TEST_P(WrongPlainBlock, IsRefusedByEveryRead) {
  forge();
  expect_reads_refused();
}

using WrongPackedBlock = WrongStructure;
INSTANTIATE_TEST_SUITE_P(, WrongPackedBlock, testing::ValuesIn(kPackedFaults), fault_name);

TEST_P(WrongPackedBlock, IsRefusedByEveryRead) {
  forge(Encoding::packed);
  expect_reads_refused();
}

using BrokenInvariant = WrongStructure;
INSTANTIATE_TEST_SUITE_P(, BrokenInvariant, testing::ValuesIn(kFaultsForVerify), fault_name);

TEST_P(BrokenInvariant, IsFoundByVerify) {
  forge();
  EXPECT_ERROR(open(path).verify(), corrupt, path);
}

}  // namespace
}  // namespace spmap::test
