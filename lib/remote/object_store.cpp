#include "remote/object_store.hpp"

#include "core/fail.hpp"
#include "remote/scope.hpp"

namespace spmap::detail {
namespace {

[[noreturn]] void refuse_to_write(const std::string& url) {
  fail(ErrorCode::invalid_argument, {.file = url},
       "cannot write to a URL; write to a local path, and copy the result. A local folder of this "
       "name needs ./ before it");
}

[[noreturn]] void refuse_whole_objects(const std::string& url) {
  fail(ErrorCode::invalid_argument, {.file = url}, "its store only reads ranges");
}

}  // namespace

std::shared_ptr<ObjectStore> ObjectStore::current(const std::filesystem::path& url) {
  const RemoteOptions* options = RemoteScope::current();
  auto store =
      options == nullptr ? nullptr : std::dynamic_pointer_cast<ObjectStore>(options->store);
  if (!store) refuse_to_write(url);
  return store;
}

PathKind ObjectStore::kind_of(const std::string& url) { refuse_whole_objects(url); }
std::vector<FolderEntry> ObjectStore::list(const std::string& url) { refuse_whole_objects(url); }
void ObjectStore::download(const std::string& url, const std::filesystem::path& /*file*/) {
  refuse_whole_objects(url);
}
std::optional<ObjectVersion> ObjectStore::read_version(const std::string& url,
                                                       std::size_t /*size_bytes*/) {
  refuse_whole_objects(url);
}
void ObjectStore::require_writable(const std::string& url) { refuse_to_write(url); }
void ObjectStore::upload(const std::filesystem::path& /*file*/, const std::string& url) {
  refuse_to_write(url);
}
std::string ObjectStore::probe_conditions(const std::string& url, bool /*any_size*/) {
  refuse_to_write(url);
}
bool ObjectStore::upload_if(const std::filesystem::path& /*file*/, const std::string& url,
                            const std::string& /*tag*/) {
  refuse_to_write(url);
}
void ObjectStore::remove(std::span<const std::string> /*urls*/) {}

void publish_object(const std::filesystem::path& file, const std::filesystem::path& url) {
  ObjectStore::current(url)->upload(file, url);
}

}  // namespace spmap::detail
