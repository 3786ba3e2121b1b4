#include "convert/input/remote_input.hpp"

#include <fcntl.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <functional>
#include <utility>

#include "convert/input/places.hpp"
#include "core/fail.hpp"
#include "io/pending_file.hpp"
#include "spmap/progress.hpp"

namespace spmap::detail {
namespace {

/// Enough to find the format of nearly any input.
constexpr std::uint64_t kRemoteHeadBytes = std::uint64_t{256} << 10;
/// Each copy takes a descriptor, and there may be thousands of inputs. Past this many, a copy lasts
/// only as long as its reader.
constexpr int kMostKeptCopies = 64;

std::atomic<int> live_copies = 0;

}  // namespace

struct RemoteInput::Copy {
  explicit Copy(File scratch) : file(std::move(scratch)) { ++live_copies; }
  ~Copy() { --live_copies; }
  Copy(const Copy&) = delete;
  Copy& operator=(const Copy&) = delete;

  File file;
  std::uint64_t size_bytes = 0;
  bool is_whole = false;
};

class RemoteInput::Reader final : public ByteSource {
 public:
  explicit Reader(std::shared_ptr<RemoteInput> remote)
      : remote_(std::move(remote)), copy_(remote_->copy(/*whole=*/false)) {}

  std::size_t read_some(std::span<char> into) override {
    if (offset_ == copy_->size_bytes && !copy_->is_whole) copy_ = remote_->copy(/*whole=*/true);
    into = into.first(std::min<std::uint64_t>(into.size(), copy_->size_bytes - offset_));
    copy_->file.read_at(offset_, std::as_writable_bytes(into));
    offset_ += into.size();
    ProgressScope::report({"reading", offset_, copy_->is_whole ? copy_->size_bytes : 0});
    return into.size();
  }

 private:
  std::shared_ptr<RemoteInput> remote_;
  std::shared_ptr<const Copy> copy_;
  std::uint64_t offset_ = 0;
};

RemoteInput::RemoteInput(std::string url, std::filesystem::path target)
    : store_(store_for_input(url)), url_(std::move(url)), target_(std::move(target)) {
  if (target_.empty()) target_ = staging_folder() / "input";
}

std::unique_ptr<ByteSource> RemoteInput::open() {
  return std::make_unique<Reader>(shared_from_this());
}

File RemoteInput::open_seekable() {
  const std::shared_ptr<const Copy> all = copy(/*whole=*/true);
  const int descriptor = ::fcntl(all->file.descriptor(), F_DUPFD_CLOEXEC, 0);
  if (descriptor < 0) fail_system(url_, "open", errno);
  return {descriptor, url_};
}

std::shared_ptr<const RemoteInput::Copy> RemoteInput::copy(bool whole) {
  if (kept_ && (kept_->is_whole || !whole)) return kept_;
  const auto made = std::make_shared<Copy>(make_scratch_file(target_));
  const Downloaded got =
      store_->download(url_, made->file, whole ? std::nullopt : std::optional(kRemoteHeadBytes));
  made->size_bytes = made->file.regular_size().value_or(0);
  made->is_whole = got.is_whole;

  std::string head(std::min(made->size_bytes, kRemoteHeadBytes), '\0');
  made->file.read_at(0, std::as_writable_bytes(std::span(head)));
  const std::string version = fmt::format("{} {}", got.version, std::hash<std::string>()(head));
  if (version_.value_or(version) != version) {
    throw Error(ErrorCode::io, {.file = url_}, "it was replaced while it was being read", ESTALE);
  }
  version_ = version;
  if (kept_ || live_copies <= kMostKeptCopies) kept_ = made;
  return made;
}

}  // namespace spmap::detail
