#include "layout/metadata.hpp"

#include <algorithm>
#include <cstdint>
#include <cstring>

#include "core/fail.hpp"

namespace spmap::detail {

std::vector<std::byte> encode_names(const Names& names) {
  std::vector<std::uint64_t> words = {names.size(), 0};
  for (const std::string& name : names) words.push_back(words.back() + name.size());
  std::vector<std::byte> block(words.size() * 8 + words.back());
  auto out = std::ranges::copy(std::as_bytes(std::span(words)), block.begin()).out;
  for (const std::string& name : names) {
    out = std::ranges::copy(std::as_bytes(std::span(name)), out).out;
  }
  return block;
}

Names decode_names(std::span<const std::byte> block) {
  const auto word = [block](std::size_t position) {
    std::uint64_t value = 0;
    std::memcpy(&value, block.data() + position * 8, 8);
    return value;
  };
  if (block.size() < 16 || word(0) > block.size() / 8 - 2) {
    fail(ErrorCode::corrupt, "a block of {} bytes is too small for its names", block.size());
  }
  const std::size_t count = word(0);
  const std::span<const std::byte> rest = block.subspan((count + 2) * 8);
  const std::string_view text(reinterpret_cast<const char*>(rest.data()), rest.size());
  if (word(1) != 0 || word(count + 1) != text.size()) {
    fail(ErrorCode::corrupt, "the offsets of the names do not span their text");
  }
  Names names;
  names.reserve(count);
  for (std::size_t i = 0; i < count; ++i) {
    const std::uint64_t first = word(i + 1);
    const std::uint64_t last = word(i + 2);
    if (first > last || last > text.size() || !is_utf8(text.substr(first, last - first))) {
      fail(ErrorCode::corrupt, "name {} is out of range or not UTF-8", i);
    }
    names.emplace_back(text.substr(first, last - first));
  }
  return names;
}

void merge_names(Names& names, const Names& other, std::string_view what) {
  const auto [ours, theirs] = std::ranges::mismatch(names, other);
  if (ours != names.end() && theirs != other.end()) {
    fail(ErrorCode::invalid_argument, "{} {} is named {}, but {} in the samples before", what,
         ours - names.begin(), in_quotes(*theirs), in_quotes(*ours));
  }
  names.insert(names.end(), theirs, other.end());
}

}  // namespace spmap::detail
