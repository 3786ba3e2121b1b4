#include "io/access.hpp"

#include <linux/limits.h>
#include <linux/posix_acl.h>
#include <linux/posix_acl_xattr.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include "core/fail.hpp"
#include "io/system_calls.hpp"

namespace spmap::detail {
namespace {

constexpr const char* kAclAttribute = "system.posix_acl_access";

std::optional<struct stat> status_of(const std::filesystem::path& path, const File& for_file) {
  struct stat status {};
  if (uninterrupted([&] { return system_calls().stat(path.c_str(), &status); }) == 0) return status;
  if (errno != ENOENT) fail_system(for_file.name(), "keep its permissions", errno);
  return std::nullopt;
}

/// An entry of an ACL, as Linux stores it after a version number.
struct AclEntry {
  std::uint16_t tag;
  std::uint16_t rights;
  std::uint32_t id = ACL_UNDEFINED_ID;
};
using Acl = std::vector<AclEntry>;

/// Empty if the file has none beyond its mode.
Acl acl_of(const std::filesystem::path& path) {
  constexpr std::size_t kStart = sizeof(posix_acl_xattr_header);
  std::string bytes(XATTR_SIZE_MAX, '\0');
  const ssize_t size = getxattr(path.c_str(), kAclAttribute, bytes.data(), bytes.size());
  Acl acl(size > 0 ? (size - kStart) / sizeof(AclEntry) : 0);
  bytes.copy(reinterpret_cast<char*>(acl.data()), acl.size() * sizeof(AclEntry), kStart);
  return acl;
}

bool set_acl(const File& file, Acl acl) {
  std::ranges::sort(acl, {}, [](const AclEntry& entry) { return std::pair(entry.tag, entry.id); });
  const posix_acl_xattr_header header{POSIX_ACL_XATTR_VERSION};
  std::string bytes(reinterpret_cast<const char*>(&header), sizeof header);
  bytes.append(reinterpret_cast<const char*>(acl.data()), acl.size() * sizeof(AclEntry));
  return fsetxattr(file.descriptor(), kAclAttribute, bytes.data(), bytes.size(), 0) == 0;
}

/// Gives the rights of the old owner or group, `tag`, to an entry that names it.
void keep_by_name(Acl& acl, std::uint16_t tag, std::uint16_t named_tag, std::uint32_t id) {
  const std::uint16_t rights = std::ranges::find(acl, tag, &AclEntry::tag)->rights;
  std::erase_if(acl,
                [&](const AclEntry& entry) { return entry.tag == named_tag && entry.id == id; });
  acl.push_back({named_tag, rights, id});
}

void apply_access(const std::filesystem::path& model, const struct stat& status, mode_t mode,
                  const File& file) {
  // Only root can give a file away, but an owner can give it to any of their own groups.
  const bool has_owner = fchown(file.descriptor(), status.st_uid, -1) == 0;
  const bool has_group = fchown(file.descriptor(), -1, status.st_gid) == 0;
  const auto rights_at = [&](unsigned shift) {
    return static_cast<std::uint16_t>(mode >> shift & 7U);
  };
  Acl acl = acl_of(model);
  // Without an ACL, a former owner is taken to be in the group.
  const bool needs_names = !has_group && rights_at(3) != rights_at(0);
  if (acl.empty() && needs_names) {
    acl = {{ACL_USER_OBJ, rights_at(6)},
           {ACL_GROUP_OBJ, rights_at(3)},
           {ACL_MASK, rights_at(3)},
           {ACL_OTHER, rights_at(0)}};
  }
  if (!acl.empty() && !has_owner) keep_by_name(acl, ACL_USER_OBJ, ACL_USER, status.st_uid);
  if (!acl.empty() && !has_group) {
    keep_by_name(acl, ACL_GROUP_OBJ, ACL_GROUP, status.st_gid);
    std::ranges::find(acl, ACL_GROUP_OBJ, &AclEntry::tag)->rights = rights_at(0);
  }
  if (acl.empty() || !set_acl(file, acl)) {
    fremovexattr(file.descriptor(), kAclAttribute);  // It may have inherited the directory's.
    // Under an ACL the group's bits are a mask, which must not become the group's rights.
    if (!acl.empty()) mode &= ~S_IRWXG | (mode & S_IRWXO) << 3U;
  }
  if (uninterrupted([&] { return system_calls().fchmod(file.descriptor(), mode); }) != 0 &&
      errno != EPERM && errno != EOPNOTSUPP && errno != ENOSYS) {
    fail_system(file.name(), "keep its permissions", errno);
  }
}

}  // namespace

bool copy_access(const std::filesystem::path& model, const File& file) {
  const auto status = status_of(model, file);
  if (status) apply_access(model, *status, status->st_mode & 0777U, file);
  return status.has_value();
}

void share_with_writers_of(const std::filesystem::path& directory, const File& file) {
  const auto status = status_of(directory, file);
  if (!status) return;
  // In a sticky directory, such as /tmp, others cannot replace the manifest.
  const mode_t writers = (status->st_mode & S_ISVTX) != 0 ? 0U : status->st_mode & 0022U;
  if (writers == 0) return;
  apply_access(directory, *status, 0600U | writers | writers << 1U | (status->st_mode & 0044U),
               file);
}

}  // namespace spmap::detail
