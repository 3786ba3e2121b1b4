#include "dataset/directory_files.hpp"

#include <algorithm>
#include <random>
#include <unordered_set>

#include "core/fail.hpp"
#include "dataset/manifest.hpp"
#include "io/access.hpp"
#include "remote/object_store.hpp"

namespace spmap::detail {
namespace {

constexpr std::string_view kShardSuffix = ".spmap";
constexpr std::string_view kSideFileSuffix = ".side";

constexpr std::size_t kWriterDigits = 12;

std::string random_writer_digits() {
  std::random_device random;
  return fmt::format("{:06}{:06}", random() % 1'000'000, random() % 1'000'000);
}

/// The mark for the files whose last part begins with `digits`.
std::string mark_name(std::string_view digits) {
  return fmt::format(".spmap-{}.tmp", digits.substr(0, kWriterDigits));
}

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
    : PendingFile(Unpublished(), unnamed_file(lock), lock.name().string()) {
  if (lock.store() == nullptr) copy_access(lock.directory() / kManifestName, file());
}

NewFiles::~NewFiles() {
  if ((names_.empty() && mark_url_.empty()) || !lock_.is_owner()) return;
  try {
    if (lock_.store() != nullptr) {
      remove_uploads();
      return;
    }
    std::erase_if(names_,
                  [&](const std::string& name) { return !try_remove(lock_.directory() / name); });
    lock_.exclusively([&] { forget_unused(lock_.file(), names_); });
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): `clean` forgets them too.
  }
}

std::string NewFiles::add(PendingFile& file, const FileName& name) {
  if (lock_.store() != nullptr) return upload(file, name);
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

void NewFiles::keep_only(std::span<const std::string> listed) {
  std::erase_if(names_,
                [&](const std::string& name) { return std::ranges::count(listed, name) != 0; });
}

void NewFiles::mark_job() {
  const std::string digits = lock_.store()->job_digits();
  if (!wants_mark_ || digits.empty()) return;
  upload_mark(digits);
  mark_stays_ = true;
}

std::string NewFiles::upload(const PendingFile& file, const FileName& name) {
  if (digits_.empty()) digits_ = lock_.store()->job_digits() + random_writer_digits();
  if (wants_mark_ && mark_url_.empty()) upload_mark(digits_);
  std::string whole = fmt::format("{}-{}{}", name.stem, digits_, name.suffix);
  // A commit that is tried again brings the same side files.
  if (name.suffix == kSideFileSuffix && std::ranges::count(names_, whole) != 0) return whole;
  names_.push_back(whole);  // An upload that fails may still have taken effect.
  lock_.store()->upload(file.current_path(), lock_.directory() / whole);
  return whole;
}

void NewFiles::upload_mark(const std::string& digits) {
  mark_url_ = lock_.directory() / mark_name(digits);
  lock_.store()->upload(PendingListedFile(lock_).current_path(), mark_url_);
}

void NewFiles::remove_uploads() {
  if (lock_.may_have_committed()) return;
  std::vector<std::string> urls;
  urls.reserve(names_.size());
  for (const std::string& name : names_) urls.push_back(lock_.directory() / name);
  if (!urls.empty()) lock_.store()->remove(urls);
  if (!mark_url_.empty() && !mark_stays_) lock_.store()->remove({mark_url_});
}

std::vector<std::string> without_marked_files(std::vector<std::string> names) {
  const std::unordered_set<std::string> all(names.begin(), names.end());
  std::erase_if(names, [&](std::string_view name) {
    return !is_listable_name(name) || all.contains(mark_name(name.substr(name.rfind('-') + 1)));
  });
  std::ranges::sort(names);
  return names;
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
