#pragma once

// The Store that Python fills from fsspec. It holds no Python object, only the number of a Session
// (spmap/_remote/session.py), so any thread may use and destroy it without the GIL.

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "gil.hpp"
#include "remote/object_store.hpp"

namespace spmap::python {

class PythonStore final : public detail::ObjectStore {
 public:
  explicit PythonStore(std::uint64_t session) : session_(session) {}
  PythonStore(const PythonStore&) = delete;
  PythonStore& operator=(const PythonStore&) = delete;
  /// Tells the Python thread to close the session.
  ~PythonStore() override;

  /// Queues the request for the Python thread.
  void start_read(std::shared_ptr<RangeRequest> request) override;
  std::vector<std::string> expand(const std::string& url) override;

  // In downloads.cpp.
  detail::PathKind kind_of(const std::string& url) override;
  std::vector<detail::FolderEntry> list(const std::string& url) override;
  bool has_object(const std::string& url) override;
  detail::Downloaded download(const std::string& url, const detail::File& file,
                              std::optional<std::uint64_t> most_bytes) override;
  void download_folder(const std::string& url, const std::filesystem::path& folder) override;

  // In store_writing.cpp.
  std::vector<std::optional<detail::ObjectVersion>> read_versions(
      const std::vector<std::string>& urls, std::size_t size_bytes) override;
  bool has_folder(const std::string& url) override;
  void require_writable(const std::string& url) override;
  void upload(const std::filesystem::path& file, const std::string& url) override;
  std::string probe_conditions(const std::string& url, bool any_size) override;
  detail::UploadAnswer upload_if(const std::filesystem::path& file, const std::string& url,
                                 const std::string& tag) override;
  void remove(const std::vector<std::string>& urls) override;
  std::string job_digits() override;

 private:
  /// Takes the GIL, and returns `call(session)`, which must hold no Python object. Use it only on
  /// the thread that called the library. An OSError or ValueError comes out as an Error.
  template <class Call>
  decltype(auto) with_session(Call call) const {
    const GilHeld held;
    try {
      return call(session());
    } catch (const nb::python_error& error) {
      rethrow_as_error(error);
    }
  }

  nb::object session() const;
  [[noreturn]] static void rethrow_as_error(const nb::python_error& error);

  std::uint64_t session_;
};

/// A URL or path as a str, and back. Bytes that are not UTF-8 survive, as in os.fsdecode().
nb::object path_to_python(const std::string& path);
std::string path_from_python(nb::handle path);

}  // namespace spmap::python
