#pragma once

// One open spmap file: its header and metadata, its blocks, and where each field's samples lie.

#include <atomic>
#include <deque>
#include <filesystem>
#include <memory>
#include <vector>

#include "layout/metadata.hpp"
#include "read/fetch.hpp"
#include "spmap/error.hpp"

namespace spmap::detail {

/// How a sample is stored.
enum class Form : std::uint8_t { values_only, int32_indices, int64_indices, packed };

/// Where samples lie, in the units that pointers count: entries, items, bytes of records, or for a
/// dense field, samples.
struct Extent {
  std::uint64_t first;
  std::uint64_t size;
};

/// One field of one open file. Its errors leave the place to the caller.
struct alignas(64) FieldReader {
  // The first cache line has all that a lookup needs once the field is ready.
  const std::byte* mapped_pointers = nullptr;
  const std::byte* mapped_indices = nullptr;
  const std::byte* mapped_values = nullptr;
  std::uint64_t pointer_end = 0;  ///< What the last pointer must be.
  std::uint64_t unit_bytes = 0;   ///< Of `values`.
  std::uint8_t pointer_bytes = 0;
  std::uint8_t index_bytes = 0;
  Form form = Form::values_only;
  mutable bool known_ready = false;

  const Block* pointers = nullptr;  ///< Null if dense.
  const Block* indices = nullptr;   ///< Null unless sparse and plain.
  const Block* values = nullptr;
  const FieldInfo* info = nullptr;

  /// Whether all its blocks are mapped, with nothing left to verify.
  bool is_ready() const noexcept {
    const std::atomic_ref known(known_ready);
    if (known.load(std::memory_order_relaxed)) [[likely]]
      return true;
    const bool ready = values->is_ready() && (indices == nullptr || indices->is_ready()) &&
                       (pointers == nullptr || pointers->is_ready());
    if (ready) known.store(true, std::memory_order_relaxed);
    return ready;
  }

  /// The extent between two stored pointers, checked against the size of the blocks.
  Extent extent_between(const std::byte* first_pointer, const std::byte* end_pointer) const {
    const auto first = static_cast<std::uint64_t>(pointer_in(first_pointer));
    const auto end = static_cast<std::uint64_t>(pointer_in(end_pointer));
    if (first > end || end > pointer_end) refuse_pointers(first, end);
    return {first, end - first};
  }
  /// Fetches the extent of samples `first` to `end`, without a look at the pointers between them.
  Extent extent_of(std::int64_t first, std::int64_t end) const;

  /// Calls `take(block, offset, size_bytes)` for the pointers of samples `first` to `end`, if any.
  template <class Take>
  void for_pointers(std::int64_t first, std::int64_t end, const Take& take) const {
    if (pointers == nullptr) return;
    take(*pointers, static_cast<std::uint64_t>(first) * pointer_bytes,
         static_cast<std::uint64_t>(end - first + 1) * pointer_bytes);
  }
  /// The same for the indices, if any, and the values in an extent.
  template <class Take>
  void for_entries(Extent extent, const Take& take) const {
    if (indices != nullptr) take(*indices, extent.first * index_bytes, extent.size * index_bytes);
    take(*values, extent.first * unit_bytes, extent.size * unit_bytes);
  }

  /// The file and the field, and this sample.
  ErrorPlace place(std::optional<std::int64_t> sample = std::nullopt) const {
    return {values->source().name(), info->schema.name, sample};
  }

 private:
  std::int64_t pointer_in(const std::byte* stored) const noexcept {
    if (pointer_bytes == 4) return *reinterpret_cast<const std::int32_t*>(stored);
    return *reinterpret_cast<const std::int64_t*>(stored);
  }
  [[noreturn]] void refuse_pointers(std::uint64_t first, std::uint64_t end) const;
};

/// Opening reads and checks the header and the metadata, and no sample. Safe on any thread.
class FileReader {
 public:
  /// Errors call the file `name`. Within a RemoteScope, the path may be a URL.
  FileReader(const std::filesystem::path& path, std::string name, const Source::Access& access,
             bool verify);
  /// The source may go on after the file's end.
  FileReader(std::shared_ptr<const Source> source, bool verify);
  /// What the source has after the file's end counts as a tail.
  FileReader(std::shared_ptr<const Source> source, bool allows_tail, bool verify);
  FileReader(const FileReader&) = delete;
  FileReader& operator=(const FileReader&) = delete;

  /// A second reader of the same source, which verifies every piece anew. It reads a remote file
  /// from the store, and not from the cache.
  std::shared_ptr<const FileReader> reopen_unverified() const;
  /// A second reader of the same file, which reads past the page cache where it can.
  std::unique_ptr<const FileReader> reopen_direct() const;
  /// An error (corrupt) if the file goes on after its end. A buffer may.
  void require_no_tail() const;

  const Source& source() const noexcept { return *source_; }
  const std::string& name() const noexcept { return source_->name(); }
  const Header& header() const noexcept { return header_; }
  const Metadata& metadata() const noexcept { return metadata_; }
  const Block& block(BlockNumber number) const { return blocks_[static_cast<std::size_t>(number)]; }
  /// The field must exist, and the file must not be a manifest.
  const FieldReader& field(std::string_view name) const;

  /// Empty for kNoBlock.
  Names read_names(const FieldInfo& field, BlockNumber number) const;
  FieldNames read_names(const FieldInfo& field) const;

 private:
  void read_metadata(const Source& source);
  void find_tail(bool is_allowed);
  void set_up_blocks(bool verify);
  std::unique_ptr<const FileReader> reopen(std::shared_ptr<const Source> source, bool verify) const;
  FieldReader make_field_reader(const FieldInfo& info) const;

  std::shared_ptr<const Source> source_;
  Header header_;
  std::uint64_t tail_bytes_ = 0;
  Metadata metadata_;
  std::shared_ptr<std::uint64_t> verified_bits_;
  bool verifies_ = false;
  HeldRanges held_;
  std::deque<Block> blocks_;
  std::vector<FieldReader> fields_;
};

}  // namespace spmap::detail
