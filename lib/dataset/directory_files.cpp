#include "dataset/directory_files.hpp"

#include <unordered_set>

#include "core/fail.hpp"
#include "dataset/manifest.hpp"
#include "io/access.hpp"

namespace spmap::detail {
namespace {

constexpr std::string_view kShardSuffix = ".spmap";
constexpr std::string_view kSideFileSuffix = ".side";

}  // namespace

FileName FileName::of_shard(std::optional<std::int64_t> job_part, std::size_t number,
                            const Digest& digest) {
  const std::string start =
      job_part ? fmt::format("{:06}.{}", *job_part, number) : fmt::format("{:06}", number);
  return {fmt::format("{}-{:016x}", start, digest.high), kShardSuffix};
}

FileName FileName::of_side_file(std::string_view content, const Digest& digest) {
  return {fmt::format("{}-{:016x}", content, digest.high), kSideFileSuffix};
}

bool is_listable_name(std::string_view name) {
  const bool is_shard = name.ends_with(kShardSuffix);
  if (!is_shard && !is_side_file_name(name)) return false;
  name.remove_suffix((is_shard ? kShardSuffix : kSideFileSuffix).size());
  const std::size_t dash =
      name.find_first_not_of(is_shard ? "0123456789." : "abcdefghijklmnopqrstuvwxyz");
  if (dash == std::string_view::npos || dash < (is_shard ? 6U : 1U) || name[dash] != '-') {
    return false;
  }
  name.remove_prefix(dash + 1);
  if (std::min(name.find_first_not_of("0123456789abcdef"), name.size()) != 16) return false;
  return name.size() == 16 ||
         (name[16] == '-' && name.find_first_not_of("0123456789", 17) == std::string_view::npos);
}

bool is_side_file_name(std::string_view name) { return name.ends_with(kSideFileSuffix); }

std::vector<std::string> listed_names(const Metadata& manifest) {
  std::vector<std::string> names;
  names.reserve(manifest.shards.size());
  for (const ShardEntry& shard : manifest.shards) names.push_back(shard.name);
  for (const ShardEntry& file : manifest.side_files()) names.push_back(file.name);
  return names;
}

std::filesystem::path unnamed_file(const DirectoryLock& lock) {
  return lock.directory() / "new shard";
}

PendingListedFile::PendingListedFile(const DirectoryLock& lock)
    : PendingFile(unnamed_file(lock), lock.name().string()) {
  copy_access(lock.directory() / kManifestName, file());
}

NewFiles::~NewFiles() {
  if (names_.empty() || !lock_.is_owner()) return;
  try {
    std::erase_if(names_,
                  [&](const std::string& name) { return !try_remove(lock_.directory() / name); });
    lock_.exclusively([&] { forget_unused(lock_.file(), names_); });
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): `clean` forgets them too.
  }
}

std::string NewFiles::add(PendingFile& file, const FileName& name) {
  for (int attempt = 0;; ++attempt) {
    const std::string whole = fmt::format(
        "{}{}{}", name.stem, attempt == 0 ? "" : fmt::format("-{}", attempt), name.suffix);
    if (kind_of(lock_.directory() / whole) != PathKind::missing) continue;
    // The note comes first, so that no kill leaves a file without one.
    note_unused(lock_.file(), {&whole, 1});
    if (file.publish_as_new(whole)) return names_.emplace_back(whole);
    forget_unused(lock_.file(), {&whole, 1});
  }
}

UnlistedFiles find_unlisted(const std::filesystem::path& directory, const Metadata& manifest,
                            const LockNotes& notes) {
  const std::vector<std::string> listed = listed_names(manifest);
  const std::unordered_set<std::string_view> used(listed.begin(), listed.end());
  UnlistedFiles files;
  for (std::string& name : list_directory(directory)) {
    if (used.contains(name) || !(is_listable_name(name) || is_temporary_name(name))) continue;
    const bool is_leftover = is_temporary_name(name) || notes.unused.contains(name);
    (is_leftover ? files.leftovers : files.strangers).push_back(std::move(name));
  }
  return files;
}

}  // namespace spmap::detail
