// Fills spmap::Store with libcurl, and reads a shuffled epoch from a web server or a bucket.
//
//   http_epoch https://example.org/train.spmap
//   http_epoch 'https://user:password@example.org/train?signature=abc'

#include <curl/curl.h>

#include <cinttypes>
#include <cstdio>
#include <map>
#include <mutex>
#include <spmap/spmap.hpp>
#include <stdexcept>
#include <thread>
#include <utility>

namespace {

using Url = std::unique_ptr<CURLU, decltype(&curl_url_cleanup)>;
using Request = std::shared_ptr<spmap::RangeRequest>;

constexpr CURLUPart kSecretParts[] = {CURLUPART_USER, CURLUPART_PASSWORD, CURLUPART_QUERY};

Url parse_url(const std::string& text) {
  Url url(curl_url(), curl_url_cleanup);
  const CURLUcode code = curl_url_set(url.get(), CURLUPART_URL, text.c_str(), 0);
  if (code != CURLUE_OK) throw std::invalid_argument(curl_url_strerror(code));
  return url;
}

/// Empty if the URL has no such part.
std::string part_of(const Url& url, CURLUPart part) {
  char* text = nullptr;
  curl_url_get(url.get(), part, &text, 0);
  const std::unique_ptr<char, decltype(&curl_free)> owner(text, curl_free);
  return text == nullptr ? "" : text;
}

/// One ranged GET, which is under way in `multi` for as long as this lives.
class Transfer {
 public:
  Transfer(CURLM* multi, CURL* easy, Request request, const std::string& url)
      : multi_(multi), easy_(easy), request_(std::move(request)) {
    const std::uint64_t last = request_->offset() + request_->size_bytes() - 1;
    const std::string range = std::to_string(request_->offset()) + "-" + std::to_string(last);
    curl_easy_setopt(easy_, CURLOPT_URL, url.c_str());
    curl_easy_setopt(easy_, CURLOPT_RANGE, range.c_str());
    curl_easy_setopt(easy_, CURLOPT_FOLLOWLOCATION, 1L);
    curl_easy_setopt(easy_, CURLOPT_MAXREDIRS, 10L);
    curl_easy_setopt(easy_, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(easy_, CURLOPT_WRITEFUNCTION, receive);
    curl_easy_setopt(easy_, CURLOPT_WRITEDATA, this);
    curl_multi_add_handle(multi_, easy_);
  }
  ~Transfer() {
    curl_multi_remove_handle(multi_, easy_);
    curl_easy_cleanup(easy_);
  }
  Transfer(const Transfer&) = delete;
  Transfer& operator=(const Transfer&) = delete;

  bool is_wanted() const { return request_->is_wanted(); }

  /// Answers the request. The causes name no URL, since that may hold a secret.
  void conclude(CURLcode result) const {
    using enum spmap::StoreFailure;
    const long code = status();
    if (result != CURLE_OK && result != CURLE_WRITE_ERROR) {
      request_->fail(may_pass(result) ? temporary : permanent, curl_easy_strerror(result));
    } else if (has_the_range() || code == 416) {  // 416: the object ends before the range.
      request_->finish();
    } else if (code == 200) {
      request_->fail(permanent, "the server ignores Range");
    } else {
      request_->fail(failure_of(code), "HTTP status " + std::to_string(code));
    }
  }

 private:
  static bool may_pass(CURLcode result) {
    return result == CURLE_COULDNT_RESOLVE_HOST || result == CURLE_COULDNT_CONNECT ||
           result == CURLE_SSL_CONNECT_ERROR || result == CURLE_OPERATION_TIMEDOUT ||
           result == CURLE_SEND_ERROR || result == CURLE_RECV_ERROR ||
           result == CURLE_GOT_NOTHING || result == CURLE_PARTIAL_FILE || result == CURLE_HTTP2 ||
           result == CURLE_HTTP2_STREAM;
  }

  static spmap::StoreFailure failure_of(long code) {
    using enum spmap::StoreFailure;
    if (code == 404 || code == 410) return missing;
    if (code == 401 || code == 403) return denied;
    return code == 408 || code == 429 || code >= 500 ? temporary : permanent;
  }

  static std::size_t receive(char* bytes, std::size_t /*one*/, std::size_t size, void* self) {
    const auto& transfer = *static_cast<Transfer*>(self);
    // Any other body is an error page or the whole object. Taking none of it ends the transfer.
    if (!transfer.has_the_range()) return 0;
    transfer.request_->append(std::as_bytes(std::span(bytes, size)));
    return size;
  }

  long status() const {
    long code = 0;
    curl_easy_getinfo(easy_, CURLINFO_RESPONSE_CODE, &code);
    return code;
  }

  /// A server may send all of a small object with 200. append() refuses more than was asked for.
  bool has_the_range() const {
    return status() == 206 || (status() == 200 && request_->offset() == 0);
  }

  CURLM* multi_;
  CURL* easy_;
  Request request_;
};

/// Serves one URL and the files below it. It makes all transfers on a thread of its own, so it
/// does not work in a forked child. Retries, time limits and the cache are spmap's business.
class CurlStore final : public spmap::Store {
 public:
  explicit CurlStore(const std::string& text) {
    const Url url = parse_url(text);
    for (const CURLUPart part : kSecretParts) {
      if (std::string secret = part_of(url, part); !secret.empty()) secrets_[part] = secret;
      curl_url_set(url.get(), part, nullptr, 0);
    }
    curl_url_set(url.get(), CURLUPART_FRAGMENT, nullptr, 0);
    public_url_ = part_of(url, CURLUPART_URL);
    thread_ = std::jthread([this](const std::stop_token& stop) { run(stop); });
  }

