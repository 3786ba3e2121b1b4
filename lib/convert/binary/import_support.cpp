// The checks and buffers that several binary importers use.

#include "convert/binary/import_support.hpp"

#include <limits>
#include <utility>

#include "convert/limits.hpp"
#include "core/fail.hpp"

namespace spmap::detail {
namespace {

constexpr std::size_t kAlwaysAllowedSampleBytes = std::size_t{64} << 20;
constexpr std::size_t kMaxListedNames = 20;

}  // namespace

std::int64_t max_sample_bytes(const ConvertOptions& options) {
  return static_cast<std::int64_t>(std::clamp<std::size_t>(
      options.memory_bytes, kAlwaysAllowedSampleBytes, std::numeric_limits<std::int64_t>::max()));
}

void require_in_memory(const ConvertOptions& options, std::uint64_t count, std::size_t item_bytes,
                       const ErrorPlace& place, std::string_view what) {
  if (count <= max_sample_bytes(options) / std::max<std::size_t>(item_bytes, 1)) return;
  fail(ErrorCode::format, place, "{} takes {:.0f} bytes, and the limit is {}; raise --memory", what,
       static_cast<double>(count) * static_cast<double>(item_bytes), max_sample_bytes(options));
}

std::string name_list(std::span<const std::string> names) {
  if (names.empty()) return "none";
  std::string list;
  for (const std::string& name : names.first(std::min(names.size(), kMaxListedNames))) {
    list += (list.empty() ? "" : ", ") + in_quotes(name);
  }
  if (names.size() <= kMaxListedNames) return list;
  return fmt::format("{} and {} more", list, names.size() - kMaxListedNames);
}

Dataset text_column_data(const std::string& name, const std::vector<std::string>& texts) {
  return restore(
      serialize(Batch{{name, Tensor::strings(texts)}}, {.schema = {string_field(name)}}));
}

ImportPlan plan_for_tensor(const Shape& shape, DType dtype, const ErrorPlace& place) {
  if (shape.empty() || shape.size() > kMaxRank) {
    fail(ErrorCode::format, place, "has {} axes, but a tensor has 1 to {}", shape.size(), kMaxRank);
  }
  const bool is_vector = shape.size() == 1;
  ImportPlan plan{.has_sample_axis = !is_vector};
  const Shape sample_shape(shape.begin() + (is_vector ? 0 : 1), shape.end());
  std::int64_t positions = 1;
  for (const std::int64_t size : sample_shape) {
    if (!__builtin_mul_overflow(positions, std::max<std::int64_t>(size, 1), &positions)) continue;
    fail(ErrorCode::format, place, "a sample of the shape {} has 2^63 positions or more",
         shape_text(sample_shape));
  }
  plan.schema = {{.name = std::string(kTensorField), .dtype = dtype, .sample_shape = sample_shape}};
  if (is_vector) {
    plan.samples = 1;
  } else if (shape[0] != kAnySize) {
    plan.samples = shape[0];
  }
  return plan;
}

void EntryBuffer::add(std::int64_t row, std::int64_t column, const Array& values,
                      std::size_t position) {
  dtype_ = values.dtype();
  coordinates_.push_back(row);
  coordinates_.push_back(column);
  const std::byte* value = values.data() + position * size_of(dtype_);
  values_.insert(values_.end(), value, value + size_of(dtype_));
}

void EntryBuffer::flush(ImportSink& sink) {
  if (coordinates_.empty()) return;
  sink.add_entries(coordinates_, Array::borrow(dtype_, values_.data(), coordinates_.size() / 2));
  coordinates_.clear();
  values_.clear();
}

std::int32_t LabelCodes::code_of(const std::string& label, const ErrorPlace& place) {
  const auto [found, is_new] = codes_.try_emplace(label, static_cast<std::int32_t>(names_.size()));
  if (!is_new) return found->second;
  if (!is_utf8(label)) {
    fail(ErrorCode::format, place, "the label {} is not UTF-8 text", in_quotes(label));
  }
  if (names_.size() == kMaxCategories) {
    fail(ErrorCode::format, place, "has more than {} different labels", kMaxCategories);
  }
  names_.push_back(label);
  return found->second;
}

void LabelCodes::tell(ImportSink& sink) {
  if (told_ != names_.size()) sink.set_category_names(kLabelField, names_);
  told_ = names_.size();
}

}  // namespace spmap::detail
