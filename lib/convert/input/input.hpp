#pragma once

// The bytes that an importer reads. An Input is a file or a folder, local or at a URL, or a pipe.
// Opening it gives an InputStream, which is decompressed if it needs to be.

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "io/file.hpp"
#include "spmap/dataset.hpp"
#include "spmap/error.hpp"

namespace spmap::detail {

class RemoteInput;

/// Bytes in order: a file, or a decoder over another source.
class ByteSource {
 public:
  virtual ~ByteSource() = default;
  /// Returns how many bytes it read, which may be fewer than fit. It returns 0 only at the end.
  virtual std::size_t read_some(std::span<char> into) = 0;
};

/// Reads a source from start to end, and can look ahead.
class InputStream final : public ByteSource {
 public:
  /// `place` is the file, and the part of it if the stream is not all of it.
  InputStream(std::unique_ptr<ByteSource> source, ErrorPlace place);

  /// Opens a file that belongs to an input, such as a list of names. It is decompressed too.
  static InputStream open(const std::filesystem::path& path);

  const ErrorPlace& place() const noexcept { return place_; }
  const std::string& name() const noexcept { return place_.file; }

  /// The next `count` bytes, or all that remain, without consuming them. Valid until the next call.
  std::string_view peek(std::size_t count);
  /// Consumes bytes that peek() has returned.
  void skip(std::size_t count) noexcept { ahead_start_ += count; }
  /// Makes peek() read in large steps, for a caller that takes a few bytes at a time.
  void read_ahead() noexcept { min_step_bytes_ = std::size_t{128} << 10; }

  /// Fills `into` unless the stream ends first. Returns the count.
  std::size_t read(std::span<char> into);
  std::size_t read(std::span<std::byte> into) {
    return read(std::span(reinterpret_cast<char*>(into.data()), into.size()));
  }
  std::size_t read_some(std::span<char> into) override;

 private:
  std::unique_ptr<ByteSource> source_;
  ErrorPlace place_;
  std::string ahead_;
  std::size_t ahead_start_ = 0;
  std::size_t min_step_bytes_ = 0;
};

/// Whether the stream starts as gzip, bzip2, xz or zstd data does.
bool is_compressed(InputStream& stream);

/// `stream`, decoded if is_compressed(). Members may follow one another, and zeros may pad them.
/// Reading data that is cut off, damaged or followed by other bytes is an error (format). Checksums
/// stand at the end, so read until nothing is left.
InputStream decompressed(InputStream stream);

/// What surrounds deflate data: nothing in a zip member, and zlib's frame in some TFRecord files.
enum class DeflateFrame : std::uint8_t { none, zlib };

/// As decompressed(), for the deflate data that its first bytes do not identify.
InputStream inflated(InputStream stream, DeflateFrame frame);

/// One input of a conversion: a file, a directory, a pipe, bytes in memory or open data. It holds
/// no descriptor of a local regular file, so there may be thousands.
class Input {
 public:
  /// "-" is standard input. Scratch files go beside `target`.
  Input(std::filesystem::path path, std::filesystem::path target);
  /// Open data, which has no bytes to read.
  Input(Dataset data, std::string name) : name_(std::move(name)), data_(std::move(data)) {}
  /// For tests and fuzzers.
  static Input of_bytes(std::string_view bytes, std::string name = "memory");

  /// Empty for bytes in memory. It may be a URL, so look around it through places.hpp.
  const std::filesystem::path& path() const noexcept { return path_; }
  /// Scratch files go beside it.
  const std::filesystem::path& target() const noexcept { return target_; }
  /// For ErrorPlace::file: the path as it was given, or "standard input".
  const std::string& name() const noexcept { return name_; }
  const std::optional<Dataset>& data() const noexcept { return data_; }
  bool is_directory() const noexcept { return kind_ == PathKind::directory; }
  bool is_regular_file() const noexcept { return kind_ == PathKind::regular; }
  /// A regular file that is not compressed.
  bool is_plain_file() const;

  /// The content from its start, decompressed. Reading it reports progress. So that a pipe can be
  /// opened again, what is read from it is copied to a scratch file.
  InputStream open() const;
  /// As open(), with the promise not to open it again, which saves that copy.
  InputStream open_last() const;
  /// The content for random access. Unless it is a local plain file, it is copied to a scratch
  /// file.
  File open_seekable() const;
  /// Frees what has been downloaded of it. It can still be opened.
  void release() const noexcept;

 private:
  class Pipe;
  Input() = default;
  InputStream open_raw(bool last) const;

  std::filesystem::path path_;
  std::filesystem::path target_;
  std::string name_;
  PathKind kind_ = PathKind::other;
  std::shared_ptr<Pipe> pipe_;
  std::shared_ptr<RemoteInput> remote_;
  std::optional<Dataset> data_;
};

}  // namespace spmap::detail
