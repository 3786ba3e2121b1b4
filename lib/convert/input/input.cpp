// Opens files and pipes as streams. A pipe is copied as it is read, so that it can be read again.

#include "convert/input/input.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <optional>
#include <utility>
#include <vector>

#include "convert/input/places.hpp"
#include "convert/input/remote_input.hpp"
#include "core/fail.hpp"
#include "io/pending_file.hpp"
#include "remote/scope.hpp"
#include "spmap/progress.hpp"
#include "write/spill.hpp"

namespace spmap::detail {
namespace {

class FileSource final : public ByteSource {
 public:
  explicit FileSource(File file)
      : file_(std::move(file)), size_bytes_(file_.regular_size().value_or(0)) {}

  std::size_t read_some(std::span<char> into) override {
    const std::size_t count = file_.read_some(std::as_writable_bytes(into));
    offset_ += count;
    ProgressScope::report({"reading", offset_, size_bytes_});
    return count;
  }

 private:
  File file_;
  std::uint64_t size_bytes_;
  std::uint64_t offset_ = 0;
};

File standard_input(const std::string& name) {
  const int descriptor = ::fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0);
  if (descriptor < 0) fail_system(name, "open", errno);
  return {descriptor, name};
}

}  // namespace

InputStream::InputStream(std::unique_ptr<ByteSource> source, ErrorPlace place)
    : source_(std::move(source)), place_(std::move(place)) {}

InputStream InputStream::open(const std::filesystem::path& path) {
  return Input(path, {}).open_last();
}

std::string_view InputStream::peek(std::size_t count) {
  // In steps, so that a large count costs only as much memory as the stream has bytes.
  constexpr std::size_t kStepBytes = std::size_t{256} << 10;
  if (ahead_.size() - ahead_start_ < count) ahead_.erase(0, std::exchange(ahead_start_, 0));
  while (ahead_.size() - ahead_start_ < count) {
    const std::size_t held = ahead_.size();
    ahead_.resize(held + std::clamp(count - held, min_step_bytes_, kStepBytes));
    ahead_.resize(held + source_->read_some(std::span(ahead_).subspan(held)));
    if (ahead_.size() == held) break;
  }
  return std::string_view(ahead_).substr(ahead_start_, count);
}

std::size_t InputStream::read_some(std::span<char> into) {
  if (into.empty()) return 0;
  if (ahead_start_ == ahead_.size()) return source_->read_some(into);
  const std::size_t count = ahead_.copy(into.data(), into.size(), ahead_start_);
  ahead_start_ += count;
  if (ahead_start_ == ahead_.size()) {
    std::string().swap(ahead_);
    ahead_start_ = 0;
  }
  return count;
}

std::size_t InputStream::read(std::span<char> into) {
  std::size_t filled = 0;
  while (const std::size_t count = read_some(into.subspan(filled))) filled += count;
  return filled;
}

/// A source that can be read only once, and what has been read from it.
class Input::Pipe {
 public:
  class Reader;

  Pipe(std::optional<File> file, std::filesystem::path target)
      : file_(std::move(file)), seen_(std::move(target)) {}

  void remember(std::span<const char> bytes) { seen_.append(std::as_bytes(bytes)); }

  std::size_t read_at(std::uint64_t offset, std::span<char> into, bool keep) {
    if (offset < seen_.size_bytes()) {
      into = into.first(std::min<std::uint64_t>(into.size(), seen_.size_bytes() - offset));
      seen_.read(offset, std::as_writable_bytes(into));
      return into.size();
    }
    const std::size_t count = file_ ? file_->read_some(std::as_writable_bytes(into)) : 0;
    if (count == 0) file_.reset();  // A terminal would wait for more.
    if (keep) remember(into.first(count));
    return count;
  }

 private:
  std::optional<File> file_;
  SpillFile seen_;
};

class Input::Pipe::Reader final : public ByteSource {
 public:
  Reader(std::shared_ptr<Pipe> pipe, bool keep) : pipe_(std::move(pipe)), keep_(keep) {}

  std::size_t read_some(std::span<char> into) override {
    const std::size_t count = pipe_->read_at(offset_, into, keep_);
    offset_ += count;
    ProgressScope::report({"reading", offset_, 0});
    return count;
  }

 private:
  std::shared_ptr<Pipe> pipe_;
  bool keep_;
  std::uint64_t offset_ = 0;
};

Input::Input(std::filesystem::path path, std::filesystem::path target)
    : path_(std::move(path)), target_(std::move(target)) {
  if (path_ == "-") {
    name_ = "standard input";
    pipe_ = std::make_shared<Pipe>(standard_input(name_), target_);
    return;
  }
  name_ = path_.string();
  kind_ = kind_of_place(path_);
  if (kind_ == PathKind::missing) fail_system(name_, "open", ENOENT);
  if (kind_ == PathKind::other) {
    pipe_ = std::make_shared<Pipe>(File::open(path_, O_RDONLY), target_);
  } else if (is_regular_file() && is_url(path_)) {
    remote_ = std::make_shared<RemoteInput>(name_, target_);
  }
}

Input Input::of_bytes(std::string_view bytes, std::string name) {
  Input input;
  input.name_ = std::move(name);
  input.pipe_ = std::make_shared<Pipe>(std::nullopt, std::filesystem::path());
  input.pipe_->remember(bytes);
  return input;
}

InputStream Input::open_raw(bool last) const {
  if (is_directory()) fail_system(name_, "read", EISDIR);
  if (pipe_) return {std::make_unique<Pipe::Reader>(pipe_, !last), {.file = name_}};
  if (remote_) return {remote_->open(), {.file = name_}};
  return {std::make_unique<FileSource>(File::open(path_, O_RDONLY)), {.file = name_}};
}

InputStream Input::open() const { return decompressed(open_raw(false)); }

InputStream Input::open_last() const { return decompressed(open_raw(true)); }

bool Input::is_plain_file() const {
  if (!is_regular_file()) return false;
  InputStream stream = open_raw(false);
  return !is_compressed(stream);
}

File Input::open_seekable() const {
  if (is_plain_file()) return remote_ ? remote_->open_seekable() : File::open(path_, O_RDONLY);
  File copy = make_scratch_file(target_.empty() ? std::filesystem::temp_directory_path() / "input"
                                                : target_);
  InputStream stream = open();
  std::vector<std::byte> buffer(std::size_t{1} << 20);
  std::uint64_t offset = 0;
  while (const std::size_t count = stream.read(buffer)) {
    copy.write_at(offset, std::span(buffer).first(count));
    offset += count;
  }
  return copy;
}

void Input::release() const noexcept {
  if (remote_) remote_->release();
}

}  // namespace spmap::detail
