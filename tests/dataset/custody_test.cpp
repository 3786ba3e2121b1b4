// A dataset among people who copy, move and share its files.

#include <grp.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "spmap/dataset_job.hpp"
#include "support/process.hpp"
#include "support/storage.hpp"

namespace spmap::test {
namespace {

namespace fs = std::filesystem;

class Custody : public FileTest {
 protected:
  void append(const fs::path& target, std::int64_t first, std::int64_t last) const {
    save(target, take(batch, range(first, last)), {.sync = false, .append = true});
  }
  static void copy_shards(const fs::path& from, const fs::path& to) {
    fs::create_directories(to);
    for (const ShardInfo& shard : open(from).shards()) fs::copy(shard.path, to);
  }
  static unsigned mode_of(const fs::path& file) {
    return static_cast<unsigned>(fs::status(file).permissions());
  }
  static int as_user(uid_t user, const std::function<void()>& action) {
    return Child([&] {
             ASSERT_EQ(setgroups(1, &kGroup) + setgid(user) + setuid(user), 0);
             umask(022);
             action();
           })
        .wait();
  }

  static constexpr gid_t kGroup = 4000;
  const Batch batch = random.batch(60);
  const fs::path other = directory / "other";
};

TEST_F(Custody, AnAppendToShardsWithoutTheirManifestIsRefused) {
  append(other, 0, 10);
  copy_shards(other, path);
  const auto before = names_in(path);
  EXPECT_ERROR(append(path, 10, 20), corrupt, path, "lost its MANIFEST", before[0]);
  EXPECT_ERROR(clean(path), format, "not a dataset");
  EXPECT_TRUE(same(read_all(open(path / "*.spmap")), take(batch, range(0, 10))));
}

TEST_F(Custody, CleanKeepsTheShardsThatItCannotProveUnused) {
  append(other, 0, 10);
  append(path, 10, 20);
  const std::string old_manifest = read_text(path / "MANIFEST");
  append(path, 20, 30);
  copy_shards(other, path);
  write_file(path / "MANIFEST", old_manifest);
  const CheckReport report = open(path).check();
  EXPECT_EQ(report.unlisted_shards.size(), 2U);
  EXPECT_TRUE(report.leftovers.empty());
  EXPECT_TRUE(clean(path).empty());

  const std::string replaced = open(path).shards()[0].path.filename();
  save(path, batch, {.sync = false, .shard_size_bytes = 1 << 30});
  EXPECT_EQ(clean(path), std::vector{replaced});
  EXPECT_EQ(open(path).check().unlisted_shards, report.unlisted_shards);
  EXPECT_EQ(read_text(path / "LOCK"), "\n");
}

TEST_F(Custody, AnOpenDatasetOutlastsARenameAndASwitchedLink) {
  for (const Io io : {Io::mmap, Io::pread, Io::direct}) {
    const TempDir folder;
    append(folder / "v1", 0, 30);
    append(folder / "v1", 30, 60);
    append(folder / "v2", 0, 5);
    fs::create_directory_symlink("v1", folder / "current");
    const Dataset data = open(folder / "current", {.io = io});
    fs::remove(folder / "current");
    fs::create_directory_symlink("v2", folder / "current");
    fs::rename(folder / "v1", folder / "retired");
    EXPECT_TRUE(same(read_all(data), batch));
    data.verify();

    const Dataset replaced = open(folder / "retired", {.io = io});
    fs::copy(folder / "retired", folder / "copy");
    fs::remove_all(folder / "retired");
    fs::rename(folder / "copy", folder / "retired");
    EXPECT_TRUE(same(read_all(replaced), batch));
  }
}

TEST_F(Custody, OverlappingAppendsMayEachBringNewNames) {
  const Schema schema{{.name = "x", .dtype = DType::int64, .sample_shape = {kAnySize}},
                      {.name = "y", .kind = FieldKind::dense, .dtype = DType::int32}};
  const auto begin = [&](const std::vector<std::string>& names, std::int64_t value) {
    Writer writer(path, {.schema = schema, .sync = false, .append = true});
    const std::int64_t last = std::ssize(names) - 1;
    writer.set_column_names("x", names);
    writer.set_category_names("y", names);
    writer.extend({{"x", Tensor::csr({1, last + 1}, Numbers{0, 1}, Numbers{last}, Numbers{value})},
                   {"y", Tensor::dense({1}, Numbers{last})}});
    return writer;
  };
  begin({"a"}, 10).finish();
  Writer second = begin({"a", "b"}, 20);
  Writer third = begin({"a", "c"}, 30);
  second.finish();
  EXPECT_EQ(third.finish().samples, 1);
  const Dataset data = open(path);
  EXPECT_EQ(data["y"].category_names(), (std::vector<std::string>{"a", "b", "c"}));
  EXPECT_EQ(data["x"].column_names(), data["y"].category_names());
  EXPECT_EQ(numbers_of(data["y"].load().values), (Numbers{0, 1, 2}));
  EXPECT_EQ(numbers_of(data["x"].load().indices), (Numbers{0, 1, 2}));
  EXPECT_EQ(numbers_of(data["x"].load().values), (Numbers{10, 20, 30}));
  EXPECT_EQ(names_in(path).size(), 5U);
  EXPECT_ERROR((begin({"b", "a"}, 40).finish()), invalid_argument, "is named 'b'");
}

TEST_F(Custody, NewShardsAreAsPrivateAsTheManifest) {
  append(path, 0, 10);
  fs::permissions(path / "MANIFEST", fs::perms(0600));
  append(path, 10, 20);
  EXPECT_EQ(mode_of(open(path).shards()[1].path), 0600U);
  EXPECT_EQ(mode_of(path / "MANIFEST"), 0600U);
}

TEST_F(Custody, AReplacedFileKeepsItsOwnerAndItsAcl) {
  if (geteuid() != 0) GTEST_SKIP() << "only root can give a file away";
  save(path, batch);
  ASSERT_EQ(chown(path.c_str(), 4001, kGroup), 0);
  // Version 2; then the owner and user 4002 may write, the group and others nothing.
  const std::vector<std::uint32_t> acl{2,   0x60001, ~0U, 0x60002, 4002, 0x00004,
                                       ~0U, 0x60010, ~0U, 0x00020, ~0U};
  const char* const name = "system.posix_acl_access";
  const bool has_acls = setxattr(path.c_str(), name, acl.data(), 4 * acl.size(), 0) == 0;
  save(path, batch);
  struct stat status {};
  ASSERT_EQ(stat(path.c_str(), &status), 0);
  EXPECT_EQ(std::pair(status.st_uid, status.st_gid), std::pair(4001U, kGroup));
  if (!has_acls) GTEST_SKIP() << "the file system has no ACLs";
  std::vector<std::uint32_t> kept(acl.size());
  EXPECT_GT(getxattr(path.c_str(), name, kept.data(), 4 * kept.size()), 0);
  EXPECT_EQ(kept, acl);

  // User 4002 cannot give the file back, so its owner stays in by name.
  fs::permissions(directory.path(), fs::perms(0777));
  EXPECT_EQ(as_user(4002, [&] { save(path, batch); }), 0);
  EXPECT_EQ(as_user(4001, [&] { open(path).verify(); }), 0);
  EXPECT_EQ(as_user(4003, [&] { EXPECT_ERROR(open(path), io, "Permission denied"); }), 0);
}

TEST_F(Custody, AnyoneWhoMayWriteInTheDirectoryMayAppend) {
  if (geteuid() != 0) GTEST_SKIP() << "only root can act as other users";
  fs::permissions(directory.path(), fs::perms(0755));
  fs::create_directory(path);
  ASSERT_EQ(chown(path.c_str(), 4001, kGroup) + chmod(path.c_str(), 0755), 0);
  EXPECT_EQ(as_user(4001, [&] { append(path, 0, 10); }), 0);
  fs::permissions(path, fs::perms(0775));
  {
    // This writer holds the lock file that the second user has to replace.
    Writer early(path, {.sync = false, .append = true});
    early.extend(take(batch, range(10, 20)));
    EXPECT_EQ(as_user(4002, [&] { EXPECT_ERROR(clean(path), io, "at work"); }), 0);
    early.finish();
  }
  EXPECT_EQ(as_user(4002, [&] { append(path, 20, 30); }), 0);
  EXPECT_EQ(as_user(4001, [&] { append(path, 30, 40); }), 0);
  EXPECT_TRUE(same(read_all(open(path)), take(batch, range(0, 40))));
  EXPECT_EQ(mode_of(path / "LOCK"), 0664U);
  fs::permissions(path, fs::perms(0755));
  EXPECT_EQ(as_user(4002, [&] { EXPECT_ERROR(append(path, 0, 1), io, "Permission denied"); }), 0);
}

}  // namespace
}  // namespace spmap::test
