// The first byte of the file is a line feed once there has been a commit. Each note after it is a
// line feed, "+" or "-", and a name.

#include "dataset/lock_notes.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <tuple>

#include "io/directory_lock.hpp"
#include "spmap/error.hpp"

namespace spmap::detail {
namespace {

void append_notes(const File& lock_file, char sign, std::span<const std::string> names) {
  std::string notes;
  for (const std::string& name : names) notes.append({'\n', sign}).append(name);
  if (notes.empty()) return;
  lock_file.write_at(std::max<std::uint64_t>(lock_file.regular_size().value_or(0), 1),
                     std::as_bytes(std::span(notes)));
}

}  // namespace

LockNotes LockNotes::read(const File& lock_file) {
  std::string text(lock_file.regular_size().value_or(0), '\0');
  lock_file.read_at(0, std::as_writable_bytes(std::span(text)));
  LockNotes notes{.has_had_commit = text.starts_with('\n')};
  for (std::size_t start = 2; start < text.size();) {
    const std::size_t end = std::min(text.find('\n', start), text.size());
    const std::string name = text.substr(start + 1, std::max(end, start + 1) - start - 1);
    if (text[start] == '+') notes.unused.insert(name);
    if (text[start] == '-') notes.unused.erase(name);
    start = end + 1;
  }
  return notes;
}

LockNotes LockNotes::read_in(const std::filesystem::path& directory) {
  const auto file =
      File::try_open(directory / kLockName, O_RDONLY | O_NONBLOCK, directory / kLockName);
  try {
    return file ? read(*file) : LockNotes();
  } catch (const Error& error) {
    // Without the lock, a commit may shorten the file while it is read.
    if (error.code() != ErrorCode::corrupt) throw;
    return read_in(directory);
  }
}

void note_unused(const File& lock_file, std::span<const std::string> names) {
  append_notes(lock_file, '+', names);
}

void forget_unused(const File& lock_file, std::span<const std::string> names) {
  append_notes(lock_file, '-', names);
  const LockNotes notes = LockNotes::read(lock_file);
  // If this fails, the notes only take some room.
  if (notes.unused.empty())
    std::ignore = ftruncate(lock_file.descriptor(), notes.has_had_commit ? 1 : 0);
}

void note_commit(const File& lock_file) {
  lock_file.write_at(0, std::as_bytes(std::span("\n", 1)));
}

}  // namespace spmap::detail
