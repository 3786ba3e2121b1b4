#include "store.hpp"

#include <fcntl.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/string.h>
#include <sys/eventfd.h>

#include <atomic>
#include <optional>

#include "module.hpp"
#include "remote/scope.hpp"

namespace spmap::python {
namespace {

/// What the stores of this process have for the Python thread. It has no lock, which a fork could
/// leave held, and no destructor, since stores may outlive statics.
class Inbox {
 public:
  /// A request, or without one the end of the session.
  struct Message {
    std::uint64_t session;
    std::shared_ptr<RangeRequest> request;
    Message* earlier = nullptr;
  };

  /// An eventfd that is readable while there are messages. Python asks before it makes a store.
  int descriptor() {
    if (descriptor_ < 0) descriptor_ = new_descriptor();
    return descriptor_;
  }

  void post(std::uint64_t session, std::shared_ptr<RangeRequest> request) {
    auto* const message = new Message{session, std::move(request)};
    Message* earlier = latest_.load();
    do {
      message->earlier = earlier;
    } while (!latest_.compare_exchange_weak(earlier, message));
    if (earlier == nullptr) eventfd_write(descriptor_, 1);
    if (is_closed_) close();
  }

  /// Fails all requests from now on. The Python thread stops when the interpreter exits, and what
  /// that destroys may wait for a read.
  void close() {
    is_closed_ = true;
    for (Message* next = latest_.exchange(nullptr); next != nullptr;) {
      const std::unique_ptr<Message> message(std::exchange(next, next->earlier));
      if (message->request) message->request->fail(StoreFailure::permanent, "Python is exiting");
    }
  }

  /// Pairs of a session and a request or None, oldest first.
  nb::list take() {
    eventfd_t count = 0;
    eventfd_read(descriptor_, &count);
    nb::list taken;
    for (Message* next = latest_.exchange(nullptr); next != nullptr;) {
      const std::unique_ptr<Message> message(std::exchange(next, next->earlier));
      taken.append(nb::make_tuple(
          message->session,
          message->request ? nb::cast(Request{std::move(message->request)}) : nb::none()));
    }
    taken.reverse();
    return taken;
  }

  /// For a forked child, which shares the eventfd with its parent. The parent's requests are not
  /// even destroyed, since one of its threads may have held their locks.
  void restart() {
    if (descriptor_ < 0) return;
    ::close(descriptor_.exchange(new_descriptor()));
    for (const Message* each = latest_.exchange(nullptr); each != nullptr; each = each->earlier) {
      if (!each->request) post(each->session, nullptr);
    }
  }

  struct Request {
    std::shared_ptr<RangeRequest> range;
  };

 private:
  static int new_descriptor() {
    const int descriptor = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (descriptor < 0) detail::fail_system("", "make a queue for remote reads", errno);
    return descriptor;
  }

  std::atomic<Message*> latest_ = nullptr;
  std::atomic<int> descriptor_ = -1;
  std::atomic<bool> is_closed_ = false;
};

constinit Inbox inbox;

void bind_requests(nb::module_& module) {
  using Request = Inbox::Request;
  nb::enum_<StoreFailure>(module, "StoreFailure")
      .value("missing", StoreFailure::missing)
      .value("denied", StoreFailure::denied)
      .value("temporary", StoreFailure::temporary)
      .value("permanent", StoreFailure::permanent);
  nb::enum_<detail::UploadAnswer>(module, "UploadAnswer")
      .value("accepted", detail::UploadAnswer::accepted)
      .value("refused", detail::UploadAnswer::refused)
      .value("refused_when_sent_again", detail::UploadAnswer::refused_when_sent_again);
  nb::class_<Request>(module, "RangeRequest")
      .def_prop_ro("name", [](const Request& self) { return path_to_python(self.range->url()); })
      .def_prop_ro("offset", [](const Request& self) { return self.range->offset(); })
      .def_prop_ro("size_bytes", [](const Request& self) { return self.range->size_bytes(); })
      .def_prop_ro("is_wanted", [](const Request& self) { return self.range->is_wanted(); })
      .def("append",
           [](const Request& self, const nb::bytes& bytes) {
             self.range->append({static_cast<const std::byte*>(bytes.data()), bytes.size()});
           })
      .def("finish", [](const Request& self) { self.range->finish(); })
      .def("fail", [](const Request& self, StoreFailure failure, std::string cause) {
        self.range->fail(failure, std::move(cause));
      });
  module.def("inbox_descriptor", [] { return inbox.descriptor(); });
  module.def("take_from_inbox", [] { return inbox.take(); });
  module.def("close_inbox", [] { inbox.close(); });
  module.def("restart_inbox", [] { inbox.restart(); });
}

/// Python's `with` ends it on the thread that began it.
struct BoundScope {
  std::optional<detail::RemoteScope> scope;
};

void bind_scopes(nb::module_& module) {
  nb::class_<RemoteOptions>(module, "RemoteOptions")
      .def("__init__", [](RemoteOptions* self, std::uint64_t session, nb::handle cache_dir,
                          std::uint64_t cache_size_bytes, std::int64_t timeout_ms) {
        new (self) RemoteOptions{.store = std::make_shared<PythonStore>(session),
                                 .cache_dir = path_from_python(cache_dir),
                                 .cache_size_bytes = cache_size_bytes,
                                 .timeout = std::chrono::milliseconds(timeout_ms)};
      });
  nb::class_<BoundScope>(module, "RemoteScope")
      .def("__init__",
           [](BoundScope* self, const RemoteOptions& options) {
             (new (self) BoundScope())->scope.emplace(options);
           })
      .def("end", [](BoundScope& self) { self.scope.reset(); });
}

}  // namespace

nb::object path_to_python(const std::string& path) {
  return checked(PyUnicode_DecodeFSDefaultAndSize(path.data(), std::ssize(path)));
}

std::string path_from_python(nb::handle path) {
  const auto bytes = nb::steal<nb::bytes>(checked(PyUnicode_EncodeFSDefault(path.ptr())).release());
  return {bytes.c_str(), bytes.size()};
}

PythonStore::~PythonStore() { inbox.post(session_, nullptr); }

void PythonStore::start_read(std::shared_ptr<RangeRequest> request) {
  inbox.post(session_, std::move(request));
}

std::vector<std::string> PythonStore::expand(const std::string& url) {
  if (url.find_first_of("*?[") == std::string::npos) return {url};
  return with_session([&](const nb::object& session) {
    static Imported expand_glob("spmap._remote.globs", "expand");
    std::vector<std::string> matches;
    for (const nb::handle match : expand_glob(session, path_to_python(url))) {
      matches.push_back(path_from_python(match));
    }
    return matches;
  });
}

nb::object PythonStore::session() const {
  static Imported session_of("spmap._remote.service", "client_of");
  return session_of(nb::int_(session_));
}

void PythonStore::rethrow_as_error(const nb::python_error& error) {
  if (error.matches(PyExc_OSError)) throw to_error(error.value(), ErrorCode::io);
  if (error.matches(PyExc_ValueError)) throw to_error(error.value(), ErrorCode::invalid_argument);
  throw;
}

void bind_store(nb::module_& module) {
  bind_requests(module);
  bind_scopes(module);
}

}  // namespace spmap::python
