#include "remote/object_store.hpp"

#include "core/fail.hpp"
#include "remote/scope.hpp"
#include "spmap/progress.hpp"

namespace spmap::detail {
namespace {

[[noreturn]] void refuse_to_write(const std::string& url) {
  fail(ErrorCode::invalid_argument, {.file = url},
       "cannot write to a URL; only the Python package and its command do, with spmap[remote]. A "
       "local folder of this name needs ./ before it");
}

[[noreturn]] void refuse_whole_objects(const std::string& url) {
  fail(ErrorCode::invalid_argument, {.file = url}, "its store only reads ranges");
}

bool is_folder(ObjectStore& store, const std::string& url) {
  return unless_denied([&] { return store.has_folder(url); });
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
bool ObjectStore::has_object(const std::string& url) { refuse_whole_objects(url); }
Downloaded ObjectStore::download(const std::string& url, const File& /*file*/,
                                 std::optional<std::uint64_t> /*most_bytes*/) {
  refuse_whole_objects(url);
}
void ObjectStore::download_folder(const std::string& url, const std::filesystem::path& /*folder*/) {
  refuse_whole_objects(url);
}
std::vector<std::optional<ObjectVersion>> ObjectStore::read_versions(
    const std::vector<std::string>& urls, std::size_t /*size_bytes*/) {
  refuse_whole_objects(urls.at(0));
}
bool ObjectStore::has_folder(const std::string& url) { refuse_whole_objects(url); }
void ObjectStore::require_writable(const std::string& url) { refuse_to_write(url); }
void ObjectStore::upload(const std::filesystem::path& /*file*/, const std::string& url) {
  refuse_to_write(url);
}
std::string ObjectStore::probe_conditions(const std::string& url, bool /*any_size*/) {
  refuse_to_write(url);
}
UploadAnswer ObjectStore::upload_if(const std::filesystem::path& /*file*/, const std::string& url,
                                    const std::string& /*tag*/) {
  refuse_to_write(url);
}
void ObjectStore::remove(const std::vector<std::string>& /*urls*/) {}

void require_place_for_file(ObjectStore& store, const std::string& url) {
  if (url.ends_with('/')) fail_system(url, "create", EISDIR);
  store.require_writable(url);
  if (is_folder(store, url)) fail_system(url, "replace", EISDIR);
}

// The writer of a dataset may begin during the upload. It looks for a file after its first upload,
// and this looks for a folder after its own, so one of the two sees the other.
void publish_object(ObjectStore& store, const std::filesystem::path& file, const std::string& url) {
  if (is_folder(store, url)) fail_system(url, "replace", EISDIR);
  const bool replaces = unless_denied([&] { return store.read_version(url, 1); }).has_value();
  CancelScope::check();
  store.upload(file, url);
  if (replaces) return;
  // MinIO does not list a folder that has the name of an object.
  const auto has_dataset = [&] { return store.read_version(url + "/MANIFEST", 1); };
  try {
    if (!is_folder(store, url) && !unless_denied(has_dataset)) return;
  } catch (const Error& error) {
    throw Error(error.code(), {.file = url},
                "it is written, but a dataset may have come to stand there too: " + error.cause(),
                error.system_error_number());
  }
  store.remove({url});
  fail_system(url, "replace", EISDIR);
}

}  // namespace spmap::detail
