#pragma once

// The members of an .npz file. npz.cpp chooses among them, and npz_sparse.cpp reads those that make
// up a sparse tensor.

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "convert/binary/npy.hpp"
#include "convert/binary/zip.hpp"

namespace spmap::detail {

/// The keys of the members that describe another. They follow that member's key and a slash, or for
/// the tensor stand alone. An entry's name follows kNpzColumnData.
inline constexpr const char* kNpzColumnNames = "column_names";
inline constexpr const char* kNpzCategoryNames = "category_names";
inline constexpr const char* kNpzColumnData = "column_data/";
/// Whether `key` is one of those, of any member.
bool is_annotation_key(const std::string& key);

/// The members of an .npz file, by NumPy's keys (without ".npy"). Several can be read at once, and
/// the archive must outlive them. A member's CRC is checked when it is read to its end.
class NpzArchive {
 public:
  explicit NpzArchive(const Input& input);

  const ErrorPlace& place() const noexcept { return place_; }
  ErrorPlace place_of(const std::string& key) const;
  /// Sorted.
  std::vector<std::string> keys() const;
  bool contains(const std::string& key) const { return members_.contains(key); }
  /// False for a missing member, and for a file in the archive that is no array.
  bool is_array(const std::string& key) const;

  /// Counts the member as used. A missing one is an error that lists the others.
  NpyArray open(const std::string& key);
  NpyHeader header(const std::string& key) const { return read_member(key).header(); }
  void mark_used(const std::string& key) { used_.insert(key); }
  bool is_used(const std::string& key) const { return used_.contains(key); }
  std::vector<std::string> unused_keys() const;

 private:
  NpyArray read_member(const std::string& key) const;

  ErrorPlace place_;
  File file_;
  std::map<std::string, ZipMember> members_;
  std::set<std::string> used_;
};

/// The members of an .npz file that make up one sparse tensor: those whose keys have one prefix.
struct SparseMembers {
  NpzArchive& archive;
  std::string prefix;
  /// "csr", "csc", "gcxs", "bsr", "coo" or "dia".
  std::string format{};
  /// A matrix without a shape member has kAnySize where nothing tells a size.
  Shape shape{};

  bool has(const char* name) const { return archive.contains(prefix + name); }
  /// An error unless the member has this rank.
  NpyArray open(const char* name, std::size_t rank) const;
  /// A member with at most one number for each axis.
  std::vector<std::int64_t> read_short_list(const char* name) const;
  /// The plan of the tensor alone.
  ImportPlan plan(const NpyArray& data, bool unordered) const;
};

/// The prefixes under which the archive holds a sparse tensor.
std::vector<std::string> sparse_prefixes(const NpzArchive& archive);
/// Reads the format and the shape, or works them out.
SparseMembers describe_sparse(NpzArchive& archive, const std::string& prefix, ImportSink& sink);

/// Passes the tensor to `sink`, from begin() to finish().
void import_sparse_members(const SparseMembers& members, ArraySink& sink);

}  // namespace spmap::detail
