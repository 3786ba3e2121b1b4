// What a user attaches to samples: JSON attributes, and the names of columns and categories. Both
// are checked when they are read, and merged when shards are added to a dataset.

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <nlohmann/json.hpp>

#include "core/fail.hpp"
#include "layout/metadata.hpp"

namespace spmap::detail {
namespace {

using Json = nlohmann::json;

constexpr std::size_t kMaxAttributesBytes = std::size_t{16} << 20;
/// Most code that reads JSON recurses.
constexpr int kMaxAttributesDepth = 100;

/// Checks JSON without building it, so that open stays cheap.
class AttributesChecker : public Json::json_sax_t {
 public:
  bool null() override { return inside_object(); }
  bool boolean(bool /*value*/) override { return inside_object(); }
  bool number_integer(number_integer_t /*value*/) override { return inside_object(); }
  bool number_unsigned(number_unsigned_t /*value*/) override { return inside_object(); }
  bool number_float(double /*value*/, const string_t& /*text*/) override { return inside_object(); }
  bool string(string_t& /*value*/) override { return inside_object(); }
  bool binary(binary_t& /*value*/) override { return inside_object(); }
  bool key(string_t& /*key*/) override { return true; }
  bool start_object(std::size_t /*size*/) override { return descend(); }
  bool start_array(std::size_t /*size*/) override { return inside_object() && descend(); }
  bool end_object() override { return --depth_ >= 0; }
  bool end_array() override { return --depth_ >= 0; }
  bool parse_error(std::size_t position, const std::string& /*token*/,
                   const Json::exception& /*error*/) override {
    fail(ErrorCode::invalid_argument, "the attributes are not valid JSON at byte {}", position);
  }

 private:
  bool inside_object() const { return depth_ > 0; }
  bool descend() {
    if (++depth_ <= kMaxAttributesDepth) return true;
    fail(ErrorCode::invalid_argument, "the attributes are nested more than {} deep",
         kMaxAttributesDepth);
  }

  int depth_ = 0;
};

}  // namespace

void check_attributes(std::string_view json) {
  if (json.empty()) return;
  if (json.size() > kMaxAttributesBytes) {
    fail(ErrorCode::invalid_argument, "the attributes have {} bytes; the limit is {}", json.size(),
         kMaxAttributesBytes);
  }
  // The parser would skip a byte order mark, and take a zero byte for the end.
  AttributesChecker checker;
  if (json.front() == '\xEF' || json.find('\0') != std::string_view::npos ||
      !Json::sax_parse(json, &checker)) {
    fail(ErrorCode::invalid_argument, "the attributes must be a JSON object, not {}",
         in_quotes(json));
  }
}

std::string merge_attributes(const std::string& existing, const std::string& added) {
  if (existing.empty() || existing == added) return added;
  if (added.empty() || added == "{}") return existing;
  Json merged = Json::parse(existing);
  merged.update(Json::parse(added));
  std::string text = merged.dump();
  check_attributes(text);
  return text;
}

std::string patch_attributes(const std::string& existing, const std::string& changes) {
  if (changes.empty()) return existing == "{}" ? "" : existing;
  Json patched = Json::parse(merge_attributes(existing, changes));
  const Json changed = Json::parse(changes);
  for (const auto& change : changed.items()) {
    if (change.value().is_null()) patched.erase(change.key());
  }
  return patched.empty() ? "" : patched.dump();
}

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
