#include "remote/scope.hpp"

#include <utility>

namespace spmap::detail {
namespace {

thread_local const RemoteOptions* innermost_remote = nullptr;

}  // namespace

bool is_url(const std::filesystem::path& path) noexcept {
  const std::string_view text = path.native();
  const std::size_t end =
      text.find_first_not_of("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789+-_");
  return end >= 2 && end != std::string_view::npos && text.substr(end).starts_with("://");
}

const RemoteOptions* remote_options_for(const std::filesystem::path& path,
                                        const RemoteOptions& own) noexcept {
  const RemoteOptions* const options = own.store ? &own : innermost_remote;
  return options != nullptr && options->store && is_url(path) ? options : nullptr;
}

RemoteScope::RemoteScope(RemoteOptions options)
    : options_(std::move(options)), outer_(std::exchange(innermost_remote, &options_)) {}

RemoteScope::~RemoteScope() { innermost_remote = outer_; }

const RemoteOptions* RemoteScope::current() noexcept { return innermost_remote; }

}  // namespace spmap::detail