  /// The URL without its user, password and query. spmap puts it in messages, so open this one.
  const std::string& public_url() const { return public_url_; }

  void start_read(Request request) override {
    const Url url = parse_url(request->url());
    for (const auto& [part, secret] : secrets_) curl_url_set(url.get(), part, secret.c_str(), 0);
    const std::scoped_lock lock(mutex_);
    waiting_.emplace_back(std::move(request), part_of(url, CURLUPART_URL));
    curl_multi_wakeup(multi_.get());
  }

 private:
  using Queue = std::vector<std::pair<Request, std::string>>;

  Queue take_waiting() {
    const std::scoped_lock lock(mutex_);
    return std::exchange(waiting_, {});
  }

  void run(const std::stop_token& stop) {
    CURLM* multi = multi_.get();
    const std::stop_callback wake(stop, [multi] { curl_multi_wakeup(multi); });
    std::map<CURL*, Transfer> transfers;
    while (!stop.stop_requested()) {
      for (auto& [request, url] : take_waiting()) {
        CURL* easy = curl_easy_init();
        transfers.try_emplace(easy, multi, easy, std::move(request), url);
      }
      int count = 0;
      curl_multi_perform(multi, &count);
      while (const CURLMsg* done = curl_multi_info_read(multi, &count)) {
        const auto transfer = transfers.extract(done->easy_handle);
        transfer.mapped().conclude(done->data.result);
      }
      std::erase_if(transfers, [](const auto& each) { return !each.second.is_wanted(); });
      curl_multi_poll(multi, nullptr, 0, /*timeout_ms=*/1000, nullptr);
    }
  }

  std::string public_url_;
  std::map<CURLUPart, std::string> secrets_;
  std::unique_ptr<CURLM, decltype(&curl_multi_cleanup)> multi_{curl_multi_init(),
                                                               curl_multi_cleanup};
  std::mutex mutex_;
  Queue waiting_;
  std::jthread thread_;  // Last, so that it ends first.
};

void read_epoch(const std::string& url) {
  const auto store = std::make_shared<CurlStore>(url);
  const spmap::Dataset data = spmap::open(store->public_url(), {.remote = {.store = store}});
  spmap::Loader loader(data, {.batch_size = 512, .shuffle = spmap::Shuffle::blocks});
  std::int64_t samples = 0;
  std::int64_t entries = 0;
  for (const spmap::Batch& batch : loader) {
    samples += batch.samples();
    entries += static_cast<std::int64_t>(batch["x"].values.size());
  }
  std::printf("Read %" PRId64 " samples with %" PRId64 " entries of x from %s\n", samples, entries,
              store->public_url().c_str());
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2) {
    std::fprintf(stderr, "usage: http_epoch URL\n");
    return 2;
  }
  try {
    curl_global_init(CURL_GLOBAL_DEFAULT);
    read_epoch(argv[1]);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "http_epoch: %s\n", error.what());
    return 1;
  }
}
