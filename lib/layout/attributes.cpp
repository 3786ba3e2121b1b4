#include "layout/metadata.hpp"

#include <nlohmann/json.hpp>

#include "core/fail.hpp"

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

}  // namespace spmap::detail
