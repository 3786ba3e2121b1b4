// Manifests of updated datasets that have valid checksums, but break a rule of format/SPEC.md.

#include "layout/forgery.hpp"
#include "spmap/update.hpp"
#include "support/storage.hpp"

namespace spmap::test {
namespace {

class ForgedUpdate : public FileTest {
 protected:
  ForgedUpdate() {
    const Batch batch = random.batch(5);
    const auto labels = restore(serialize(
        Batch{{"y", batch["y"]}}, {.category_names = {{"y", {5, std::string(5000, 'a')}}}}));
    const auto items = restore(serialize(Batch{{"n", Tensor::dense({4}, range(0, 4))}}));
    save(path, batch, {.sync = false, .append = true});
    update(path, {.fields = {{"y", labels["y"]}}, .column_data = {{"x", items}}, .sync = false});
    save(path, batch, {.sync = false, .append = true});
    sound = read_file(path / "MANIFEST");
  }

  /// The files are those of "x", which has column data, and "y", which has values and names.
  using Change = std::function<void(Forgery&, forged::FieldFilesT& x, forged::FieldFilesT& y)>;

  Dataset open_changed(const Change& change) const {
    Forgery manifest(sound);
    change(manifest, *manifest.field("x").files, *manifest.field("y").files);
    write_file(path / "MANIFEST", manifest.seal());
    return open(path);
  }

  Bytes sound;
};

TEST_F(ForgedUpdate, UnchangedItReads) {
  EXPECT_NO_THROW(open_changed([](auto&, auto&, auto&) {}).verify());
}

TEST_F(ForgedUpdate, WhatTheManifestAloneShowsIsRefusedAtOnce) {
  const std::vector<Change> changes{
      [](Forgery& file, auto&, auto&) { file.metadata.required_features = {"manifest"}; },
      [](Forgery& file, auto&, auto&) { file.metadata.update.reset(); },
      [](Forgery& file, auto&, auto&) {
        file.metadata.required_features = {"manifest"};
        file.metadata.update.reset();
      },
      [](Forgery& file, auto&, auto&) { file.metadata.update->shards = 3; },
      [](Forgery& file, auto&, auto&) { file.metadata.update->shards = -1; },
      [](Forgery& file, auto&, auto&) { file.metadata.update->side_files[0]->name = "../outside"; },
      [](Forgery& file, auto&, auto&) {
        file.metadata.update->side_files[0]->name = file.metadata.shards[0]->name;
      },
      [](Forgery& file, auto&, auto& y) { ++file.metadata.update->side_files[y.values]->samples; },
      [](Forgery& file, auto& x, auto&) {
        file.metadata.update->side_files[x.column_data[0]->file]->samples = 5;
      },
      [](Forgery& file, auto&, auto&) { file.field("y").hints = "[]"; },
      [](auto&, auto&, auto& y) { y.values = 3; },
      [](auto&, auto&, auto& y) { y.values = -1; },
      [](auto&, auto&, auto& y) { y.values = y.category_names; },
      [](auto&, auto&, auto& y) { y.category_names = y.values; },
      [](auto&, auto&, auto& y) { y.column_names = -2; },
      [](auto&, auto&, auto& y) { y.first_shard = 0; },
      [](auto&, auto&, auto& y) { y.first_shard = 2; },
      [](auto&, auto& x, auto& y) { y.column_data = std::move(x.column_data); },
      [](auto&, auto& x, auto&) { x.column_data_at_update[0]->file = 9; },
      [](auto&, auto& x, auto&) {
        x.column_data.push_back(std::make_unique<forged::ColumnEntryT>(*x.column_data[0]));
      },
  };
  for (std::size_t i = 0; i < changes.size(); ++i) {
    EXPECT_ERROR(open_changed(changes[i]), corrupt, path) << i;
  }
}

TEST_F(ForgedUpdate, ASideFileThatHoldsSomethingElse) {
  Dataset data =
      open_changed([](auto&, auto& x, auto& y) { y.category_names = x.column_data[0]->file; });
  EXPECT_ERROR(data["y"].category_names(), corrupt, path, "'y'");
  EXPECT_ERROR(data.verify(), corrupt, path);

  data = open_changed([](auto&, auto& x, auto&) { x.column_data[0]->name = "other"; });
  EXPECT_ERROR(data["x"].column_data(), corrupt, path, "'x'", "'other'");
  EXPECT_ERROR(data.verify(), corrupt, path);

  data = open_changed([](Forgery& file, auto&, auto&) { file.field("y").name = "other"; });
  EXPECT_ERROR(data["other"].gather(Numbers{0}), corrupt, path, ".side");
}

}  // namespace
}  // namespace spmap::test
