#pragma once

#include <gtest/gtest.h>

#include <filesystem>
#include <ostream>
#include <tuple>

#include "spmap/dataset.hpp"
#include "spmap/writer.hpp"
#include "support/errors.hpp"
#include "support/files.hpp"
#include "support/random.hpp"
#include "support/reference.hpp"

namespace spmap {

inline std::ostream& operator<<(std::ostream& out, Encoding encoding) {
  return out << name_of(encoding);
}
inline std::ostream& operator<<(std::ostream& out, Io io) {
  constexpr const char* kNames[] = {"mmap", "pread", "direct", "automatic"};
  return out << kNames[static_cast<int>(io)];
}
inline std::ostream& operator<<(std::ostream& out, DType dtype) { return out << name_of(dtype); }

}  // namespace spmap

namespace spmap::test {

inline Batch read_all(const Dataset& data) { return data.gather(range(0, data.size())); }

/// A test with a directory of its own, a `path` in it that does not exist yet, and seeded data.
class FileTest : public testing::Test {
 protected:
  TempDir directory;
  std::filesystem::path path = directory / "data.spmap";
  Random random{1};
};

/// A FileTest that runs for each encoding and each way of reading; see FOR_EACH_STORAGE.
class StorageTest : public FileTest, public testing::WithParamInterface<std::tuple<Encoding, Io>> {
 protected:
  static Encoding encoding() { return std::get<Encoding>(GetParam()); }
  static Io io() { return std::get<Io>(GetParam()); }

  /// Saves to `path` and opens it.
  Dataset stored(const Batch& batch, WriteOptions options = {}) {
    options.encoding = encoding();
    options.sync = false;
    save(path, batch, options);
    return reopen();
  }
  Field stored_field(const Tensor& tensor, const WriteOptions& options = {}) {
    return stored(Batch{{"x", tensor}}, options)["x"];
  }
  Dataset reopen() const { return open(path, {.io = io()}); }
};

}  // namespace spmap::test

#define FOR_EACH_STORAGE(suite)                                                                 \
  INSTANTIATE_TEST_SUITE_P(, suite,                                                             \
                           testing::Combine(testing::Values(Encoding::plain, Encoding::packed), \
                                            testing::Values(Io::mmap, Io::pread, Io::direct)),  \
                           [](const auto& info) {                                               \
                             return testing::PrintToString(std::get<0>(info.param)) + "_" +     \
                                    testing::PrintToString(std::get<1>(info.param));            \
                           })
