#include "spmap/schema.hpp"

#include <algorithm>

#include "core/fail.hpp"
#include "core/schema.hpp"
#include "core/structure.hpp"

namespace spmap {

std::string_view name_of(FieldKind kind) noexcept {
  if (kind == FieldKind::sparse) return "sparse";
  return kind == FieldKind::dense ? "dense" : "ragged";
}

std::string_view name_of(Encoding encoding) noexcept {
  return encoding == Encoding::plain ? "plain" : "packed";
}

std::string_view name_of(Content content) noexcept {
  if (content == Content::numbers) return "numbers";
  return content == Content::utf8 ? "utf8" : "bytes";
}

FieldSchema FieldSchema::of(std::string name, const Tensor& tensor) {
  FieldKind kind = FieldKind::sparse;
  if (tensor.layout == Layout::dense) kind = FieldKind::dense;
  if (tensor.layout == Layout::ragged) kind = FieldKind::ragged;
  const detail::ShapeSpan sample_shape = detail::inner_sizes(tensor.shape);
  return {.name = std::move(name),
          .kind = kind,
          .dtype = tensor.dtype(),
          .sample_shape = Shape(sample_shape.begin(), sample_shape.end())};
}

namespace detail {
namespace {

void check_field(const FieldSchema& field) {
  constexpr ErrorCode kInvalid = ErrorCode::invalid_argument;
  if (field.name.empty() || field.name.size() > kMaxFieldNameBytes || !is_utf8(field.name)) {
    fail(kInvalid, "a name must be 1 to {} bytes of UTF-8", kMaxFieldNameBytes);
  }
  if (field.kind < FieldKind::sparse || field.kind > FieldKind::ragged ||
      field.dtype < DType::boolean || field.dtype > DType::complex128 ||
      field.content < Content::numbers || field.content > Content::bytes) {
    fail(ErrorCode::wrong_type, "unknown kind ({}), dtype ({}) or content ({})",
         static_cast<int>(field.kind), static_cast<int>(field.dtype),
         static_cast<int>(field.content));
  }
  if (field.sample_shape.size() >= kMaxRank) {
    fail(kInvalid, "its rank is {} with the sample axis; the limit is {}",
         field.sample_shape.size() + 1, kMaxRank);
  }
  if (field.kind == FieldKind::ragged && width_of(field) != kAnySize) {
    fail(kInvalid, "the first size of a ragged sample must be left open, but the shape is {}",
         shape_text(field.sample_shape));
  }
  if (field.kind == FieldKind::ragged || grows(field)) {
    if (product(inner_sizes(field.sample_shape)) == 0) {
      fail(kInvalid, "the shape {} has a size of 0 after an open one",
           shape_text(field.sample_shape));
    }
  } else {
    product(field.sample_shape);
  }
  if (field.content != Content::numbers &&
      (field.kind != FieldKind::ragged || field.dtype != DType::uint8 ||
       field.sample_shape.size() != 1)) {
    fail(ErrorCode::wrong_type, "strings and bytes must be ragged uint8 with one axis");
  }
  if (field.index_base && *field.index_base != 0 && *field.index_base != 1) {
    fail(kInvalid, "its index base is {}; expected 0 or 1", *field.index_base);
  }
}

}  // namespace

void check_schema(const Schema& schema) {
  if (schema.size() > kMaxFields) {
    fail(ErrorCode::invalid_argument, "there are {} fields; the limit is {}", schema.size(),
         kMaxFields);
  }
  std::vector<std::string_view> names;
  for (const FieldSchema& field : schema) {
    try {
      check_field(field);
    } catch (const Error& error) {
      throw placed({.field = field.name}, error);
    }
    names.emplace_back(field.name);
  }
  std::ranges::sort(names);
  if (const auto twice = std::ranges::adjacent_find(names); twice != names.end()) {
    fail(ErrorCode::invalid_argument, "field {} occurs twice", in_quotes(*twice));
  }
}

std::int64_t unit_size(const FieldSchema& field) {
  return product(field.kind == FieldKind::ragged ? inner_sizes(field.sample_shape)
                                                 : ShapeSpan(field.sample_shape));
}

std::int64_t least_width(const FieldSchema& field, std::int64_t index_end) {
  return index_end == 0 ? 0 : (index_end - 1) / product(inner_sizes(field.sample_shape)) + 1;
}

bool same_but_for_width(const FieldSchema& left, const FieldSchema& right) {
  return left.name == right.name && left.kind == right.kind && left.dtype == right.dtype &&
         left.content == right.content && left.sample_shape.size() == right.sample_shape.size() &&
         std::ranges::equal(inner_sizes(left.sample_shape), inner_sizes(right.sample_shape)) &&
         (left.kind == FieldKind::sparse || width_of(left) == width_of(right));
}

std::string describe(const FieldSchema& field) {
  if (field.content == Content::utf8) return "strings";
  if (field.content == Content::bytes) return "bytes";
  return fmt::format("{} {} {}", name_of(field.kind), name_of(field.dtype),
                     shape_text(field.sample_shape));
}

std::string names_text(const Schema& schema) {
  constexpr std::size_t kMostShown = 20;
  std::string text;
  for (std::size_t i = 0; i < std::min(schema.size(), kMostShown); ++i) {
    text.append(i == 0 ? "" : ", ").append(in_quotes(schema[i].name));
  }
  if (schema.size() > kMostShown) text += fmt::format(" and {} more", schema.size() - kMostShown);
  return schema.empty() ? "none" : text;
}

const FieldSchema* find_field(const Schema& schema, std::string_view name) noexcept {
  const auto found = std::ranges::find(schema, name, &FieldSchema::name);
  return found == schema.end() ? nullptr : &*found;
}

}  // namespace detail
}  // namespace spmap
